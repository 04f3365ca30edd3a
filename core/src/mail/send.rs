//! Sending from this node: a draft, its target, and waiting for its outcome.

use std::time::{Duration, Instant};

use serde_json::json;

use super::{Handout, Mail, Parties, Submission};
use crate::{
    directory::{Author, Resolved, Sender},
    model::{Chain, Envelope, Error, MessageId, Party, Reason, Receipt, Result, State, names},
    os::{Bell, time},
    store::Topic,
};

/// A message that an agent, a person or a script of this node wants to send.
#[derive(Clone, Debug)]
pub struct Draft {
    pub id: Option<MessageId>,
    pub from: Author,
    /// May be left out of a reply.
    pub to: Option<String>,
    pub body: String,
    pub reply_to: Option<MessageId>,
    pub ttl: Option<Duration>,
    /// The sender will call [`Sent::outcome`], so a mailbox needs no notice of a failure meanwhile.
    pub will_wait: bool,
}

pub struct Sent {
    pub receipt: Receipt,
    pub(super) bell: Option<Bell>,
}

impl Sent {
    /// The receipt once a provider has the message or never will, or as it stands at the deadline.
    pub fn outcome(self, mail: &Mail, deadline: Instant) -> Result<(Receipt, Handout)> {
        loop {
            let stored = mail.store.known(self.receipt.id)?;
            let is_open = stored.life.status.state == State::AcceptedByAxiowl && !time::left(deadline).is_zero();
            match self.bell.as_ref().filter(|_| is_open) {
                Some(bell) => bell.wait(time::left(deadline)),
                None => {
                    return Ok((mail.store.read()?.receipt(&stored)?, Handout::of_outcome(mail, &stored, self.bell)));
                }
            };
        }
    }
}

impl Mail {
    /// Returns once the message is on disk.
    pub fn send(&self, draft: Draft) -> Result<Sent> {
        let id = draft.id.unwrap_or_else(MessageId::fresh);
        let bell = draft.will_wait.then(|| self.root.listen(&Topic::Waiter(id))).transpose()?;
        Ok(Sent { receipt: self.submit(id, draft, None)?, bell })
    }

    pub(super) fn submit(&self, id: MessageId, draft: Draft, wait: Option<Duration>) -> Result<Receipt> {
        let submission = Submission {
            id,
            came_from: None,
            asked: json!([self.directory.spelling(&draft.from), draft.to]).to_string(),
            body: draft.body,
            reply_to: draft.reply_to,
            notice_of: None,
            sent_at: time::now(),
            ttl: draft.ttl,
            wait,
            retry: 0,
        };
        let prepared = self.prepare(submission, || {
            let sender = self.directory.sender(&draft.from)?;
            let to = self.target(&sender.party, draft.to.as_deref(), draft.reply_to)?;
            self.check_may_write_to(&sender, &to, draft.reply_to)?;
            let Sender { party: from, identity, .. } = sender;
            let inherited = self.inherited_chain(&from, draft.reply_to)?;
            let chain = inherited.map_or_else(|| Chain::begin(id, &self.root.name), Chain::longer);
            Ok((Parties { queue: self.directory.route(&to)?, from, identity, to }, chain))
        })?;
        self.store.write(|tx| self.accept(tx, prepared).and_then(|stored| tx.receipt(&stored)))
    }

    fn target(&self, from: &Party, to: Option<&str>, reply_to: Option<MessageId>) -> Result<Party> {
        let counterpart = reply_to.map(|parent| self.counterpart(from, parent)).transpose()?.flatten();
        let Some(to) = to else {
            return self.still_there(counterpart.ok_or_else(|| {
                Error::invalid("the message has no target").hint("name one, or reply to a message that was sent to you")
            })?);
        };
        // A reply follows the id, even if the name that it was shown has moved on.
        let shown =
            |party: &Party| party.name.matches(to) || names::fold(&party.address(&self.root.name)) == names::fold(to);
        if let Some(party) = counterpart.filter(shown) {
            return self.still_there(party);
        }
        if !from.is_mailbox() && to.trim().eq_ignore_ascii_case("me") {
            return Err(Error::new(Reason::AmbiguousTarget, "`me` is a different person on each node")
                .hint(format!("say which, as in me@{}", self.root.name)));
        }
        let target = self.directory.resolve(to)?;
        self.directory.check_sendable(&target).map(|()| target.party)
    }

    /// Whom a reply to `parent` from `from` goes to. A notice has no sender to answer.
    fn counterpart(&self, from: &Party, parent: MessageId) -> Result<Option<Party>> {
        let envelope =
            self.store.known(parent).map_err(|error| error.hint("check the id, or send without reply_to"))?.envelope;
        self.check_had_a_part(from, &envelope)?;
        Ok(match envelope.notice_of {
            Some(_) => None,
            None if envelope.from.is_same(from) => Some(envelope.to),
            None => Some(envelope.from),
        })
    }

    /// Knowing a message's id is not enough to answer it.
    pub(crate) fn check_had_a_part(&self, from: &Party, parent: &Envelope) -> Result<()> {
        if parent.from.is_same(from) || parent.may_be_answered_by(from) {
            return Ok(());
        }
        let cause =
            format!("message {} was not sent to {}, which cannot answer it", parent.id, from.address(&self.root.name));
        Err(Error::new(Reason::NotAllowed, cause).hint("send a new message, without reply_to"))
    }

    /// A party of an earlier message, under today's name. For a peer's agent, the peer has the last word.
    fn still_there(&self, party: Party) -> Result<Party> {
        if party.is_same(&Party::me()) {
            return Ok(party);
        }
        let rows = self.directory.agent_rows_of(&party)?;
        match rows.iter().find(|row| row.node_id == party.node && Some(row.key()) == party.key) {
            Some(row) if row.is_local() || !row.enabled => {
                let target = Resolved::among(row, &rows);
                self.directory.check_sendable(&target).map(|()| target.party)
            }
            None if party.node.is_none() => Err(self.directory.removed(&party)),
            _ => Ok(party),
        }
    }
}
