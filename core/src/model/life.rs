//! A message's life on one node. Every change of its state is one call of [`step`], which reads no clock, file or
//! socket. docs/store.md has the table of phases.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::{Envelope, Error, Kind, MAILBOX, Reason, Report, State, Status, Turn};
use crate::os::Process;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Phase {
    /// In the queue of a chat or a peer.
    Waiting,
    /// It waited in a backup, so it may have run since. Its origin is asked first.
    Doubted,
    /// In a mailbox.
    Unread,
    /// A note or a progress report, which waits to go in with other mail.
    Kept,
    /// Someone is giving it to the chat.
    Claimed,
    /// In the memory of the chat's window, and not yet in its history.
    Queued,
    /// The provider has it, and its turn is followed.
    Running,
    /// Its turn has ended while the chat waits on a request of its own, so a later turn has its result.
    Delegated,
    /// A peer has it, and has not said how it ended.
    AtPeer,
    /// A peer may have it, and must be asked to withdraw it.
    Cancelling,
    Done,
}

impl Phase {
    /// Whether it takes up room in its queue.
    pub(crate) fn is_in_queue(self) -> bool {
        matches!(self, Self::Waiting | Self::Doubted | Self::Unread | Self::Kept | Self::Claimed)
    }

    /// Whether its expiry ends it. A claim and a turn have deadlines of their own, and unread mail has arrived.
    pub fn can_expire(self) -> bool {
        matches!(self, Self::Waiting | Self::Doubted | Self::Kept | Self::Delegated | Self::AtPeer | Self::Cancelling)
    }
}

/// The right to hand a message over. Only its owner can report what came of that.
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
        /// The turn runs in a program of ours.
        hosts: bool,
    },
    Hook {
        method: String,
    },
    /// Its owner asked for it, and this process is writing it out.
    Reader(Process),
}

/// All that changes about a message.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Life {
    pub phase: Phase,
    pub status: Status,
    pub revision: u64,
    /// The revision of the next hop's last report.
    pub peer_revision: u64,
    /// How often its origin has retried it.
    pub retry: u32,
    pub claim: Option<Claim>,
    /// It may have gone on: to a peer or, before a retry or a restore, to the chat.
    pub may_have_gone: bool,
    /// The next hop may have had it and forgotten, so a refusal does not show that it never arrived.
    pub peer_may_forget: bool,
    pub cancelled: bool,
    /// Its sender has had the notice.
    pub notified: bool,
    /// All this comes from a backup.
    pub restored: bool,
}

#[derive(Clone, Debug)]
pub enum Event {
    /// It was not handed over. The status says why it goes on waiting, or why it never will be.
    Tried(Status),
    Claimed(Claim),
    /// The chat's window has it in memory.
    Queued(Claim, Status),
    /// The provider has it in its own record.
    Handed(Claim, Status),
    /// The hand-over or the turn is over. An open status with no method says that the chat has provably not read it.
    /// Only a claim that nobody owns is `None`.
    Settled(Option<Claim>, Status),
    /// The turn is over, and the chat waits on a request that it made for this one.
    Delegated(Option<Claim>, Status),
    /// The claim's owner did nothing with it.
    Released(Claim),
    /// It is about to be written to the next hop.
    Offered,
    Reported(Report),
    /// The origin has recorded this revision. For a restored message, it also says how it knows the message to stand.
    Acknowledged {
        revision: u64,
        outcome: Option<Status>,
    },
    /// The origin has no outcome yet, and has seen this revision.
    Inquired {
        revision: u64,
    },
    Cancelled(Error),
    /// The origin has now retried it so many times.
    Retried(u32),
    /// Its time is up, its peer was removed, or it is damaged.
    Abandoned(Error),
    /// This node's store is a copy. `went_back` if the original is known to have changed after that was made.
    Restored {
        went_back: bool,
    },
    /// The next hop has another store than the one to which it may have been offered.
    PeerReplaced,
}

/// What the store must do in the transaction that saves the next phase.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Effect {
    /// Add a line to its trace.
    Record(Record),
    /// Give it a place at the end of its queue.
    Append,
    Enqueue,
    Dequeue,
    /// Have its queue's worker look at it.
    Wake,
    /// Tell its origin the status, until that is acknowledged.
    OweResult,
    ForgetResult,
    /// Store a notice for its sender.
    Notify,
}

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
    let mut effects = Vec::from_iter(next.take(envelope, event));
    if next.phase == Phase::Waiting && next.cancelled {
        next.give_up(&Error::new(Reason::Cancelled, "it was withdrawn before any provider had it"));
    }
    if next.phase == Phase::Waiting && envelope.is_kept() {
        (next.phase, next.status) = (Phase::Kept, kept());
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
    if next != *life && next.calls_for_notice(envelope) {
        next.notified = true;
        effects.push(Effect::Notify);
    }
    (next, effects)
}

fn kept() -> Status {
    let why = Error::new(Reason::AwaitingNextTurn, "it wakes nobody, and goes in with the chat's next message");
    Status::because(State::Degraded, &why)
}

impl Envelope {
    fn is_kept(&self) -> bool {
        !self.manner.kind.wakes() && !self.is_for_peer() && !self.is_for_local_mailbox()
    }
}

impl Life {
    /// A message that has just been stored. Storing mail for a mailbox is delivering it.
    pub fn begin(envelope: &Envelope, retry: u32) -> Self {
        let (phase, status) = match envelope.is_for_local_mailbox() {
            _ if envelope.manner.approval.is_some() && !envelope.is_for_peer() => {
                (Phase::Done, Status::accepted("approval"))
            }
            true if envelope.manner.is_seed => (Phase::Done, Status::accepted("workspace")),
            true => (Phase::Unread, Status::accepted(MAILBOX)),
            false if envelope.is_kept() => (Phase::Kept, kept()),
            false => (Phase::Waiting, Status::STORED),
        };
        Self {
            phase,
            status,
            revision: 1,
            peer_revision: 0,
            retry,
            claim: None,
            // This node may have had it before, in a store that was lost.
            may_have_gone: retry > 0,
            peer_may_forget: retry > 0,
            cancelled: false,
            notified: false,
            restored: false,
        }
    }

    fn take(&mut self, envelope: &Envelope, event: Event) -> Option<Effect> {
        use Phase::{AtPeer, Cancelling, Claimed, Delegated, Done, Doubted, Kept, Queued, Running, Unread, Waiting};
        let is_for_peer = envelope.is_for_peer();
        let owns = |claim: &Claim| self.claim.as_ref() == Some(claim);
        match (self.phase, event) {
            (Waiting, Event::Tried(status)) => self.settle(status),
            (Waiting | Kept, Event::Claimed(claim)) if !is_for_peer => {
                (self.phase, self.claim) = (Claimed, Some(claim));
                return Some(Effect::Record(Record::Attempted));
            }
            (Unread, Event::Claimed(claim)) => self.claim = Some(claim),
            (Unread, Event::Released(claim)) if owns(&claim) => self.claim = None,
            (Unread, Event::Settled(..)) => {
                self.phase = Done;
                return Some(Effect::Record(Record::Read));
            }
            (Claimed, Event::Released(claim)) if owns(&claim) => self.phase = Waiting,
            (Claimed | Queued, Event::Queued(claim, status)) if owns(&claim) => {
                (self.phase, self.status) = (Queued, status)
            }
            (Claimed | Queued | Running, Event::Handed(claim, status)) if owns(&claim) => {
                (self.phase, self.status) = (Running, status);
            }
            (Claimed | Queued | Running | Delegated, Event::Settled(claim, status)) if claim == self.claim => {
                self.settle(status);
            }
            (Claimed | Queued | Running | Delegated, Event::Delegated(claim, status)) if claim == self.claim => {
                (self.phase, self.status) = (Delegated, Status { turn: Some(Turn::Running), ..status });
            }
            (Waiting, Event::Offered) if is_for_peer && !self.may_have_gone => {
                self.may_have_gone = true;
                return Some(Effect::Record(Record::Offered));
            }
            (_, Event::Reported(report)) if is_for_peer && self.may_have_gone => self.take_report(envelope, report),
            (_, Event::Acknowledged { revision, outcome }) if revision >= self.revision => {
                if self.phase != Doubted {
                    return Some(Effect::ForgetResult);
                }
                self.resolve_doubt(outcome);
                return Some(Effect::Wake);
            }
            // After a restore our revisions are behind, and the origin would take what we say for old news.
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
            (AtPeer, Event::Abandoned(cause)) if self.status.is_at_work() && !self.status.is_open() => {
                self.stop_following(envelope, &cause);
            }
            (Claimed | Queued | AtPeer | Cancelling, Event::Abandoned(cause)) => self.lose_track(&cause),
            (Running, Event::Abandoned(cause)) if self.status.is_open() => self.lose_track(&cause),
            (Running | Delegated, Event::Abandoned(cause)) => self.stop_following(envelope, &cause),
            (_, Event::Restored { went_back }) if self.phase != Done => return self.restore(envelope, went_back),
            (phase, Event::PeerReplaced)
                if is_for_peer && self.may_have_gone && (phase != Done || self.status.state == State::Unknown) =>
            {
                // Offered again, it could run a second time. So the peer is only asked about it.
                self.phase = if phase == Waiting { AtPeer } else { phase };
                (self.peer_revision, self.peer_may_forget) = (0, true);
            }
            _ => {}
        }
        None
    }

    fn settle(&mut self, status: Status) {
        self.phase = match (status.is_open(), &status.method) {
            (false, _) => Phase::Done,
            (true, None) => Phase::Waiting,
            (true, Some(_)) if self.phase == Phase::Queued => Phase::Queued,
            (true, Some(_)) => Phase::Running,
        };
        // An error that holds the time of day must not make a revision at each attempt.
        if self.phase != Phase::Waiting || !status.is_like(&self.status) {
            self.status = status;
        }
    }

    /// Once it may have gone on, we can no longer say that it failed.
    fn give_up(&mut self, cause: &Error) {
        self.settle(Status::because(if self.may_have_gone { State::Unknown } else { State::Failed }, cause));
    }

    fn lose_track(&mut self, cause: &Error) {
        self.settle(Status { held_by: self.status.held_by.clone(), ..Status::because(State::Unknown, cause) });
    }

    /// The chat has it, and how its turn ends will not be known.
    fn stop_following(&mut self, envelope: &Envelope, cause: &Error) {
        let is_owed = self.status.turn.take().is_some() && envelope.manner.kind == Kind::Request;
        (self.phase, self.status.unanswered) = (Phase::Done, is_owed.then(|| cause.to_string()));
    }

    /// Whether it counts as accepted, and only a window's memory has it.
    pub fn is_provisional(&self) -> bool {
        !self.status.is_open() && !self.status.is_at_work() && matches!(self.phase, Phase::Queued | Phase::AtPeer)
    }

    /// Whether a peer has it or may have it, and has not said that a provider does or never will.
    pub fn may_wait_on_a_peer(&self, envelope: &Envelope) -> bool {
        let status = &self.status;
        // An `unknown` is the holder's last word, unless it is ours or a hub's for want of one.
        let is_undecided = status.is_open() || (status.state == State::Unknown && status.held_by != envelope.to.node);
        self.may_have_gone && envelope.is_for_peer() && status.method.is_none() && is_undecided
    }

    fn cancel(&mut self, envelope: &Envelope, cause: &Error) -> Option<Effect> {
        if self.may_wait_on_a_peer(envelope) {
            let cause = Error::new(Reason::Cancelled, "it was cancelled, and its holder has not answered yet");
            (self.phase, self.status) = (Phase::Cancelling, Status::because(State::Unknown, &cause));
        } else if matches!(self.phase, Phase::Waiting | Phase::Doubted | Phase::Kept) {
            self.give_up(cause);
        } else if self.phase != Phase::Claimed || envelope.came_from.is_none() {
            // A peer's cancel outlasts a claim, since the attempt may come to nothing. A local caller is told "too late".
            return None;
        }
        self.cancelled = true;
        Some(Effect::Wake)
    }

    fn retry_as(&mut self, envelope: &Envelope, retry: u32) {
        (self.retry, self.revision) = (retry, self.revision.saturating_add(1));
        (self.cancelled, self.notified) = (false, false);
        // A hub passes every retry on, or the next node's reports would bear the old number.
        if envelope.is_for_peer() || self.status.is_bad_news() {
            self.may_have_gone = match self.status.state {
                State::Failed => false,
                state => state == State::Unknown || (self.may_have_gone && envelope.is_for_peer()),
            };
            self.peer_may_forget = self.may_have_gone;
            let fresh = Self::begin(envelope, retry);
            (self.phase, self.status, self.peer_revision, self.restored) = (fresh.phase, fresh.status, 0, false);
        }
    }

    fn take_report(&mut self, envelope: &Envelope, report: Report) {
        if report.retry < self.retry {
            return;
        }
        if report.retry > self.retry {
            // We come from a backup that is older than our own retry.
            (self.retry, self.peer_revision, self.status, self.notified) = (report.retry, 0, Status::STORED, false);
        }
        if !self.is_news(&report) {
            return;
        }
        let mut status = report.status;
        if report.revision.is_none() && (self.peer_revision > 0 || self.peer_may_forget) {
            // It knows nothing of a message that it may once have taken, so it cannot know that this failed.
            status.state = State::Unknown;
        }
        self.peer_revision = report.revision.unwrap_or(self.peer_revision);
        let reported = Self { status, ..self.clone() };
        let still_asks = reported.status.is_open() || reported.status.reason == Some(Reason::Cancelled);
        let is_undecided = still_asks && reported.may_wait_on_a_peer(envelope) && report.revision.is_some();
        if self.phase != Phase::Cancelling || !is_undecided {
            let goes_on = reported.status.is_open() || reported.status.is_at_work() || report.provisional;
            self.phase = if goes_on { Phase::AtPeer } else { Phase::Done };
            self.status = reported.status;
        }
    }

    fn is_news(&self, report: &Report) -> bool {
        let (ours, is_done) = (&self.status, self.phase == Phase::Done);
        let has_arrived = ours.method.is_some();
        match report.revision {
            _ if ours.state == State::Failed && ours.held_by.is_some() => false,
            _ if report.restored && report.status.is_open() && (is_done || has_arrived) => false,
            _ if report.restored && is_done && ours.state != State::Unknown => false,
            Some(revision) => revision > self.peer_revision,
            None => !is_done || (self.peer_revision == 0 && report.status.state == State::Failed),
        }
    }

    fn restore(&mut self, envelope: &Envelope, went_back: bool) -> Option<Effect> {
        self.restored = envelope.came_from.is_some() && !envelope.is_for_peer();
        if self.phase == Phase::Waiting {
            self.may_have_gone = true;
            if self.restored {
                let cause = "this node was restored from a backup, and first asks the sender's node whether it has run";
                (self.phase, self.status) = (Phase::Doubted, Status::waiting(&Error::new(Reason::Interrupted, cause)));
            } else if went_back && !envelope.is_for_peer() {
                self.phase = Phase::Claimed;
            }
        }
        Some(Effect::Wake)
    }

    /// Without a word from the origin that it has not run, it is looked up as after a crash, and is not sent again.
    fn resolve_doubt(&mut self, outcome: Option<Status>) {
        match outcome {
            Some(theirs) if !theirs.is_open() && !theirs.is_at_work() => {
                self.settle(Status { held_by: None, ..theirs })
            }
            Some(theirs) if theirs.method.is_none() => {
                self.restored = false;
                self.settle(Status::STORED);
            }
            _ => self.phase = Phase::Claimed,
        }
    }

    fn calls_for_notice(&self, envelope: &Envelope) -> bool {
        // Whoever cancelled it knows. An agent is told once that is certain.
        let is_known = self.cancelled
            && self.status.reason == Some(Reason::Cancelled)
            && (envelope.from.is_mailbox() || self.phase == Phase::Cancelling);
        let is_by_axiowl =
            envelope.notice_of.is_some() || (envelope.manner.approval.is_some() && !envelope.from.is_person());
        let is_ours = envelope.came_from.is_none() && !is_by_axiowl && !envelope.manner.is_seed;
        let has_lapsed = !envelope.manner.kind.wakes() && self.status.reason == Some(Reason::Expired);
        // Whoever asks a chat of its own making waits for the outcome, and then removes the chat.
        self.status.leaves_no_answer()
            && is_ours
            && !is_known
            && !has_lapsed
            && !envelope.manner.one_off
            && !self.notified
    }
}
