//! The sending side of a link: the process that holds a peer's lock takes its mail and results from here.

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
    store::{Backlog, Due, Installed, SOON, Stored, Topic},
};

/// The longest pause before mail for a full queue at the peer is offered again. A full queue is normal, so it is short.
const LONGEST_DEFERRAL: Duration = Duration::from_secs(5);

/// The right to send to one peer. Only one process has it at a time.
pub struct Outbox {
    pub(super) mail: Mail,
    pub(super) peer: NodeName,
    pub(super) queue: Destination,
    pub(super) lines: Lines,
    /// The uploads that we have given up, of which the peer has yet to be told.
    pub(super) abandoned: Vec<MessageId>,
    /// The messages whose results are held back until a reply to them has left its line.
    late_results: Vec<MessageId>,
    backlog: Backlog,
    /// The position in the queue up to which this session has offered messages.
    offered_to: i64,
    /// The store's clock up to which this session has sent the results that are owed.
    reported_to: i64,
    /// The number of the current pass over the queue. See [`Parcel::round`].
    round: u32,
    /// The targets whose queues at the peer are full in this round.
    full: HashMap<Addressee, Status>,
    /// When the next round begins, if one is needed.
    next_round: Option<Instant>,
    installed: Installed,
    last_used: Instant,
    _lock: Lock,
}

/// What is left to do while there is no connection.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Idle {
    Nothing,
    /// Mail or results are waiting, and none of them expires for this long.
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

    /// Takes the peer's outbox. `None` if another process has it, or a connected session is waiting for it.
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

    /// Starts a worker if work is left over or came in meanwhile. Call it after an outbox has been dropped.
    pub fn hand_over(&self, peer: &NodeName) {
        let queue = Destination::Peer(peer.clone());
        let due = self.0.store.read().and_then(|db| db.due(&queue)).ok().flatten();
        if due.is_some_and(|due| time::until(due.at) <= SOON) || self.0.root.has_calls(peer) {
            self.0.root.wake(&queue);
        }
    }

    /// Starts a worker for the peer unless a process already serves its queue. The worker dials the peer if it can.
    pub fn bring_up(&self, peer: &NodeName) {
        let queue = Destination::Peer(peer.clone());
        if !self.0.root.has_listener(&Topic::Queue(queue.clone())) {
            self.0.root.wake(&queue);
        }
    }
}

impl Outbox {
    pub fn listen(&self) -> Result<Bell> {
        self.mail.root.listen(&Topic::Queue(self.queue.clone()))
    }

    /// Resets the outbox for a new session. The link counts as up for as long as the returned bell lives.
    pub fn connect(&mut self) -> Result<Bell> {
        self.offered_to = 0;
        self.reported_to = 0;
        self.round = 1;
        self.next_round = None;
        self.full = HashMap::new();
        self.backlog = Backlog::default();
        self.lines = Lines::default();
        self.abandoned = vec![];
        self.late_results = vec![];
        let bell = self.mail.root.listen(&Topic::Connected(self.peer.clone()))?;
        self.mail.root.ring(&Topic::Watchers, Signal::Wake);
        // Clear the recorded reason why the peer could not be reached.
        if self.mail.store.read()?.due(&self.queue)?.is_some_and(|due| due.why.is_some()) {
            self.mail.store.write(|tx| tx.set_due(&self.queue, Some(&Due::new(time::now(), None))))?;
        }
        Ok(bell)
    }

    /// When a message was last offered or, before the first, when the outbox was taken.
    pub fn last_used(&self) -> Instant {
        self.last_used
    }

    pub fn program_was_replaced(&self) -> bool {
        self.installed.was_replaced()
    }

    /// The next messages to send, durably marked as offered. It stops at `count` messages, or once they add up to
    /// `bytes`. `None` if there was nothing new to look at.
    pub fn offer(&mut self, count: usize, mut bytes: i64) -> Result<Option<Vec<Parcel>>> {
        let store = &self.mail.store;
        let db = store.read()?;
        let mut next = vec![];
        let mut deferred = vec![];
        let mut reached = self.offered_to;
        let mut has_released = false;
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
            let to = Addressee::of(&stored.envelope.to, &self.peer).canonical();
            match self.full.get(&to) {
                Some(why) => deferred.extend((!stored.life.status.is_like(why)).then(|| (stored.id(), why.clone()))),
                None if stored.has_expired() => store.expire(&self.queue, false)?,
                // In a new round, the queue can yield a message that its line has just released above.
                None if has_released && next.iter().any(|(it, _)| it.number == stored.number) => {}
                None if self.lines.hold(&db, to, &stored)? => {}
                None => {
                    bytes -= stored.frame_bytes();
                    next.extend(store.body_to_pass_on(&stored)?.map(|body| (stored, body)));
                }
            }
        }
        let mut parcels = vec![];
        if !next.is_empty() || !deferred.is_empty() {
            parcels = self.commit_offers(next, deferred)?;
            self.last_used = Instant::now();
        }
        let has_advanced = self.offered_to != reached || has_released;
        self.offered_to = reached;
        Ok(has_advanced.then_some(parcels))
    }

    /// Marks the `next` messages as offered and returns their parcels. The `deferred` ones get the status that says why
    /// they wait.
    fn commit_offers(&self, next: Vec<(Stored, String)>, deferred: Vec<(MessageId, Status)>) -> Result<Vec<Parcel>> {
        self.mail.store.write(|tx| {
            for (id, why) in deferred {
                let mut stored = tx.known(id)?;
                tx.apply(&mut stored, Event::Tried(why))?;
            }
            let mut parcels = vec![];
            for (read, body) in next {
                let mut stored = tx.known(read.id())?;
                tx.apply(&mut stored, Event::Offered)?;
                // The message may have been cancelled, and even retried, since it was read.
                if stored.life.phase == Phase::Waiting && stored.position == read.position {
                    let files = tx.attachments(&stored)?;
                    parcels.push(Parcel::of(stored, body, files, &self.peer, self.round));
                }
            }
            Ok(parcels)
        })
    }

    /// Notes that the peer's queue for a target is full. Its mail is left out until the next round.
    pub fn defer(&mut self, to: Addressee, why: Status) {
        let pause = self.mail.root.limits().retry_after(self.round).min(LONGEST_DEFERRAL);
        self.next_round.get_or_insert_with(|| time::deadline(pause));
        // The target's line can be dropped, because the next round finds its messages in the queue again.
        let line = self.lines.0.remove(&to).filter(|line| line.is_transferring());
        self.abandoned.extend(line.and_then(|mut line| line.pop()).map(|first| first.id));
        self.full.insert(to, why);
    }

    /// Begins the next pass over the queue if it is due, and otherwise returns how soon it will be.
    /// Call it only while no offered message awaits the peer's answer.
    pub fn begin_round(&mut self) -> Option<Duration> {
        if self.next_round.take_if(|at| time::left(*at).is_zero()).is_some() {
            self.offered_to = 0;
            self.round = self.round.saturating_add(1);
            self.full = HashMap::new();
        }
        self.next_round.map(time::left)
    }

    /// The next results that the peer has not acknowledged. A result never overtakes mail that was stored before it.
    /// For example, a turn's reply must arrive before the result that says that the turn then failed.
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

    /// The messages that the peer has taken and not finished, each with its number of retries and the last revision of
    /// its receipt that we know.
    pub fn at_peer(&self) -> Result<Vec<(MessageId, u32, u64)>> {
        let db = self.mail.store.read()?;
        db.queue(&self.queue, Phase::AtPeer, 0)
            .map(|stored| stored.map(|it| (it.id(), it.life.retry, it.life.peer_revision)))
            .collect()
    }

    /// Fails a message that the peer has refused and would refuse again, such as one that it cannot read.
    pub fn refuse(&self, id: MessageId, retry: u32, cause: &Error) -> Result<()> {
        self.mail.store.write(|tx| {
            // A message whose files were refused was only proposed, so it is not marked as offered yet.
            tx.known(id).and_then(|mut stored| tx.apply(&mut stored, Event::Offered))?;
            take_report(tx, &self.peer, Report::refusal(id, retry, cause), false).map(drop)
        })
    }

    /// Expires the messages that have waited too long. Leave `also_at_peer` unset for a peer that answers inquiries,
    /// because such a peer expires the messages that it holds and reports that.
    pub fn expire(&self, also_at_peer: bool) -> Result<()> {
        // The origin of a job that we hold waits for us to expire it, and a link may be all that runs here.
        self.mail.store.expire_unattended()?;
        self.mail.store.expire(&self.queue, also_at_peer)
    }

    /// The requests to the peer whose callers still wait. Each is returned only once.
    pub fn take_calls(&self) -> Vec<(MessageId, Request)> {
        self.mail.root.take_calls(&self.peer)
    }

    pub fn finish_call(&self, id: MessageId, answer: &Result<PeerAnswer>) -> Result<()> {
        self.mail.root.finish_call(id, answer)
    }

    /// Marks the queue as idle if it has no work, and returns whether it is idle.
    pub fn mark_idle(&self) -> Result<bool> {
        self.mail.store.mark_idle(&self.queue)
    }

    /// While there is no connection: expires the old messages, and records on the others why they wait.
    /// `retry` is how soon we dial again, if we do.
    pub fn hold(&mut self, why: &Error, retry: Option<Duration>) -> Result<Idle> {
        self.expire(true)?;
        if self.mark_idle()? {
            return Ok(Idle::Nothing);
        }
        let store = &self.mail.store;
        let quiet =
            store.read()?.next_expiry(&self.queue)?.map_or(self.mail.root.limits().history.max(time::DAY), time::until);
        let until = time::after(time::now(), retry.map_or(quiet, |retry| retry.min(quiet)));
        self.backlog.hold(store, &self.queue, 0, &Status::waiting(why), until).map(|()| Idle::Waiting(quiet))
    }

    /// Whether a wait is so short that a worker should sleep through it and not exit.
    pub fn is_worth_staying(wait: Duration) -> bool {
        wait <= SOON
    }
}
