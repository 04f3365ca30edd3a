//! A message on its way into a chat, and what a provider can report of it.

use std::{process::Command, time::Instant};

use super::Chat;
use crate::{
    directory::{AGENT_VARIABLE, MESSAGE_VARIABLE},
    model::{Action, AgentKey, Error, MessageId, Result, State, Status},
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
    /// It should enter the running turn, if the vendor has a way that interrupts nothing.
    pub is_urgent: bool,
    /// The provider must have it by then.
    pub accept_by: Instant,
    /// A turn that we host is ended then, and one that we watch is left alone.
    pub finish_by: Instant,
    pub(crate) key: AgentKey,
    pub(crate) progress: &'a dyn Progress,
}

/// An urgent message for a turn that we host. It is claimed already.
pub struct Urgent {
    pub id: MessageId,
    /// The visible body.
    pub text: String,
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
    fn deny(&self, action: &Action);
    fn may(&self, action: &Action, still_waits: &mut dyn FnMut() -> bool) -> Result<(), String>;
    fn take_urgent(&self) -> Option<Urgent>;
    fn steered(&self, id: MessageId, was_taken: bool);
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

    /// The turn wanted to do this, and was refused. It should be told before the model goes on, so that an answer
    /// which the model then sends takes it along.
    pub fn denied(&self, action: &Action) {
        self.progress.deny(action);
    }

    /// Whether the turn may do, this once, what its access does not cover. It may wait for a person for an hour, while
    /// `still_waits` says that the turn does. A refusal is recorded as by `denied`, and its words are for the model.
    pub fn may(&self, action: &Action, still_waits: &mut dyn FnMut() -> bool) -> Result<(), String> {
        self.progress.may(action, still_waits)
    }

    /// The next urgent message, to be put into the turn that we host. It is cheap, and should be called a few times a
    /// second. One for which neither `steered` nor `not_steered` follows is looked for in the record after the turn.
    pub fn take_urgent(&self) -> Option<Urgent> {
        self.progress.take_urgent()
    }

    /// The vendor has taken an urgent message. `deliver` must not return before the model has acted on it too.
    pub fn steered(&self, id: MessageId) {
        self.progress.steered(id, true);
    }

    /// The vendor has provably not taken an urgent message, which then goes next.
    pub fn not_steered(&self, id: MessageId) {
        self.progress.steered(id, false);
    }

    /// Makes `axiowl`, when `command` calls it, speak as this agent.
    pub fn run_as_agent(&self, command: &mut Command) {
        command.env(AGENT_VARIABLE, self.key.as_str()).env(MESSAGE_VARIABLE, self.id.to_string());
    }
}

fn by(method: &str, state: State, cause: &Error) -> Status {
    Status { method: Some(method.into()), ..Status::because(state, cause) }
}
