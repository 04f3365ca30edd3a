//! What a provider reports of one message, and what that means for its receipt.

use std::{
    cell::{Cell, RefCell},
    process::Command,
    time::Instant,
};

use crate::{
    AgentKey, Error, MessageId, Node, Reason, Result, State, Status,
    access::{Bounds, HostedTurn},
    os::{self, Child, Process},
    provider::Chat,
    registry::AgentRow,
    sender::{AGENT_VARIABLE, MESSAGE_VARIABLE},
    spool::Stored,
    time,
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
    node: &'a Node,
    stored: &'a Stored,
    key: AgentKey,
    bounds: Option<Bounds>,
    /// Whether we have marked a process as the one that runs the turn.
    marked: Cell<bool>,
    claimed: Cell<bool>,
    hosting: Cell<bool>,
    handed: RefCell<Option<Status>>,
    on_handed: &'a dyn Fn(bool),
}

impl<'a> Delivery<'a> {
    pub(super) fn new(node: &'a Node, stored: &'a Stored, row: &AgentRow, on_handed: &'a dyn Fn(bool)) -> Self {
        Self {
            id: stored.id(),
            chat: row.chat(),
            text: stored.envelope.visible_body(&stored.body, &node.name),
            accept_by: time::deadline(node.limits().acceptance),
            finish_by: time::deadline(node.limits().turn),
            node,
            stored,
            key: row.key(),
            bounds: node.access_of(row).map(|access| Bounds { access, folder: row.cwd.clone() }),
            marked: Cell::new(false),
            claimed: Cell::new(false),
            hosting: Cell::new(false),
            handed: RefCell::new(None),
            on_handed,
        }
    }

    pub(super) fn is_claimed(&self) -> bool {
        self.claimed.get()
    }

    /// Must be called just before the step that cannot be taken back. A crash after it is never followed by a resend.
    pub fn claim(&self) -> Result<(), Undelivered> {
        if !self.claimed.get() {
            let claimed = self.node.locked(self.id)?.map(|mut file| file.claim(None)).transpose()?;
            self.claimed.set(claimed == Some(true));
            if self.claimed.get() {
                self.node.note_given(self.stored);
            }
        }
        if self.claimed.get() { Ok(()) } else { Err(Undelivered::Withdrawn) }
    }

    /// Says that the turn will run in a process of ours. Later mail then waits until `deliver` returns.
    pub fn host_turn(&self) {
        self.hosting.set(true);
    }

    /// Names the child of ours that runs the turn, before it has the message. What it and its descendants send and
    /// create is then kept within the chat's access, and `agent stop` can end it.
    pub fn runs_in(&self, child: &Child) -> Result<()> {
        let Some(process) = Process::with_id(child.id()) else { return Ok(()) };
        let turn = HostedTurn { process, bounds: self.bounds.clone() };
        os::overwrite(&self.node.turn_marker(&self.key), &serde_json::to_vec(&turn)?)?;
        self.marked.set(true);
        Ok(())
    }

    pub(super) fn is_hosted(&self) -> bool {
        self.hosting.get()
    }

    /// What `deliver` returned, unless the true cause is that `agent stop` took the marker.
    pub(super) fn unless_stopped(&self, outcome: Result<(), Undelivered>) -> Result<(), Undelivered> {
        if !self.marked.get() || fs_err::remove_file(self.node.turn_marker(&self.key)).is_ok() {
            return outcome;
        }
        let cause = Error::new(Reason::Interrupted, "its turn was ended by `axiowl agent stop`");
        let handed = self.handed.borrow().as_ref().map(|status| status.state);
        match handed {
            Some(State::Failed) => {
                self.dropped(&cause);
                outcome
            }
            Some(State::AcceptedByProvider) => Err(Undelivered::Rejected(cause)),
            None if self.claimed.get() => Err(Undelivered::Fault(cause)),
            _ => outcome,
        }
    }

    /// The provider's own record or queue shows the message.
    pub fn accepted(&self, method: &str) {
        self.hand_over(Status::accepted(method));
    }

    /// The provider has the message, and `trouble` is worth knowing although the turn goes on.
    pub fn accepted_despite(&self, method: &str, trouble: &Error) {
        self.hand_over(Status { method: Some(method.into()), ..Status::because(State::AcceptedByProvider, trouble) });
    }

    /// The provider keeps the message, but the chat will not act on it until its user does something.
    pub fn parked(&self, method: &str, why: &Error) {
        self.hand_over(Status { method: Some(method.into()), ..Status::because(State::Degraded, why) });
    }

    /// Makes `axiowl`, when `command` calls it, speak as this agent.
    pub fn run_as_agent(&self, command: &mut Command) {
        command.env(AGENT_VARIABLE, self.key.as_str()).env(MESSAGE_VARIABLE, self.id.to_string());
    }

    /// The provider had the message and has let it go, unread.
    pub fn dropped(&self, why: &Error) {
        self.hand_over(Status::because(State::Failed, why));
    }

    fn hand_over(&self, status: Status) {
        // A full disk must not end a turn that has begun. The write is tried again when the turn ends.
        self.record(status.clone()).ok();
        if self.handed.replace(Some(status)).is_none() {
            self.node.count_wake(self.stored);
            self.presence_changed();
            // The next attempt starts now, and its marker must not be taken for ours.
            if !self.hosting.get() && self.marked.take() {
                fs_err::remove_file(self.node.turn_marker(&self.key)).ok();
            }
            (self.on_handed)(self.hosting.get());
        }
    }

    /// The chat has become busy or idle, and peers and `watch` should know.
    pub(super) fn presence_changed(&self) {
        let provider = self.stored.envelope.to.provider.as_ref().and_then(|id| self.node.provider(id).ok());
        if provider.is_some_and(|provider| provider.can("discover")) {
            self.node.discover_in_background();
        }
    }

    fn record(&self, status: Status) -> Result<()> {
        self.node.locked(self.id)?.map_or(Ok(()), |mut file| self.node.settle(&mut file, status))
    }

    /// The status that `outcome` leaves, given how far the provider got.
    pub(super) fn verdict(&self, outcome: Result<(), Undelivered>) -> Option<Status> {
        use Undelivered::{Fault, Hold, Rejected, Retry, Withdrawn};
        let temporary = |error: &Error| matches!(error.reason, Reason::IoError | Reason::TargetBusy);
        Some(match (self.handed.take(), outcome) {
            (Some(handed), _) if handed.state == State::Failed => handed,
            (Some(handed), Err(Rejected(error))) if handed.state == State::Degraded => {
                Status::because(State::Failed, &error)
            }
            (Some(handed), Err(Rejected(error))) => {
                let reason = if error.reason == Reason::AuthBlocked { error.reason } else { Reason::TurnFailed };
                Status { method: handed.method, ..Status::because(State::Degraded, &Error { reason, ..error }) }
            }
            (Some(handed), _) => handed,
            (None, Err(Withdrawn)) => return None,
            (None, Err(Retry(error))) => Status::because(State::AcceptedByAxiowl, &error),
            (None, Err(Hold(error))) => Status::because(State::Degraded, &error),
            (None, Err(Fault(error))) if self.claimed.get() => Status::because(State::Unknown, &error),
            (None, Err(Fault(error))) if temporary(&error) => Status::because(State::AcceptedByAxiowl, &error),
            (None, Err(Fault(error) | Rejected(error))) => Status::because(State::Failed, &error),
            (None, Ok(())) => {
                Status::because(State::Unknown, &Error::new(Reason::Interrupted, "the provider ended without a word"))
            }
        })
    }
}
