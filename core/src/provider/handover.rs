//! Handing a message to a provider, and what the provider can report back.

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
    /// The provider refused it for good or, if it had already accepted it, its turn failed.
    Rejected(Error),
    /// Something broke. Before the claim, the error's reason decides whether the message is retried or fails. After the
    /// claim it becomes `unknown`. After acceptance its receipt stays as it is.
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
    /// The body within its envelope, as the chat is to see it.
    pub text: String,
    /// Whether the message should enter the running turn, if the vendor has a way to do that without interrupting it.
    pub is_urgent: bool,
    /// The deadline for the provider to accept the message.
    pub accept_by: Instant,
    /// The deadline for the turn. A turn that we host is then ended. One that we only watch goes on without us.
    pub finish_by: Instant,
    pub(crate) key: AgentKey,
    pub(crate) progress: &'a dyn Progress,
}

/// An urgent message for a turn that we host. It is claimed already.
pub struct Urgent {
    pub id: MessageId,
    /// The body within its envelope, as the chat is to see it.
    pub text: String,
}

/// How durably the provider holds a message.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Stage {
    /// Only the chat's window has it, and closing that would lose it.
    InMemory,
    /// It is in the provider's record, or in a queue that outlives the window.
    OnRecord,
}

/// Receives a provider's reports. The methods of `Delivery` say what each one means.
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

    /// Registers the child process that runs the turn, and must be called before that process gets the message. What
    /// the process and its descendants send and create is then kept within the chat's access, and `agent stop` can end
    /// it.
    pub fn runs_in(&self, child: &Child) -> Result<()> {
        self.progress.runs_in(child)
    }

    /// The provider's own record, or a queue that outlives the chat's window, shows the message.
    pub fn accepted(&self, method: &str) {
        self.progress.hand_over(Stage::OnRecord, Status::accepted(method));
    }

    /// The provider has the message, and `trouble` is worth knowing although the turn goes on.
    pub fn accepted_despite(&self, method: &str, trouble: &Error) {
        self.progress.hand_over(Stage::OnRecord, status_with_cause(method, State::AcceptedByProvider, trouble));
    }

    /// The provider keeps the message, but the chat will not act on it until its user does something.
    pub fn parked(&self, method: &str, why: &Error) {
        self.progress.hand_over(Stage::OnRecord, status_with_cause(method, State::Degraded, why));
    }

    /// The chat's window has the message in memory, where a quit would lose it. `awaits` is what its user must do first.
    pub fn queued(&self, method: &str, awaits: Option<&Error>) {
        let status =
            awaits.map_or_else(|| Status::accepted(method), |why| status_with_cause(method, State::Degraded, why));
        self.progress.hand_over(Stage::InMemory, status);
    }

    /// The provider has discarded the message unread, and sending it again would not help.
    pub fn dropped(&self, why: &Error) {
        self.progress.hand_over(Stage::OnRecord, Status::because(State::Failed, why));
    }

    /// Records that the turn was refused this action. Call it before the model goes on, so that an answer which the
    /// model then sends lists the refusal.
    pub fn denied(&self, action: &Action) {
        self.progress.deny(action);
    }

    /// Asks whether the turn may, this once, do something that its access does not cover. This may wait for a person
    /// for up to `limits.approval`, as long as `still_waits` returns true. A refusal is recorded as by `denied`, and
    /// its text is meant for the model.
    pub fn may(&self, action: &Action, still_waits: &mut dyn FnMut() -> bool) -> Result<(), String> {
        self.progress.may(action, still_waits)
    }

    /// The next urgent message, to be put into the turn that we host. The call is cheap, and should be made a few times
    /// a second. Follow it with `steered` or `not_steered`; without either, the message is looked for in the chat's
    /// record after the turn.
    pub fn take_urgent(&self) -> Option<Urgent> {
        self.progress.take_urgent()
    }

    /// The vendor has taken an urgent message. `deliver` must not return before the model has acted on it too.
    pub fn steered(&self, id: MessageId) {
        self.progress.steered(id, true);
    }

    /// The vendor has provably not taken an urgent message. It goes back to the queue, to be delivered next.
    pub fn not_steered(&self, id: MessageId) {
        self.progress.steered(id, false);
    }

    /// Makes `axiowl`, when `command` calls it, speak as this agent.
    pub fn run_as_agent(&self, command: &mut Command) {
        command.env(AGENT_VARIABLE, self.key.as_str()).env(MESSAGE_VARIABLE, self.id.to_string());
    }
}

fn status_with_cause(method: &str, state: State, cause: &Error) -> Status {
    Status { method: Some(method.into()), ..Status::because(state, cause) }
}
