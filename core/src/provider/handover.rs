//! A message on its way into a chat, and what a provider can report of it.

use std::{process::Command, time::Instant};

use super::Chat;
use crate::{
    directory::{AGENT_VARIABLE, MESSAGE_VARIABLE},
    model::{AgentKey, Error, MessageId, Result, State, Status},
    os::Child,
};

/// Why `deliver` did not end with a finished turn.
#[derive(Debug)]
pub enum Undelivered {
    /// The provider does not have it, and may take it later.
    Retry(Error),
    /// The provider does not have it, and nothing can wake the chat. It is kept for the chat's next turn.
    Hold(Error),
    /// The provider refused it for good. After acceptance: its turn failed.
    Rejected(Error),
    /// Something broke. Before the claim this is retried or final, by its reason; after it the message is `unknown`;
    /// after acceptance the receipt stands.
    Fault(Error),
    /// The chat's window had it only in memory, and has closed. It is delivered again.
    Unread,
    /// Someone else claimed it first.
    Withdrawn,
}

impl<E: Into<Error>> From<E> for Undelivered {
    fn from(error: E) -> Self {
        Self::Fault(error.into())
    }
}

/// A message on its way into a chat. The provider reports each step here, as it happens.
pub struct Delivery<'a> {
    pub id: MessageId,
    pub chat: Chat,
    /// The visible body.
    pub text: String,
    /// The provider must have it by then.
    pub accept_by: Instant,
    /// A turn that we host is ended then, and one that we watch is left alone.
    pub finish_by: Instant,
    pub(crate) key: AgentKey,
    pub(crate) progress: &'a dyn Progress,
}

/// How far the provider has a message.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Stage {
    InMemory,
    OnRecord,
}

/// Where a provider's reports go.
pub(crate) trait Progress {
    fn claim(&self) -> Result<(), Undelivered>;
    fn host_turn(&self);
    fn runs_in(&self, child: &Child) -> Result<()>;
    fn hand_over(&self, stage: Stage, status: Status);
}

impl Delivery<'_> {
    /// Must be called just before the step that cannot be taken back. A crash after it is never followed by a resend.
    pub fn claim(&self) -> Result<(), Undelivered> {
        self.progress.claim()
    }

    /// Says, before the claim, that the turn will run in a process of ours. Later mail then waits until `deliver` returns.
    pub fn host_turn(&self) {
        self.progress.host_turn();
    }

    /// Names the child of ours that runs the turn, before it has the message. What it and its descendants send and
    /// create is then kept within the chat's access, and `agent stop` can end it.
    pub fn runs_in(&self, child: &Child) -> Result<()> {
        self.progress.runs_in(child)
    }

    /// The provider's own record, or a queue that outlives the chat's window, shows the message.
    pub fn accepted(&self, method: &str) {
        self.progress.hand_over(Stage::OnRecord, Status::accepted(method));
    }

    /// The provider has the message, and `trouble` is worth knowing although the turn goes on.
    pub fn accepted_despite(&self, method: &str, trouble: &Error) {
        self.progress.hand_over(Stage::OnRecord, by(method, State::AcceptedByProvider, trouble));
    }

    /// The provider keeps the message, but the chat will not act on it until its user does something.
    pub fn parked(&self, method: &str, why: &Error) {
        self.progress.hand_over(Stage::OnRecord, by(method, State::Degraded, why));
    }

    /// The chat's window has the message in memory, where a quit would lose it. `awaits` is what its user must do first.
    pub fn queued(&self, method: &str, awaits: Option<&Error>) {
        let status = awaits.map_or_else(|| Status::accepted(method), |why| by(method, State::Degraded, why));
        self.progress.hand_over(Stage::InMemory, status);
    }

    /// The provider had the message and has let it go, unread, in a way that sending it again would not mend.
    pub fn dropped(&self, why: &Error) {
        self.progress.hand_over(Stage::OnRecord, Status::because(State::Failed, why));
    }

    /// Makes `axiowl`, when `command` calls it, speak as this agent.
    pub fn run_as_agent(&self, command: &mut Command) {
        command.env(AGENT_VARIABLE, self.key.as_str()).env(MESSAGE_VARIABLE, self.id.to_string());
    }
}

fn by(method: &str, state: State, cause: &Error) -> Status {
    Status { method: Some(method.into()), ..Status::because(state, cause) }
}
