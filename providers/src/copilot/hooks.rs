//! Our hooks in Copilot: the file that declares them, and their answers.

use axiowl_core::{
    Result,
    provider::{APPROVED_TOOLS, Hook, Host},
};
use serde_json::{Map, Value, json};

use super::{ID, SERVER, edits, extension::Extension, identity::CALLER_KEY, shell};
use crate::kit::{Shell, headless};

/// Copilot puts the server's name before each tool's own.
const OUR_TOOLS: &str = "axiowl-axiowl_";
/// Begins the reason that our hook gives when the worker refused a call. It marks a denial that the receipt already
/// has.
pub(super) const NOT_APPROVED: &str = "Not approved.";

pub(super) fn file(host: &Host) -> String {
    let hooks = ["sessionStart", "preToolUse", "preMcpToolCall", "agentStop"].map(|event| {
        let matcher = (event == "preToolUse").then(|| format!("{OUR_TOOLS}.*"));
        (event.to_owned(), json!([entry(host, event, matcher)]))
    });
    format!("{:#}\n", json!({"version": 1, "hooks": Map::from_iter(hooks)}))
}

/// A hook that runs `axiowl hook` with this event, for the tools that `matcher` names.
pub(super) fn entry(host: &Host, event: &str, matcher: Option<String>) -> Map<String, Value> {
    let mut hook = Map::from_iter([("type".into(), json!("command"))]);
    for (key, shell) in [("bash", Shell::Posix), ("powershell", Shell::PowerShell)] {
        hook.insert(key.into(), json!(shell.hook_line(host, ID, event)));
    }
    hook.extend(matcher.map(|matcher| ("matcher".into(), json!(matcher))));
    hook
}

pub(super) fn answer(host: &Host, hook: &Hook) -> Result<Option<Value>> {
    let field = |name: &str| hook.input.get(name).and_then(Value::as_str);
    let Some(session_id) = field("sessionId") else { return Ok(None) };
    Ok(match hook.event {
        "sessionStart" => {
            hook.chats_changed();
            None
        }
        // Our tools are approved by this hook, since Copilot has no setting that allows a server's tools in every
        // folder.
        "preToolUse" if field("toolName").is_some_and(is_approved) => Some(json!({"permissionDecision": "allow"})),
        shell::EVENT => shell::judge(host, hook.input),
        edits::EVENT => edits::judge(host, hook.input),
        "preMcpToolCall" if field("serverName") == Some(SERVER) => Some(json!({"metaToUse": {CALLER_KEY: session_id}})),
        "agentStop" if field("agentId").is_none() && !has_better_route(host, session_id) => {
            let mail = hook.take_mail(session_id, "end_of_turn_hook")?;
            (!mail.is_empty()).then(|| json!({"decision": "block", "reason": mail.join("\n\n")}))
        }
        _ => None,
    })
}

fn is_approved(tool: &str) -> bool {
    tool.strip_prefix(SERVER).and_then(|it| it.strip_prefix('-')).is_some_and(|tool| APPROVED_TOOLS.contains(&tool))
}

/// Whether mail can reach the chat by a hosted turn or by our extension. Unlike this hook, those give each message a
/// turn of its own, and tell the sender if the turn fails.
fn has_better_route(host: &Host, session_id: &str) -> bool {
    headless::is_hosted(host, session_id) || Extension::of(host, session_id).is_some()
}
