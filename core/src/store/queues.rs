//! Each queue's size, and when it should next be looked at.

use std::time::Duration;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::{Db, Store, Stored, Topic, Tx, database::json_at};
use crate::{
    model::{Destination, Envelope, Error, Event, NodeName, Phase, Reason, Result, Status},
    os::{self, Signal, time},
};

/// A worker stays for work that is due within this time. Work that is further off waits for a later command.
pub(crate) const SOON: Duration = Duration::from_mins(10);

/// When a worker should next look at a queue. A queue has this record for as long as it has work.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Due {
    pub at: Timestamp,
    written_at: Timestamp,
    /// Why the queue waits, or `None` if no worker has tried its new work yet.
    pub why: Option<Status>,
}

impl Due {
    pub(crate) fn new(at: Timestamp, why: Option<Status>) -> Self {
        Self { at, written_at: time::now(), why }
    }

    /// The stored record. If that is damaged, or was written before the clock was set back, the queue is due at once.
    fn or_now(written: Option<Self>) -> Self {
        written.filter(|due| due.written_at <= time::now()).unwrap_or_else(|| Self::new(time::now(), None))
    }
}

impl Db<'_> {
    pub(crate) fn due(&self, queue: &Destination) -> Result<Option<Due>> {
        let query = "SELECT due FROM queues WHERE name = ?1 AND due NOT NULL";
        Ok(self.rows(query, [queue.to_string()], |row| Ok(Due::or_now(json_at(row, 0))))?.pop())
    }

    pub(crate) fn queues_with_work(&self) -> Result<Vec<(Destination, Due)>> {
        let read = |row: &rusqlite::Row| {
            Ok(row.get::<_, String>(0)?.parse().ok().map(|queue| (queue, Due::or_now(json_at(row, 1)))))
        };
        let rows = self.rows("SELECT name, due FROM queues INDEXED BY with_work WHERE due IS NOT NULL", [], read)?;
        Ok(rows.into_iter().flatten().collect())
    }

    /// The queues that have work or unread mail.
    pub(crate) fn queues_in_use(&self) -> Result<Vec<Destination>> {
        let names =
            self.rows("SELECT name FROM queues WHERE messages > 0 OR due NOT NULL", [], |row| row.get::<_, String>(0))?;
        Ok(names.iter().filter_map(|name| name.parse().ok()).collect())
    }

    /// How many messages wait in a queue, and how many bytes their bodies have.
    pub(crate) fn size(&self, queue: &Destination) -> Result<(u64, u64)> {
        let read =
            |row: &rusqlite::Row| Ok((row.get::<_, i64>(0)?.unsigned_abs(), row.get::<_, i64>(1)?.unsigned_abs()));
        let query = "SELECT messages, bytes FROM queues WHERE name = ?1";
        Ok(self.rows(query, [queue.to_string()], read)?.pop().unwrap_or_default())
    }

    pub(crate) fn count(&self, queue: &Destination, phase: Phase) -> Result<usize> {
        let query = "SELECT count(*) FROM messages WHERE queue = ?1 AND phase = ?2 AND position > 0";
        Ok(self.value::<u32>(query, (queue.to_string(), phase.to_string()))?.unwrap_or_default() as usize)
    }

    pub(crate) fn next_expiry(&self, queue: &Destination) -> Result<Option<Timestamp>> {
        let query = "SELECT deadline FROM messages WHERE queue = ?1 AND deadline NOT NULL ORDER BY deadline LIMIT 1";
        Ok(self.value(query, [queue.to_string()])?.and_then(|millis| Timestamp::from_millisecond(millis).ok()))
    }

    /// Whether the queue has a message that needs a worker, or a result that is owed to its peer.
    fn has_work(&self, queue: &Destination) -> Result<bool> {
        let open = "SELECT 1 FROM messages WHERE queue = ?1 AND position > 0
            AND phase NOT IN ('unread', 'kept', 'delegated') LIMIT 1";
        let is_owed =
            |peer| self.value::<i64>("SELECT 1 FROM messages WHERE came_from = ?1 AND owed > 0 LIMIT 1", [peer]);
        Ok(self.value::<i64>(open, [queue.to_string()])?.is_some()
            || matches!(queue, Destination::Peer(peer) if is_owed(peer.as_str())?.is_some()))
    }
}

impl Tx<'_> {
    /// Adds a message to its queue's size if `change` is 1, and takes it off if `change` is -1.
    pub(super) fn count_in_queue(&self, stored: &Stored, change: i64) -> Result<()> {
        let statement = "INSERT INTO queues (name, messages, bytes) VALUES (?1, ?2, ?3)
            ON CONFLICT DO UPDATE SET messages = messages + ?2, bytes = bytes + ?3";
        self.execute(statement, (stored.envelope.queue.to_string(), change, change * stored.bytes)).map(drop)
    }

    pub(crate) fn set_due(&self, queue: &Destination, due: Option<&Due>) -> Result<()> {
        let statement = "INSERT INTO queues (name, due) VALUES (?1, ?2) ON CONFLICT DO UPDATE SET due = ?2";
        self.execute(statement, (queue.to_string(), due.map(serde_json::to_string).transpose()?)).map(drop)
    }

    /// Gives up those of a queue's open messages for which `is_selected` holds.
    pub(crate) fn abandon(
        &mut self,
        queue: &Destination,
        cause: &Error,
        is_selected: impl Fn(&Envelope) -> bool,
    ) -> Result<()> {
        for mut stored in self.select("queue = ?1 AND position > 0 ORDER BY position", [queue.to_string()])? {
            if is_selected(&stored.envelope) {
                self.apply(&mut stored, Event::Abandoned(cause.clone()))?;
            }
        }
        Ok(())
    }

    /// Drops the results that are owed to a peer.
    pub(crate) fn forget_results(&self, peer: &NodeName) -> Result<()> {
        self.execute("UPDATE messages SET owed = NULL WHERE came_from = ?1 AND owed > 0", [peer.as_str()]).map(drop)
    }
}

impl Store {
    /// Restarts the workers that a kill or a reboot has ended, and starts the sweep once a day. Every command calls
    /// this.
    pub fn restart_overdue(&self) -> Result<()> {
        self.expire_unattended()?;
        let queues = self.read()?.queues_with_work()?;
        let listeners = if queues.is_empty() { vec![] } else { self.root.listeners() };
        for (queue, due) in queues.into_iter().filter(|(_, due)| time::until(due.at) <= SOON) {
            // The process that left new work may have been killed before it could wake the worker.
            let signal = if due.why.is_none() { Signal::Wake } else { Signal::Probe };
            if !Topic::Queue(queue.clone()).ring(&listeners, signal) {
                self.root.start_worker(&["--queue", &queue.to_string()]);
            }
        }
        if self.sweep_is_due() {
            os::touch(&self.root.sweep_stamp())?;
            self.root.start_worker(&["--sweep"]);
        }
        Ok(())
    }

    /// Expires the messages that are kept or delegated. No worker waits for those, so none would see them expire.
    pub(crate) fn expire_unattended(&self) -> Result<()> {
        let query = "SELECT DISTINCT queue FROM messages INDEXED BY lapsing
            WHERE phase IN ('kept', 'delegated') AND deadline <= ?1";
        let names = self.read()?.rows(query, [time::now().as_millisecond()], |row| row.get::<_, String>(0))?;
        names.iter().filter_map(|name| name.parse().ok()).try_for_each(|queue| self.expire(&queue, false))
    }

    /// Marks a queue as idle unless it has work. Returns whether it is idle.
    pub(crate) fn mark_idle(&self, queue: &Destination) -> Result<bool> {
        let db = self.read()?;
        if db.has_work(queue)? {
            return Ok(false);
        }
        if db.due(queue)?.is_none() {
            return Ok(true);
        }
        self.write(|tx| {
            // Work may have come in since the check above.
            if tx.has_work(queue)? {
                return Ok(false);
            }
            tx.set_due(queue, None)?;
            Ok(true)
        })
    }

    /// Ends the messages whose time is up. Those that a peer has are spared unless `also_at_peer`.
    pub(crate) fn expire(&self, queue: &Destination, also_at_peer: bool) -> Result<()> {
        let overdue = |db: &Db| {
            let condition = "queue = ?1 AND deadline <= ?2 AND (?3 OR phase != 'at_peer') ORDER BY deadline LIMIT 1000";
            db.select(condition, (queue.to_string(), time::now().as_millisecond(), also_at_peer))
        };
        while !overdue(&self.read()?)?.is_empty() {
            self.write(|tx| {
                for mut stored in overdue(tx)? {
                    let cause = self.expiry_cause(&stored);
                    tx.apply(&mut stored, Event::Abandoned(cause))?;
                }
                Ok(())
            })?;
        }
        Ok(())
    }

    fn expiry_cause(&self, stored: &Stored) -> Error {
        let status = &stored.life.status;
        let last = status.detail.as_ref().map(|detail| format!(" ({detail})")).unwrap_or_default();
        let cause = match (&status.held_by, stored.life.phase) {
            (Some(peer), Phase::AtPeer) => format!("it expired, and {peer} has not said what became of it{last}"),
            (_, Phase::Delegated) => "the chat still waits on a request of its own".into(),
            _ => format!("it expired while it waited on {}{last}", self.root.name),
        };
        Error::new(Reason::Expired, cause)
    }
}
