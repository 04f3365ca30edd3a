//! Reading messages. Each query is served by an index, so its cost does not grow with history.

use std::{collections::VecDeque, fmt};

use jiff::Timestamp;
use rusqlite::{Params, Row};
use serde::{Deserialize, Serialize};

use super::{
    Db, Store,
    database::{json_at, time_at},
};
use crate::{
    model::{
        AgentName, Claim, Claimer, Destination, Envelope, Error, Life, MessageId, NodeName, Party, Phase, Receipt,
        Record, Report, Result, Status,
    },
    os::time,
};

/// `Stored::read` and `salvage` take these columns by their index.
const COLUMNS: &str = "number, envelope, life, position, bytes, expires_at, happened_at, id, sender, queue, came_from, phase, sender_provider";
const PAGE: usize = 32;
/// The revision for a message whose `life` column is damaged. It is higher than any that a peer can have seen.
const LOST_REVISION: u64 = 1 << 32;

/// A message without its body, as it was when it was read.
#[derive(Clone, Debug)]
pub(crate) struct Stored {
    /// The row's number, which rises in the order in which messages are stored.
    pub number: i64,
    pub envelope: Envelope,
    pub life: Life,
    /// The message's place in its queue.
    pub position: i64,
    /// The length of the body.
    pub bytes: i64,
    pub expires_at: Timestamp,
    /// When the current status came about.
    pub happened_at: Timestamp,
    pub(super) is_damaged: bool,
}

/// One line of a message's trace.
#[derive(Serialize, Deserialize)]
pub(crate) struct Logged {
    pub record: Record,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub status: Option<Status>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub reply: Option<MessageId>,
}

impl Stored {
    pub(crate) fn id(&self) -> MessageId {
        self.envelope.id
    }

    /// An estimate of the length of the frame that would carry this message to a peer.
    pub(crate) fn frame_bytes(&self) -> i64 {
        self.bytes + 200 * i64::from(self.envelope.files)
    }

    pub(crate) fn has_expired(&self) -> bool {
        self.life.phase.can_expire() && self.expires_at <= time::now()
    }

    pub(crate) fn report(&self) -> Report {
        Report { age_ms: Some(time::since(self.happened_at).as_millis() as u64), ..Report::of(self.id(), &self.life) }
    }

    /// Whether a process that still runs is writing the message out to its recipient.
    pub(crate) fn is_being_read(&self) -> bool {
        matches!(&self.life.claim, Some(Claim { by: Claimer::Reader(reader), .. }) if reader.is_running())
    }

    fn read(row: &Row) -> rusqlite::Result<Self> {
        let envelope = json_at::<Envelope>(row, 1);
        let life = json_at::<Life>(row, 2);
        let is_damaged = envelope.is_none() || life.is_none();
        let envelope = envelope.or_else(|| salvage(row)).ok_or(rusqlite::Error::InvalidColumnIndex(1))?;
        let life = life.unwrap_or_else(|| {
            let phase = row.get::<_, String>(11).ok().and_then(|phase| serde_json::from_value(phase.into()).ok());
            let phase = phase.unwrap_or(Phase::Done);
            Life { phase, revision: LOST_REVISION, may_have_gone: true, ..Life::begin(&envelope, 0) }
        });
        let position = row.get::<_, Option<i64>>(3)?.unwrap_or_default();
        let expires_at = time_at(row, 5)?;
        let happened_at = time_at(row, 6)?;
        Ok(Self {
            number: row.get(0)?,
            envelope,
            life,
            position,
            bytes: row.get(4)?,
            expires_at,
            happened_at,
            is_damaged,
        })
    }
}

/// Rebuilds enough of a damaged envelope to notify its sender, from the columns that repeat parts of it.
fn salvage(row: &Row) -> Option<Envelope> {
    let column = |index| row.get::<_, String>(index).ok();
    let unknown = Party::named(AgentName::from_title("unknown"));
    let key = column(8)?.strip_prefix('/').and_then(|key| key.parse().ok());
    let from = Party { key, provider: column(12), ..unknown.clone() };
    let id = column(7)?.parse().ok()?;
    let queue = column(9)?.parse().ok()?;
    let plain = Envelope::plain(id, from, unknown, queue, time_at(row, 6).ok()?);
    Some(Envelope { came_from: column(10).and_then(|peer| peer.parse().ok()), ..plain })
}

impl Store {
    pub(crate) fn message(&self, id: MessageId) -> Result<Option<Stored>> {
        self.read()?.message(id)
    }

    pub(crate) fn known(&self, id: MessageId) -> Result<Stored> {
        self.read()?.known(id)
    }

    /// The body of a message that is about to be delivered or forwarded. A damaged message is set aside instead, its
    /// sender is notified, and `None` is returned.
    pub(crate) fn body_to_pass_on(&self, stored: &Stored) -> Result<Option<String>> {
        match self.read()?.body(stored)? {
            None => self.write(|tx| tx.set_aside(stored.id())).map(|()| None),
            body => Ok(body),
        }
    }

    /// Parses a whole id, or finds the stored message whose id ends with a short one.
    pub fn message_id(&self, written: &str) -> Result<MessageId> {
        let end = written.trim().to_ascii_lowercase();
        if !MessageId::is_short(&end) {
            return end.parse();
        }
        let db = self.read()?;
        let query = "SELECT id FROM messages WHERE substr(id, -8) = ?1 LIMIT 2";
        match db.rows(query, [&end], |row| row.get::<_, String>(0))?.as_slice() {
            [id] => id.parse(),
            [] => Err(db.no_such_message(end)),
            _ => Err(Error::invalid(format!("several ids end with {end}")).hint("give the whole id")),
        }
    }
}

impl Db<'_> {
    /// The messages that match `condition`, which is the SQL after `WHERE`.
    pub(super) fn select(&self, condition: &str, values: impl Params) -> Result<Vec<Stored>> {
        self.rows(&format!("SELECT {COLUMNS} FROM messages WHERE {condition}"), values, Stored::read)
    }

    pub(crate) fn message(&self, id: MessageId) -> Result<Option<Stored>> {
        Ok(self.select("id = ?1", [id.to_string()])?.pop())
    }

    pub(crate) fn numbered(&self, number: i64) -> Result<Option<Stored>> {
        Ok(self.select("number = ?1", [number])?.pop())
    }

    pub(crate) fn known(&self, id: MessageId) -> Result<Stored> {
        self.message(id)?.ok_or_else(|| self.no_such_message(id))
    }

    pub(crate) fn no_such_message(&self, id: impl fmt::Display) -> Error {
        Error::invalid(format!("there is no message {id} on {}", self.store.root.name))
            .hint("check the id against `axiowl list messages`")
    }

    /// The message's body, or `None` if the message is damaged.
    pub(crate) fn body(&self, stored: &Stored) -> Result<Option<String>> {
        let query = "SELECT body FROM bodies WHERE message = ?1";
        let body: Option<String> = self.rows(query, [stored.number], |row| Ok(row.get(0).ok()))?.pop().flatten();
        Ok(body.filter(|body| body.len() as i64 == stored.bytes && !stored.is_damaged))
    }

    /// A queue's messages of one phase, in order, from after a position. They are read a few at a time.
    pub(crate) fn queue(
        &self,
        queue: &Destination,
        phase: Phase,
        after: i64,
    ) -> impl Iterator<Item = Result<Stored>> + use<'_> {
        self.queue_about(queue, phase, after, None)
    }

    /// Like `queue`. With `parent`, it yields only the replies to that message and the notices about it.
    pub(crate) fn queue_about(
        &self,
        queue: &Destination,
        phase: Phase,
        mut after: i64,
        parent: Option<MessageId>,
    ) -> impl Iterator<Item = Result<Stored>> + use<'_> {
        let queue = queue.to_string();
        let phase = phase.to_string();
        let parent = parent.map(|id| id.to_string());
        // The unary plus makes SQLite use the parent's index and not the queue's, in which it may have far more to
        // scan.
        let among = if parent.is_some() { "parent = ?4 AND +queue" } else { "?4 IS NULL AND queue" };
        let mut page = VecDeque::<Result<Stored>>::new();
        let mut is_last = false;
        std::iter::from_fn(move || {
            if page.is_empty() && !is_last {
                let condition = format!("{among} = ?1 AND phase = ?2 AND position > ?3 ORDER BY position LIMIT {PAGE}");
                let read = self.select(&condition, (&queue, &phase, after, &parent));
                is_last = read.as_ref().map_or(true, |rows| rows.len() < PAGE);
                page = read.map_or_else(|error| [Err(error)].into(), |rows| rows.into_iter().map(Ok).collect());
            }
            let next = page.pop_front()?;
            if let Ok(stored) = &next {
                after = stored.position;
            }
            Some(next)
        })
    }

    /// A queue's messages that are open or `unknown`.
    pub(crate) fn undecided(&self, queue: &Destination) -> Result<Vec<Stored>> {
        self.select("(queue = ?1 AND position > 0) OR (state = 'unknown' AND queue = ?1)", [queue.to_string()])
    }

    /// Whether the chat has yet to read an earlier message from the same sender. `is_closed` says that the chat's
    /// window has gone. Messages that were only in the window's memory then count too, since they will be delivered
    /// again.
    pub(crate) fn has_earlier(&self, stored: &Stored, is_closed: bool) -> Result<bool> {
        let query = "SELECT 1 FROM messages INDEXED BY in_queue
            WHERE queue = ?1 AND phase IN ('waiting', 'doubted', ?2) AND position < ?3 AND sender = ?4 LIMIT 1";
        let envelope = &stored.envelope;
        let phase = if is_closed { Phase::Queued } else { Phase::Waiting };
        let values = (envelope.queue.to_string(), phase.to_string(), stored.position, envelope.from.label());
        Ok(self.value::<i64>(query, values)?.is_some())
    }

    /// The numbers of the replies to a message and of the notices about it, oldest first.
    pub(crate) fn children(&self, parent: MessageId) -> Result<Vec<i64>> {
        self.rows("SELECT number FROM messages WHERE parent = ?1 ORDER BY number", [parent.to_string()], |row| {
            row.get(0)
        })
    }

    /// The ids of a message's first replies.
    pub(crate) fn replies(&self, parent: MessageId, most: u32) -> Result<Vec<MessageId>> {
        let query = "SELECT id FROM messages WHERE parent = ?1 AND is_reply ORDER BY number LIMIT ?2";
        let ids = self.rows(query, (parent.to_string(), most), |row| row.get::<_, String>(0))?;
        Ok(ids.iter().filter_map(|id| id.parse().ok()).collect())
    }

    /// The first reply that answers `question`, as opposed to a progress report or a question back.
    pub(crate) fn answer_to(&self, question: &Envelope) -> Result<Option<Stored>> {
        for id in self.replies(question.id, u32::MAX)? {
            if let Some(reply) = self.message(id)?
                && reply.envelope.answers(question)
            {
                return Ok(Some(reply));
            }
        }
        Ok(None)
    }

    /// The requests that a chat made while it worked on the request `job`.
    pub(crate) fn requests_for(&self, job: MessageId) -> Result<Vec<Stored>> {
        self.select("job = ?1", [job.to_string()])
    }

    /// A queue's first urgent message that waits.
    pub(crate) fn first_urgent(&self, queue: &Destination) -> Result<Option<Stored>> {
        let condition = "queue = ?1 AND is_urgent AND phase = 'waiting' ORDER BY position LIMIT 1";
        let query = format!("SELECT {COLUMNS} FROM messages INDEXED BY urgent WHERE {condition}");
        Ok(self.rows(&query, [queue.to_string()], Stored::read)?.pop())
    }

    pub(crate) fn trace(&self, stored: &Stored) -> Result<Vec<(Timestamp, Logged)>> {
        let read = |row: &Row| Ok(Some(time_at(row, 0)?).zip(json_at(row, 1)));
        let events =
            self.rows("SELECT at, event FROM events WHERE message = ?1 ORDER BY clock", [stored.number], read)?;
        Ok(events.into_iter().flatten().collect())
    }

    /// The store's counter, which rises with every change to a message.
    pub(crate) fn clock(&self) -> Result<i64> {
        Ok(self.value("SELECT clock FROM store", [])?.unwrap_or_default())
    }

    /// A page of the results that a peer has not acknowledged, each with the value of the store's clock at which it
    /// came to be owed. Only those later than the clock value `after` are returned.
    pub(crate) fn owed_results(&self, peer: &NodeName, after: i64) -> Result<Vec<(i64, Stored)>> {
        let query = format!(
            "SELECT {COLUMNS}, owed FROM messages WHERE came_from = ?1 AND owed > ?2 ORDER BY owed LIMIT {PAGE}"
        );
        self.rows(&query, (peer.as_str(), after), |row| Ok((row.get("owed")?, Stored::read(row)?)))
    }

    pub(crate) fn receipt(&self, stored: &Stored) -> Result<Receipt> {
        let envelope = &stored.envelope;
        let status = stored.life.status.clone();
        let names = &self.store.root.names;
        Ok(Receipt {
            id: envelope.id,
            state: status.state,
            from: envelope.sender_address(names),
            to: envelope.to.address(names),
            held_by: names.of(status.held_by.as_ref()).clone(),
            revision: stored.life.revision,
            method: status.method,
            reason: status.reason,
            detail: status.detail,
            replies: self.replies(envelope.id, u32::MAX)?,
            turn: status.turn,
            denied: status.denied,
        })
    }
}
