//! Changing the store. A message's next phase and all its effects are committed together, and announced afterwards.

use std::{collections::HashSet, ops::Deref, time::Duration};

use jiff::Timestamp;
use rusqlite::params;

use super::{Db, Due, Logged, Mark, Store, Stored, Topic};
use crate::{
    model::{
        Destination, Effect, Envelope, Error, Event, Life, MessageId, NodeName, Party, Phase, Reason, Record, Result,
        life, notice,
    },
    os::{self, failpoint, time},
};

/// Past this revision a message's trace grows no more, so that a peer cannot fill the disk with reports.
const LONGEST_TRACE: u64 = 2000;

/// An open transaction. It must never wait for output, a provider or the network.
pub(crate) struct Tx<'a> {
    db: Db<'a>,
    /// The store's counter, including this transaction's changes.
    clock: i64,
    /// The queues that must have a worker after the commit.
    to_wake: HashSet<Destination>,
    /// The topics whose listeners are woken after the commit.
    to_ring: HashSet<Topic>,
    grants_changed: bool,
    /// Sync even if nothing changed, because the caller will acknowledge what this transaction read.
    must_sync: bool,
    /// The messages to write to the delivery log, each with the name of its event.
    changed: Vec<(&'static str, Stored)>,
    /// The new phase of the first message that changed. The commit's failpoints are named after it.
    first_phase: Option<Phase>,
}

impl<'a> Deref for Tx<'a> {
    type Target = Db<'a>;

    fn deref(&self) -> &Db<'a> {
        &self.db
    }
}

impl Store {
    /// Runs `change` in a transaction, and returns once its changes are synced to disk. If it fails, nothing is
    /// changed.
    pub(crate) fn write<T>(&self, change: impl FnOnce(&mut Tx) -> Result<T>) -> Result<T> {
        let db = self.read()?;
        // Writers queue on a kernel lock, because SQLite waits by sleeping and retrying, which is slow under many
        // writers.
        let lock = self.root.lock("store")?;
        db.execute("BEGIN IMMEDIATE", [])?;
        let began = db.clock()?;
        let mut tx = Tx {
            db,
            clock: began,
            to_wake: [].into(),
            to_ring: [].into(),
            grants_changed: false,
            must_sync: false,
            changed: vec![],
            first_phase: None,
        };
        tx.detect_copy(lock.note().and_then(|clock| i64::try_from(clock).ok()))?;
        let value = change(&mut tx)?;
        if tx.clock != began {
            tx.execute("UPDATE store SET clock = ?1", [tx.clock])?;
        }
        tx.pass_failpoint("before");
        tx.execute("COMMIT", [])?;
        if tx.must_sync && tx.clock == began {
            tx.sync_log()?;
        }
        tx.pass_failpoint("after");
        lock.leave_note(tx.clock.unsigned_abs());
        tx.checkpoint_if_long();
        drop(lock);
        tx.announce();
        Ok(value)
    }

    /// Applies one event to one message, and returns the message as it is then.
    pub(crate) fn apply(&self, id: MessageId, event: Event) -> Result<Stored> {
        self.write(|tx| {
            let mut stored = tx.known(id)?;
            tx.apply(&mut stored, event).map(|()| stored)
        })
    }
}

impl Tx<'_> {
    /// Makes the commit sync even if it changes nothing. Call this before acknowledging a message that was already
    /// stored: the writer that stored it may have died between writing and syncing.
    pub(crate) fn force_sync(&mut self) {
        self.must_sync = true;
    }

    /// Advances the store's clock by one, and returns its new value.
    pub(super) fn tick(&mut self) -> i64 {
        self.advance_to(self.clock)
    }

    /// Advances the store's clock past both its own value and `clock`, and returns its new value.
    pub(super) fn advance_to(&mut self, clock: i64) -> i64 {
        self.clock = self.clock.max(clock).saturating_add(1);
        self.clock
    }

    /// Stores a message with a new id at the end of its queue.
    pub(crate) fn insert(&mut self, envelope: Envelope, body: &str, life: Life, ttl: Duration) -> Result<Stored> {
        let number = self.tick();
        let stored_at = envelope.stored_at;
        let bytes = body.len() as i64;
        let expires_at = time::after(stored_at, ttl);
        let stored = Stored {
            number,
            envelope,
            life,
            position: number,
            bytes,
            expires_at,
            happened_at: stored_at,
            is_damaged: false,
        };
        self.add_row(&stored, body, time::now())?;
        match stored.life.phase {
            Phase::Unread => self.ring(Topic::Queue(stored.envelope.queue.clone())),
            Phase::Kept | Phase::Done => {}
            _ => self.wake(&stored.envelope.queue)?,
        }
        self.to_ring.extend(stored.envelope.reserved_by.map(Topic::Asker));
        self.first_phase.get_or_insert(stored.life.phase);
        self.changed.push(("stored", stored.clone()));
        Ok(stored)
    }

    pub(super) fn add_row(&self, stored: &Stored, body: &str, touched_at: Timestamp) -> Result<()> {
        let Stored { number, envelope, life, .. } = stored;
        self.execute(
            "INSERT INTO messages (number, changed, id, envelope, life, bytes, expires_at, happened_at, touched_at, sender,
                target, queue, came_from, parent, phase, state, position, deadline, sender_provider, job, is_urgent)
             VALUES (?1, ?1, ?2, ?3, ?4, ?5, ?6, ?7, ?8, ?9, ?10, ?11, ?12, ?13, ?14, ?15, ?16, ?17, ?18, ?19, ?20)",
            params![
                number,
                envelope.id.to_string(),
                serde_json::to_string(envelope)?,
                serde_json::to_string(life)?,
                stored.bytes,
                stored.expires_at.as_millisecond(),
                stored.happened_at.as_millisecond(),
                touched_at.as_millisecond(),
                envelope.from.label(),
                envelope.to.label(),
                envelope.queue.to_string(),
                envelope.came_from.as_ref().map(NodeName::as_str),
                envelope.parent().map(|id| id.to_string()),
                life.phase.to_string(),
                life.status.state.to_string(),
                stored.open_position(),
                stored.deadline(),
                envelope.from.provider,
                envelope.job.map(|id| id.to_string()),
                envelope.manner.urgent,
            ],
        )?;
        self.execute("INSERT INTO bodies VALUES (?1, ?2)", (number, body))?;
        self.count_in_queue(stored, life.phase.is_in_queue().into())
    }

    /// Lists a message among its parent's replies.
    pub(crate) fn link(&mut self, reply: &Stored, parent: &Stored) -> Result<()> {
        self.execute("UPDATE messages SET is_reply = 1 WHERE number = ?1", [reply.number])?;
        self.ring(Topic::Asker(parent.id()));
        let logged = Logged { record: Record::Replied, status: None, reply: Some(reply.id()) };
        self.log(parent.number, time::now(), &logged)
    }

    /// Adds a line to the trace of the message with this number.
    pub(super) fn log(&mut self, message: i64, at: Timestamp, event: &Logged) -> Result<()> {
        let values = (message, self.tick(), at.as_millisecond(), serde_json::to_string(event)?);
        self.execute("INSERT INTO events VALUES (?1, ?2, ?3, ?4)", values).map(drop)
    }

    /// Applies an event to a message and carries out its effects. This is the only way in which a message's state
    /// changes. `stored` must have been read in this transaction.
    pub(crate) fn apply(&mut self, stored: &mut Stored, event: Event) -> Result<()> {
        // Saving a new reason for waiting would overwrite the damaged state with a guess, and hide the damage.
        if stored.is_damaged && matches!(event, Event::Tried(_)) {
            self.set_aside(stored.id())?;
            return self.known(stored.id()).map(|ended| *stored = ended);
        }
        let age = if let Event::Reported(report) = &event { report.age_ms.unwrap_or_default() } else { 0 };
        // A peer's report says how long ago the event happened, but it cannot have been before we stored the message.
        let at = time::ago(Duration::from_millis(age)).max(stored.envelope.stored_at.min(time::now()));
        let (next, effects) = life::step(&stored.life, &stored.envelope, event);
        let before = std::mem::replace(&mut stored.life, next);
        if stored.life != before {
            self.first_phase.get_or_insert(stored.life.phase);
        }
        for effect in effects {
            self.run_effect(stored, effect, at)?;
        }
        if stored.life == before {
            return Ok(());
        }
        self.execute(
            "UPDATE messages SET life = ?2, phase = ?3, position = ?4, deadline = ?5, expires_at = ?6, touched_at = ?7
             WHERE number = ?1",
            params![
                stored.number,
                serde_json::to_string(&stored.life)?,
                stored.life.phase.to_string(),
                stored.open_position(),
                stored.deadline(),
                stored.expires_at.as_millisecond(),
                time::now().as_millisecond(),
            ],
        )?;
        let clock = self.tick();
        if stored.life.revision != before.revision {
            stored.happened_at = at;
            let values = (stored.number, stored.life.status.state.to_string(), clock, at.as_millisecond());
            self.execute("UPDATE messages SET state = ?2, changed = ?3, happened_at = ?4 WHERE number = ?1", values)?;
            self.to_ring.extend([Topic::Waiter(stored.id()), Topic::Asker(stored.id())]);
            let event = if stored.life.retry > before.retry { "retried" } else { "status" };
            self.changed.push((event, stored.clone()));
        }
        Ok(())
    }

    /// Records the origin's retry with the number `retry`. If that retry is new, the message expires `ttl` from now.
    pub(crate) fn retry(&mut self, stored: &mut Stored, retry: u32, ttl: Duration) -> Result<()> {
        if retry > stored.life.retry {
            stored.expires_at = time::after(time::now(), ttl);
        }
        self.apply(stored, Event::Retried(retry))
    }

    fn run_effect(&mut self, stored: &mut Stored, effect: Effect, at: Timestamp) -> Result<()> {
        match effect {
            Effect::Record(_) if stored.life.revision > LONGEST_TRACE => Ok(()),
            Effect::Record(record) => {
                let status = (record == Record::Status).then(|| stored.life.status.clone());
                self.log(stored.number, at, &Logged { record, status, reply: None })
            }
            Effect::Append => {
                stored.position = self.tick();
                Ok(())
            }
            Effect::Enqueue => self.count_in_queue(stored, 1),
            Effect::Dequeue => self.count_in_queue(stored, -1),
            Effect::Wake if stored.envelope.is_for_local_mailbox() => Ok(()),
            Effect::Wake => self.wake(&stored.envelope.queue),
            Effect::OweResult => self.owe_result(stored),
            Effect::ForgetResult => self
                .execute("UPDATE messages SET owed = NULL WHERE number = ?1 AND owed NOT NULL", [stored.number])
                .map(drop),
            Effect::Notify => self.notify(stored),
        }
    }

    pub(crate) fn owe_result(&mut self, stored: &Stored) -> Result<()> {
        let clock = self.tick();
        self.execute("UPDATE messages SET owed = ?2 WHERE number = ?1", (stored.number, clock))?;
        stored.envelope.came_from.iter().try_for_each(|origin| self.wake(&Destination::Peer(origin.clone())))
    }

    /// Stores a notice for the message's sender, even if the sender's queue is full. A notice is small, there is at
    /// most one for each message, and without it a request would end in silence.
    pub(super) fn notify(&mut self, about: &Stored) -> Result<()> {
        let sender = &about.envelope.from;
        let root = &self.store.root;
        let id = notice::id_for(about.id(), about.life.retry);
        let is_notified = self.message(id)?.is_some();
        let Some(key) = sender.key.as_ref().filter(|_| !is_notified) else { return Ok(()) };
        if about.life.status.unanswered.is_some() && self.answer_to(&about.envelope)?.is_some() {
            return Ok(());
        }
        let original = self.body(about)?.unwrap_or_default();
        let body = notice::failure_text(&about.envelope, &about.life.status, &original, &root.names);
        let envelope = Envelope {
            chain: about.envelope.chain.clone(),
            // A person or script that still waits for the outcome is shown that outcome, and need not get the notice
            // too.
            reserved_by: sender.is_mailbox().then_some(about.id()),
            ..notice::envelope(id, about.id(), sender.clone(), Destination::Chat(key.clone()))
        };
        let life = Life::begin(&envelope, 0);
        let ttl = root.limits().history;
        self.insert(envelope, &body, life, ttl).map(drop)
    }

    /// Removes a message with all that is known of it.
    pub(crate) fn delete(&mut self, stored: &Stored) -> Result<()> {
        self.count_in_queue(stored, -i64::from(stored.life.phase.is_in_queue()))?;
        self.first_phase.get_or_insert(Phase::Done);
        self.unmark(Mark::Unpacked, "", Some(&stored.id().to_string()))?;
        let tables = [
            "messages WHERE number",
            "bodies WHERE message",
            "events WHERE message",
            "words WHERE rowid",
            "attachments WHERE message",
        ];
        tables.iter().try_for_each(|rows| self.execute(&format!("DELETE FROM {rows} = ?1"), [stored.number]).map(drop))
    }

    /// Ends a message that cannot be read, and keeps what is left of it for a person to look at.
    pub(crate) fn set_aside(&mut self, id: MessageId) -> Result<()> {
        let mut stored = self.known(id)?;
        let path = self.store.damaged_folder().join(id.to_string());
        let query = "SELECT CAST(concat_ws(char(10), envelope, life, body) AS BLOB)
            FROM messages LEFT JOIN bodies ON message = number WHERE number = ?1";
        os::replace(&path, &self.value::<Vec<u8>>(query, [stored.number])?.unwrap_or_default())?;
        tracing::warn!(target: "events", event = "damaged", %id);
        let cause = Error::new(Reason::IoError, format!("it was damaged on the disk of {}", self.store.root.name));
        self.apply(&mut stored, Event::Abandoned(cause.hint("send it again, as a new message")))
    }

    /// Makes sure, after the commit, that a worker looks at the queue.
    pub(crate) fn wake(&mut self, queue: &Destination) -> Result<()> {
        if self.to_wake.insert(queue.clone()) {
            self.set_due(queue, Some(&Due::new(time::now(), None)))
        } else {
            Ok(())
        }
    }

    /// Wakes the topic's listeners after the commit.
    pub(crate) fn ring(&mut self, topic: Topic) {
        self.to_ring.insert(topic);
    }

    /// Tells the links, after the commit, that a peer may now see other agents.
    pub(crate) fn announce_grants(&mut self) {
        self.grants_changed = true;
    }

    /// Does what had to wait for the commit: writes the delivery log, and wakes other processes.
    fn announce(mut self) {
        if self.grants_changed {
            self.store.root.registry_changed();
        }
        for (event, stored) in &self.changed {
            log_delivery(event, stored);
        }
        let is_for_person =
            |(event, stored): &(&str, Stored)| *event == "stored" && stored.envelope.to.is_same(&Party::me());
        if self.changed.iter().any(is_for_person) {
            self.store.root.wake_notifier();
        }
        if !self.changed.is_empty() {
            self.to_ring.insert(Topic::Watchers);
        }
        self.store.root.wake_all(self.to_wake.iter(), &self.to_ring);
    }

    /// The names begin with `_` because a release build has no failpoints, and so does not use them.
    fn pass_failpoint(&self, _when: &str) {
        if let Some(_phase) = self.first_phase {
            failpoint::step!("{_when} {_phase}");
        }
    }
}

fn log_delivery(event: &str, Stored { envelope, life, bytes, .. }: &Stored) {
    let id = envelope.id;
    if event == "stored" {
        let peer = envelope.came_from.as_ref().map(NodeName::as_str);
        tracing::info!(target: "delivery", event, %id, queue = %envelope.queue, peer, bytes);
    } else {
        let status = &life.status;
        let reason = status.reason.map(tracing::field::display);
        let held_by = status.held_by.as_ref().map(NodeName::as_str);
        tracing::info!(target: "delivery", event, %id, state = %status.state, reason, method = status.method, held_by);
    }
}

impl Stored {
    fn open_position(&self) -> Option<i64> {
        (self.life.phase != Phase::Done).then_some(self.position)
    }

    fn deadline(&self) -> Option<i64> {
        self.life.phase.can_expire().then_some(self.expires_at.as_millisecond())
    }
}
