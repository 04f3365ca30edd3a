//! Our side of Antigravity's hooks: they say what a chat is doing, and hand it its mail.

use axiowl_core::{
    Result,
    provider::{Hook, Host},
};
use serde_json::{Value, json};

use super::{
    Surface,
    holders::{self, Seen},
    home::Conversation,
    sidecar,
};
use crate::kit;

/// Runs before each call of the model.
const BEFORE_MODEL: &str = "PreInvocation";
const STOP: &str = "Stop";
pub(super) const EVENTS: [&str; 2] = [BEFORE_MODEL, STOP];

pub(super) fn answer(host: &Host, surface: Surface, hook: &Hook) -> Result<Value> {
    let conversation = hook.input["conversationId"].as_str().and_then(|id| Conversation::find(host, id));
    // Each surface runs the hooks of both our providers, and only the provider that owns the chat may answer.
    let Some(conversation) = conversation.filter(|it| it.surface == surface && EVENTS.contains(&hook.event)) else {
        return Ok(json!({}));
    };
    note(host, hook, &conversation)?;
    let mail = |method: &str| {
        let mail = kit::hooks::take_mail(host, hook, &conversation.id, method)?;
        if !mail.is_empty() {
            sidecar::clear_last_wake(host, &conversation);
        }
        Result::<_>::Ok(mail)
    };
    if hook.event == BEFORE_MODEL {
        let steps: Vec<_> = mail("antigravity_step")?.into_iter().map(|text| json!({"userMessage": text})).collect();
        return Ok(if steps.is_empty() { json!({}) } else { json!({"injectSteps": steps}) });
    }
    let mail = if ended_well(hook.input) { mail("antigravity_turn_end")? } else { vec![] };
    if mail.is_empty() {
        return Ok(json!({}));
    }
    // The mail makes the turn go on. It is already claimed, so a failure to save must not keep it from being printed.
    Seen { is_busy: true, ..Seen::load(host, &conversation) }.save(host, &conversation).ok();
    Ok(json!({"decision": "continue", "reason": mail.join("\n\n")}))
}

/// Whether the model itself ended the turn, which versions report under different names. A turn that failed or that its
/// user cancelled must not be made to go on.
fn ended_well(input: &Value) -> bool {
    matches!(input["terminationReason"].as_str(), Some("model_stop" | "NO_TOOL_CALL"))
        && input["error"].as_str().is_none_or(str::is_empty)
}

/// Records what the hook's input tells of the chat.
fn note(host: &Host, hook: &Hook, conversation: &Conversation) -> Result<()> {
    let before = Seen::load(host, conversation);
    let now = Seen {
        process: holders::caller(),
        is_busy: hook.event == BEFORE_MODEL,
        cwd: hook.input["workspacePaths"][0].as_str().map(Into::into).or_else(|| before.cwd.clone()),
        model: hook.input["modelName"].as_str().map(Into::into).or_else(|| before.model.clone()),
    };
    if now != before {
        now.save(host, conversation)?;
    }
    if now.process != before.process {
        hook.chats_changed();
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_turn_that_the_model_ended_goes_on() {
        let goes_on = |reason: &str, error: &str| ended_well(&json!({"terminationReason": reason, "error": error}));
        assert!(goes_on("model_stop", "") && goes_on("NO_TOOL_CALL", ""));
        assert!(!goes_on("model_stop", "429") && !goes_on("error", "") && !goes_on("USER_CANCELED", ""));
        assert!(!ended_well(&json!({})));
    }
}
