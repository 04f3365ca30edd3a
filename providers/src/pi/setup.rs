//! Where Pi keeps its files, and the extension that `install` puts there.

use std::path::PathBuf;

use axiowl_core::provider::{CREATE_TOOL, Host, Step};
use serde_json::json;

use crate::kit::{approvals, bridge};

/// The option that gives a turn's access to our extension. The extension declares it, so a Pi that does not load the
/// extension refuses to run our turn.
pub(super) const ACCESS_FLAG: &str = "axiowl-access";
/// The key in an MCP call's `_meta` under which our extension names the calling session.
pub(super) const SESSION_KEY: &str = "axiowl/piSession";

pub(super) fn home(host: &Host) -> PathBuf {
    host.folder("PI_CODING_AGENT_DIR", ".pi/agent")
}

pub(super) fn steps(host: &Host, short_id: &str) -> Vec<Step> {
    let settings = json!({
        "server": host.environment().command_line(&["mcp-server", "--host", short_id]),
        "access_flag": ACCESS_FLAG,
        "session_key": SESSION_KEY,
        "create_tool": CREATE_TOOL,
    });
    let content = bridge::script(host, &approvals::script(include_str!("extension.mjs")), settings);
    vec![Step::File { path: home(host).join("extensions/axiowl.js"), content }]
}
