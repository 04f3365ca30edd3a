//! Our side of Gemini's hooks. They record what a window shows, hand it its mail, and identify its tool calls.

use axiowl_core::{
    Result, envelope,
    provider::{Hook, Host, Presence, TOKEN_ARGUMENT},
    text,
};
use serde_json::{Value, json};

use super::{SERVER, checked_id, holders};
use crate::kit::{
    self, tokens,
    windows::{self, Window},
};

pub(super) const EVENTS: &[&str] =
    &["SessionStart", "BeforeAgent", "AfterAgent", "Notification", "BeforeTool", "AfterTool"];

pub(super) fn answer(host: &Host, hook: &Hook) -> Result<Option<Value>> {
    let session_id = checked_id(hook.input["session_id"].as_str().unwrap_or_default())?;
    let note = |presence| note(host, hook, session_id, presence);
    let mail = |method| kit::hooks::take_mail(host, hook, session_id, method);
    match hook.event {
        "SessionStart" => {
            note(Presence::Idle)?;
            hook.chats_changed();
        }
        "BeforeAgent" => {
            note(Presence::Busy)?;
            let mail = mail("gemini_turn_start")?;
            if !mail.is_empty() {
                let context = format!("\n{}\n", mail.join("\n\n"));
                let output = json!({"hookEventName": hook.event, "additionalContext": context});
                return Ok(Some(json!({"systemMessage": shown(&mail), "hookSpecificOutput": output})));
            }
        }
        "AfterAgent" => {
            note(Presence::Idle)?;
            // After a failed turn the mail is left waiting: its turn would fail too, and Gemini would then drop it.
            let has_failed = hook.input["prompt_response"] == "[no response text]";
            let mail = if has_failed { vec![] } else { mail("gemini_turn_end")? };
            if !mail.is_empty() {
                // `BeforeAgent` does not run for the turn that the mail starts, so the window is marked busy here.
                note(Presence::Busy).ok();
                // When a hook denies the end of a turn, Gemini takes the reason as the next prompt.
                return Ok(Some(
                    json!({"systemMessage": shown(&mail), "decision": "deny", "reason": mail.join("\n\n")}),
                ));
            }
        }
        "Notification" if hook.input["notification_type"] == "ToolPermission" => note(Presence::Waiting)?,
        "AfterTool" => note(Presence::Busy)?,
        "BeforeTool" if hook.input["mcp_context"]["server_name"] == SERVER => {
            // The hook's output replaces all of the call's arguments, so the original ones are repeated.
            let mut arguments = hook.input["tool_input"].as_object().cloned().unwrap_or_default();
            arguments.insert(TOKEN_ARGUMENT.into(), tokens::issue(host, session_id)?.into());
            return Ok(Some(json!({"hookSpecificOutput": {"hookEventName": hook.event, "tool_input": arguments}})));
        }
        _ => {}
    }
    Ok(None)
}

/// Records that the window which runs this hook shows the session.
fn note(host: &Host, hook: &Hook, session_id: &str, presence: Presence) -> Result<()> {
    let Some(process) = holders::caller() else { return Ok(()) };
    let cwd = hook.input["cwd"].as_str().map(Into::into);
    let window = Window { process, session_id: session_id.into(), earlier: vec![], presence, cwd };
    windows::note(host, window, hook.input["source"] == "clear").map(drop)
}

/// What the user sees of the mail that the model gets.
fn shown(mail: &[String]) -> String {
    let start = |text: &String| text::excerpt(envelope::without_footer(text), 600);
    mail.iter().map(start).collect::<Vec<_>>().join("\n")
}
