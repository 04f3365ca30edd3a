//! A peer's queue, as the holder of its lock works on it.

use std::{
    collections::HashMap,
    path::PathBuf,
    time::{Duration, Instant},
};

use super::intake::take_report;
use super::{Addressee, Parcel, Peers, lines::Lines};
use crate::{
    delivery::PeerAnswer,
    mail::Mail,
    model::{Destination, Error, Event, MessageId, NodeName, Phase, Report, Request, Result, Status},
    os::{Bell, Lock, Signal, time},
    store::{Backlog, Due, Installed, SOON, Topic},
};

/// A full queue at a peer is no failure, so it is tried often.
const LONGEST_DEFERRAL: Duration = Duration::from_secs(5);

/// The right to send to one peer. Only one process has it at a time.
pub struct Outbox {
    pub(super) mail: Mail,
    pub(super) peer: NodeName,
    pub(super) queue: Destination,
    pub(super) lines: Lines,
    /// The transfers whose end the peer has yet to be told of.
    pub(super) abandoned: Vec<MessageId>,
    /// The messages whose results wait for a reply that is in a line.
    late_results: Vec<MessageId>,
    backlog: Backlog,
    /// How far this session has come through the queue, and through the results that are owed.
    offered_to: i64,
    reported_to: i64,
    round: u32,
    /// The targets whose queues at the peer are full, and when the next round begins.
    full: HashMap<Addressee, Status>,
    next_round: Option<Instant>,
    installed: Installed,
    last_used: Instant,
    _lock: Lock,
}

/// What is left to do while there is no connection.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Idle {
    Nothing,
    /// Mail or results wait, and nothing expires for this long.
    Waiting(Duration),
}

impl Peers<'_> {
    fn outbox(&self, peer: &NodeName, lock: Lock) -> Outbox {
        Outbox {
            mail: self.0.clone(),
            peer: peer.clone(),
            queue: Destination::Peer(peer.clone()),
            lines: Lines::default(),
            abandoned: vec![],
            late_results: vec![],
            backlog: Backlog::default(),
            offered_to: 0,
            reported_to: 0,
            round: 1,
            full: HashMap::new(),
            next_round: None,
            installed: Installed::now(&self.0.root),
            last_used: Instant::now(),
            _lock: lock,
        }
    }

    /// `None` if someone else has it, or waits for it with a connection in hand.
    pub fn try_outbox(&self, peer: &NodeName) -> Result<Option<Outbox>> {
        let lock = Lock::attempt(&self.0.root.worker_lock_path(&Destination::Peer(peer.clone())))?;
        Ok(lock.filter(|_| !self.has_standby(peer)).map(|lock| self.outbox(peer, lock)))
    }

    /// Asks the present holder to yield, and waits for the outbox however long it takes.
    pub fn await_outbox(&self, peer: &NodeName) -> Result<Outbox> {
        let queue = Destination::Peer(peer.clone());
        let _standing_by = Lock::shared(&self.standby_path(peer))?;
        self.0.root.ring(&Topic::Queue(queue.clone()), Signal::Yield);
        Ok(self.outbox(peer, Lock::wait_without_limit(&self.0.root.worker_lock_path(&queue))?))
    }

    fn standby_path(&self, peer: &NodeName) -> PathBuf {
        self.0.root.lock_path(&format!("{peer}.standby"))
    }

    /// Whether a connected session waits for the peer's outbox.
    pub fn has_standby(&self, peer: &NodeName) -> bool {
        matches!(Lock::attempt(&self.standby_path(peer)), Ok(None))
    }

    /// To be called after an outbox is dropped: starts a worker if work came in meanwhile or is left over.
    pub fn hand_over(&self, peer: &NodeName) {
        let queue = Destination::Peer(peer.clone());
        let due = self.0.store.read().and_then(|db| db.due(&queue)).ok().flatten();
        if due.is_some_and(|due| time::until(due.at) <= SOON) || self.0.root.has_calls(peer) {
            self.0.root.wake(&queue);
        }
    }

    /// Makes sure that someone holds the peer's outbox, and dials it if we can.
    pub fn bring_up(&self, peer: &NodeName) {
        let queue = Destination::Peer(peer.clone());
        if !self.0.root.is_heard(&Topic::Queue(queue.clone())) {
            self.0.root.wake(&queue);
        }
    }
}

impl Outbox {
    pub fn listen(&self) -> Result<Bell> {
        self.mail.root.listen(&Topic::Queue(self.queue.clone()))
    }

    /// Starts a session, in which nothing is on its way yet. While the result lives, the link counts as up.
    pub fn connect(&mut self) -> Result<Bell> {
        (self.offered_to, self.reported_to, self.round, self.next_round) = (0, 0, 1, None);
        (self.full, self.backlog, self.lines, self.abandoned, self.late_results) = Default::default();
        let bell = self.mail.root.listen(&Topic::Connected(self.peer.clone()))?;
        self.mail.root.ring(&Topic::Watchers, Signal::Wake);
        // Why the peer could not be reached is no longer true.
        if self.mail.store.read()?.due(&self.queue)?.is_some_and(|due| due.why.is_some()) {
            self.mail.store.write(|tx| tx.set_due(&self.queue, Some(&Due::new(time::now(), None))))?;
        }
        Ok(bell)
    }

    /// When a message last left by it, or it was taken.
    pub fn last_used(&self) -> Instant {
        self.last_used
    }

    pub fn program_was_replaced(&self) -> bool {
        self.installed.was_replaced()
    }

    /// The next messages, durably marked as offered: at most `count`, and no further one once they have `bytes`.
    /// `None` if it got no further in the queue.
    pub fn offer(&mut self, count: usize, mut bytes: i64) -> Result<Option<Vec<Parcel>>> {
        let store = &self.mail.store;
        let (db, mut next, mut held) = (store.read()?, vec![], vec![]);
        let (mut reached, mut has_released) = (self.offered_to, false);
        while let Some(entry) = (next.len() < count && bytes > 0).then(|| self.lines.release()).flatten() {
            has_released = true;
            let Some(stored) = entry.still_waiting(&db)?.filter(|stored| !stored.has_expired()) else { continue };
            bytes -= stored.frame_bytes();
            next.extend(store.body_to_pass_on(&stored)?.map(|body| (stored, body)));
        }
        for stored in db.queue(&self.queue, Phase::Waiting, self.offered_to) {
            if next.len() >= count || bytes <= 0 {
                break;
            }
            let stored = stored?;
            reached = stored.position;
            let to = Addressee::of(&stored.envelope.to, &self.peer).bound();
            match self.full.get(&to) {
                Some(why) => held.extend((!stored.life.status.is_like(why)).then(|| (stored.id(), why.clone()))),
                None if stored.has_expired() => store.expire(&self.queue, false)?,
                // A new round has come to one that its line has just released.
                None if has_released && next.iter().any(|(it, _)| it.number == stored.number) => {}
                None if self.lines.hold(&db, to, &stored)? => {}
                None => {
                    bytes -= stored.frame_bytes();
                    next.extend(store.body_to_pass_on(&stored)?.map(|body| (stored, body)));
                }
            }
        }
        let mut parcels = vec![];
        if !next.is_empty() || !held.is_empty() {
            store.write(|tx| {
                held.into_iter()
                    .try_for_each(|(id, why)| tx.known(id).and_then(|mut it| tx.apply(&mut it, Event::Tried(why))))?;
                for (read, body) in next {
                    let mut stored = tx.known(read.id())?;
                    tx.apply(&mut stored, Event::Offered)?;
                    // It may have been cancelled, and even retried, since it was read.
                    if stored.life.phase == Phase::Waiting && stored.position == read.position {
                        let files = tx.attachments(&stored)?;
                        parcels.push(Parcel::of(stored, body, files, &self.peer, self.round));
                    }
                }
                Ok(())
            })?;
            self.last_used = Instant::now();
        }
        Ok((std::mem::replace(&mut self.offered_to, reached) != reached || has_released).then_some(parcels))
    }

    /// Notes that the peer's queue for a target is full. Its mail is left out until the next round.
    pub fn defer(&mut self, to: Addressee, why: Status) {
        let pause = self.mail.root.limits().retry_after(self.round).min(LONGEST_DEFERRAL);
        self.next_round.get_or_insert_with(|| time::deadline(pause));
        // The next round finds the line's messages again.
        let line = self.lines.0.remove(&to).filter(|line| line.is_transferring());
        self.abandoned.extend(line.and_then(|mut line| line.pop()).map(|first| first.id));
        self.full.insert(to, why);
    }

    /// To be called while nothing is on its way. Starts on the queue again if that is due, or says how soon it will be.
    pub fn begin_round(&mut self) -> Option<Duration> {
        if self.next_round.take_if(|at| time::left(*at).is_zero()).is_some() {
            (self.offered_to, self.round, self.full) = (0, self.round.saturating_add(1), HashMap::new());
        }
        self.next_round.map(time::left)
    }

    /// The next results that the peer has not acknowledged. None overtakes the mail that was stored before it, such as
    /// the reply of the turn whose failure it tells.
    pub fn results(&mut self) -> Result<Vec<Report>> {
        let db = self.mail.store.read()?;
        let owed = db.owed_results(&self.peer, self.reported_to)?;
        let unsent = if owed.is_empty() {
            None
        } else {
            db.queue(&self.queue, Phase::Waiting, self.offered_to).next().transpose()?
        };
        let mut reports = vec![];
        for id in self.late_results.extract_if(.., |id| !self.lines.holds_reply_to(*id)) {
            reports.extend(db.message(id)?.map(|stored| stored.report()));
        }
        for (clock, stored) in
            owed.into_iter().filter(|(clock, _)| unsent.as_ref().is_none_or(|mail| *clock < mail.position))
        {
            match self.lines.holds_reply_to(stored.id()) {
                true => self.late_results.push(stored.id()),
                false => reports.push(stored.report()),
            }
            self.reported_to = clock;
        }
        Ok(reports)
    }

    /// The messages that the peer must still be asked to withdraw, each with the number of its retries.
    pub fn cancels(&self) -> Result<Vec<(MessageId, u32)>> {
        let db = self.mail.store.read()?;
        db.queue(&self.queue, Phase::Cancelling, 0).map(|stored| stored.map(|it| (it.id(), it.life.retry))).collect()
    }

    /// The messages that the peer has and has not finished, each with its retries and the last revision that we know.
    pub fn at_peer(&self) -> Result<Vec<(MessageId, u32, u64)>> {
        let db = self.mail.store.read()?;
        db.queue(&self.queue, Phase::AtPeer, 0)
            .map(|stored| stored.map(|it| (it.id(), it.life.retry, it.life.peer_revision)))
            .collect()
    }

    /// Fails a message that the peer cannot read, and so would not read next time either.
    pub fn refuse(&self, id: MessageId, retry: u32, cause: &Error) -> Result<()> {
        self.mail.store.write(|tx| {
            // One whose files were refused has only been proposed.
            tx.known(id).and_then(|mut stored| tx.apply(&mut stored, Event::Offered))?;
            take_report(tx, &self.peer, Report::refusal(id, retry, cause), false).map(drop)
        })
    }

    /// Ends what has waited too long. A peer that answers inquiries ends its own messages, and says so.
    pub fn expire(&self, also_at_peer: bool) -> Result<()> {
        self.mail.store.expire(&self.queue, also_at_peer)
    }

    /// The questions whose askers still wait. Each is handed out once.
    pub fn take_calls(&self) -> Vec<(MessageId, Request)> {
        self.mail.root.take_calls(&self.peer)
    }

    pub fn finish_call(&self, id: MessageId, answer: &Result<PeerAnswer>) -> Result<()> {
        self.mail.root.finish_call(id, answer)
    }

    /// Marks the queue as having no work if that is so, and says whether it is.
    pub fn rest(&self) -> Result<bool> {
        self.mail.store.rest(&self.queue)
    }

    /// Tells each waiting message why it waits, and expires the old ones. `retry` is when we dial again, if we do.
    pub fn hold(&mut self, why: &Error, retry: Option<Duration>) -> Result<Idle> {
        self.expire(true)?;
        if self.rest()? {
            return Ok(Idle::Nothing);
        }
        let store = &self.mail.store;
        let quiet =
            store.read()?.next_expiry(&self.queue)?.map_or(self.mail.root.limits().history.max(time::DAY), time::until);
        let until = time::after(time::now(), retry.map_or(quiet, |retry| retry.min(quiet)));
        self.backlog.hold(store, &self.queue, 0, &Status::waiting(why), until).map(|()| Idle::Waiting(quiet))
    }

    /// Whether a wait is short enough for a worker to sit through.
    pub fn is_worth_staying(wait: Duration) -> bool {
        wait <= SOON
    }
}
