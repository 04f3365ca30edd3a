//! Which messages in a queue must be skipped for now, while each sender's messages stay in order.

use std::time::Duration;

use super::Mail;
use crate::{
    model::{Destination, Party, Phase, Result},
    store::{Db, Root, Stored, Topic, Tx},
};

/// Why a message must be skipped.
pub(crate) enum Skip {
    /// A waiting process gets to see it first, or an earlier message from the same sender is held back.
    Reserved,
    /// Agents have woken the chat too often.
    Throttled,
}

/// The state of one pass over one queue. It must be shown the messages in their order.
pub(crate) struct Gate<'a> {
    root: &'a Root,
    held_senders: Vec<Party>,
    has_left_one: bool,
    /// How long until agents may wake the chat again, if they may not now.
    pub throttled: Option<Duration>,
}

impl<'a> Gate<'a> {
    /// Set `wakes` if handing a message over starts a turn, so that the limit on wakes applies. It does not apply to a
    /// reader who asks for its mail.
    pub(crate) fn new(mail: &'a Mail, db: &Db, queue: &Destination, wakes: bool) -> Result<Self> {
        let throttled =
            if wakes { db.wait_for_room(&queue.to_string(), mail.root.limits().wakes_per_hour)? } else { None };
        let doubted = db.queue(queue, Phase::Doubted, 0).map(|stored| Ok(stored?.envelope.from));
        Ok(Self { root: &mail.root, held_senders: doubted.collect::<Result<_>>()?, has_left_one: false, throttled })
    }

    /// Why this message must be skipped, if it must. That may hold back its sender's later messages too.
    pub(crate) fn skip_reason(&mut self, stored: &Stored) -> Option<Skip> {
        let from = &stored.envelope.from;
        if self.held_senders.iter().any(|sender| sender.is_same(from)) {
            return Some(Skip::Reserved);
        }
        let is_awaited = |id| {
            self.root.has_listener(&Topic::Asker(id))
                || (stored.envelope.is_own_notice() && self.root.has_listener(&Topic::Waiter(id)))
        };
        if stored.envelope.reserved_by.is_some_and(is_awaited) {
            // An asker may leave a progress report unread, and that must not hold back the answer that follows it.
            if stored.envelope.manner.kind.wakes() {
                self.held_senders.push(from.clone());
                self.has_left_one = true;
            }
            return Some(Skip::Reserved);
        }
        self.throttled.filter(|_| !from.is_person()).map(|_| Skip::Throttled)
    }

    /// Whether any sender's mail is held back.
    pub(crate) fn holds_back(&self) -> bool {
        !self.held_senders.is_empty()
    }

    /// Whether a message was left to a process that waits for it. That lasts a moment, but the caller must poll meanwhile,
    /// because no bell rings if the process is killed.
    pub(crate) fn must_poll(&self) -> bool {
        self.has_left_one
    }
}

impl Mail {
    /// Counts one wake of a chat, unless a person caused it.
    pub(crate) fn count_wake(&self, tx: &Tx, stored: &Stored) -> Result<()> {
        if stored.envelope.from.is_person() { Ok(()) } else { tx.count_one(&stored.envelope.queue.to_string()) }
    }
}
