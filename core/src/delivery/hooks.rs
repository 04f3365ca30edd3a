//! Handing mail to a chat through its vendor's hooks.

use serde_json::Value;

use super::prompt::{is_unpacked, kept_mail, visible_body};
use crate::{
    directory::AgentRow,
    mail::{Gate, Mail},
    model::{Claim, Claimer, Destination, Phase, Result},
    os::time,
    provider::{Hook, Provider},
    store::Stored,
};

/// How many messages one hook hands over, beside notices. The rest go with the next.
const MOST_MESSAGES: usize = 20;
const MOST_NOTICES: usize = 400;

/// A failure is logged and not shown, because a hook must never break its host.
pub(crate) fn answer_hook(mail: &Mail, provider: &str, event: &str, input: &Value) -> Option<Value> {
    mail.store.restart_overdue().ok();
    let take_mail = |provider, session_id: &str, method: &str| take_mail(mail, provider, session_id, method);
    let (providers, directory) = (&mail.providers, &mail.directory);
    let answered = providers.get(provider).and_then(|provider| {
        Hook { event, input, provider, providers, directory, take_mail: &take_mail }.pass_to(provider)
    });
    answered.inspect_err(|error| tracing::warn!(target: "events", event = "hook_failed", provider, hook = event, reason = %error.reason)).ok()?
}

fn take_mail(mail: &Mail, provider: &'static dyn Provider, session_id: &str, method: &str) -> Result<Vec<String>> {
    // The usual case, and it reads no registry.
    if !mail.store.read()?.queues_with_work()?.iter().any(|(queue, _)| matches!(queue, Destination::Chat(_))) {
        return Ok(vec![]);
    }
    let is_it =
        |row: &AgentRow| row.is_local() && row.provider == provider.id() && row.provider_session_id == session_id;
    let mut row = mail.directory.agent_rows_about(&[session_id])?.into_iter().find(is_it);
    if row.is_none() {
        mail.directory.discover(Some(provider.about()));
        row = mail.directory.agent_rows()?.into_iter().find(is_it);
    }
    let Some(row) = row.filter(|row| row.enabled) else { return Ok(vec![]) };
    let queue = Destination::Chat(row.key());
    let db = mail.store.read()?;
    for phase in [Phase::Waiting, Phase::Kept] {
        db.queue(&queue, phase, 0).take(MOST_MESSAGES).flatten().for_each(|stored| _ = mail.unpack(&stored));
    }
    let claim = Claim { by: Claimer::Hook { method: method.into() }, at: time::now() };
    mail.store.write(|tx| {
        let is_hooks = |stored: &Stored| matches!(stored.life.claim, Some(Claim { by: Claimer::Hook { .. }, .. }));
        // If another's attempt comes to nothing, later mail must not have gone first.
        if tx.queue(&queue, Phase::Claimed, 0).any(|stored| !stored.is_ok_and(|it| is_hooks(&it))) {
            return Ok(vec![]);
        }
        let mut gate = Gate::new(mail, tx, &queue, true)?;
        let mut waiting =
            tx.queue(&queue, Phase::Waiting, 0).take(MOST_MESSAGES + MOST_NOTICES).collect::<Result<Vec<_>>>()?;
        waiting.sort_by_key(|stored| !stored.envelope.manner.urgent);
        waiting.extend(kept_mail(tx, &queue)?);
        let (mut texts, mut messages) = (vec![], 0);
        for mut stored in waiting.into_iter().filter(|stored| gate.stops(stored).is_none()) {
            let wakes = stored.envelope.manner.kind.wakes();
            if texts.is_empty() && !wakes {
                break;
            }
            messages += usize::from(wakes && !stored.envelope.is_own_notice());
            // A damaged one is left for its worker to set aside.
            let Some(body) = tx.body(&stored)?.filter(|_| messages <= MOST_MESSAGES && is_unpacked(tx, &stored)) else {
                break;
            };
            if mail.claim(tx, &mut stored, &claim)? {
                if texts.is_empty() || (wakes && !stored.envelope.is_own_notice()) {
                    mail.count_wake(tx, &stored)?;
                }
                texts.push(visible_body(mail, tx, &stored, &body, &row)?);
                tx.wake(&queue)?;
            }
        }
        Ok(texts)
    })
}
