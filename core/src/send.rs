//! Sending from this node: a draft, its target, and waiting for its outcome.

use std::time::Duration;

use serde_json::json;

use crate::{
    Author, Error, MessageId, Node, Party, Reason, Receipt, Result, Sender,
    accept::{Parties, Submission},
    guard::Chain,
    message::Envelope,
    os::Bell,
    resolve::Resolved,
    spool::Stored,
    time,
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
    pub(crate) bell: Option<Bell>,
}

impl Sent {
    /// The receipt once a provider has the message or never will, or as it stands at the deadline.
    pub fn outcome(self, node: &Node, deadline: std::time::Instant) -> Result<Receipt> {
        let id = self.receipt.id;
        if let Some(bell) = self.bell {
            while node.known(id)?.status.state == crate::State::AcceptedByAxiowl && !time::left(deadline).is_zero() {
                bell.wait(time::left(deadline));
            }
        }
        // Read after the bell is gone: a failure that spared us a notice because we listened is seen here.
        Ok(node.receipt(&node.known(id)?))
    }
}

impl Node {
    /// Gives the notice that a waiting sender was spared, because it could not be shown the outcome after all.
    pub fn outcome_was_not_shown(&self, id: MessageId) -> Result<()> {
        self.notify(&self.known(id)?)
    }
}

pub(crate) const WAITERS: &str = "wait-";

pub(crate) fn waiter_topic(id: MessageId) -> String {
    format!("{WAITERS}{id}")
}

impl Node {
    /// Returns once the message is on disk.
    pub fn send(&self, draft: Draft) -> Result<Sent> {
        let id = draft.id.unwrap_or_else(MessageId::fresh);
        let bell = draft.will_wait.then(|| self.root.bells().listen(&waiter_topic(id))).transpose()?;
        Ok(Sent { receipt: self.receipt(&self.submit(id, draft, None)?), bell })
    }

    pub(crate) fn submit(&self, id: MessageId, draft: Draft, wait: Option<Duration>) -> Result<Stored> {
        let submission = Submission {
            id,
            came_from: None,
            asked: json!([self.spelling(&draft.from), draft.to]).to_string(),
            body: draft.body,
            reply_to: draft.reply_to,
            notice_of: None,
            sent_at: time::now(),
            ttl: draft.ttl,
            wait,
            retry: 0,
        };
        self.accept(submission, || {
            let sender = self.sender(&draft.from)?;
            let to = self.target(&sender.party, draft.to.as_deref(), draft.reply_to)?;
            self.check_may_write_to(&sender, &to, draft.reply_to)?;
            let Sender { party: from, identity, .. } = sender;
            let inherited = self.inherited_chain(&from, draft.reply_to)?;
            let chain = inherited.map_or_else(|| Chain::begin(id, &self.name), Chain::longer);
            Ok(Parties { from, identity, to, chain: Some(chain) })
        })
    }

    fn target(&self, from: &Party, to: Option<&str>, reply_to: Option<MessageId>) -> Result<Party> {
        let counterpart = reply_to.map(|parent| self.counterpart(from, parent)).transpose()?.flatten();
        let Some(to) = to else {
            return self.still_there(counterpart.ok_or_else(|| {
                Error::invalid("the message has no target").hint("name one, or reply to a message that was sent to you")
            })?);
        };
        // A reply follows the id, even if the name that it was shown has moved on.
        let shown = |party: &Party| {
            party.name.matches(to) || crate::names::fold(&party.address(&self.name)) == crate::names::fold(to)
        };
        if let Some(party) = counterpart.filter(shown) {
            return self.still_there(party);
        }
        if !from.is_mailbox() && to.trim().eq_ignore_ascii_case("me") {
            return Err(Error::new(Reason::AmbiguousTarget, "`me` is a different person on each node")
                .hint(format!("say which, as in me@{}", self.name)));
        }
        let target = self.resolve(to)?;
        self.check_sendable(&target).map(|()| target.party)
    }

    /// Whom a reply to `parent` from `from` goes to. A notice has no sender to answer.
    fn counterpart(&self, from: &Party, parent: MessageId) -> Result<Option<Party>> {
        let envelope =
            self.known(parent).map_err(|error| error.hint("check the id, or send without reply_to"))?.envelope;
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
            format!("message {} was not sent to {}, which cannot answer it", parent.id, from.address(&self.name));
        Err(Error::new(Reason::NotAllowed, cause).hint("send a new message, without reply_to"))
    }

    /// A party of an earlier message, under today's name. For a peer's agent, the peer has the last word.
    fn still_there(&self, party: Party) -> Result<Party> {
        if party.is_same(&Party::me()) {
            return Ok(party);
        }
        let rows = self.agent_rows_of(&party)?;
        match rows.iter().find(|row| row.node_id == party.node && Some(row.key()) == party.key) {
            Some(row) if row.is_local() || !row.enabled => {
                let target = Resolved::among(row, &rows);
                self.check_sendable(&target).map(|()| target.party)
            }
            None if party.node.is_none() => Err(self.removed(&party)),
            _ => Ok(party),
        }
    }

    pub(crate) fn removed(&self, party: &Party) -> Error {
        Error::new(Reason::StaleTarget, format!("{} was removed", party.address(&self.name)))
            .hint("pick another agent from `axiowl list agents`")
    }
}
