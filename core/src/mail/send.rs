//! Sending from this node: a draft, its target, and waiting for its outcome.

use std::{
    path::PathBuf,
    time::{Duration, Instant},
};

use serde_json::json;

use super::{Asker, Handout, Mail, POLL, Parties, Prepared, Submission};
use crate::{
    directory::{Author, MOST_TARGETS, Resolved, Sender},
    model::{
        Chain, Destination, Envelope, Error, Feature, Kind, Manner, MessageId, Party, Reason, Receipt, Result, State,
        names,
    },
    os::{Bell, time},
    store::Topic,
};

/// A message that an agent, a person or a script of this node wants to send.
#[derive(Clone, Debug)]
pub struct Draft {
    pub id: Option<MessageId>,
    pub from: Author,
    /// Each target gets a message of its own. A reply needs no target.
    pub to: Vec<String>,
    pub body: String,
    /// Files and folders. A model's relative paths start at its own folder.
    pub attach: Vec<PathBuf>,
    /// Attach what has changed in the repository around this folder, or for a model around its own.
    pub changes: Option<PathBuf>,
    pub reply_to: Option<MessageId>,
    pub kind: Option<Kind>,
    pub urgent: bool,
    /// The chat exists only for this question, and is told that its last words are the answer.
    pub one_off: bool,
    pub ttl: Option<Duration>,
    /// The sender will call [`Sent::outcome`], so a mailbox needs no notice of a failure meanwhile.
    pub will_wait: bool,
}

impl Draft {
    /// A draft with no target yet, and the default for every option.
    pub fn new(from: Author, body: String) -> Self {
        Self {
            id: None,
            from,
            to: vec![],
            body,
            attach: vec![],
            changes: None,
            reply_to: None,
            kind: None,
            urgent: false,
            one_off: false,
            ttl: None,
            will_wait: false,
        }
    }

    pub fn has_files(&self) -> bool {
        !self.attach.is_empty() || self.changes.is_some()
    }
}

/// A message that has been stored.
pub struct Sent {
    pub receipt: Receipt,
    pub(super) bell: Option<Bell>,
}

impl Sent {
    /// Waits until a provider has the message, or it has failed, or the deadline has passed, and returns the receipt.
    pub fn outcome(self, mail: &Mail, deadline: Instant, asker: &impl Asker) -> Result<(Receipt, Handout)> {
        loop {
            let stored = mail.store.known(self.receipt.id)?;
            let is_open = stored.life.status.state == State::AcceptedByAxiowl && !time::left(deadline).is_zero();
            match self.bell.as_ref().filter(|_| is_open) {
                Some(bell) if stored.envelope.files > 0 => {
                    asker.transferred(stored.id(), mail.root.read_meter(stored.id()));
                    bell.wait(time::left(deadline).min(POLL))
                }
                Some(bell) => bell.wait(time::left(deadline)),
                None => {
                    let mut handout = Handout::of_outcome(mail, &stored, self.bell);
                    if !stored.life.status.is_failure() {
                        handout.keep_notice();
                    }
                    return Ok((mail.store.read()?.receipt(&stored)?, handout));
                }
            };
        }
    }
}

impl Mail {
    /// Returns once a message for each target is on disk. If one is refused, none is sent.
    pub fn send(&self, draft: &Draft) -> Result<Vec<Sent>> {
        let listen = |id| draft.will_wait.then(|| self.root.listen(&Topic::Waiter(id))).transpose();
        Ok(self.submit(draft, None, listen)?.into_iter().map(|(receipt, bell)| Sent { receipt, bell }).collect())
    }

    /// Stores one message for each distinct target. `listen` is called for each before it is stored, so that the sender
    /// misses no change to it.
    pub(super) fn submit<T>(
        &self,
        draft: &Draft,
        wait: Option<Duration>,
        listen: impl Fn(MessageId) -> Result<T>,
    ) -> Result<Vec<(Receipt, T)>> {
        if draft.to.len() > MOST_TARGETS {
            let cause = format!("that is {} agents, and one message goes to at most {MOST_TARGETS}", draft.to.len());
            return Err(Error::new(Reason::TooLarge, cause).hint("pick fewer at a time"));
        }
        let targets = draft.to.iter().map(|to| Some(to.as_str())).chain(draft.to.is_empty().then_some(None));
        let mut messages: Vec<Prepared> = vec![];
        for to in targets {
            let prepared = self.prepare_draft(draft, to, wait)?;
            if !messages.iter().any(|earlier| earlier.envelope.to.is_same(&prepared.envelope.to)) {
                messages.push(prepared);
            }
        }
        let enclosure = self.enclose(draft, &mut messages)?;
        let listeners: Vec<T> = messages.iter().map(|message| listen(message.envelope.id)).collect::<Result<_>>()?;
        self.store.write(|tx| {
            let store = |(prepared, listener)| {
                let stored = self.accept(tx, prepared)?;
                Ok((tx.receipt(&stored)?, listener))
            };
            let stored: Vec<(Receipt, T)> = messages.into_iter().zip(listeners).map(store).collect::<Result<_>>()?;
            if let (Some(enclosure), Some((first, _))) = (&enclosure, stored.first()) {
                enclosure.keep(tx, first.id)?;
            }
            Ok(stored)
        })
    }

    fn prepare_draft(&self, draft: &Draft, to: Option<&str>, wait: Option<Duration>) -> Result<Prepared> {
        let id = draft.id.unwrap_or_else(MessageId::fresh);
        let manner = self.manner_of(draft, wait.is_some())?;
        let submission = Submission {
            id,
            came_from: None,
            asked: json!([self.directory.spelling(&draft.from), to]).to_string(),
            body: draft.body.clone(),
            files: vec![],
            reply_to: draft.reply_to,
            notice_of: None,
            manner: manner.clone(),
            sent_at: time::now(),
            ttl: draft.ttl,
            wait,
            retry: 0,
        };
        let mut job = None;
        let mut prepared = self.prepare(submission, || {
            let sender = self.directory.sender(&draft.from)?;
            let to = self.target(&sender.party, to, draft.reply_to)?;
            self.check_may_write_to(&sender, &to, draft.reply_to)?;
            let Sender { party: from, identity, .. } = sender;
            let queue = self.directory.route(&to)?;
            let needs = draft.has_files().then(|| (Feature::Attachments, "take attachments".into())).or(manner.needs());
            if let (Destination::Peer(peer), Some((feature, what))) = (&queue, needs) {
                self.directory.check_has(peer, feature, &what)?;
            }
            if manner.kind == Kind::Request {
                job = self.current_job(&from)?;
            }
            let inherited = self.inherited_chain(&from, draft.reply_to)?;
            let chain = inherited.map_or_else(|| Chain::begin(id, &self.root.name), Chain::longer);
            Ok((Parties { queue, from, identity, to }, chain))
        })?;
        prepared.envelope.job = job;
        Ok(prepared)
    }

    fn manner_of(&self, draft: &Draft, waits: bool) -> Result<Manner> {
        let parent = draft.reply_to.map(|id| self.store.message(id)).transpose()?.flatten();
        // A reply whose sender waits is a new request, unless it replies to a request, which it then answers.
        let is_follow_up = waits && parent.as_ref().is_some_and(|it| it.envelope.manner.kind != Kind::Request);
        let kind = draft.kind.unwrap_or(if is_follow_up { Kind::Request } else { Kind::default_for(draft.reply_to) });
        if waits && !kind.wakes() {
            return Err(Error::invalid(format!("a message of the kind `{kind}` gets no answer to wait for"))
                .hint("send it without waiting"));
        }
        let job = parent.filter(|it| kind == Kind::Answer && it.envelope.to.node.is_none());
        let denied = job.map(|job| job.life.status.denied).unwrap_or_default();
        Ok(Manner { kind, urgent: draft.urgent, one_off: draft.one_off, denied, ..Manner::default() })
    }

    fn target(&self, from: &Party, to: Option<&str>, reply_to: Option<MessageId>) -> Result<Party> {
        let counterpart = reply_to.map(|parent| self.counterpart(from, parent)).transpose()?.flatten();
        let Some(to) = to else {
            let counterpart = counterpart.ok_or_else(|| {
                Error::invalid("the message has no target").hint("name one, or reply to a message that was sent to you")
            })?;
            return self.refresh_party(counterpart);
        };
        // A reply that names the other party as the parent message did goes to that party, even if the name now belongs
        // to another agent.
        let shown =
            |party: &Party| party.name.matches(to) || names::fold(&party.address(&self.root.names)) == names::fold(to);
        if let Some(party) = counterpart.filter(shown) {
            return self.refresh_party(party);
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
        self.check_may_reply(from, &envelope)?;
        Ok(match envelope.notice_of {
            Some(_) => None,
            None if envelope.from.is_same(from) => Some(envelope.to),
            None => Some(envelope.from),
        })
    }

    /// Refuses a reply from anyone who was not a party to `parent`. Knowing a message's id is not enough to answer it.
    pub(crate) fn check_may_reply(&self, from: &Party, parent: &Envelope) -> Result<()> {
        if parent.from.is_same(from) || parent.may_be_answered_by(from) {
            return Ok(());
        }
        let cause =
            format!("message {} was not sent to {}, which cannot answer it", parent.id, from.address(&self.root.names));
        Err(Error::new(Reason::NotAllowed, cause).hint("send a new message, without reply_to"))
    }

    /// Looks up a party of an earlier message, and returns it under its current name. It fails if the agent was removed
    /// or cannot be sent to. A peer's agent is refused only if it is listed as disabled; the rest is the peer's to
    /// decide.
    fn refresh_party(&self, party: Party) -> Result<Party> {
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
