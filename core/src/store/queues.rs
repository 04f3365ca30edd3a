//! Each queue's size, and when it should next be looked at.

use std::time::Duration;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::database::json_at;
use super::{Db, Store, Stored, Topic, Tx};
use crate::{
    model::{Destination, Envelope, Error, Event, NodeName, Phase, Reason, Result, Status},
    os::{self, Signal, time},
};

/// A worker stays for work that is due within this time. Work that is further off waits for a later command.
pub(crate) const SOON: Duration = Duration::from_mins(10);

/// A queue has one of these for as long as it has work.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Due {
    pub at: Timestamp,
    written_at: Timestamp,
    pub why: Option<Status>,
}

impl Due {
    pub(crate) fn new(at: Timestamp, why: Option<Status>) -> Self {
        Self { at, written_at: time::now(), why }
    }

    /// One that is damaged, or from before the clock was set back, is due at once.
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
        let read =
            |row: &rusqlite::Row| Ok(row.get::<_, String>(0)?.parse().ok().zip(Some(Due::or_now(json_at(row, 1)))));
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
        Ok(self
            .rows("SELECT messages, bytes FROM queues WHERE name = ?1", [queue.to_string()], read)?
            .pop()
            .unwrap_or_default())
    }

    pub(crate) fn count(&self, queue: &Destination, phase: Phase) -> Result<usize> {
        let query = "SELECT count(*) FROM messages WHERE queue = ?1 AND phase = ?2 AND position > 0";
        Ok(self.value::<u32>(query, (queue.to_string(), phase.to_string()))?.unwrap_or_default() as usize)
    }

    pub(crate) fn next_expiry(&self, queue: &Destination) -> Result<Option<Timestamp>> {
        let query = "SELECT deadline FROM messages WHERE queue = ?1 AND deadline NOT NULL ORDER BY deadline LIMIT 1";
        Ok(self.value(query, [queue.to_string()])?.and_then(|millis| Timestamp::from_millisecond(millis).ok()))
    }

    /// Whether a message is open, or a result is owed.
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
    pub(super) fn count_in_queue(&self, stored: &Stored, change: i64) -> Result<()> {
        let statement = "INSERT INTO queues (name, messages, bytes) VALUES (?1, ?2, ?3)
            ON CONFLICT DO UPDATE SET messages = messages + ?2, bytes = bytes + ?3";
        self.execute(statement, (stored.envelope.queue.to_string(), change, change * stored.bytes)).map(drop)
    }

    pub(crate) fn set_due(&self, queue: &Destination, due: Option<&Due>) -> Result<()> {
        let statement = "INSERT INTO queues (name, due) VALUES (?1, ?2) ON CONFLICT DO UPDATE SET due = ?2";
        self.execute(statement, (queue.to_string(), due.map(serde_json::to_string).transpose()?)).map(drop)
    }

    /// Gives up a queue's open messages of which `is_meant` holds.
    pub(crate) fn abandon(
        &mut self,
        queue: &Destination,
        cause: &Error,
        is_meant: impl Fn(&Envelope) -> bool,
    ) -> Result<()> {
        for mut stored in self.select("queue = ?1 AND position > 0 ORDER BY position", [queue.to_string()])? {
            if is_meant(&stored.envelope) {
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
    /// Starts the workers that a kill or a reboot took away, and the sweep once a day. Every command calls this.
    pub fn restart_overdue(&self) -> Result<()> {
        self.end_lapsed()?;
        let queues = self.read()?.queues_with_work()?;
        let listeners = if queues.is_empty() { vec![] } else { self.root.listeners() };
        for (queue, due) in queues.into_iter().filter(|(_, due)| time::until(due.at) <= SOON) {
            // Whoever left new work may have been killed before it could ring.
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

    /// Expires the messages for which no worker stays.
    fn end_lapsed(&self) -> Result<()> {
        let query = "SELECT DISTINCT queue FROM messages INDEXED BY lapsing
            WHERE phase IN ('kept', 'delegated') AND deadline <= ?1";
        let names = self.read()?.rows(query, [time::now().as_millisecond()], |row| row.get::<_, String>(0))?;
        names.iter().filter_map(|name| name.parse().ok()).try_for_each(|queue| self.expire(&queue, false))
    }

    /// Marks a queue as having no work if that is so, and says whether it is.
    pub(crate) fn rest(&self, queue: &Destination) -> Result<bool> {
        let db = self.read()?;
        if db.has_work(queue)? {
            return Ok(false);
        }
        let rest = |tx: &mut Tx| if tx.has_work(queue)? { Ok(false) } else { tx.set_due(queue, None).map(|()| true) };
        if db.due(queue)?.is_none() { Ok(true) } else { self.write(rest) }
    }

    /// Ends the messages whose time is up. Those that a peer has are spared unless `also_at_peer`.
    pub(crate) fn expire(&self, queue: &Destination, also_at_peer: bool) -> Result<()> {
        let overdue = |db: &Db| {
            let condition = "queue = ?1 AND deadline <= ?2 AND (?3 OR phase != 'at_peer') ORDER BY deadline LIMIT 1000";
            db.select(condition, (queue.to_string(), time::now().as_millisecond(), also_at_peer))
        };
        while !overdue(&self.read()?)?.is_empty() {
            self.write(|tx| {
                overdue(tx)?.iter_mut().try_for_each(|stored| {
                    let status = &stored.life.status;
                    let last = status.detail.as_ref().map(|detail| format!(" ({detail})")).unwrap_or_default();
                    let cause = match (&status.held_by, stored.life.phase) {
                        (Some(peer), Phase::AtPeer) => {
                            format!("it expired, and {peer} has not said what became of it{last}")
                        }
                        (_, Phase::Delegated) => "the chat still waits on a request of its own".into(),
                        _ => format!("it expired while it waited on {}{last}", self.root.name),
                    };
                    tx.apply(stored, Event::Abandoned(Error::new(Reason::Expired, cause)))
                })
            })?;
        }
        Ok(())
    }
}
