//! The one pipeline, for local and relayed messages alike: look up the id, validate, resolve both parties, store, wake.

use std::time::Duration;

use jiff::Timestamp;
use serde_json::json;

use crate::{
    Destination, Error, Identity, MessageId, Node, NodeName, Party, Reason, Result,
    evidence::Log,
    guard::Chain,
    message::Envelope,
    os::Signal,
    send::WAITERS,
    spool::{Record, Stored},
    time,
};

/// What is known of a message before any name is looked up.
pub(crate) struct Submission {
    pub id: MessageId,
    pub came_from: Option<NodeName>,
    pub asked: String,
    pub body: String,
    pub reply_to: Option<MessageId>,
    pub notice_of: Option<MessageId>,
    pub sent_at: Timestamp,
    pub ttl: Option<Duration>,
    /// How long its sender waits for a reply.
    pub wait: Option<Duration>,
    pub retry: u32,
}

pub(crate) struct Parties {
    pub from: Party,
    pub identity: Identity,
    pub to: Party,
    pub chain: Option<Chain>,
}

impl Node {
    /// Stores a message once, however often it is submitted.
    pub(crate) fn accept(&self, submission: Submission, parties: impl Fn() -> Result<Parties>) -> Result<Stored> {
        let id = submission.id;
        let accepted = match self.stored(id)? {
            Some(stored) => self.repeat(stored, &submission, &parties),
            None => self
                .store(&submission, &parties)?
                .map_or_else(|| self.repeat(self.known(id)?, &submission, &parties), Ok),
        }?;
        if accepted.envelope.reserved_by.is_some() {
            self.root.bells().ring_prefixed(WAITERS, Signal::Wake);
        }
        if accepted.envelope.is_for_local_mailbox() {
            self.queue(accepted.envelope.queue.clone()).ring(Signal::Wake);
        } else if accepted.is_waiting() {
            self.wake(&accepted.envelope.queue);
        }
        Ok(accepted)
    }

    fn repeat(&self, stored: Stored, again: &Submission, parties: impl Fn() -> Result<Parties>) -> Result<Stored> {
        let first = &stored.envelope;
        let same_parties = || parties().is_ok_and(|now| now.from.is_same(&first.from) && now.to.is_same(&first.to));
        let same = first.came_from == again.came_from
            && first.reply_to == again.reply_to
            && (stored.body == again.body || again.notice_of.is_some())
            && (first.asked == again.asked || same_parties());
        if !same {
            return Err(Error::new(Reason::IdConflict, format!("the id {} belongs to a different message", first.id))
                .hint("send it with a new id"));
        }
        self.sync_stored(first.id)?;
        let retried = (again.retry > stored.retry).then(|| self.locked(first.id)).transpose()?.flatten();
        let Some(mut file) = retried.filter(|file| again.retry > file.stored.retry) else { return Ok(stored) };
        self.take_retry(&mut file, again.retry, self.ttl(again, first.is_lasting()))?;
        Ok(file.into_stored())
    }

    fn store(&self, submission: &Submission, parties: impl Fn() -> Result<Parties>) -> Result<Option<Stored>> {
        let id = submission.id;
        let fits = || match submission.notice_of {
            Some(_) if submission.came_from.is_none() => Ok(()),
            // What followed that line would pass for another sender's message.
            _ if submission.body.contains(&format!("[End of AxiOwl message {id}")) => {
                Err(Error::invalid("the body holds its own closing line").hint("send it with a new id"))
            }
            _ => self.check_body(&submission.body),
        };
        let checked = self.check_not_damaged(id).and_then(|()| fits()).and_then(|()| parties());
        let checked = checked.and_then(|parties| self.check_no_loop(submission, &parties).map(|()| parties));
        let Parties { from, identity, to, chain } = checked.inspect_err(|error| {
            self.log_event("refused", json!({"id": id, "reason": error.reason, "peer": submission.came_from}));
        })?;
        // A notice is stored under the lock of the message that it is about, which may be the question.
        let may_be_awaited = to.node.is_none() && submission.notice_of.is_none();
        let mut envelope = Envelope {
            id,
            reserved_by: may_be_awaited.then(|| self.awaiting(&from, &to, submission.reply_to)).flatten(),
            queue: self.route(&to)?,
            from,
            to,
            identity,
            reply_to: submission.reply_to,
            notice_of: submission.notice_of,
            sent_at: submission.sent_at,
            stored_at: time::now(),
            expires_at: time::now(),
            came_from: submission.came_from.clone(),
            asked: submission.asked.clone(),
            chain,
            awaited_until: submission.wait.map(|wait| time::after(time::now(), wait)),
            retry: submission.retry,
        };
        envelope.expires_at = time::after(envelope.stored_at, self.ttl(submission, envelope.is_lasting()));
        self.note_contact(&envelope)?;
        self.note_writer(&envelope)?;
        self.link_to_parent(&envelope)?;
        let fields =
            json!({"id": id, "queue": envelope.queue, "peer": envelope.came_from, "bytes": submission.body.len()});
        let stored = self.queue(envelope.queue.clone()).commit(envelope, submission.body.clone())?;
        if stored.is_some() {
            self.log(Log::Delivery, "stored", fields);
        }
        Ok(stored)
    }

    fn ttl(&self, submission: &Submission, is_lasting: bool) -> Duration {
        submission.ttl.unwrap_or(self.default_ttl(is_lasting)).min(365 * time::DAY)
    }

    pub(crate) fn default_ttl(&self, is_lasting: bool) -> Duration {
        if is_lasting { self.limits().history } else { self.limits().expiry }
    }

    /// A person can always be told, since that is what an agent in a loop should do.
    fn check_no_loop(&self, submission: &Submission, Parties { from, to, chain, .. }: &Parties) -> Result<()> {
        match chain {
            _ if to.is_person() || submission.notice_of.is_some() => Ok(()),
            _ if from.is_same(to) => {
                Err(Error::new(Reason::LoopGuard, format!("{} cannot message itself", from.address(&self.name)))
                    .hint("name another agent; `axiowl list agents` shows them"))
            }
            Some(chain) => self.check_chain(chain, from, &to.address(&self.name)),
            None => Ok(()),
        }
    }

    pub fn check_body(&self, body: &str) -> Result<()> {
        if body.len() > self.limits().body_bytes {
            return Err(self.too_large());
        }
        if body.trim().is_empty() {
            return Err(
                Error::invalid("the body is empty").hint("give the text to send, as in `axiowl send --body TEXT`")
            );
        }
        Ok(())
    }

    pub fn too_large(&self) -> Error {
        Error::new(
            Reason::TooLarge,
            format!("the body is larger than the {} bytes that {} takes", self.limits().body_bytes, self.name),
        )
        .hint("send a path or a summary instead, or raise `limits.body_bytes` in config.toml")
    }

    fn link_to_parent(&self, reply: &Envelope) -> Result<()> {
        let Some(mut parent) = reply.reply_to.map(|id| self.locked(id)).transpose()?.flatten() else { return Ok(()) };
        let envelope = &parent.stored.envelope;
        // A peer answers only what passed between us and it.
        let had_a_part = reply.came_from.as_ref().is_none_or(|peer| {
            let nodes = [&envelope.from.node, &envelope.to.node];
            (envelope.came_from.as_ref() == Some(peer) || envelope.queue == Destination::Peer(peer.clone()))
                && nodes.contains(&&reply.from.node)
        });
        if had_a_part && !parent.stored.replies.contains(&reply.id) {
            parent.append(Record::Reply { id: reply.id })?;
        }
        Ok(())
    }
}
