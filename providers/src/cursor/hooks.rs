//! Our side of Cursor's hooks. They record which chats are open, hand over mail when a turn ends, and identify tool
//! calls.

use std::path::PathBuf;

use axiowl_core::{
    Result,
    provider::{Hook, Host},
    time,
};
use serde_json::{Value, json};

use super::{
    Cli, database, identity,
    seen::{self, Seen},
    session_id, store,
};
use crate::kit;

pub(super) const STOP: &str = "stop";
pub(super) const BEFORE_TOOL: &str = "preToolUse";

/// The events that we hook. When Cursor for Windows is started from Git Bash, every hook fails, and Cursor takes that
/// for a refusal. So on Windows we use no hook that could refuse a prompt, or a tool other than ours.
pub(super) const EVENTS: &[&str] = match cfg!(windows) {
    true => &[
        "sessionStart",
        "afterAgentThought",
        "afterAgentResponse",
        BEFORE_TOOL,
        "afterMCPExecution",
        STOP,
        "sessionEnd",
    ],
    false => &["sessionStart", "beforeSubmitPrompt", "beforeMCPExecution", "afterMCPExecution", STOP, "sessionEnd"],
};

fn chat(hook: &Hook) -> Result<String> {
    session_id(hook.input["conversation_id"].as_str().unwrap_or_default())
}

/// Answers for the editor's chats, and passes the CLI's on.
pub(super) fn route(host: &Host, hook: &Hook) -> Result<Option<Value>> {
    let id = chat(hook)?;
    if store::folders_of(host, &id).is_empty() {
        return answer(host, hook);
    }
    if !database::is_editors(host, &id) {
        return hook.pass_to(&Cli);
    }
    // Given the id of an editor's chat, the CLI makes a separate chat with that id. It must not take the editor's mail
    // or name.
    if is_cli_version(hook.input["cursor_version"].as_str().unwrap_or_default()) {
        Ok(None)
    } else {
        answer(host, hook)
    }
}

/// The CLI's versions are dates, so they begin with a four-digit year.
fn is_cli_version(version: &str) -> bool {
    version.find('.') == Some("2026".len())
}

pub(super) fn answer(host: &Host, hook: &Hook) -> Result<Option<Value>> {
    let id = chat(hook)?;
    let before = Seen::load(host, &id);
    let open = Seen { holder: seen::caller(), is_busy: false, cwd: workspace(hook.input).or(before.cwd), ..before };
    match hook.event {
        "sessionStart" => {
            // Cursor does not wait for this hook, so the first prompt's may have run already.
            Seen { is_busy: before.is_busy && before.holder == open.holder, ..open }.save(host, &id)?;
            hook.chats_changed();
        }
        "beforeSubmitPrompt" => Seen { is_busy: true, prompted_at: Some(time::now()), ..open }.save(host, &id)?,
        // Both hooks run during a turn, but `afterAgentResponse` may also run after `stop`, so it does not mark the
        // chat busy.
        "afterAgentThought" | "afterAgentResponse" => {
            let is_busy = hook.event == "afterAgentThought" || before.is_busy;
            Seen { is_busy, prompted_at: Some(time::now()), ..open }.save(host, &id)?;
        }
        "beforeMCPExecution" => identity::call_begins(host, &id, hook.input)?,
        BEFORE_TOOL => {
            identity::call_begins(host, &id, hook.input)?;
            // Cursor refuses the call if this hook prints no JSON. An empty object leaves the approval to its user.
            return Ok(Some(json!({})));
        }
        "afterMCPExecution" => identity::call_ended(host, &id, hook.input),
        STOP => return end_turn(host, hook, &id, open),
        "sessionEnd" => {
            identity::turn_ended(host, &id);
            if before.holder == open.holder {
                Seen { holder: None, ..open }.save(host, &id)?;
            }
            hook.chats_changed();
        }
        _ => {}
    }
    Ok(None)
}

/// Records that the chat is idle, and hands it any waiting mail as its next prompt.
fn end_turn(host: &Host, hook: &Hook, id: &str, idle: Seen) -> Result<Option<Value>> {
    identity::turn_ended(host, id);
    idle.save(host, id)?;
    // A turn that failed, or that its user stopped, must not be made to go on.
    if hook.input["status"] != "completed" {
        return Ok(None);
    }
    let mail = kit::hooks::take_mail(host, hook, id, "cursor_turn_end")?;
    if mail.is_empty() {
        return Ok(None);
    }
    // The mail is already claimed, so a failure to save must not keep it from being printed.
    Seen { is_busy: true, ..idle }.save(host, id).ok();
    Ok(Some(json!({"followup_message": mail.join("\n\n")})))
}

fn workspace(input: &Value) -> Option<PathBuf> {
    let root = input["workspace_roots"][0].as_str()?;
    // On Windows the editor writes `/c:/Users`.
    Some(root.strip_prefix('/').filter(|_| cfg!(windows) && root.get(2..3) == Some(":")).unwrap_or(root).into())
}
