//! Cancelling and retrying a message at its sender's request.

use std::time::Duration;

use super::{Mail, POLL, Sent};
use crate::{
    model::{Error, Event, MessageId, NodeName, Phase, Reason, Receipt, Result, State},
    os::time,
    store::Topic,
};

pub(crate) fn cancelled(node: &NodeName) -> Error {
    Error::new(Reason::Cancelled, format!("it was withdrawn on {node} before any provider had it"))
}

impl Mail {
    /// Withdraws a message. The receipt is `failed` if that worked, and `unknown` if the node that holds the message
    /// has not answered within `timeout`. That node is then told at the next connection.
    pub fn cancel(&self, id: MessageId, timeout: Duration) -> Result<Receipt> {
        self.directory.check_is_own(id, "cancel")?;
        let bell = self.root.listen(&Topic::Waiter(id))?;
        let deadline = time::deadline(timeout);
        self.store.apply(id, Event::Cancelled(cancelled(&self.root.name)))?;
        loop {
            let db = self.store.read()?;
            let stored = db.known(id)?;
            if stored.life.phase != Phase::Cancelling {
                return check_withdrawn(db.receipt(&stored)?, stored.life.phase);
            }
            let is_unreachable = db.due(&stored.envelope.queue)?.is_some_and(|due| due.why.is_some());
            if is_unreachable || time::left(deadline).is_zero() {
                return db.receipt(&stored);
            }
            bell.wait(time::left(deadline).min(POLL));
        }
    }

    /// Puts the message at the end of its queue again. If it may have arrived before, its worker first looks for it in
    /// the provider's record.
    pub fn retry(&self, id: MessageId, will_wait: bool) -> Result<Sent> {
        self.directory.check_is_own(id, "retry")?;
        let bell = will_wait.then(|| self.root.listen(&Topic::Waiter(id))).transpose()?;
        let envelope = self.store.known(id)?.envelope;
        if let Some(origin) = &envelope.from.node {
            return Err(Error::new(Reason::NotAllowed, format!("message {id} was sent from {origin}"))
                .hint(format!("run `axiowl retry {id}` there")));
        }
        self.store.check_not_damaged(id)?;
        if self.directory.route(&envelope.to)? != envelope.queue {
            return Err(
                Error::new(Reason::StaleTarget, "its node is reached another way now").hint("send a new message")
            );
        }
        let receipt = self.store.write(|tx| {
            let mut stored = tx.known(id)?;
            let status = &stored.life.status;
            let retry = stored.life.retry.saturating_add(1);
            if !status.is_failure() {
                let (cause, hint) = match status.is_open() {
                    true => ("is still on its way", format!("`axiowl trace {id}` shows why it waits")),
                    false => ("has arrived", "send a new message instead".into()),
                };
                let cause =
                    format!("message {id} {cause}; only one that failed, is unknown, or whose turn failed is retried");
                return Err(Error::invalid(cause).hint(hint));
            }
            tx.retry(&mut stored, retry, self.root.limits().ttl_of(&envelope))?;
            tx.receipt(&stored)
        })?;
        Ok(Sent { receipt, bell })
    }
}

/// Returns the receipt if the message was withdrawn, and otherwise an error that says how far it has got.
fn check_withdrawn(receipt: Receipt, phase: Phase) -> Result<Receipt> {
    let cause = match receipt.state {
        State::Failed => return Ok(receipt),
        State::Unknown => "may have reached",
        _ if phase == Phase::Claimed => "is being handed to",
        _ => "has reached",
    };
    Err(Error::invalid(format!("it is too late: message {} {cause} {}", receipt.id, receipt.to))
        .hint("send a correction, or end its turn with `axiowl agent stop`"))
}
