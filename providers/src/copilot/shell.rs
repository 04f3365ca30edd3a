//! Which shell lines a turn that we host may run. Copilot's own rules know subcommands of only a few programs, and let
//! `PATH=. npm test` pass for `npm test`. So a hook judges each line, from a plugin that only that turn loads.

use std::process::Command;

use axiowl_core::{
    Result, os,
    provider::{AllowedCommand, Host},
};
use serde_json::{Value, json};

use super::hooks;
use crate::kit::files;

/// Gives the hook the chat's allowed commands, with commas between them.
pub(super) const VARIABLE: &str = "AXIOWL_COPILOT_ALLOW";
pub(super) const EVENT: &str = "hostedShell";
pub(super) const TOOLS: [&str; 2] = ["bash", "powershell"];
const HARMLESS_REDIRECTIONS: [&str; 3] = [">&1", ">/dev/null", "> /dev/null"];

pub(super) fn limit(host: &Host, command: &mut Command, allow: &[AllowedCommand]) -> Result<()> {
    let hook = hooks::entry(host, EVENT, Some(TOOLS.join("|")));
    let hooks = json!({"version": 1, "hooks": {"preToolUse": [hook]}}).to_string();
    let plugin = host.runtime_folder().join("plugins").join(files::name_for(&hooks));
    files::write_json(&plugin.join("plugin.json"), &json!({"name": "axiowl-shell"}))?;
    os::overwrite(&plugin.join("hooks.json"), hooks.as_bytes())?;
    command.arg("--plugin-dir").arg(plugin);
    command.env(VARIABLE, allow.iter().map(AllowedCommand::as_str).collect::<Vec<_>>().join(","));
    Ok(())
}

/// The hook's answer. With none, Copilot runs only what needs no approval.
pub(super) fn judge(host: &Host, arguments: &Value) -> Option<Value> {
    let line = arguments["command"].as_str()?;
    // Copilot lets a redirection write even the files that we deny to its editing tools.
    if may_redirect(line) {
        let reason = "A command may not contain `>` in this turn. Write files with the editing tools.";
        return Some(json!({"permissionDecision": "deny", "permissionDecisionReason": reason}));
    }
    let list = host.environment().variable(VARIABLE)?.to_str()?;
    let allow: Vec<AllowedCommand> = list.split(',').filter_map(|command| command.parse().ok()).collect();
    let outlasts_turn = arguments["detach"] == true;
    (AllowedCommand::all_allow(&allow, line) && !outlasts_turn).then(|| json!({"permissionDecision": "allow"}))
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
