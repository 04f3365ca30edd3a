//! Asking a person to approve an action of a turn that we host, and waiting for the answer.

use std::time::Duration;

use crate::{
    directory::AgentRow,
    mail::{Mail, verdict_on},
    model::{Action, ApprovalStep, MessageId, Party, Result},
    os::time,
    store::Topic,
};

/// How often the wait checks that its turn is still running.
const POLL_INTERVAL: Duration = Duration::from_millis(250);

/// The person who answers a chat's approvals: `me` on the node from which the chat was created.
pub(super) fn approver(row: &AgentRow) -> Party {
    Party { node: row.created_from.clone(), ..Party::me() }
}

/// Sends the question about `action` as the message `id`, and waits for the verdict. `turn` is the message that began
/// the turn. The inner error is a refusal, worded for the model.
pub(super) fn await_verdict(
    mail: &Mail,
    row: &AgentRow,
    turn: MessageId,
    id: MessageId,
    action: &Action,
    still_waits: &mut dyn FnMut() -> bool,
) -> Result<Result<(), String>> {
    let bell = mail.root.listen(&Topic::Asker(id))?;
    let deadline = time::deadline(mail.root.limits().approval);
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
        if question.life.status.is_failure() {
            break format!("Nobody could be asked: {}", question.life.status.detail.unwrap_or_default());
        }
        if time::left(deadline).is_zero() || !still_waits() {
            break "Nobody approved it in time.".into();
        }
        bell.wait(time::left(deadline).min(POLL_INTERVAL));
    };
    mail.store.write(|tx| mail.withdraw_approvals(tx, turn)).map(|()| Err(why_not))
}
