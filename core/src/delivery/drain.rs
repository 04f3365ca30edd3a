//! The worker of one chat's queue.

use std::{
    collections::{HashMap, HashSet},
    sync::{Arc, mpsc},
    thread,
    time::Duration,
};

use super::{
    Slot, attempt, confirm_claim, follow_again,
    pause::{Pause, RECHECK},
    prompt::kept_mail,
    requeue_if_unread, signs_of,
};
use crate::{
    mail::{Gate, Mail, POLL, Skip},
    model::{Claim, Claimer, Destination, Error, Event, MessageId, Phase, Reason, Result, Status},
    os::time,
    store::{Backlog, Db, Due, Installed, SOON, Stored, Topic, migration},
};

/// Each turn that we watch costs a thread and a connection.
const MOST_TURNS: usize = 32;
/// With nothing to do, a worker still looks at its queue this often, in case a wake-up was lost.
const LONGEST_SLEEP: Duration = Duration::from_mins(5);
/// Notices go in together. A batch leaves once no new notice has come for this long.
const NOTICE_QUIET: Duration = Duration::from_secs(1);
/// The first notice of a batch waits no longer than this.
const LONGEST_NOTICE_DELAY: Duration = Duration::from_secs(15);
/// The most text that one batch of notices puts into a chat.
const NOTICE_BYTES: i64 = 192 << 10;

enum News {
    Woken,
    /// One of the chat's signs has come.
    ChatChanged,
    Stop,
    /// The provider has the message. `true` if we host its turn.
    Handed(MessageId, bool),
    /// The thread for this message has ended. The status is there if the message still waits.
    Ended(MessageId, Result<Option<Status>>),
}

pub(super) struct Drain {
    mail: Mail,
    queue: Destination,
    sender: mpsc::Sender<News>,
    news: mpsc::Receiver<News>,
    /// The messages that a thread of ours is busy with, each with the first of its batch.
    running: HashMap<MessageId, MessageId>,
    /// The message whose turn we host. No other goes until that turn ends.
    hosted: Option<MessageId>,
    pause: Option<Pause>,
    /// The first waiting message's place in the line for `limits.programs`.
    slot: Option<Arc<Slot>>,
    backlog: Backlog,
    /// Up to this position, every message is known to wait for the limit on wakes.
    throttled_to: i64,
    /// Something happened since the queue was last looked at.
    has_news: bool,
    is_stopping: bool,
}

impl Drain {
    /// Delivers a chat's messages in order until none is left. Says whether `shutdown` ended it before that.
    pub(super) fn run(mail: &Mail, queue: &Destination, installed: &Installed) -> Result<bool> {
        let (sender, news) = mpsc::channel();
        let woken = sender.clone();
        let stopped = sender.clone();
        let _bell = mail.root.listen(&Topic::Queue(queue.clone()))?.subscribe(move |_| _ = woken.send(News::Woken));
        let _stop = mail.root.listen(&Topic::Background)?.subscribe(move |_| _ = stopped.send(News::Stop));
        migration::wait_for_old_worker(&mail.store, queue)?;
        mail.store.detect_copy()?;
        let mut drain = Self {
            mail: mail.clone(),
            queue: queue.clone(),
            sender,
            news,
            running: HashMap::new(),
            hosted: None,
            pause: None,
            slot: None,
            backlog: Backlog::default(),
            throttled_to: 0,
            has_news: false,
            is_stopping: false,
        };
        // `shutdown` waits only for a turn that we host. One in the chat's own window goes on without us, and the next
        // worker follows it again.
        while !drain.is_stopping || drain.hosted.is_some() {
            drain.has_news = false;
            let passed = if drain.is_stopping { Ok(None) } else { drain.pass() };
            let next_look = match passed {
                // We cannot exit while a turn runs, and no other worker starts while we stay, so we try again ourselves.
                Err(_) if !drain.running.is_empty() => Some(RECHECK),
                passed => passed?,
            };
            if drain.running.is_empty() && (installed.was_replaced() || mail.store.mark_idle(queue)?) {
                break;
            }
            if !drain.has_news {
                drain.wait(next_look.unwrap_or(if drain.running.is_empty() { RECHECK } else { LONGEST_SLEEP }));
            }
        }
        Ok(drain.is_stopping)
    }

    /// Attempts the first message that may go. Returns how soon to look again, if one has to wait.
    fn pass(&mut self) -> Result<Option<Duration>> {
        let mail = self.mail.clone();
        let queue = self.queue.clone();
        mail.store.expire(&queue, false)?;
        if self.recover()? {
            return Ok(Some(POLL));
        }
        let db = mail.store.read()?;
        let mut gate = Gate::new(&mail, &db, &queue, true)?;
        let mut first = None;
        let mut throttled = vec![];
        let start = if gate.throttled.is_some() { self.throttled_to } else { 0 };
        self.throttled_to = start;
        for stored in db.queue(&queue, Phase::Waiting, start) {
            let stored = stored?;
            match gate.skip_reason(&stored) {
                _ if self.running.contains_key(&stored.id()) => {}
                Some(Skip::Reserved) => {}
                Some(Skip::Throttled) => throttled.push(stored),
                None => {
                    first = Some(stored);
                    break;
                }
            }
        }
        let mut waits = vec![db.next_expiry(&queue)?.map(time::until), gate.must_poll().then_some(POLL)];
        if let Some(wait) = gate.throttled.filter(|_| !throttled.is_empty() || start > 0) {
            self.throttle(&throttled, wait, gate.holds_back())?;
            waits.push(Some(wait));
        }
        let urgent = db
            .first_urgent(&queue)?
            .filter(|it| !self.running.contains_key(&it.id()) && gate.skip_reason(it).is_none());
        urgent.iter().try_for_each(|urgent| self.make_way_for(urgent))?;
        match urgent.or(first) {
            Some(first) => waits.push(self.attempt_or_hold(db, first)?),
            None => (self.pause, self.slot) = (None, None),
        }
        Ok(waits.into_iter().flatten().min())
    }

    /// Stops the turn that we host, unless its provider puts an urgent message into it.
    fn make_way_for(&self, urgent: &Stored) -> Result<()> {
        let Mail { directory, providers, store, .. } = &self.mail;
        let Some(row) = directory.local_row(&urgent.envelope.to)? else { return Ok(()) };
        let Some(turn) = directory.hosted_turn(&row.key()).filter(|turn| turn.bounds.is_some()) else { return Ok(()) };
        let begun_by = turn.message.map(|id| store.message(id)).transpose()?.flatten();
        let is_steered = self.hosted.is_some() && providers.get(&row.provider).is_ok_and(|it| it.steers());
        // A turn is left alone until its own message is in the history.
        if is_steered || begun_by.is_none_or(|it| it.life.phase != Phase::Running || it.id() == urgent.id()) {
            return Ok(());
        }
        directory.end_turn(&row.key(), &turn)
    }

    /// Takes over the claims and turns that an earlier worker has left. Returns true if someone is reading a claimed
    /// message right now, so that the queue must wait.
    fn recover(&mut self) -> Result<bool> {
        let mail = self.mail.clone();
        let queue = self.queue.clone();
        let db = mail.store.read()?;
        for stored in
            [Phase::Claimed, Phase::Queued, Phase::Running].into_iter().flat_map(|phase| db.queue(&queue, phase, 0))
        {
            let stored = stored?;
            let is_recent = |claim: &Claim| time::since(claim.at) < mail.root.limits().acceptance;
            let is_hosts = matches!(stored.life.claim, Some(Claim { by: Claimer::Worker { hosts: true, .. }, .. }));
            match stored.life.phase {
                _ if self.running.contains_key(&stored.id()) => {}
                // An urgent message was steered into the turn that we host, whose thread follows it.
                _ if is_hosts && stored.envelope.manner.urgent && self.hosted.is_some() => {}
                Phase::Claimed if stored.is_being_read() && stored.life.claim.as_ref().is_some_and(is_recent) => {
                    return Ok(true);
                }
                Phase::Claimed => confirm_claim(&mail, &stored)?,
                // This is not left to a thread, or its sender's next message could go first.
                _ if requeue_if_unread(&mail, &stored)? => {}
                _ => self.spawn(vec![stored], |mail, batch, _| {
                    batch.iter().try_for_each(|it| follow_again(mail, it)).map(|()| None)
                }),
            }
        }
        Ok(false)
    }

    /// Tells these messages that they wait for the limit on wakes. `skipped_some` says that others among them wait for
    /// another reason, and must be looked at again.
    fn throttle(&mut self, messages: &[Stored], wait: Duration, skipped_some: bool) -> Result<()> {
        let Some(last) = messages.last() else { return Ok(()) };
        let cause =
            format!("agents have woken this chat {} times within an hour", self.mail.root.limits().wakes_per_hour);
        let hint =
            "it goes when there is room; a message from `me` goes at once, and `limits.wakes_per_hour` sets the limit";
        let why = Status::waiting(&Error::new(Reason::TargetBusy, cause).hint(hint));
        self.mail.store.write(|tx| {
            for id in messages.iter().map(Stored::id) {
                let mut stored = tx.known(id)?;
                tx.apply(&mut stored, Event::Tried(why.clone()))?;
            }
            tx.set_due(&self.queue, Some(&Due::new(time::after(time::now(), wait.min(SOON)), Some(why.clone()))))
        })?;
        self.throttled_to = if skipped_some { self.throttled_to } else { last.position };
        Ok(())
    }

    /// Returns how soon to look again, if the message has to wait.
    fn attempt_or_hold(&mut self, db: Db, first: Stored) -> Result<Option<Duration>> {
        if let Some((why, wait)) = self.obstacle(first.id()).filter(|(_, wait)| !wait.is_zero()) {
            let until = time::after(time::now(), wait.min(SOON));
            self.backlog.hold(&self.mail.store, &self.queue, first.position - 1, &why, until)?;
            return Ok(Some(wait));
        }
        let chat = first.envelope.to.clone();
        let (mut batch, wait) = self.batch(&db, first)?;
        batch.extend(kept_mail(&db, &self.queue)?);
        // The attempt then gets this connection, and need not open another.
        drop(db);
        let Some(id) = batch.first().map(Stored::id).filter(|_| wait.is_zero()) else { return Ok(Some(wait)) };
        let woken = self.sender.clone();
        let slot =
            self.slot.take().unwrap_or_else(|| Slot::new(&self.mail.root, move || _ = woken.send(News::Woken)).into());
        let threads_slot = Arc::clone(&slot);
        self.spawn(batch, move |mail, batch, on_handed| {
            let on_handed = |hosts: bool| {
                // A turn in the chat's own window runs no program of ours.
                if !hosts {
                    threads_slot.release();
                }
                on_handed(hosts);
            };
            attempt(mail, batch, &threads_slot, &on_handed)
        });
        while self.wait(time::DAY) != Some(id) {}
        self.slot = slot.is_waiting().then_some(slot);
        if let Some(pause) = self.pause.as_mut().filter(|pause| pause.id == id && self.slot.is_none()) {
            let sender = self.sender.clone();
            pause.watch(|| signs_of(&self.mail, &chat), move || _ = sender.send(News::ChatChanged));
        }
        Ok(None)
    }

    /// What keeps this message from going, and how long until the next look.
    fn obstacle(&self, id: MessageId) -> Option<(Status, Duration)> {
        let turns: HashSet<_> = self.running.values().collect();
        if self.hosted.is_some() || turns.len() >= MOST_TURNS {
            let busy = Error::new(Reason::TargetBusy, "the chat is working on an earlier message");
            return Some((Status::waiting(&busy), time::DAY));
        }
        if let Some(slot) = &self.slot {
            return slot
                .take()
                .err()
                .map(|full| (Status::waiting(&full), if slot.is_watching() { LONGEST_SLEEP } else { RECHECK }));
        }
        let pause = self.pause.as_ref().filter(|pause| pause.id == id)?;
        Some((pause.status.clone(), pause.left()))
    }

    /// What goes in one attempt: the message alone, or a notice with the other waiting notices. Also returns how much
    /// longer to wait for more notices.
    fn batch(&self, db: &Db, first: Stored) -> Result<(Vec<Stored>, Duration)> {
        let can_join = |stored: &Stored| stored.envelope.is_own_notice() && !stored.life.may_have_gone;
        if !can_join(&first) {
            return Ok((vec![first], Duration::ZERO));
        }
        let mut batch = vec![];
        let mut bytes = 0;
        // Waiting would hold up other mail, or the batch is full.
        let mut must_go = false;
        for stored in db.queue(&self.queue, Phase::Waiting, first.position - 1).take(2000) {
            let stored = stored?;
            // The lines around a notice are about as long as its body.
            bytes += 2 * stored.bytes * i64::from(can_join(&stored));
            must_go |= !can_join(&stored) || bytes > NOTICE_BYTES;
            batch.extend(Some(stored).filter(|it| can_join(it) && bytes <= NOTICE_BYTES));
        }
        let waits = [batch.last(), batch.first()].into_iter().flatten().zip([NOTICE_QUIET, LONGEST_NOTICE_DELAY]);
        let wait =
            waits.map(|(notice, gather)| time::until(time::after(notice.envelope.stored_at, gather)).min(gather)).min();
        Ok((batch, wait.filter(|wait| !must_go && *wait < NOTICE_QUIET).unwrap_or_default()))
    }

    fn spawn(
        &mut self,
        batch: Vec<Stored>,
        work: impl FnOnce(&Mail, &[Stored], &dyn Fn(bool)) -> Result<Option<Status>> + Send + 'static,
    ) {
        let Some(id) = batch.first().map(Stored::id) else { return };
        self.running.extend(batch.iter().map(|stored| (stored.id(), id)));
        let mail = self.mail.clone();
        let sender = self.sender.clone();
        thread::spawn(move || {
            // The user may have mended the configuration since this worker began.
            let mail = mail.reopen().unwrap_or(mail);
            let still_waiting = work(&mail, &batch, &|hosts| _ = sender.send(News::Handed(id, hosts)));
            // Without this pause, a store that cannot be written would make the worker spin on the same message.
            if still_waiting.is_err() {
                thread::sleep(mail.root.limits().retry_after(1).min(RECHECK));
            }
            sender.send(News::Ended(id, still_waiting)).ok();
        });
    }

    /// Takes in one piece of news, and returns the message that it is about.
    fn wait(&mut self, longest: Duration) -> Option<MessageId> {
        let news = self.news.recv_timeout(longest).ok()?;
        let limits = self.mail.root.limits();
        self.has_news = true;
        match news {
            News::Stop => self.is_stopping = true,
            News::Woken => self.pause.iter_mut().for_each(|pause| pause.mail_came(limits)),
            News::ChatChanged => self.pause.iter_mut().for_each(Pause::chat_changed),
            News::Handed(id, hosts) => {
                self.hosted = self.hosted.or(hosts.then_some(id));
                return Some(id);
            }
            News::Ended(id, still_waiting) => {
                self.running.retain(|_, first| *first != id);
                self.hosted.take_if(|hosted| *hosted == id);
                self.throttled_to = 0;
                let earlier = self.pause.take_if(|pause| pause.id == id);
                // The message that waits may have waited for this one.
                self.pause.iter_mut().for_each(Pause::chat_changed);
                if let Some(status) = still_waiting.unwrap_or_else(|error| Some(Status::waiting(&error))) {
                    self.pause = Some(Pause::new(id, status, earlier, limits));
                }
                return Some(id);
            }
        }
        None
    }
}
