//! The one pipeline, for local and relayed messages alike: look up the id, validate, resolve both parties, store.
//!
//! Resolving a name may ask providers and peers, which is slow. So `prepare` does it before the write transaction, and
//! `accept` can then store many messages in one transaction.

use std::time::Duration;

use jiff::Timestamp;

use super::Mail;
use crate::{
    model::{
        Attachment, Chain, Destination, Envelope, Error, Event, Identity, Life, Manner, MessageId, NodeName, Party,
        Phase, Reason, Result, Status, Turn, attachment, envelope,
    },
    os::time,
    store::{Stored, Tx},
};

/// What is known of a message before any name is looked up.
pub(crate) struct Submission {
    pub id: MessageId,
    pub came_from: Option<NodeName>,
    /// Sender and target as the request spelled them.
    pub asked: String,
    pub body: String,
    pub files: Vec<Attachment>,
    pub reply_to: Option<MessageId>,
    pub notice_of: Option<MessageId>,
    pub manner: Manner,
    pub sent_at: Timestamp,
    pub ttl: Option<Duration>,
    /// How long its sender waits for a reply.
    pub wait: Option<Duration>,
    pub retry: u32,
}

/// A message's resolved sender and target, and the queue that leads to the target.
#[derive(Clone)]
pub(crate) struct Parties {
    pub from: Party,
    pub identity: Identity,
    pub to: Party,
    pub queue: Destination,
}

/// A validated message, ready to store. It can still be refused if its queue is full or another message has its id.
pub(crate) struct Prepared {
    pub envelope: Envelope,
    pub body: String,
    pub files: Vec<Attachment>,
    pub ttl: Duration,
    pub retry: u32,
}

impl Mail {
    /// Validates a submission and builds its envelope.
    ///
    /// A repeat of a stored message keeps the stored parties, because an agent may have been renamed in between.
    pub(crate) fn prepare(
        &self,
        submission: Submission,
        resolve: impl FnOnce() -> Result<(Parties, Chain)>,
    ) -> Result<Prepared> {
        let id = submission.id;
        let peer = submission.came_from.as_ref().map(NodeName::as_str);
        let _span = tracing::info_span!("message", %id, peer).entered();
        let envelope = match self.store.message(id)? {
            Some(Stored { envelope: first, life, .. }) if first.asked == submission.asked => {
                // A retry makes the message go again, so it needs the grants that its peer has now.
                let goes_again = submission.retry > life.retry && (life.status.is_failure() || first.is_for_peer());
                if goes_again && submission.came_from.is_some() {
                    resolve()?;
                }
                Envelope { came_from: submission.came_from.clone(), reply_to: submission.reply_to, ..first }
            }
            // The same id with other names: `accept` compares the resolved parties with the stored ones.
            Some(_) => {
                let (parties, chain) = resolve().map_err(|_| id_conflict(id))?;
                envelope_for(&submission, parties, chain)
            }
            None => self.check_new(&submission, resolve).inspect_err(|error| {
                tracing::info!(target: "events", event = "refused", %id, reason = %error.reason, peer);
            })?,
        };
        tracing::debug!(queue = %envelope.queue, "resolved");
        let ttl = submission.ttl.unwrap_or(self.root.limits().ttl_of(&envelope)).min(365 * time::DAY);
        Ok(Prepared { envelope, body: submission.body, files: submission.files, ttl, retry: submission.retry })
    }

    fn check_new(
        &self,
        submission: &Submission,
        resolve: impl FnOnce() -> Result<(Parties, Chain)>,
    ) -> Result<Envelope> {
        self.store.check_not_damaged(submission.id)?;
        if envelope::closes(&submission.body, submission.id) {
            return Err(Error::invalid("the body holds its own closing line").hint("send it with a new id"));
        }
        self.check_body(&submission.body)?;
        self.check_files(&submission.files)?;
        submission.manner.check(submission.reply_to.or(submission.notice_of))?;
        let (parties, chain) = resolve()?;
        let mut envelope = envelope_for(submission, parties, chain);
        self.check_no_loop(&envelope)?;
        if !envelope.is_for_peer() && envelope.notice_of.is_none() {
            envelope.reserved_by = self.reserving_question(&envelope);
        }
        Ok(envelope)
    }

    /// Stores a message once, however often it is submitted. A refusal leaves the transaction as it was.
    pub(crate) fn accept(&self, tx: &mut Tx, message: Prepared) -> Result<Stored> {
        if let Some(stored) = tx.message(message.envelope.id)? {
            return accept_repeat(tx, stored, &message);
        }
        self.check_room(tx, &message.envelope, message.body.len())?;
        self.store_new(tx, message)
    }

    /// Stores a message without checking its queue's limits, and links it to the message that it replies to.
    pub(crate) fn store_new(&self, tx: &mut Tx, message: Prepared) -> Result<Stored> {
        let Prepared { envelope, body, files, ttl, retry } = message;
        let envelope = Envelope { files: u32::try_from(files.len()).unwrap_or(u32::MAX), ..envelope };
        if self.directory.note_contact(tx, &envelope)? {
            tx.announce_grants();
        }
        self.note_writer(tx, &envelope)?;
        let parent = envelope.reply_to.map(|id| tx.message(id)).transpose()?.flatten();
        let parent = parent.filter(|parent| may_link(&envelope, &parent.envelope));
        let life = Life::begin(&envelope, retry);
        let stored = tx.insert(envelope, &body, life, ttl)?;
        tx.attach(&stored, &files)?;
        self.note_approval(tx, &stored.envelope)?;
        let Some(mut parent) = parent else { return Ok(stored) };
        tx.link(&stored, &parent)?;
        if parent.life.phase == Phase::Delegated && stored.envelope.answers(&parent.envelope) {
            let ended = Status { turn: Some(Turn::Ended), ..parent.life.status.clone() };
            tx.apply(&mut parent, Event::Settled(None, ended))?;
        }
        Ok(stored)
    }

    fn check_room(&self, tx: &Tx, envelope: &Envelope, bytes: usize) -> Result<()> {
        let limits = self.root.limits();
        let (messages, waiting_bytes) = tx.size(&envelope.queue)?;
        let (what, limit) = if messages >= limits.queue_messages as u64 {
            (format!("{messages} messages"), "queue_messages")
        } else if envelope.is_for_peer() && waiting_bytes + bytes as u64 > limits.peer_bytes {
            ("too many bytes".into(), "peer_bytes")
        } else {
            return Ok(());
        };
        let names = &self.root.names;
        Err(Error::new(Reason::QueueFull, format!("{what} already wait for {}", envelope.to.address(names)))
            .hint(format!("`axiowl status` on {} shows why; the limit is `limits.{limit}`", self.root.name)))
    }

    /// The loop guard. Mail to a person always passes, because an agent in a loop should tell its user.
    /// Notices and captured last words pass too, because they ask for nothing further.
    fn check_no_loop(&self, Envelope { from, to, chain, notice_of, manner, .. }: &Envelope) -> Result<()> {
        match chain {
            _ if to.is_person() || notice_of.is_some() || manner.captured => Ok(()),
            _ if from.is_same(to) => {
                Err(Error::new(Reason::LoopGuard, format!("{} cannot message itself", from.address(&self.root.names)))
                    .hint("name another agent; `axiowl list agents` shows them"))
            }
            Some(chain) => self.check_chain(chain, from, &to.address(&self.root.names)),
            None => Ok(()),
        }
    }

    pub fn check_body(&self, body: &str) -> Result<()> {
        if body.len() > self.root.limits().body_bytes {
            return Err(self.too_large());
        }
        if body.trim().is_empty() {
            return Err(
                Error::invalid("the body is empty").hint("give the text to send, as in `axiowl send --body TEXT`")
            );
        }
        Ok(())
    }

    pub(crate) fn check_files(&self, files: &[Attachment]) -> Result<()> {
        self.root.limits().check_attachments(files.len(), attachment::total_size(files), &self.root.name)?;
        attachment::check_names(files)
    }

    /// Refuses `files` if they would take a peer over its attachment quota. The quota holds separately for the stored
    /// content, together with the `incoming_bytes` that are being downloaded, and for the readers' copies.
    pub(crate) fn check_quota(
        &self,
        tx: &Tx,
        peer: &NodeName,
        files: &[Attachment],
        incoming_bytes: u64,
    ) -> Result<()> {
        let (content, copies) = if files.is_empty() { (0, 0) } else { tx.charged_to(peer)? };
        let quota = self.root.limits().peer_attachment_bytes;
        let here = &self.root.name;
        if content.saturating_add(incoming_bytes).max(copies.saturating_add(attachment::total_size(files))) <= quota {
            return Ok(());
        }
        Err(Error::new(Reason::TooLarge, format!("{here} keeps at most {quota} bytes of {peer}'s attachments"))
            .hint("raise `limits.peer_attachment_bytes` there, or wait until older messages have left its history"))
    }

    pub fn too_large(&self) -> Error {
        Error::new(
            Reason::TooLarge,
            format!(
                "the body is larger than the {} bytes that {} takes",
                self.root.limits().body_bytes,
                self.root.name
            ),
        )
        .hint("attach it as a file instead, or raise `limits.body_bytes` in config.toml")
    }
}

fn envelope_for(submission: &Submission, parties: Parties, chain: Chain) -> Envelope {
    let now = time::now();
    Envelope {
        identity: parties.identity,
        reply_to: submission.reply_to,
        notice_of: submission.notice_of,
        sent_at: submission.sent_at,
        came_from: submission.came_from.clone(),
        asked: submission.asked.clone(),
        chain: Some(chain),
        manner: submission.manner.clone(),
        awaited_until: submission.wait.map(|wait| time::after(now, wait)),
        ..Envelope::plain(submission.id, parties.from, parties.to, parties.queue, now)
    }
}

fn id_conflict(id: MessageId) -> Error {
    Error::new(Reason::IdConflict, format!("the id {id} belongs to a different message")).hint("send it with a new id")
}

/// Handles a message whose id is stored already. It is a repeat or a retry if all else matches, and a conflict if not.
fn accept_repeat(tx: &mut Tx, mut stored: Stored, again: &Prepared) -> Result<Stored> {
    let first = &stored.envelope;
    let second = &again.envelope;
    let is_same = first.came_from == second.came_from
        && first.reply_to == second.reply_to
        && first.from.is_same(&second.from)
        && first.to.is_same(&second.to)
        && (second.notice_of.is_some() || tx.body(&stored)?.as_ref() == Some(&again.body))
        // The stored message may have a workspace's changes in front of the files that its sender named.
        && tx.attachments(&stored)?.ends_with(&again.files);
    if !is_same {
        return Err(id_conflict(first.id));
    }
    tx.force_sync();
    tx.retry(&mut stored, again.retry, again.ttl).map(|()| stored)
}

/// Whether `reply` may be recorded as a reply to `parent`. A peer can reply only to a message that passed between this
/// node and that peer, and only from the node of one of its two parties.
fn may_link(reply: &Envelope, parent: &Envelope) -> bool {
    reply.came_from.as_ref().is_none_or(|peer| {
        let passed = parent.came_from.as_ref() == Some(peer) || parent.queue == Destination::Peer(peer.clone());
        passed && [&parent.from.node, &parent.to.node].contains(&&reply.from.node)
    })
}
