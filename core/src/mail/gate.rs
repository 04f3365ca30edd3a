//! Which of a queue's messages must step aside for now, without upsetting any one sender's order.

use std::time::Duration;

use super::Mail;
use crate::{
    model::{Destination, Party, Phase, Result},
    store::{Db, Root, Stored, Topic, Tx},
};

pub(crate) enum Stop {
    /// Someone waits to see it first, or an earlier message of its sender's has to wait.
    Reserved,
    /// Agents have woken the chat too often.
    Throttled,
}

/// Serves one pass over one queue, in order.
pub(crate) struct Gate<'a> {
    root: &'a Root,
    held_senders: Vec<Party>,
    /// How long until agents may wake the chat again, if they may not now.
    pub throttled: Option<Duration>,
}

impl<'a> Gate<'a> {
    /// `wakes` if handing a message over starts a turn. A reader who asks for its mail is awake already.
    pub(crate) fn new(mail: &'a Mail, db: &Db, queue: &Destination, wakes: bool) -> Result<Self> {
        let throttled =
            if wakes { db.wait_for_room(&queue.to_string(), mail.root.limits().wakes_per_hour)? } else { None };
        let doubted = db.queue(queue, Phase::Doubted, 0).map(|stored| Ok(stored?.envelope.from));
        Ok(Self { root: &mail.root, held_senders: doubted.collect::<Result<_>>()?, throttled })
    }

    pub(crate) fn stops(&mut self, stored: &Stored) -> Option<Stop> {
        let from = &stored.envelope.from;
        if self.held_senders.iter().any(|sender| sender.is_same(from)) {
            return Some(Stop::Reserved);
        }
        let is_awaited = |id| {
            self.root.is_heard(&Topic::Asker(id))
                || (stored.envelope.is_own_notice() && self.root.is_heard(&Topic::Waiter(id)))
        };
        if stored.envelope.reserved_by.is_some_and(is_awaited) {
            // A report that the asker leaves where it is must not keep the answer from it.
            self.held_senders.extend(stored.envelope.manner.kind.wakes().then(|| from.clone()));
            return Some(Stop::Reserved);
        }
        self.throttled.filter(|_| !from.is_person()).map(|_| Stop::Throttled)
    }

    /// Whether a message may come free with no ring, because the process that waits for it is killed.
    pub(crate) fn holds_some(&self) -> bool {
        !self.held_senders.is_empty()
    }
}

impl Mail {
    /// Counts one wake of a chat, unless a person caused it.
    pub(crate) fn count_wake(&self, tx: &Tx, stored: &Stored) -> Result<()> {
        if stored.envelope.from.is_person() { Ok(()) } else { tx.count_one(&stored.envelope.queue.to_string()) }
    }
}
