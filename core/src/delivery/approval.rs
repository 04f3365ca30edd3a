//! A turn that waits for a person's word.

use std::time::Duration;

use crate::{
    directory::AgentRow,
    mail::{Mail, verdict_on},
    model::{Action, ApprovalStep, MessageId, Party, Result},
    os::time,
    store::Topic,
};

/// How soon a wait notices that its turn has died.
const LOOK: Duration = Duration::from_millis(250);

/// Whoever decides for a chat.
pub(super) fn approver(row: &AgentRow) -> Party {
    Party { node: row.created_from.clone(), ..Party::me() }
}

/// Asks, and waits. The inner error is a refusal, in words for the model.
pub(super) fn await_verdict(
    mail: &Mail,
    (row, turn): (&AgentRow, MessageId),
    (id, action): (MessageId, &Action),
    still_waits: &mut dyn FnMut() -> bool,
) -> Result<Result<(), String>> {
    let (bell, deadline) = (mail.root.listen(&Topic::Asker(id))?, time::deadline(mail.root.limits().approval));
    mail.ask_approval(id, row.party(|_| false), approver(row), turn, action.text())?;
    let why_not = loop {
        let db = mail.store.read()?;
        let question = db.known(id)?;
        if let Some(reply) = verdict_on(&db, &question.envelope)? {
            return Ok(match reply.envelope.manner.approval {
                Some(ApprovalStep::Approved) => Ok(()),
                _ => Err(format!("A person denied it: {}", db.body(&reply)?.unwrap_or_default())),
            });
        }
        if question.life.status.is_bad_news() {
            break format!("Nobody could be asked: {}", question.life.status.detail.unwrap_or_default());
        }
        if time::left(deadline).is_zero() || !still_waits() {
            break "Nobody approved it in time.".into();
        }
        bell.wait(time::left(deadline).min(LOOK));
    };
    mail.store.write(|tx| mail.withdraw_approvals(tx, turn)).map(|()| Err(why_not))
}
