//! A message's life on one node. Every change of its state is one call of [`step`], which reads no clock, file or
//! socket. docs/store.md has the table of phases.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::{Envelope, Error, Kind, MAILBOX, Reason, Report, State, Status, Turn};
use crate::os::Process;

/// Where a message is in its life on this node. The receipt's `State` is the coarser view that senders get.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Phase {
    /// In the queue of a chat or a peer.
    Waiting,
    /// Restored from a backup in which it was waiting. It may have run since, so its origin is asked before it is
    /// delivered.
    Doubted,
    /// In a mailbox.
    Unread,
    /// A note or a progress report, which waits to be delivered with the chat's next message.
    Kept,
    /// A worker, a hook or a reader is handing the message to the chat.
    Claimed,
    /// In the memory of the chat's window, and not yet in its history.
    Queued,
    /// The provider has the message, and a worker follows its turn.
    Running,
    /// The turn has ended while the chat waits on a request of its own, so the result will come from a later turn.
    Delegated,
    /// A peer has the message, and has not said how it ended.
    AtPeer,
    /// A peer may have the message, and must be asked to withdraw it.
    Cancelling,
    Done,
}

impl Phase {
    /// Whether a message in this phase counts towards the size of its queue.
    pub(crate) fn is_in_queue(self) -> bool {
        matches!(self, Self::Waiting | Self::Doubted | Self::Unread | Self::Kept | Self::Claimed)
    }

    /// Whether a message in this phase ends when it expires. Claims and turns have deadlines of their own, and unread
    /// mail has already arrived.
    pub fn can_expire(self) -> bool {
        matches!(self, Self::Waiting | Self::Doubted | Self::Kept | Self::Delegated | Self::AtPeer | Self::Cancelling)
    }
}

/// The exclusive right to hand a message over. Only the claim's owner can report the outcome.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Claim {
    pub by: Claimer,
    pub at: Timestamp,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Claimer {
    Worker {
        /// The chat's id at the time.
        session_id: String,
        /// The turn runs in a program that AxiOwl started.
        hosts: bool,
    },
    Hook {
        method: String,
    },
    /// The message's recipient asked for its mail, and this process is writing the message out.
    Reader(Process),
}

/// All that changes about a message.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Life {
    pub phase: Phase,
    pub status: Status,
    /// Rises with each change of status that the origin must hear of, so that it can tell a new report from an old one.
    pub revision: u64,
    /// The revision of the next hop's last report.
    pub peer_revision: u64,
    /// How many times the origin has retried the message.
    pub retry: u32,
    pub claim: Option<Claim>,
    /// The message may have been passed on already: to a peer or, before a retry or a restore, to the chat.
    pub may_have_gone: bool,
    /// The next hop may have had the message and lost its record of it, so a refusal does not prove that it never
    /// arrived.
    pub peer_may_forget: bool,
    pub cancelled: bool,
    /// The sender has been sent the notice.
    pub notified: bool,
    /// This record was restored from a backup, and may be out of date.
    pub restored: bool,
}

/// Something that happens to a message.
#[derive(Clone, Debug)]
pub enum Event {
    /// An attempt did not hand the message over. The status says why it goes on waiting, or why it has failed.
    Tried(Status),
    Claimed(Claim),
    /// The chat's window has the message in memory.
    Queued(Claim, Status),
    /// The provider has the message in its own record.
    Handed(Claim, Status),
    /// The hand-over or the turn is over. A status that is open and has no method means that the chat has provably not
    /// read the message, which then waits again. The claim is `None` only for a message that has no claim.
    Settled(Option<Claim>, Status),
    /// The turn is over, and the chat waits on a request that it made for this one.
    Delegated(Option<Claim>, Status),
    /// The claim's owner gave the claim up without handing the message over.
    Released(Claim),
    /// The message is about to be written to the next hop.
    Offered,
    /// The next hop has reported the message's status.
    Reported(Report),
    /// The origin has recorded this revision. For a restored message, `outcome` is the status that the origin has.
    Acknowledged {
        revision: u64,
        outcome: Option<Status>,
    },
    /// The origin asks for the status. It has no outcome yet, and `revision` is the last that it has seen.
    Inquired {
        revision: u64,
    },
    Cancelled(Error),
    /// The origin has retried the message. The number counts all its retries so far.
    Retried(u32),
    /// The message has expired or is damaged, or its peer was removed.
    Abandoned(Error),
    /// This node's store turned out to be a copy. `went_back` is set if the original is known to have changed after the
    /// copy was made.
    Restored {
        went_back: bool,
    },
    /// The next hop now has another store than the one to which the message may have been offered.
    PeerReplaced,
}

/// What the store must do in the transaction that saves the next phase.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Effect {
    /// Add a line to the message's trace.
    Record(Record),
    /// Give the message a position at the end of its queue.
    Append,
    /// Count the message in its queue's size.
    Enqueue,
    /// Stop counting the message in its queue's size.
    Dequeue,
    /// Wake the queue's worker.
    Wake,
    /// Report the status to the origin, until the origin acknowledges it.
    OweResult,
    /// Stop reporting the status, since the origin has acknowledged it.
    ForgetResult,
    /// Store a notice for the sender.
    Notify,
}

/// The kind of a line in a message's trace.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Record {
    Status,
    Attempted,
    Offered,
    Retried,
    Read,
    Replied,
}

/// The next phase, and what follows from it. An event that does not fit the phase changes nothing.
pub fn step(life: &Life, envelope: &Envelope, event: Event) -> (Life, Vec<Effect>) {
    let mut next = life.clone();
    let mut effects = Vec::from_iter(next.handle(envelope, event));
    if next.phase == Phase::Waiting && next.cancelled {
        next.give_up(&Error::new(Reason::Cancelled, "it was withdrawn before any provider had it"));
    }
    if next.phase == Phase::Waiting && envelope.is_kept() {
        next.phase = Phase::Kept;
        next.status = kept_status();
    }
    if !matches!(next.phase, Phase::Unread | Phase::Claimed | Phase::Queued | Phase::Running) {
        next.claim = None;
    }
    let is_retry = effects.contains(&Effect::Record(Record::Retried));
    if next.status != life.status && !is_retry {
        next.revision = next.revision.saturating_add(1);
        effects.push(Effect::Record(Record::Status));
    } else if next.is_provisional() != life.is_provisional() && envelope.came_from.is_some() && !is_retry {
        next.revision = next.revision.saturating_add(1);
    }
    if next.revision != life.revision && envelope.came_from.is_some() {
        effects.push(Effect::OweResult);
    }
    if next.phase != Phase::Done && (life.phase == Phase::Done || (is_retry && next.phase == Phase::Waiting)) {
        effects.extend([Effect::Append, Effect::Wake]);
    }
    match (life.phase.is_in_queue(), next.phase.is_in_queue()) {
        (false, true) => effects.push(Effect::Enqueue),
        (true, false) => effects.push(Effect::Dequeue),
        _ => {}
    }
    if next != *life && next.needs_notice(envelope) {
        next.notified = true;
        effects.push(Effect::Notify);
    }
    (next, effects)
}

fn kept_status() -> Status {
    let why = Error::new(Reason::AwaitingNextTurn, "it wakes nobody, and goes in with the chat's next message");
    Status::because(State::Degraded, &why)
}

impl Envelope {
    /// Whether the message waits for the chat's next turn instead of starting one.
    fn is_kept(&self) -> bool {
        !self.manner.kind.wakes() && !self.is_for_peer() && !self.is_for_local_mailbox()
    }
}

impl Life {
    /// The life of a message that has just been stored. For a mailbox, being stored is being delivered.
    pub fn begin(envelope: &Envelope, retry: u32) -> Self {
        let (phase, status) = if envelope.manner.approval.is_some() && !envelope.is_for_peer() {
            (Phase::Done, Status::accepted("approval"))
        } else if envelope.is_for_local_mailbox() && envelope.manner.is_seed {
            (Phase::Done, Status::accepted("workspace"))
        } else if envelope.is_for_local_mailbox() {
            (Phase::Unread, Status::accepted(MAILBOX))
        } else if envelope.is_kept() {
            (Phase::Kept, kept_status())
        } else {
            (Phase::Waiting, Status::STORED)
        };
        Self {
            phase,
            status,
            revision: 1,
            peer_revision: 0,
            retry,
            claim: None,
            // A retried message may have been here before, in a store that has since been lost.
            may_have_gone: retry > 0,
            peer_may_forget: retry > 0,
            cancelled: false,
            notified: false,
            restored: false,
        }
    }

    /// The table of transitions. Returns the effect that belongs to the event itself; `step` adds those that follow
    /// from comparing the old life with the new.
    fn handle(&mut self, envelope: &Envelope, event: Event) -> Option<Effect> {
        use Phase::{AtPeer, Cancelling, Claimed, Delegated, Done, Doubted, Kept, Queued, Running, Unread, Waiting};
        let is_for_peer = envelope.is_for_peer();
        let owns = |claim: &Claim| self.claim.as_ref() == Some(claim);
        match (self.phase, event) {
            (Waiting, Event::Tried(status)) => self.settle(status),
            (Waiting | Kept, Event::Claimed(claim)) if !is_for_peer => {
                self.phase = Claimed;
                self.claim = Some(claim);
                return Some(Effect::Record(Record::Attempted));
            }
            (Unread, Event::Claimed(claim)) => self.claim = Some(claim),
            (Unread, Event::Released(claim)) if owns(&claim) => self.claim = None,
            (Unread, Event::Settled(..)) => {
                self.phase = Done;
                return Some(Effect::Record(Record::Read));
            }
            (Claimed, Event::Released(claim)) if owns(&claim) => self.phase = Waiting,
            (Claimed | Queued, Event::Queued(claim, status)) if owns(&claim) => self.enter(Queued, status),
            (Claimed | Queued | Running, Event::Handed(claim, status)) if owns(&claim) => self.enter(Running, status),
            (Claimed | Queued | Running | Delegated, Event::Settled(claim, status)) if claim == self.claim => {
                self.settle(status);
            }
            (Claimed | Queued | Running | Delegated, Event::Delegated(claim, status)) if claim == self.claim => {
                self.enter(Delegated, Status { turn: Some(Turn::Running), ..status });
            }
            (Waiting, Event::Offered) if is_for_peer && !self.may_have_gone => {
                self.may_have_gone = true;
                return Some(Effect::Record(Record::Offered));
            }
            (_, Event::Reported(report)) if is_for_peer && self.may_have_gone => self.handle_report(envelope, report),
            (_, Event::Acknowledged { revision, outcome }) if revision >= self.revision => {
                return Some(self.handle_acknowledgement(outcome));
            }
            // After a restore our revision is behind, and the origin would ignore our report as old. So skip past its
            // own.
            (_, Event::Inquired { revision })
                if revision > self.revision || (revision == self.revision && self.phase == Done) =>
            {
                self.revision = revision.saturating_add(1);
            }
            (_, Event::Cancelled(cause)) => return self.cancel(envelope, &cause),
            (_, Event::Retried(retry)) if retry > self.retry => {
                self.retry_as(envelope, retry);
                return Some(Effect::Record(Record::Retried));
            }
            (Waiting | Doubted | Unread | Kept, Event::Abandoned(cause)) => self.give_up(&cause),
            (AtPeer, Event::Abandoned(cause)) if self.status.has_running_turn() && !self.status.is_open() => {
                self.stop_following(envelope, &cause);
            }
            (Claimed | Queued | AtPeer | Cancelling, Event::Abandoned(cause)) => self.lose_track(&cause),
            (Running, Event::Abandoned(cause)) if self.status.is_open() => self.lose_track(&cause),
            (Running | Delegated, Event::Abandoned(cause)) => self.stop_following(envelope, &cause),
            (_, Event::Restored { went_back }) if self.phase != Done => return self.restore(envelope, went_back),
            (_, Event::PeerReplaced) if is_for_peer && self.may_have_gone => self.handle_replaced_peer(),
            _ => {}
        }
        None
    }

    fn enter(&mut self, phase: Phase, status: Status) {
        self.phase = phase;
        self.status = status;
    }

    /// Takes on the outcome of an attempt or a turn, with the phase that it implies.
    fn settle(&mut self, status: Status) {
        self.phase = match (status.is_open(), &status.method) {
            (false, _) => Phase::Done,
            (true, None) => Phase::Waiting,
            (true, Some(_)) if self.phase == Phase::Queued => Phase::Queued,
            (true, Some(_)) => Phase::Running,
        };
        // Keep the old status if the message waits for the same cause. Otherwise an error that includes the time of day
        // would make a new revision at each attempt.
        if self.phase != Phase::Waiting || !status.is_like(&self.status) {
            self.status = status;
        }
    }

    /// Ends the message as `failed`, or as `unknown` if it may have been passed on already.
    fn give_up(&mut self, cause: &Error) {
        self.settle(Status::because(if self.may_have_gone { State::Unknown } else { State::Failed }, cause));
    }

    /// Ends the message as `unknown`, and remembers which node had it last.
    fn lose_track(&mut self, cause: &Error) {
        self.settle(Status { held_by: self.status.held_by.clone(), ..Status::because(State::Unknown, cause) });
    }

    /// Ends a message that reached the chat, but whose turn we can follow no further. A request is marked as
    /// unanswered.
    fn stop_following(&mut self, envelope: &Envelope, cause: &Error) {
        let is_owed = self.status.turn.take().is_some() && envelope.manner.kind == Kind::Request;
        self.phase = Phase::Done;
        self.status.unanswered = is_owed.then(|| cause.to_string());
    }

    /// Whether the message counts as accepted although only a window's memory has it, so that it could still be lost.
    pub fn is_provisional(&self) -> bool {
        !self.status.is_open() && !self.status.has_running_turn() && matches!(self.phase, Phase::Queued | Phase::AtPeer)
    }

    /// Whether a peer has or may have the message, and has reported neither that a provider has it nor that none ever
    /// will.
    pub fn may_wait_on_a_peer(&self, envelope: &Envelope) -> bool {
        let status = &self.status;
        // An `unknown` from the target's node is final. One that we or a hub set only means that no report has come.
        let is_undecided = status.is_open() || (status.state == State::Unknown && status.held_by != envelope.to.node);
        self.may_have_gone && envelope.is_for_peer() && status.method.is_none() && is_undecided
    }

    fn cancel(&mut self, envelope: &Envelope, cause: &Error) -> Option<Effect> {
        if self.may_wait_on_a_peer(envelope) {
            let cause = Error::new(Reason::Cancelled, "it was cancelled, and its holder has not answered yet");
            self.enter(Phase::Cancelling, Status::because(State::Unknown, &cause));
        } else if matches!(self.phase, Phase::Waiting | Phase::Doubted | Phase::Kept) {
            self.give_up(cause);
        } else if self.phase != Phase::Claimed || envelope.came_from.is_none() {
            // It is too late to cancel. The exception is a peer's cancel of a claimed message, which is remembered
            // below in case the attempt comes to nothing.
            return None;
        }
        self.cancelled = true;
        Some(Effect::Wake)
    }

    /// Starts the attempt with the number `retry`. A message for a local chat is queued again only if its last attempt
    /// went wrong.
    fn retry_as(&mut self, envelope: &Envelope, retry: u32) {
        self.retry = retry;
        self.revision = self.revision.saturating_add(1);
        self.cancelled = false;
        self.notified = false;
        // A hub passes every retry on, because otherwise the next node's reports would carry the old retry number.
        if envelope.is_for_peer() || self.status.is_failure() {
            self.may_have_gone = match self.status.state {
                State::Failed => false,
                state => state == State::Unknown || (self.may_have_gone && envelope.is_for_peer()),
            };
            self.peer_may_forget = self.may_have_gone;
            let fresh = Self::begin(envelope, retry);
            self.phase = fresh.phase;
            self.status = fresh.status;
            self.peer_revision = 0;
            self.restored = false;
        }
    }

    /// Takes on the status that the next hop reports, unless the report is out of date.
    fn handle_report(&mut self, envelope: &Envelope, report: Report) {
        if report.retry < self.retry {
            return;
        }
        if report.retry > self.retry {
            // Our store was restored from a backup that is older than our own retry.
            self.retry = report.retry;
            self.peer_revision = 0;
            self.status = Status::STORED;
            self.notified = false;
        }
        if !self.is_newer(&report) {
            return;
        }
        let mut status = report.status;
        if report.revision.is_none() && (self.peer_revision > 0 || self.peer_may_forget) {
            // The peer refuses a message that it may once have taken and forgotten, so it cannot know that the message
            // failed.
            status.state = State::Unknown;
        }
        self.peer_revision = report.revision.unwrap_or(self.peer_revision);
        let reported = Self { status, ..self.clone() };
        let still_asks = reported.status.is_open() || reported.status.reason == Some(Reason::Cancelled);
        let is_undecided = still_asks && reported.may_wait_on_a_peer(envelope) && report.revision.is_some();
        // A message that is being cancelled stays so until the peer's report decides the matter.
        if self.phase != Phase::Cancelling || !is_undecided {
            let goes_on = reported.status.is_open() || reported.status.has_running_turn() || report.provisional;
            self.phase = if goes_on { Phase::AtPeer } else { Phase::Done };
            self.status = reported.status;
        }
    }

    /// Whether a report should replace the status that we have.
    fn is_newer(&self, report: &Report) -> bool {
        let ours = &self.status;
        let is_done = self.phase == Phase::Done;
        let has_arrived = ours.method.is_some();
        match report.revision {
            // A failure that a peer has reported is final.
            _ if ours.state == State::Failed && ours.held_by.is_some() => false,
            // A report from a restored store cannot undo what we already know to have happened.
            _ if report.restored && report.status.is_open() && (is_done || has_arrived) => false,
            _ if report.restored && is_done && ours.state != State::Unknown => false,
            Some(revision) => revision > self.peer_revision,
            // A report with no revision is a refusal.
            None => !is_done || (self.peer_revision == 0 && report.status.state == State::Failed),
        }
    }

    /// Adjusts an open message after the store has turned out to be a copy, since the original may have delivered it.
    fn restore(&mut self, envelope: &Envelope, went_back: bool) -> Option<Effect> {
        self.restored = envelope.came_from.is_some() && !envelope.is_for_peer();
        if matches!(self.phase, Phase::Waiting | Phase::Kept) {
            self.may_have_gone = true;
            if self.restored {
                let cause = "this node was restored from a backup, and first asks the sender's node whether it has run";
                self.enter(Phase::Doubted, Status::waiting(&Error::new(Reason::Interrupted, cause)));
            } else if (went_back || self.phase == Phase::Kept) && !envelope.is_for_peer() {
                // The worker looks for a claimed message in the chat's record, as after a crash, and does not send it
                // again.
                self.phase = Phase::Claimed;
            }
        }
        Some(Effect::Wake)
    }

    fn handle_acknowledgement(&mut self, outcome: Option<Status>) -> Effect {
        if self.phase != Phase::Doubted {
            return Effect::ForgetResult;
        }
        self.resolve_doubt(outcome);
        Effect::Wake
    }

    /// The peer has a new store, which would not recognise a repeat. Offering the message again could make it run
    /// twice, so the peer is only asked about it.
    fn handle_replaced_peer(&mut self) {
        if self.phase == Phase::Done && self.status.state != State::Unknown {
            return;
        }
        if self.phase == Phase::Waiting {
            self.phase = Phase::AtPeer;
        }
        self.peer_revision = 0;
        self.peer_may_forget = true;
    }

    /// Decides on a restored message by the status that its origin has. It is delivered only if the origin says that
    /// it has not run. If that is unclear, it is looked for in the chat's record, as after a crash.
    fn resolve_doubt(&mut self, outcome: Option<Status>) {
        match outcome {
            Some(theirs) if !theirs.is_open() && !theirs.has_running_turn() => {
                self.settle(Status { held_by: None, ..theirs })
            }
            Some(theirs) if theirs.method.is_none() => {
                self.restored = false;
                self.settle(Status::STORED);
            }
            _ => self.phase = Phase::Claimed,
        }
    }

    fn needs_notice(&self, envelope: &Envelope) -> bool {
        // A person who cancelled the message needs no notice. An agent gets one, but only once the outcome is certain.
        let is_known_to_sender = self.cancelled
            && self.status.reason == Some(Reason::Cancelled)
            && (envelope.from.is_mailbox() || self.phase == Phase::Cancelling);
        let is_by_axiowl =
            envelope.notice_of.is_some() || (envelope.manner.approval.is_some() && !envelope.from.is_person());
        let is_ours = envelope.came_from.is_none() && !is_by_axiowl && !envelope.manner.is_seed;
        let has_lapsed = !envelope.manner.kind.wakes() && self.status.reason == Some(Reason::Expired);
        // A one-off question needs no notice: its asker waits for the outcome, and then removes the chat.
        self.status.leaves_no_answer()
            && is_ours
            && !is_known_to_sender
            && !has_lapsed
            && !envelope.manner.one_off
            && !self.notified
    }
}
