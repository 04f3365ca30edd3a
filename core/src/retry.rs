//! Sending a failed or unknown message again, at its user's word.

use std::time::Duration;

use serde_json::json;

use crate::{
    Destination, Error, MessageId, Node, Reason, Result, Sent, State,
    evidence::Log,
    send::waiter_topic,
    spool::{MessageFile, Record},
    time,
};

impl Node {
    /// Puts the message at the end of its queue. Its chat's worker looks in the provider's record before it delivers.
    pub fn retry(&self, id: MessageId, will_wait: bool) -> Result<Sent> {
        self.check_is_own(id, "retry")?;
        let bell = will_wait.then(|| self.root.bells().listen(&waiter_topic(id))).transpose()?;
        let mut file = self.locked(id)?.ok_or_else(|| self.no_such_message(id))?;
        let (envelope, state) = (&file.stored.envelope, file.stored.status.state);
        if let Some(origin) = &envelope.from.node {
            return Err(Error::new(Reason::NotAllowed, format!("message {id} was sent from {origin}"))
                .hint(format!("run `axiowl retry {id}` there")));
        }
        if !matches!(state, State::Failed | State::Unknown) {
            let (cause, hint) = match file.stored.status.is_open() {
                true => ("is still on its way", format!("`axiowl trace {id}` shows why it waits")),
                false => ("has arrived", "send a new message instead".into()),
            };
            return Err(
                Error::invalid(format!("message {id} {cause}; only a failed or unknown one is retried")).hint(hint)
            );
        }
        if self.route(&envelope.to)? != envelope.queue {
            return Err(
                Error::new(Reason::StaleTarget, "its node is reached another way now").hint("send a new message")
            );
        }
        let (ttl, retry) = (self.default_ttl(envelope.is_lasting()), file.stored.retry.saturating_add(1));
        self.take_retry(&mut file, retry, ttl)?;
        self.wake(&file.stored.envelope.queue);
        let stored = file.into_stored();
        Ok(Sent { receipt: self.receipt(&stored), bell })
    }

    /// Records that the origin has retried so many times, and queues the message again if it had ended badly.
    pub(crate) fn take_retry(&self, file: &mut MessageFile, retry: u32, ttl: Duration) -> Result<()> {
        let (id, queue) = (file.stored.id(), self.queue(file.stored.envelope.queue.clone()));
        if let Some(origin) = &file.stored.envelope.came_from {
            self.queue(Destination::Peer(origin.clone())).owe_result(id)?;
        }
        // A hub goes on to ask the next node, whose reports would otherwise bear the old number.
        let goes_again = matches!(file.stored.status.state, State::Failed | State::Unknown)
            || matches!(queue.destination, Destination::Peer(_));
        queue.forget_cancel(id)?;
        let position = goes_again.then(|| queue.append_again(&file.stored)).transpose()?;
        file.append(Record::Retried { retry, position, expires_at: time::after(time::now(), ttl) })?;
        self.log(Log::Delivery, "retried", json!({"id": id, "retry": retry}));
        Ok(())
    }
}
