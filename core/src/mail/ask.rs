//! Sending a message and waiting for its reply.
//!
//! While an asker waits, what the other side sends it is stored as reserved. Workers, hooks and readers leave such a
//! message alone for as long as the asker's bell answers, so a wait that ends in any way leaves ordinary mail.

use std::time::{Duration, Instant};

use serde::Serialize;

use super::{Draft, Handout, Mail};
use crate::{
    model::{Destination, Envelope, Error, Message, MessageId, Phase, Reason, Receipt, Result},
    os::{Bell, Signal, time},
    store::{Db, Stored, Topic},
};

/// How soon a reader notices that an asker was killed, and an asker that its caller has gone.
pub(crate) const POLL: Duration = Duration::from_millis(500);
/// How often a wait restarts the workers that were killed.
const RESTART_EVERY: Duration = Duration::from_secs(5);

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
}

/// A message that is stored, and whose reply is kept for [`Question::wait`].
pub struct Question {
    id: MessageId,
    bell: Bell,
    deadline: Instant,
}

impl Mail {
    pub fn ask(&self, draft: Draft, patience: Duration) -> Result<Question> {
        let id = draft.id.unwrap_or_else(MessageId::fresh);
        let (bell, deadline) = (self.root.listen(&Topic::Asker(id))?, time::deadline(patience));
        self.submit(id, draft, Some(patience))?;
        Ok(Question { id, bell, deadline })
    }

    /// The question whose asker must see a new message before anyone else does.
    pub(super) fn awaiting(&self, new: &Envelope) -> Option<MessageId> {
        let questions = self.root.askers().into_iter().filter_map(|id| Some(self.store.message(id).ok()??.envelope));
        let theirs = questions.filter(|question| {
            question.from.is_same(&new.to)
                && (new.reply_to == Some(question.id) || question.to.is_same(&new.from))
                && self.root.is_heard(&Topic::Asker(question.id))
        });
        theirs.map(|question| question.id).max_by_key(|id| new.reply_to == Some(*id))
    }
}

impl Question {
    /// A reply counts as seen, and a failure as told, only once the handout is `shown`.
    pub fn wait(self, mail: &Mail, asker: &impl Asker) -> Result<(Answer, Handout)> {
        let (mut revision, mut looked_to, mut restarted) = (0, 0, Instant::now());
        let (question, answer, reply) = loop {
            let db = mail.store.read()?;
            let asked = db.known(self.id)?.envelope;
            // Before the reply is looked for, so that a reply is never taken for another message.
            let other = interruption(&db, &mail.directory.route(&asked.from)?, &asked, &mut looked_to)?;
            let question = db.known(self.id)?;
            let (receipt, status, still_waits) = (db.receipt(&question)?, &question.life.status, asker.still_waits());
            let reply = db.answer_to(&asked)?.filter(|_| still_waits);
            let outcome = match other {
                _ if !still_waits => Some(Outcome::Timeout),
                _ if reply.is_some() => Some(Outcome::Replied),
                _ if status.is_bad_news() => Some(Outcome::Undelivered),
                Some(_) => Some(Outcome::OtherMessage),
                None if status.captured.is_some() => Some(Outcome::Captured),
                None => time::left(self.deadline).is_zero().then_some(Outcome::Timeout),
            };
            if let Some(outcome) = outcome {
                let captured = status.captured.clone().filter(|_| outcome == Outcome::Captured);
                let other_message = other.filter(|_| outcome == Outcome::OtherMessage);
                break (question, Answer { receipt, outcome, reply: None, captured, other_message }, reply);
            }
            if std::mem::replace(&mut revision, receipt.revision) != receipt.revision {
                asker.progress(&receipt);
            }
            if restarted.elapsed() > RESTART_EVERY {
                restarted = Instant::now();
                restart_workers(mail, &asked);
            }
            while self.bell.wait(time::left(self.deadline).min(POLL)) == Some(Signal::Probe)
                && restarted.elapsed() < RESTART_EVERY
            {}
        };
        let mut handout = Handout::of_outcome(mail, &question, Some(self.bell));
        if answer.outcome != Outcome::Undelivered {
            handout.keep_notice();
        }
        let Some(reply) = reply else { return Ok((answer, handout)) };
        let damaged = || Error::new(Reason::IoError, format!("the reply {} is damaged", reply.id())).hint("ask again");
        let body = mail.store.body_to_pass_on(&reply)?.ok_or_else(damaged)?;
        // One that someone has had already is shown again: the same question was asked again, by its id.
        handout.take(mail, &[reply.id()])?;
        Ok((Answer { reply: Some(Message::of(&reply.envelope, body, &mail.root.name)), ..answer }, handout))
    }
}

fn restart_workers(mail: &Mail, question: &Envelope) {
    mail.store.restart_overdue().ok();
    if let Destination::Peer(peer) = &question.queue
        && mail.directory.peer(peer).is_ok_and(|row| row.may_be_dialled())
        && !mail.root.is_heard(&Topic::Queue(question.queue.clone()))
    {
        mail.root.wake(&question.queue);
    }
}

/// A message from the agent being asked that is new, or is a question that it still waits on.
fn interruption(db: &Db, own: &Destination, question: &Envelope, looked_to: &mut i64) -> Result<Option<MessageId>> {
    let waiting = if question.from.is_mailbox() { Phase::Unread } else { Phase::Waiting };
    let in_hand = [Phase::Claimed, Phase::Queued, Phase::Running].into_iter().flat_map(|phase| db.queue(own, phase, 0));
    for stored in db.queue(own, waiting, *looked_to).chain(in_hand) {
        let Stored { envelope: other, position, .. } = stored?;
        *looked_to = position.max(*looked_to);
        let is_for_another_asker = other.reply_to.is_some() && other.reply_to == other.reserved_by;
        if other.id == question.id || !other.from.is_same(&question.to) || is_for_another_asker {
            continue;
        }
        let is_new = other.reserved_by.is_some() && other.stored_at >= question.stored_at;
        if is_new || (other.is_awaited() && question.reply_to != Some(other.id) && db.replies(other.id, 1)?.is_empty())
        {
            return Ok(Some(other.id));
        }
    }
    Ok(None)
}
