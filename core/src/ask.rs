//! Sending a message and waiting for its reply.
//!
//! While an asker waits, what the other side sends it is stored as reserved. Workers, hooks and readers leave such a
//! message alone for as long as the asker's bell answers, so a wait that ends in any way leaves ordinary mail.

use std::{
    collections::HashSet,
    time::{Duration, Instant},
};

use serde::Serialize;

use crate::{
    Destination, Draft, Message, MessageId, Node, Party, Receipt, Result,
    os::{self, Bell, Signal},
    send::{WAITERS, waiter_topic},
    spool::{Queue, Stored},
    time,
};

const ASKING: &str = "-ask";
/// How soon a reader notices that an asker was killed, and an asker that its caller has gone.
pub(crate) const GLANCE: Duration = Duration::from_millis(500);
/// How often a wait restarts the workers that were killed.
const REVIVAL: Duration = Duration::from_secs(5);

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Outcome {
    Replied,
    /// The turn ended with no reply.
    Captured,
    /// The other side sent something that is no reply. It stays ordinary mail.
    OtherMessage,
    /// The receipt says why no reply will come.
    Undelivered,
    Timeout,
}

/// How a wait ended.
#[derive(Debug, Serialize)]
#[non_exhaustive]
pub struct Answer {
    #[serde(flatten)]
    pub receipt: Receipt,
    pub outcome: Outcome,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub reply: Option<Message>,
    /// The turn's last message.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub captured: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub other_message: Option<MessageId>,
}

/// Whoever waits for an answer.
pub trait Asker {
    /// The message's receipt has changed.
    fn progress(&self, _receipt: &Receipt) {}

    /// `false` ends the wait as a timeout does.
    fn still_waits(&self) -> bool {
        true
    }

    /// Called once. A reply counts as seen only if this succeeds.
    fn take(&self, answer: &Answer) -> Result<()>;
}

/// A message that is stored, and whose reply is kept for [`Question::wait`].
pub struct Question {
    id: MessageId,
    bell: Bell,
    deadline: Instant,
}

fn topic(question: MessageId) -> String {
    waiter_topic(question) + ASKING
}

impl Node {
    pub fn ask(&self, draft: Draft, patience: Duration) -> Result<Question> {
        let id = draft.id.unwrap_or_else(MessageId::fresh);
        let (bell, deadline) = (self.root.bells().listen(&topic(id))?, time::deadline(patience));
        self.submit(id, draft, Some(patience))?;
        Ok(Question { id, bell, deadline })
    }

    /// The question whose asker must see a new message before anyone else does.
    pub(crate) fn awaiting(&self, from: &Party, to: &Party, reply_to: Option<MessageId>) -> Option<MessageId> {
        let topics = self.root.bells().topics();
        let asked = topics.iter().filter_map(|it| it.strip_prefix(WAITERS)?.strip_suffix(ASKING)?.parse().ok());
        let theirs = asked.filter_map(|id| self.stored(id).ok()?).filter(|question| {
            let (id, envelope) = (question.id(), &question.envelope);
            envelope.from.is_same(to)
                && (reply_to == Some(id) || envelope.to.is_same(from))
                && self.root.bells().ring(&topic(id), Signal::Probe)
        });
        theirs.map(|question| question.id()).max_by_key(|id| reply_to == Some(*id))
    }

    pub(crate) fn is_reserved(&self, stored: &Stored) -> bool {
        stored.envelope.reserved_by.is_some_and(|question| self.root.bells().ring(&topic(question), Signal::Probe))
    }

    /// The first reply that went back to the sender.
    pub(crate) fn first_reply(&self, question: &Stored) -> Result<Option<Stored>> {
        let replies = question.replies.iter().filter_map(|id| self.stored(*id).transpose());
        let asked = &question.envelope;
        let answers = |it: &Stored| it.envelope.to.is_same(&asked.from) && asked.may_be_answered_by(&it.envelope.from);
        let mut replies = replies.filter(|it| it.as_ref().map_or(true, answers));
        replies.next().transpose()
    }
}

impl Question {
    pub fn wait(self, node: &Node, asker: &impl Asker) -> Result<Outcome> {
        let mail = node.queue(node.route(&node.known(self.id)?.envelope.from)?);
        let outcome = self.watch(node, &mail, asker);
        let Self { id, bell, .. } = self;
        drop(bell);
        mail.ring(Signal::Wake);
        // A failure in the last moment was not announced, because we were listening.
        if !matches!(outcome, Ok(Outcome::Undelivered)) {
            node.notify(&node.known(id)?)?;
        }
        outcome
    }

    fn watch(&self, node: &Node, mail: &Queue, asker: &impl Asker) -> Result<Outcome> {
        let (mut revision, mut passed_over, mut revived) = (0, HashSet::new(), Instant::now());
        loop {
            // Before the question, so that a reply that is listed here is linked there.
            let entries = mail.entries()?;
            let question = node.known(self.id)?;
            let receipt = node.receipt(&question);
            let answer = |outcome| Answer {
                receipt: receipt.clone(),
                outcome,
                reply: None,
                captured: None,
                other_message: None,
            };
            let end = |answer: Answer| asker.take(&answer).map(|()| answer.outcome);
            if !asker.still_waits() {
                return end(answer(Outcome::Timeout));
            }
            if let Some(reply) = node.first_reply(&question)? {
                let with = |message| Answer { reply: Some(message), ..answer(Outcome::Replied) };
                return take_reply(node, mail, reply, |message| asker.take(&with(message))).map(|()| Outcome::Replied);
            }
            if question.status.is_bad_news() {
                return end(answer(Outcome::Undelivered));
            }
            for entry in entries.iter().filter(|entry| passed_over.insert(entry.id)) {
                if node.stored(entry.id)?.is_some_and(|other| interrupts(&other, &question)) {
                    return end(Answer { other_message: Some(entry.id), ..answer(Outcome::OtherMessage) });
                }
            }
            if let Some(text) = question.status.captured {
                return end(Answer { captured: Some(text), ..answer(Outcome::Captured) });
            }
            if time::left(self.deadline).is_zero() {
                return end(answer(Outcome::Timeout));
            }
            if std::mem::replace(&mut revision, receipt.revision) != receipt.revision {
                asker.progress(&receipt);
            }
            if revived.elapsed() > REVIVAL {
                revived = Instant::now();
                node.restart_overdue().ok();
                if let Destination::Peer(peer) = &question.envelope.queue
                    && node.peer(peer).is_ok_and(|row| row.may_be_dialled())
                {
                    node.bring_up(peer);
                }
            }
            while self.bell.wait(time::left(self.deadline).min(GLANCE)) == Some(Signal::Probe)
                && revived.elapsed() < REVIVAL
            {}
        }
    }
}

/// Whether a waiting message from the agent being asked is new, or is a question that it still waits on.
fn interrupts(other: &Stored, question: &Stored) -> bool {
    let envelope = &other.envelope;
    let is_for_another_asker = envelope.reply_to.is_some() && envelope.reply_to == envelope.reserved_by;
    let is_new = envelope.reserved_by.is_some() && envelope.stored_at >= question.envelope.stored_at;
    let is_awaited =
        envelope.is_awaited() && other.replies.is_empty() && question.envelope.reply_to != Some(other.id());
    other.id() != question.id()
        && envelope.from.is_same(&question.envelope.to)
        && !is_for_another_asker
        && (is_new || is_awaited)
}

/// A reply that someone has had already is shown again: the same question was asked again, by its id.
fn take_reply(node: &Node, mail: &Queue, reply: Stored, mut show: impl FnMut(Message) -> Result<()>) -> Result<()> {
    let id = reply.id();
    let was_unseen = if reply.envelope.is_for_local_mailbox() {
        let _one_reader = os::Lock::wait(&mail.drain_lock_path())?;
        node.read_from_mailbox(node.known(id)?, &mut show)?
    } else {
        node.read_ahead_of_worker(reply, "ask", &mut show)?
    };
    if was_unseen { Ok(()) } else { show(node.message(node.known(id)?)) }
}
