//! The plugins that `install` puts into OpenCode's configuration folder.

use std::path::PathBuf;

use axiowl_core::provider::{CREATE_TOOL, Host, Provider, Step, TOKEN_ARGUMENT};
use serde_json::json;

use super::{Cli, SESSION_VARIABLE, access, checkup};
use crate::kit::{bridge, tokens};

const SERVER_PLUGIN: &str = "axiowl/server.js";

fn plugin_folder(host: &Host) -> PathBuf {
    host.folder("XDG_CONFIG_HOME", ".config").join("opencode/plugins")
}

/// Whether the plugin for the server of OpenCode 2 is installed.
pub(super) fn has_server_plugin(host: &Host) -> bool {
    plugin_folder(host).join(SERVER_PLUGIN).exists()
}

pub(super) fn steps(host: &Host) -> Vec<Step> {
    let settings = json!({
        "server": host.environment().command_line(&["mcp-server", "--host", Cli.about().short]),
        "changed": host.environment().command_line(&["hook", Cli.id(), "changed"]),
        "tokens": tokens::folder(host).to_string_lossy(),
        "token_argument": TOKEN_ARGUMENT,
        "create_tool": CREATE_TOOL,
        "session_variable": SESSION_VARIABLE,
        "limit_variable": access::VARIABLE,
        "proof_variable": checkup::PROOF_VARIABLE,
    });
    // The plugins of both generations are installed, so that upgrading OpenCode needs no new `install`. OpenCode 1
    // ignores the two in a subfolder.
    let plugins = [
        ("axiowl.js", include_str!("plugin.mjs")),
        (SERVER_PLUGIN, include_str!("server.mjs")),
        ("axiowl/tui.js", include_str!("window.mjs")),
    ];
    let step = |(name, source)| Step::File {
        path: plugin_folder(host).join(name),
        content: bridge::script(host, source, settings.clone()),
    };
    plugins.map(step).into()
}
