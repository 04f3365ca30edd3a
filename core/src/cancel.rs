//! Withdrawing a message that no provider has yet, wherever it waits.

use std::time::Duration;

use crate::{
    Error, MessageId, Node, Reason, Receipt, Result, State, Status,
    os::{self, Signal},
    peer::{Caller, Report},
    send::waiter_topic,
    spool::{MessageFile, Record, Stored},
    time,
};

impl Stored {
    pub(crate) fn was_cancelled_here(&self) -> bool {
        let is_ours = |status: &Status| status.reason == Some(Reason::Cancelled) && status.held_by.is_none();
        self.status.reason == Some(Reason::Cancelled)
            && self.records.iter().any(|(_, record)| matches!(record, Record::Status { status, .. } if is_ours(status)))
    }

    /// Whether a peer has it or may have it, and has not said that a provider does or never will.
    pub(crate) fn may_wait_on_a_peer(&self) -> bool {
        let status = &self.status;
        // An `unknown` is the holder's last word, unless it is ours or a hub's for want of one.
        let is_ours = status.held_by != self.envelope.to.node;
        let is_undecided = status.is_open() || (status.state == State::Unknown && is_ours);
        self.offered && self.envelope.to.node.is_some() && status.method.is_none() && is_undecided
    }
}

impl Node {
    /// The receipt is `failed` if the message is withdrawn, and `unknown` if its holder has not answered within
    /// `patience`. The holder is then told at the next connection.
    pub fn cancel(&self, id: MessageId, patience: Duration) -> Result<Receipt> {
        self.check_is_own(id, "cancel")?;
        let (bell, deadline) = (self.root.bells().listen(&waiter_topic(id))?, time::deadline(patience));
        self.withdraw(&mut self.locked(id)?.ok_or_else(|| self.no_such_message(id))?)?;
        loop {
            let stored = self.known(id)?;
            let queue = self.queue(stored.envelope.queue.clone());
            let is_unreachable = queue.due().is_some_and(|due| due.why.is_some());
            if !stored.may_wait_on_a_peer() {
                return self.verdict(&stored);
            }
            if is_unreachable || time::left(deadline).is_zero() {
                return Ok(self.receipt(&stored));
            }
            bell.wait(time::left(deadline).min(crate::ask::GLANCE));
        }
    }

    fn verdict(&self, stored: &Stored) -> Result<Receipt> {
        let receipt = self.receipt(stored);
        let cause = match receipt.state {
            State::Failed => return Ok(receipt),
            State::Unknown => "may have reached",
            _ if stored.claimed => "is being handed to",
            _ => "has reached",
        };
        Err(Error::invalid(format!("it is too late: message {} {cause} {}", receipt.id, receipt.to))
            .hint("send a correction, or end its turn with `axiowl agent stop`"))
    }

    fn withdraw(&self, file: &mut MessageFile) -> Result<()> {
        let queue = self.queue(file.stored.envelope.queue.clone());
        if file.stored.may_wait_on_a_peer() {
            queue.owe_cancel(file.stored.id())?;
            let cause = Error::new(Reason::Cancelled, "it was cancelled, and its holder has not answered yet");
            self.settle(file, Status::because(State::Unknown, &cause))?;
            self.dequeue(&file.stored)?;
            self.wake(&queue.destination);
        } else if file.stored.is_waiting() {
            self.give_up(file, &cancelled(self))?;
            queue.ring(Signal::Wake);
        }
        Ok(())
    }

    /// Withdraws a message for the peer that gave it to us. To any other peer it does not exist.
    pub fn take_cancel(&self, caller: &Caller, id: MessageId, retry: u32) -> Result<Report> {
        let is_theirs = |file: &MessageFile| file.stored.envelope.came_from.as_ref() == Some(&caller.peer);
        let Some(mut file) = self.locked(id)?.filter(is_theirs) else {
            if let Err(damaged) = self.check_not_damaged(id) {
                return Ok(Report {
                    status: Status::because(State::Unknown, &damaged),
                    ..Report::refusal(id, retry, &damaged)
                });
            }
            // The message itself may still come, over a connection that was given up.
            os::mark(&self.tombstone(&caller.peer, id, retry))?;
            return Ok(Report::refusal(id, retry, &cancelled(self)));
        };
        if retry > file.stored.retry {
            self.take_retry(&mut file, retry, time::DAY)?;
        }
        if retry == file.stored.retry && file.stored.claimed {
            // The attempt may come to nothing.
            os::mark(&self.tombstone(&caller.peer, id, retry))?;
        } else if retry == file.stored.retry {
            self.withdraw(&mut file)?;
        }
        Ok(Report::of(&file.stored))
    }

    fn tombstone(&self, peer: &crate::NodeName, id: MessageId, retry: u32) -> std::path::PathBuf {
        self.tombstones().join(format!("{id}.{retry}.{peer}"))
    }

    pub(crate) fn tombstones(&self) -> std::path::PathBuf {
        self.root.join("spool/cancelled")
    }

    pub(crate) fn check_not_cancelled(&self, peer: &crate::NodeName, id: MessageId, retry: u32) -> Result<()> {
        if self.tombstone(peer, id, retry).exists() { Err(cancelled(self)) } else { Ok(()) }
    }
}

fn cancelled(node: &Node) -> Error {
    Error::new(Reason::Cancelled, format!("it was withdrawn on {} before any provider had it", node.name))
}
