//! Sending a message and waiting for its reply.
//!
//! While an asker waits, what the other side sends it is stored as reserved. Workers, hooks and readers leave such a
//! message alone for as long as the asker's bell answers, so a wait that ends in any way leaves ordinary mail.

use std::time::{Duration, Instant};

use serde::Serialize;

use super::{Draft, Handout, Mail};
use crate::{
    model::{Destination, Envelope, Error, Kind, Message, MessageId, Phase, Reason, Receipt, Result},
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
    /// The turn ended with no reply, and its words are not the sender's to read.
    Unanswered,
    /// The other side sent a request of its own. It stays ordinary mail.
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
    /// Why no answer will come.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub unanswered: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub other_message: Option<MessageId>,
}

/// Whoever waits for an answer.
pub trait Asker {
    /// The message's receipt has changed.
    fn progress(&self, _receipt: &Receipt) {}

    /// Shows a progress report, and says whether it did. One that is not shown stays ordinary mail.
    fn show_report(&self, _report: &Message) -> bool {
        false
    }

    /// How many bytes of how many have passed, while the files of a message or of its reply are on their way.
    fn transferred(&self, _message: MessageId, _bytes: Option<(u64, u64)>) {}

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
    /// One question for each target. If one is refused, none is sent.
    pub fn ask(&self, draft: &Draft, patience: Duration) -> Result<Vec<Question>> {
        let deadline = time::deadline(patience);
        let asked = self.submit(draft, Some(patience), |id| self.root.listen(&Topic::Asker(id)))?;
        Ok(asked.into_iter().map(|(receipt, bell)| Question { id: receipt.id, bell, deadline }).collect())
    }

    /// The question whose asker must see a new message before anyone else does.
    pub(crate) fn awaiting(&self, new: &Envelope) -> Option<MessageId> {
        let questions = self.root.askers().into_iter().filter_map(|id| Some(self.store.message(id).ok()??.envelope));
        let theirs = questions.filter(|question| {
            let ends_or_informs = match new.manner.kind {
                Kind::Request => question.to.is_same(&new.from),
                Kind::Answer | Kind::Progress => new.reply_to == Some(question.id),
                Kind::Note => false,
            };
            question.from.is_same(&new.to) && ends_or_informs && self.root.is_heard(&Topic::Asker(question.id))
        });
        theirs.map(|question| question.id).max_by_key(|id| new.reply_to == Some(*id))
    }
}

impl Question {
    /// A reply counts as seen, and a failure as told, only once the handout is `shown`.
    pub fn wait(self, mail: &Mail, asker: &impl Asker) -> Result<(Answer, Handout)> {
        let (mut revision, mut looked_to, mut reported_to, mut restarted) = (0, 0, 0, Instant::now());
        let (question, outcome, reply, other) = loop {
            let db = mail.store.read()?;
            let asked = db.known(self.id)?.envelope;
            // Before the reply is looked for, so that a reply is never taken for another message.
            let other = interruption(&db, &mail.directory.route(&asked.from)?, &asked, &mut looked_to)?;
            let question = db.known(self.id)?;
            let (status, still_waits) = (&question.life.status, asker.still_waits());
            let reply = db.answer_to(&asked)?.filter(|_| still_waits);
            show_reports(mail, &asked, asker, &mut reported_to)?;
            let is_captured = |reply: &Stored| reply.envelope.manner.captured && !asked.manner.one_off;
            let outcome = match &reply {
                _ if !still_waits => Some(Outcome::Timeout),
                Some(reply) => Some(if is_captured(reply) { Outcome::Captured } else { Outcome::Replied }),
                None if status.is_bad_news() => Some(Outcome::Undelivered),
                None if other.is_some() => Some(Outcome::OtherMessage),
                None if status.captured.is_some() => Some(Outcome::Captured),
                None if status.unanswered.is_some() => Some(Outcome::Unanswered),
                None => time::left(self.deadline).is_zero().then_some(Outcome::Timeout),
            };
            if let Some(outcome) = outcome {
                break (question, outcome, reply, other);
            }
            if std::mem::replace(&mut revision, question.life.revision) != question.life.revision {
                asker.progress(&db.receipt(&question)?);
            }
            asker.transferred(self.id, mail.root.read_meter(self.id));
            if restarted.elapsed() > RESTART_EVERY {
                restarted = Instant::now();
                restart_workers(mail, &asked);
            }
            while self.bell.wait(time::left(self.deadline).min(POLL)) == Some(Signal::Probe)
                && restarted.elapsed() < RESTART_EVERY
            {}
        };
        asker.transferred(self.id, None);
        let (status, mut handout) = (&question.life.status, Handout::of_outcome(mail, &question, Some(self.bell)));
        let mut answer = Answer {
            receipt: mail.store.read()?.receipt(&question)?,
            outcome,
            reply: None,
            captured: status.captured.clone().filter(|_| outcome == Outcome::Captured),
            unanswered: status.unanswered.clone().filter(|_| outcome == Outcome::Unanswered),
            other_message: other.filter(|_| outcome == Outcome::OtherMessage),
        };
        if reply.is_some() || matches!(outcome, Outcome::OtherMessage | Outcome::Timeout) {
            handout.keep_notice();
        }
        let Some(reply) = reply else { return Ok((answer, handout)) };
        let damaged = || Error::new(Reason::IoError, format!("the reply {} is damaged", reply.id())).hint("ask again");
        let body = mail.store.body_to_pass_on(&reply)?.ok_or_else(damaged)?;
        // One that someone has had already is shown again: the same question was asked again, by its id.
        handout.take(mail, &[reply.id()])?;
        answer.captured = (outcome == Outcome::Captured).then(|| body.clone());
        Ok((Answer { reply: Some(mail.opened(&reply, body)?), ..answer }, handout))
    }
}

/// Shows the progress reports that were stored after the one numbered `after`.
fn show_reports(mail: &Mail, question: &Envelope, asker: &impl Asker, after: &mut i64) -> Result<()> {
    let db = mail.store.read()?;
    for number in db.children(question.id)? {
        let Some(report) = (number > *after).then(|| db.numbered(number)).transpose()?.flatten() else { continue };
        *after = number;
        let is_ours = report.envelope.manner.kind == Kind::Progress && report.envelope.to.is_same(&question.from);
        let Some(body) = db.body(&report)?.filter(|_| is_ours) else { continue };
        if asker.show_report(&mail.opened(&report, body)?) {
            let mut handout = Handout::new(mail, "ask");
            handout.take(mail, &[report.id()])?;
            handout.shown()?;
        }
    }
    Ok(())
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

/// A request from the agent being asked that is new, or that it still waits on.
fn interruption(db: &Db, own: &Destination, question: &Envelope, looked_to: &mut i64) -> Result<Option<MessageId>> {
    let waiting = if question.from.is_mailbox() { Phase::Unread } else { Phase::Waiting };
    let in_hand = [Phase::Claimed, Phase::Queued, Phase::Running].into_iter().flat_map(|phase| db.queue(own, phase, 0));
    for stored in db.queue(own, waiting, *looked_to).chain(in_hand) {
        let Stored { envelope: other, position, .. } = stored?;
        *looked_to = position.max(*looked_to);
        let asks = other.manner.kind == Kind::Request || other.is_awaited();
        if other.id == question.id || !other.from.is_same(&question.to) || !asks {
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
