//! What `install` puts in place.

use axiowl_core::provider::{Host, Step};
use serde_json::{Value, json};

use super::{SERVER, extension, home::Home, hooks};
use crate::kit;

pub(super) fn server_words(host: &Host) -> Vec<String> {
    host.environment().command_line(&["mcp-server", "--host", "copilot"])
}

pub(super) fn server(host: &Host) -> Value {
    let words = server_words(host);
    json!({"type": "local", "command": words.first(), "args": words.get(1..), "tools": ["*"]})
}

/// The MCP server, and the hook that tells it which session calls.
pub(super) fn identity_steps(host: &Host) -> Vec<Step> {
    let home = Home::of(host);
    let value = server(host);
    vec![
        Step::JsonEntry { path: home.join("mcp-config.json"), keys: kit::keys(&["mcpServers", SERVER]), value },
        Step::File { path: home.join("hooks/axiowl.json"), content: hooks::file(host) },
    ]
}

pub(super) fn steps(host: &Host) -> Vec<Step> {
    let home = Home::of(host);
    let keys = kit::keys(&["enabledFeatureFlags", "EXTENSIONS"]);
    let mut steps = identity_steps(host);
    steps.extend([
        Step::JsonEntry { path: home.join("settings.json"), keys, value: json!(true) },
        Step::File { path: home.extension(), content: extension::script(host) },
        Step::File { path: home.join("skills/axiowl/SKILL.md"), content: kit::SKILL.into() },
    ]);
    steps
}
