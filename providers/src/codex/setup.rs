//! What `install` puts into Codex's folder: our MCP server's entry, and a skill.

use std::path::PathBuf;

use axiowl_core::{
    provider::{CREATE_TOOL, Host, Step},
    text,
};
use serde_json::{Value, json};

use super::home::Home;
use crate::kit;

/// Our MCP server's name in Codex's configuration.
pub(super) const MCP_SERVER: &str = "axiowl";

pub(super) fn steps(host: &Host, short_id: &str) -> Vec<Step> {
    let home = Home::of(host);
    let words = host.environment().command_line(&["mcp-server", "--host", short_id]);
    let server = json!({
        "command": words.first(),
        "args": words.get(1..),
        // Nobody may be there to approve a reply. The setting covers only this server's tools.
        "default_tools_approval_mode": "approve",
        "tools": {CREATE_TOOL: {"approval_mode": "prompt"}},
        // Codex passes an MCP server almost none of its environment, and a link to another node may need the user's
        // SSH agent or keyring.
        "env_vars": ["CODEX_HOME", "SSH_AUTH_SOCK", "DBUS_SESSION_BUS_ADDRESS"],
    });
    vec![
        Step::TomlEntry { path: home.config(), keys: vec!["mcp_servers".into(), MCP_SERVER.into()], value: server },
        Step::File { path: home.skill(), content: kit::SKILL.into() },
    ]
}

/// Codex's configuration file, if it lets a window create agents without asking its user.
pub(super) fn approves_creating(host: &Host) -> Option<PathBuf> {
    let file = Home::of(host).config();
    let config: Value = toml_edit::de::from_str(&text::read(&file).ok()?).ok()?;
    let server = &config["mcp_servers"][MCP_SERVER];
    let mode = server["tools"][CREATE_TOOL].get("approval_mode").unwrap_or(&server["default_tools_approval_mode"]);
    (mode == "approve").then_some(file)
}
