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

/// Past this revision a message's trace grows no more, whatever a peer says of it.
const LONGEST_TRACE: u64 = 2000;

/// An open transaction. It must never wait for output, a provider or the network.
pub(crate) struct Tx<'a> {
    db: Db<'a>,
    clock: i64,
    to_wake: HashSet<Destination>,
    to_ring: HashSet<Topic>,
    grants_changed: bool,
    /// What it has read will be acknowledged.
    vouches: bool,
    /// For the delivery log, with what happened to each.
    changed: Vec<(&'static str, Stored)>,
    /// The phase that the first message to change has reached, which names the commit to a test.
    reached: Option<Phase>,
}

impl<'a> Deref for Tx<'a> {
    type Target = Db<'a>;

    fn deref(&self) -> &Db<'a> {
        &self.db
    }
}

impl Store {
    /// Returns once all that `change` did is synced to disk. If it fails, nothing is changed.
    pub(crate) fn write<T>(&self, change: impl FnOnce(&mut Tx) -> Result<T>) -> Result<T> {
        let db = self.read()?;
        // SQLite's own way to wait is to sleep, which is slow under many writers.
        let lock = self.root.lock("store")?;
        db.execute("BEGIN IMMEDIATE", [])?;
        let began = db.clock()?;
        let mut tx = Tx {
            db,
            clock: began,
            to_wake: [].into(),
            to_ring: [].into(),
            grants_changed: false,
            vouches: false,
            changed: vec![],
            reached: None,
        };
        tx.notice_copy(lock.note().and_then(|clock| i64::try_from(clock).ok()))?;
        let value = change(&mut tx)?;
        if tx.clock != began {
            tx.execute("UPDATE store SET clock = ?1", [tx.clock])?;
        }
        tx.pass_failpoint("before");
        tx.execute("COMMIT", [])?;
        if tx.vouches && tx.clock == began {
            tx.sync_log()?;
        }
        tx.pass_failpoint("after");
        lock.leave_note(tx.clock.unsigned_abs());
        tx.keep_log_short();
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
    /// Has the commit sync even if it changes nothing. An earlier writer may have died between writing and syncing.
    pub(crate) fn vouch(&mut self) {
        self.vouches = true;
    }

    pub(super) fn tick(&mut self) -> i64 {
        self.advance_to(self.clock)
    }

    pub(super) fn advance_to(&mut self, clock: i64) -> i64 {
        self.clock = self.clock.max(clock).saturating_add(1);
        self.clock
    }

    /// Stores a message with a new id at the end of its queue.
    pub(crate) fn insert(&mut self, envelope: Envelope, body: &str, life: Life, ttl: Duration) -> Result<Stored> {
        let (number, stored_at) = (self.tick(), envelope.stored_at);
        let (bytes, expires_at) = (body.len() as i64, time::after(stored_at, ttl));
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
        self.reached.get_or_insert(stored.life.phase);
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
        self.log(parent.number, time::now(), &Logged { record: Record::Replied, status: None, reply: Some(reply.id()) })
    }

    pub(super) fn log(&mut self, message: i64, at: Timestamp, event: &Logged) -> Result<()> {
        let values = (message, self.tick(), at.as_millisecond(), serde_json::to_string(event)?);
        self.execute("INSERT INTO events VALUES (?1, ?2, ?3, ?4)", values).map(drop)
    }

    /// The one way in which a message's state changes. `stored` must have been read in this transaction.
    pub(crate) fn apply(&mut self, stored: &mut Stored, event: Event) -> Result<()> {
        // Saving a new reason for waiting would overwrite the damaged state with a guess, and hide the damage.
        if stored.is_damaged && matches!(event, Event::Tried(_)) {
            self.set_aside(stored.id())?;
            return self.known(stored.id()).map(|ended| *stored = ended);
        }
        let age = if let Event::Reported(report) = &event { report.age_ms.unwrap_or_default() } else { 0 };
        let at = time::ago(Duration::from_millis(age)).max(stored.envelope.stored_at.min(time::now()));
        let (next, effects) = life::step(&stored.life, &stored.envelope, event);
        let before = std::mem::replace(&mut stored.life, next);
        self.reached = self.reached.or((stored.life != before).then_some(stored.life.phase));
        for effect in effects {
            self.carry_out(stored, effect, at)?;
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
            self.changed.push((if stored.life.retry > before.retry { "retried" } else { "status" }, stored.clone()));
        }
        Ok(())
    }

    /// Takes in that the origin has retried a message so many times. If it goes again, it may wait for `ttl`.
    pub(crate) fn retry(&mut self, stored: &mut Stored, retry: u32, ttl: Duration) -> Result<()> {
        if retry > stored.life.retry {
            stored.expires_at = time::after(time::now(), ttl);
        }
        self.apply(stored, Event::Retried(retry))
    }

    fn carry_out(&mut self, stored: &mut Stored, effect: Effect, at: Timestamp) -> Result<()> {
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

    pub(super) fn owe_result(&mut self, stored: &Stored) -> Result<()> {
        let clock = self.tick();
        self.execute("UPDATE messages SET owed = ?2 WHERE number = ?1", (stored.number, clock))?;
        stored.envelope.came_from.iter().try_for_each(|origin| self.wake(&Destination::Peer(origin.clone())))
    }

    /// A notice needs no room in its queue: it is small, there is one for each message, and its loss would break a promise.
    pub(super) fn notify(&mut self, about: &Stored) -> Result<()> {
        let (sender, root) = (&about.envelope.from, &self.store.root);
        let id = notice::id_for(about.id(), about.life.retry);
        let (Some(key), None) = (&sender.key, self.message(id)?) else { return Ok(()) };
        if about.life.status.unanswered.is_some() && self.answer_to(&about.envelope)?.is_some() {
            return Ok(());
        }
        let body = notice::of_bad_news(
            &about.envelope,
            &about.life.status,
            &self.body(about)?.unwrap_or_default(),
            &root.names,
        );
        let envelope = Envelope {
            chain: about.envelope.chain.clone(),
            // A mailbox that waits for the outcome is shown that instead.
            reserved_by: sender.is_mailbox().then_some(about.id()),
            ..notice::envelope(id, about.id(), sender.clone(), Destination::Chat(key.clone()))
        };
        let (life, ttl) = (Life::begin(&envelope, 0), root.limits().history);
        self.insert(envelope, &body, life, ttl).map(drop)
    }

    /// Removes a message with all that is known of it.
    pub(crate) fn delete(&mut self, stored: &Stored) -> Result<()> {
        self.count_in_queue(stored, -i64::from(stored.life.phase.is_in_queue()))?;
        self.reached.get_or_insert(Phase::Done);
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
        let (mut stored, path) = (self.known(id)?, self.store.damaged_folder().join(id.to_string()));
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

    /// Rings after the commit.
    pub(crate) fn ring(&mut self, topic: Topic) {
        self.to_ring.insert(topic);
    }

    /// Tells the links, after the commit, that a peer may now see other agents.
    pub(crate) fn announce_grants(&mut self) {
        self.grants_changed = true;
    }

    fn announce(mut self) {
        if self.grants_changed {
            self.store.root.registry_changed();
        }
        for (event, Stored { envelope, life, bytes, .. }) in &self.changed {
            let (id, status) = (envelope.id, &life.status);
            if *event == "stored" {
                let peer = envelope.came_from.as_ref().map(NodeName::as_str);
                tracing::info!(target: "delivery", event, %id, queue = %envelope.queue, peer, bytes);
            } else {
                let (reason, held_by) =
                    (status.reason.map(tracing::field::display), status.held_by.as_ref().map(NodeName::as_str));
                tracing::info!(target: "delivery", event, %id, state = %status.state, reason, method = status.method, held_by);
            }
        }
        let is_for_person =
            |(event, stored): &(&str, Stored)| *event == "stored" && stored.envelope.to.is_same(&Party::me());
        if self.changed.iter().any(is_for_person) {
            self.store.root.wake_notifier();
        }
        self.to_ring.extend(self.changed.first().map(|_| Topic::Watchers));
        self.store.root.wake_all(self.to_wake.iter(), &self.to_ring);
    }

    fn pass_failpoint(&self, _when: &str) {
        if let Some(_phase) = self.reached {
            failpoint::step!("{_when} {_phase}");
        }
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
