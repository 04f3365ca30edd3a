//! Our side of Cursor's hooks: they say which chats are open, hand over mail when a turn ends, and vouch for tool calls.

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
use crate::kit::headless;

pub(super) const STOP: &str = "stop";
pub(super) const BEFORE_TOOL: &str = "preToolUse";

/// Started from Git Bash, Cursor for Windows runs every hook in a way that fails, and takes that for a refusal. So there
/// we have no hook that can refuse a prompt, or a tool other than ours.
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
    // Given the id of an editor's chat, the CLI makes a separate chat, which must not take that one's mail or name.
    if is_cli_version(hook.input["cursor_version"].as_str().unwrap_or_default()) {
        Ok(None)
    } else {
        answer(host, hook)
    }
}

/// The CLI's versions are dates.
fn is_cli_version(version: &str) -> bool {
    version.find('.') == Some("2026".len())
}

pub(super) fn answer(host: &Host, hook: &Hook) -> Result<Option<Value>> {
    let id = chat(hook)?;
    let before = Seen::last(host, &id);
    let open = Seen { holder: seen::caller(), is_busy: false, cwd: workspace(hook.input).or(before.cwd), ..before };
    match hook.event {
        "sessionStart" => {
            // Cursor does not wait for this hook, so the first prompt's may have run already.
            Seen { is_busy: before.is_busy && before.holder == open.holder, ..open }.keep(host, &id)?;
            hook.chats_changed();
        }
        "beforeSubmitPrompt" => Seen { is_busy: true, prompted_at: Some(time::now()), ..open }.keep(host, &id)?,
        // These come in the course of a turn, and the second may come after its `stop`.
        "afterAgentThought" | "afterAgentResponse" => {
            let is_busy = hook.event == "afterAgentThought" || before.is_busy;
            Seen { is_busy, prompted_at: Some(time::now()), ..open }.keep(host, &id)?;
        }
        "beforeMCPExecution" => identity::call_begins(host, &id, hook.input)?,
        BEFORE_TOOL => {
            identity::call_begins(host, &id, hook.input)?;
            // Cursor refuses the call if this hook prints no JSON. An empty object leaves the approval to its user.
            return Ok(Some(json!({})));
        }
        "afterMCPExecution" => identity::call_ended(host, &id, hook.input),
        STOP => {
            identity::turn_ended(host, &id);
            open.keep(host, &id)?;
            // A turn that failed, or that its user stopped, gets no sequel. In one that we host, mail waits for its own.
            if hook.input["status"] == "completed" && !headless::is_hosted(host, &id) {
                let mail = hook.take_mail(&id, "cursor_turn_end")?;
                if !mail.is_empty() {
                    // The mail is claimed, and must be printed whatever fails.
                    Seen { is_busy: true, ..open }.keep(host, &id).ok();
                    return Ok(Some(json!({"followup_message": mail.join("\n\n")})));
                }
            }
        }
        "sessionEnd" => {
            identity::turn_ended(host, &id);
            if before.holder == open.holder {
                Seen { holder: None, ..open }.keep(host, &id)?;
            }
            hook.chats_changed();
        }
        _ => {}
    }
    Ok(None)
}

fn workspace(input: &Value) -> Option<PathBuf> {
    let root = input["workspace_roots"][0].as_str()?;
    // On Windows the editor writes `/c:/Users`.
    Some(root.strip_prefix('/').filter(|_| cfg!(windows) && root.get(2..3) == Some(":")).unwrap_or(root).into())
}
