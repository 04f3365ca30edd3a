//! What `install` puts in place.

use std::path::PathBuf;

use axiowl_core::provider::{APPROVED_TOOLS, CREATE_TOOL, Host, Step};
use serde_json::{Value, json};

use super::{ID, SHORT, home::Home};
use crate::kit::{self, keys, project};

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
    // With `args` there is no shell: nothing needs quoting, and the hook's parent is the session.
    let hook = host.environment().command_line(&["hook", ID, HOOK]);
    let hook = json!({"hooks": [{"type": "command", "command": hook.first(), "args": hook.get(1..), "timeout": 10}]});
    let mut steps = Vec::from(APPROVED_TOOLS.map(|tool| rule("allow", tool)));
    steps.extend([
        // In `auto` mode a tool with no rule is put to a classifier, and not to the user.
        rule("ask", CREATE_TOOL),
        Step::JsonItem { path: home.settings_path(), keys: keys(&["hooks", HOOK]), value: hook },
        Step::File { path: home.folder.join("skills/axiowl/SKILL.md"), content: kit::SKILL.into() },
        Step::JsonEntry { path: home.config.clone(), keys: keys(&["mcpServers", "axiowl"]), value: server(host) },
    ]);
    steps
}

pub(super) fn approves_creating(host: &Host) -> Option<PathBuf> {
    let home = Home::of(host);
    let (settings, creating) = (home.settings(), format!("{TOOL_PREFIX}{CREATE_TOOL}"));
    let covers = |rule: &str| rule == "mcp__axiowl" || rule == creating || rule == format!("{TOOL_PREFIX}*");
    let [allows, asks, denies] =
        ["allow", "ask", "deny"].map(|list| project::strings(&settings["permissions"][list]).any(covers));
    (allows && !asks && !denies).then(|| home.settings_path())
}
