//! Approvals as mail. A turn's request for permission is a message to a person, and the verdict is the reply to it,
//! so both are stored and relayed with the same guarantees as any other message.

use std::time::Duration;

use jiff::Timestamp;
use serde::Serialize;

use super::{Mail, Prepared};
use crate::{
    model::{ApprovalStep, Envelope, Error, Identity, Kind, Manner, MessageId, Party, Reason, Result},
    os::time,
    store::{Db, Mark, Stored, Tx},
};

/// A request for permission that waits for this node's person.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Approval {
    pub id: MessageId,
    pub agent: String,
    /// What the agent wants to do, exactly as it would be done.
    pub action: String,
    pub asked_at: Timestamp,
    pub expires_at: Timestamp,
}

/// The reply that approved, denied or withdrew the question, if there is one.
pub(crate) fn verdict_on(db: &Db, question: &Envelope) -> Result<Option<Stored>> {
    for number in db.children(question.id)? {
        let ends_it = |reply: &Stored| match reply.envelope.manner.approval {
            Some(ApprovalStep::Approved | ApprovalStep::Denied) => reply.envelope.from.is_same(&question.to),
            Some(ApprovalStep::Withdrawn) => reply.envelope.from.is_same(&question.from),
            _ => false,
        };
        if let Some(reply) = db.numbered(number)?.filter(ends_it) {
            return Ok(Some(reply));
        }
    }
    Ok(None)
}

impl Mail {
    /// The questions that wait for `me`, oldest first.
    pub fn approvals(&self) -> Result<Vec<Approval>> {
        self.directory.require_person("see the approvals")?;
        let db = self.store.read()?;
        let mut open = vec![];
        for id in db.marks::<()>(Mark::Approval, "")?.keys().filter_map(|id| id.parse().ok()) {
            open.extend(self.open_approval(&db, id)?);
        }
        open.sort_by_key(|approval| approval.asked_at);
        Ok(open)
    }

    fn open_approval(&self, db: &Db, id: MessageId) -> Result<Option<Approval>> {
        let is_open = |it: &Stored| {
            let is_ours =
                it.envelope.to.is_same(&Party::me()) && it.envelope.manner.approval == Some(ApprovalStep::Asked);
            is_ours && it.expires_at > time::now()
        };
        let Some(question) = db.message(id)?.filter(is_open) else { return Ok(None) };
        let is_decided = verdict_on(db, &question.envelope)?.is_some();
        Ok(db.body(&question)?.filter(|_| !is_decided).map(|action| Approval {
            id,
            agent: question.envelope.from.address(&self.root.names),
            action,
            asked_at: question.envelope.sent_at,
            expires_at: question.expires_at,
        }))
    }

    /// Approves a question, or denies it if there is a `refusal`, which is the reason that the model is told.
    /// A question can be decided only once.
    pub fn decide(&self, id: MessageId, refusal: Option<&str>) -> Result<Approval> {
        self.directory.require_person("answer an approval")?;
        if let Some(why) = refusal {
            self.check_body(why)?;
        }
        let step = if refusal.is_some() { ApprovalStep::Denied } else { ApprovalStep::Approved };
        self.store.write(|tx| {
            let approval = self.open_approval(tx, id)?.ok_or_else(|| {
                Error::new(Reason::InvalidInput, format!("{id} is no approval that still waits"))
                    .hint("it was answered, withdrawn or too long ago; `axiowl approvals` shows those that wait")
            })?;
            let question = tx.known(id)?.envelope;
            let reply = self.step_envelope(&question, step, Party::me(), question.from.clone())?;
            self.store_step(tx, reply, refusal.unwrap_or("approved"), time::until(approval.expires_at))?;
            Ok(approval)
        })
    }

    /// Asks `person` whether `chat` may do something in its turn for the message `turn`.
    pub(crate) fn ask_approval(
        &self,
        id: MessageId,
        chat: Party,
        person: Party,
        turn: MessageId,
        action: &str,
    ) -> Result<()> {
        self.check_body(action)?;
        let queue = self.directory.route(&person)?;
        let question = Envelope {
            identity: Identity::Verified,
            job: Some(turn),
            manner: Manner { kind: Kind::Note, approval: Some(ApprovalStep::Asked), ..Manner::default() },
            ..Envelope::plain(id, chat, person, queue, time::now())
        };
        self.store.write(|tx| self.store_step(tx, question, action, self.root.limits().approval))
    }

    /// Withdraws the questions that were asked in a turn and are still unanswered.
    pub(crate) fn withdraw_approvals(&self, tx: &mut Tx, turn: MessageId) -> Result<()> {
        for Stored { envelope: question, expires_at, .. } in tx.requests_for(turn)? {
            if question.manner.approval.is_some()
                && verdict_on(tx, &question)?.is_none()
                && let Ok(reply) =
                    self.step_envelope(&question, ApprovalStep::Withdrawn, question.from.clone(), question.to.clone())
            {
                self.store_step(tx, reply, "withdrawn", time::until(expires_at))?;
            }
        }
        Ok(())
    }

    /// The envelope of the reply that ends `question`. Its id is derived, so that each step exists at most once.
    fn step_envelope(&self, question: &Envelope, step: ApprovalStep, from: Party, to: Party) -> Result<Envelope> {
        let id = question.id.derived(&format!("{step:?}"));
        let queue = self.directory.route(&to)?;
        Ok(Envelope {
            reply_to: Some(question.id),
            manner: Manner { kind: Kind::Note, approval: Some(step), ..Manner::default() },
            ..Envelope::plain(id, from, to, queue, time::now())
        })
    }

    fn store_step(&self, tx: &mut Tx, envelope: Envelope, body: &str, ttl: Duration) -> Result<()> {
        self.store_new(tx, Prepared { envelope, body: body.into(), files: vec![], ttl, retry: 0 }).map(drop)
    }

    /// Updates the list of questions that wait for `me`, if the new message is such a question or ends one.
    pub(super) fn note_approval(&self, tx: &Tx, new: &Envelope) -> Result<()> {
        let parent = new.reply_to.map(|id| tx.message(id)).transpose()?.flatten();
        match (new.manner.approval, parent) {
            (Some(ApprovalStep::Asked), _) if new.to.is_same(&Party::me()) => {
                tx.set_mark(Mark::Approval, "", &new.id.to_string(), ())
            }
            (Some(_), Some(question)) if verdict_on(tx, &question.envelope)?.is_some() => {
                tx.unmark(Mark::Approval, "", Some(&question.id().to_string()))
            }
            _ => Ok(()),
        }
    }
}
