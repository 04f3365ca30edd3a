//! What `install` adds to Claude Code's configuration: our MCP server, rules for its tools, a hook and a skill.

use std::path::PathBuf;

use axiowl_core::provider::{APPROVED_TOOLS, CREATE_TOOL, Host, Step};
use serde_json::{Value, json};

use super::home::Home;
use crate::kit::{self, keys, project};

/// The provider's id and its short form, by which the installed commands name it.
pub(super) const ID: &str = "claude_code_cli";
pub(super) const SHORT: &str = "claude";
pub(super) const HOOK: &str = "SessionStart";
/// Claude Code puts the server's name before each tool's own.
pub(super) const TOOL_PREFIX: &str = "mcp__axiowl__";

pub(super) fn server(host: &Host) -> Value {
    let words = host.environment().command_line(&["mcp-server", "--host", SHORT]);
    // Without `alwaysLoad` the model would have to search for our tools before it could reply.
    json!({"type": "stdio", "command": words.first(), "args": words.get(1..), "alwaysLoad": true})
}

pub(super) fn steps(host: &Host) -> Vec<Step> {
    let home = Home::of(host);
    let rule = |list: &str, tool: &str| Step::JsonItem {
        path: home.settings_path(),
        keys: keys(&["permissions", list]),
        value: json!(format!("{TOOL_PREFIX}{tool}")),
    };
    // With `args` the hook runs without a shell, so nothing needs quoting, and the hook's parent is the session's
    // process.
    let hook = host.environment().command_line(&["hook", ID, HOOK]);
    let hook = json!({"hooks": [{"type": "command", "command": hook.first(), "args": hook.get(1..), "timeout": 10}]});
    let mut steps = Vec::from(APPROVED_TOOLS.map(|tool| rule("allow", tool)));
    steps.extend([
        // Creating needs an `ask` rule: in `auto` mode a classifier, not the user, decides about a tool that has no
        // rule.
        rule("ask", CREATE_TOOL),
        Step::JsonItem { path: home.settings_path(), keys: keys(&["hooks", HOOK]), value: hook },
        Step::File { path: home.folder.join("skills/axiowl/SKILL.md"), content: kit::SKILL.into() },
        Step::JsonEntry { path: home.config.clone(), keys: keys(&["mcpServers", "axiowl"]), value: server(host) },
    ]);
    steps
}

/// The settings file, if it lets a window create agents without asking its user.
pub(super) fn approves_creating(host: &Host) -> Option<PathBuf> {
    let home = Home::of(host);
    let settings = home.settings();
    let creating = format!("{TOOL_PREFIX}{CREATE_TOOL}");
    let covers = |rule: &str| rule == "mcp__axiowl" || rule == creating || rule == format!("{TOOL_PREFIX}*");
    let [allows, asks, denies] =
        ["allow", "ask", "deny"].map(|list| project::strings(&settings["permissions"][list]).any(covers));
    (allows && !asks && !denies).then(|| home.settings_path())
}
