//! Which shell commands a turn that we host may run. Copilot's own rules are too coarse: they know the subcommands of
//! only a few programs, and take `PATH=. npm test` for `npm test`. So our hook judges each line. It is declared in a
//! plugin that only that turn loads.

use std::process::Command;

use axiowl_core::{
    Result, os,
    provider::{AllowedCommand, Chat, Host},
};
use serde_json::{Map, Value, json};

use super::{edits, hooks};
use crate::kit::{approvals, files};

/// Gives the hook the chat's allowed commands, with commas between them.
pub(super) const VARIABLE: &str = "AXIOWL_COPILOT_ALLOW";
pub(super) const EVENT: &str = "hostedShell";
pub(super) const TOOLS: [&str; 2] = ["bash", "powershell"];
/// The longest timeout for a hook, in seconds. A JavaScript timer overflows not far above it.
const LONGEST_TIMEOUT: u64 = 2_000_000;
const HARMLESS_REDIRECTIONS: [&str; 3] = [">&1", ">/dev/null", "> /dev/null"];

/// Writes the plugin that declares our hooks for this turn, and makes `command` load it.
pub(super) fn limit(host: &Host, command: &mut Command, chat: &Chat) -> Result<()> {
    let mut entries = vec![("preToolUse", hooks::entry(host, EVENT, Some(TOOLS.join("|"))))];
    if approvals::are_asked(chat) {
        // Our hook's approval overrides this rule. Without the rule, Copilot might run a line if the hook died while
        // asking.
        command.arg("--deny-tool=shell");
        entries.push(("permissionRequest", hooks::entry(host, edits::EVENT, None)));
        for (_, hook) in &mut entries {
            hook.insert("timeoutSec".into(), host.limits().turn.as_secs().min(LONGEST_TIMEOUT).into());
        }
    }
    let hooks: Map<_, _> = entries.into_iter().map(|(event, hook)| (event.into(), json!([hook]))).collect();
    let hooks = json!({"version": 1, "hooks": hooks}).to_string();
    let plugin = host.runtime_folder().join("plugins").join(files::name_for(&hooks));
    files::write_json(&plugin.join("plugin.json"), &json!({"name": "axiowl-shell"}))?;
    os::overwrite(&plugin.join("hooks.json"), hooks.as_bytes())?;
    command.arg("--plugin-dir").arg(plugin);
    command.env(VARIABLE, chat.allow.iter().map(AllowedCommand::as_str).collect::<Vec<_>>().join(","));
    Ok(())
}

/// The hook's answer about a shell call. Given `None`, Copilot runs the line only if its own rules need no approval for
/// it.
pub(super) fn judge(host: &Host, call: &Value) -> Option<Value> {
    let tool = call["toolName"].as_str().filter(|tool| TOOLS.contains(tool))?;
    let arguments = &call["toolArgs"];
    let line = arguments["command"].as_str()?;
    let list = host.environment().variable(VARIABLE).and_then(|list| list.to_str()).unwrap_or_default();
    let allow: Vec<AllowedCommand> = list.split(',').filter_map(|command| command.parse().ok()).collect();
    let outlasts_turn = arguments["detach"] == true;
    let verdict = match AllowedCommand::all_allow(&allow, line) && !outlasts_turn && !may_redirect(line) {
        true => Some(Ok(())),
        false => approvals::ask(host, tool, arguments),
    };
    let reason = match verdict {
        Some(Ok(())) => return Some(json!({"permissionDecision": "allow"})),
        Some(Err(why)) => format!("{} {why}", hooks::NOT_APPROVED),
        // Copilot lets a redirection write even the files that we deny to its editing tools.
        None if may_redirect(line) => {
            "A command may not contain `>` in this turn. Write files with the editing tools.".into()
        }
        None => return None,
    };
    Some(json!({"permissionDecision": "deny", "permissionDecisionReason": reason}))
}

fn may_redirect(line: &str) -> bool {
    let is_harmless = |rest: &str| {
        let mut ends = HARMLESS_REDIRECTIONS.iter().filter_map(|harmless| rest.strip_prefix(harmless));
        ends.any(|end| end.is_empty() || end.starts_with([' ', ';', '|', '&']))
    };
    line.match_indices('>').any(|(at, _)| !line.get(at..).is_some_and(is_harmless))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_redirection_that_writes_no_file_passes() {
        assert!(!["ls", "ls 2>&1 | head", "ls > /dev/null; ls 2>/dev/null"].into_iter().any(may_redirect));
        assert!(["ls > x", "ls >> x", "ls >&1x", "ls >/dev/null.x", "ls 2>&1 >x"].into_iter().all(may_redirect));
    }
}
