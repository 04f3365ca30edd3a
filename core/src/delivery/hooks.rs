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

/// How many messages one hook hands over, not counting notices. The rest wait for the next hook.
const MOST_MESSAGES: usize = 20;
const MOST_NOTICES: usize = 400;

/// Answers a vendor's hook. A failure is only logged, because a hook must never break the program that runs it.
pub(crate) fn answer_hook(mail: &Mail, provider: &str, event: &str, input: &Value) -> Option<Value> {
    mail.store.restart_overdue().ok();
    let take_mail = |provider, session_id: &str, method: &str| take_mail(mail, provider, session_id, method);
    let providers = &mail.providers;
    let directory = &mail.directory;
    let answered = providers.get(provider).and_then(|provider| {
        Hook { event, input, provider, providers, directory, take_mail: &take_mail }.pass_to(provider)
    });
    if let Err(error) = &answered {
        tracing::warn!(target: "events", event = "hook_failed", provider, hook = event, reason = %error.reason);
    }
    answered.ok()?
}

fn take_mail(mail: &Mail, provider: &'static dyn Provider, session_id: &str, method: &str) -> Result<Vec<String>> {
    // Usually no chat has mail, and the hook can return without reading the registry.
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
        let is_claimed_by_hook =
            |stored: &Stored| matches!(stored.life.claim, Some(Claim { by: Claimer::Hook { .. }, .. }));
        // Take nothing while a worker or reader has a claim. Its attempt may fail, and later mail must not overtake
        // that message.
        if tx.queue(&queue, Phase::Claimed, 0).any(|stored| !stored.is_ok_and(|it| is_claimed_by_hook(&it))) {
            return Ok(vec![]);
        }
        let mut gate = Gate::new(mail, tx, &queue, true)?;
        let mut waiting =
            tx.queue(&queue, Phase::Waiting, 0).take(MOST_MESSAGES + MOST_NOTICES).collect::<Result<Vec<_>>>()?;
        waiting.sort_by_key(|stored| !stored.envelope.manner.urgent);
        waiting.extend(kept_mail(tx, &queue)?);
        let mut texts = vec![];
        let mut messages = 0;
        for mut stored in waiting.into_iter().filter(|stored| gate.skip_reason(stored).is_none()) {
            let wakes = stored.envelope.manner.kind.wakes();
            // Notes and progress reports are handed over only along with a message that wakes the chat.
            if texts.is_empty() && !wakes {
                break;
            }
            messages += usize::from(wakes && !stored.envelope.is_own_notice());
            // A damaged message is left for the worker to set aside.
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
