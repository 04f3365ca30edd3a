//! Sending a message and waiting for its reply.
//!
//! While an asker waits, a message to it from the other side is stored as reserved. Workers, hooks and readers skip a
//! reserved message for as long as the asker's process listens on its bell. However the wait ends, even by a kill, the
//! message then becomes ordinary mail with no clean-up.

use std::time::{Duration, Instant};

use serde::Serialize;

use super::{Draft, Handout, Mail};
use crate::{
    model::{Destination, Envelope, Error, Kind, Message, MessageId, Phase, Reason, Receipt, Result},
    os::{Bell, Signal, time},
    store::{Db, Stored, Topic},
};

/// How often a wait checks for what no bell announces, such as an asker that was killed or a caller that has gone.
pub(crate) const POLL: Duration = Duration::from_millis(500);
/// How often a wait restarts the workers that were killed.
const RESTART_EVERY: Duration = Duration::from_secs(5);

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Outcome {
    Replied,
    /// The turn ended with no reply, and its last words stand in for one.
    Captured,
    /// The turn ended with no reply, and the sender may not read its last words.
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

/// Whoever waits for an answer, and is kept informed meanwhile.
pub trait Asker {
    /// The message's receipt has changed.
    fn progress(&self, _receipt: &Receipt) {}

    /// Shows a progress report, and returns whether it did. A report that is not shown stays ordinary mail.
    fn show_report(&self, _report: &Message) -> bool {
        false
    }

    /// Reports `(done, total)` bytes while the files of a message or of its reply are transferred, and otherwise
    /// `None`.
    fn transferred(&self, _message: MessageId, _bytes: Option<(u64, u64)>) {}

    /// Returning `false` ends the wait as a timeout does.
    fn still_waits(&self) -> bool {
        true
    }
}

/// A message that has been stored, and whose reply is reserved for [`Question::wait`].
pub struct Question {
    id: MessageId,
    bell: Bell,
    deadline: Instant,
}

/// What a wait found when it ended.
struct Ending {
    question: Stored,
    outcome: Outcome,
    reply: Option<Stored>,
    /// A request that the agent being asked has sent to the asker.
    other_message: Option<MessageId>,
}

impl Mail {
    /// Sends the draft, and returns one question for each target. If one is refused, none is sent.
    pub fn ask(&self, draft: &Draft, timeout: Duration) -> Result<Vec<Question>> {
        let deadline = time::deadline(timeout);
        let asked = self.submit(draft, Some(timeout), |id| self.root.listen(&Topic::Asker(id)))?;
        Ok(asked.into_iter().map(|(receipt, bell)| Question { id: receipt.id, bell, deadline }).collect())
    }

    /// The question for whose waiting asker a new message must be reserved. The one that it replies to is preferred.
    pub(crate) fn reserving_question(&self, new: &Envelope) -> Option<MessageId> {
        let questions = self.root.askers().into_iter().filter_map(|id| Some(self.store.message(id).ok()??.envelope));
        let theirs = questions.filter(|question| {
            let ends_or_informs = match new.manner.kind {
                Kind::Request => question.to.is_same(&new.from),
                Kind::Answer | Kind::Progress => new.reply_to == Some(question.id),
                Kind::Note => false,
            };
            question.from.is_same(&new.to) && ends_or_informs && self.root.has_listener(&Topic::Asker(question.id))
        });
        theirs.map(|question| question.id).max_by_key(|id| new.reply_to == Some(*id))
    }
}

impl Question {
    /// Waits for the reply. The reply counts as read, and a failure as reported, only once the caller has called
    /// [`Handout::shown`].
    pub fn wait(self, mail: &Mail, asker: &impl Asker) -> Result<(Answer, Handout)> {
        let Ending { question, outcome, reply, other_message } = self.wait_for_ending(mail, asker)?;
        asker.transferred(self.id, None);
        let status = &question.life.status;
        let mut handout = Handout::of_outcome(mail, &question, Some(self.bell));
        let mut answer = Answer {
            receipt: mail.store.read()?.receipt(&question)?,
            outcome,
            reply: None,
            captured: status.captured.clone().filter(|_| outcome == Outcome::Captured),
            unanswered: status.unanswered.clone().filter(|_| outcome == Outcome::Unanswered),
            other_message: other_message.filter(|_| outcome == Outcome::OtherMessage),
        };
        if reply.is_some() || matches!(outcome, Outcome::OtherMessage | Outcome::Timeout) {
            handout.keep_notice();
        }
        let Some(reply) = reply else { return Ok((answer, handout)) };
        let damaged = || Error::new(Reason::IoError, format!("the reply {} is damaged", reply.id())).hint("ask again");
        let body = mail.store.body_to_pass_on(&reply)?.ok_or_else(damaged)?;
        // The reply is shown even if it cannot be claimed. It has then been read before, and the same question was
        // asked again under its id.
        handout.take(mail, &[reply.id()])?;
        answer.captured = (outcome == Outcome::Captured).then(|| body.clone());
        Ok((Answer { reply: Some(mail.opened(&reply, body)?), ..answer }, handout))
    }

    /// Watches the store until the question has an outcome, and tells `asker` of its progress meanwhile.
    fn wait_for_ending(&self, mail: &Mail, asker: &impl Asker) -> Result<Ending> {
        let mut revision = 0;
        let mut checked_to = 0;
        let mut reported_to = 0;
        let mut restarted = Instant::now();
        loop {
            let db = mail.store.read()?;
            let asked = db.known(self.id)?.envelope;
            // This is read before the reply, so that a reply that arrives in between is not taken for another message.
            let other_message = request_back(&db, &mail.directory.route(&asked.from)?, &asked, &mut checked_to)?;
            let question = db.known(self.id)?;
            let status = &question.life.status;
            let still_waits = asker.still_waits();
            let reply = db.answer_to(&asked)?.filter(|_| still_waits);
            show_reports(mail, &asked, asker, &mut reported_to)?;
            let is_captured = |reply: &Stored| reply.envelope.manner.captured && !asked.manner.one_off;
            let outcome = match &reply {
                _ if !still_waits => Some(Outcome::Timeout),
                Some(reply) => Some(if is_captured(reply) { Outcome::Captured } else { Outcome::Replied }),
                None if status.is_failure() => Some(Outcome::Undelivered),
                None if other_message.is_some() => Some(Outcome::OtherMessage),
                None if status.captured.is_some() => Some(Outcome::Captured),
                None if status.unanswered.is_some() => Some(Outcome::Unanswered),
                None => time::left(self.deadline).is_zero().then_some(Outcome::Timeout),
            };
            if let Some(outcome) = outcome {
                return Ok(Ending { question, outcome, reply, other_message });
            }
            if revision != question.life.revision {
                revision = question.life.revision;
                asker.progress(&db.receipt(&question)?);
            }
            asker.transferred(self.id, mail.root.read_meter(self.id));
            if restarted.elapsed() > RESTART_EVERY {
                restarted = Instant::now();
                restart_workers(mail, &asked);
            }
            // A probe only asks whether we still wait, so it is no reason to read the store again.
            while self.bell.wait(time::left(self.deadline).min(POLL)) == Some(Signal::Probe)
                && restarted.elapsed() < RESTART_EVERY
            {}
        }
    }
}

/// Shows the progress reports with a number above `after`, and advances `after`.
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
        && !mail.root.has_listener(&Topic::Queue(question.queue.clone()))
    {
        mail.root.wake(&question.queue);
    }
}

/// Finds a request from the agent being asked in the asker's `own` queue: one that came during this wait, or one whose
/// sender still waits for an answer. `checked_to` is the position in the queue that earlier calls have reached.
fn request_back(db: &Db, own: &Destination, question: &Envelope, checked_to: &mut i64) -> Result<Option<MessageId>> {
    let waiting = if question.from.is_mailbox() { Phase::Unread } else { Phase::Waiting };
    let in_hand = [Phase::Claimed, Phase::Queued, Phase::Running].into_iter().flat_map(|phase| db.queue(own, phase, 0));
    for stored in db.queue(own, waiting, *checked_to).chain(in_hand) {
        let Stored { envelope: other, position, .. } = stored?;
        *checked_to = position.max(*checked_to);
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
