//! What `install` puts into Cursor's files.

use std::path::PathBuf;

use axiowl_core::{
    Error, Reason, Result,
    provider::{APPROVED_TOOLS, CREATE_TOOL, Host, Step},
};
use serde_json::json;

use super::{CURSOR, home, hooks};
use crate::kit::{self, Shell, keys, project};

/// Our MCP server's name in Cursor's settings.
pub(super) const SERVER: &str = "axiowl";

fn hooks_file(host: &Host) -> PathBuf {
    home::shared(host).join("hooks.json")
}

/// A hook's line as a single command, since Cursor may feed it its input with a pipe before it or a here-document after
/// it.
fn hook_line(host: &Host, event: &str) -> String {
    match Shell::NATIVE {
        Shell::Posix => format!("{{ {}; }}", Shell::Posix.hook_line(host, CURSOR, event)),
        Shell::PowerShell => Shell::PowerShell.hook_call(host, CURSOR, event),
    }
}

/// What the editor and the CLI both read.
pub(super) fn shared(host: &Host) -> Vec<Step> {
    let folder = home::shared(host);
    let server = kit::launch_entry(host, &["mcp-server", "--host", CURSOR]);
    let mut steps = vec![
        Step::JsonEntry { path: folder.join("mcp.json"), keys: keys(&["mcpServers", SERVER]), value: server },
        kit::skill_step(&folder),
        Step::JsonDefault { path: hooks_file(host), keys: keys(&["version"]), value: json!(1) },
    ];
    steps.extend(hooks::EVENTS.iter().map(|&event| {
        let command = hook_line(host, event);
        let value = match event {
            // At its `loop_limit`, Cursor would drop mail that we have handed over. Our own loop guard ends loops
            // instead.
            hooks::STOP => json!({"command": command, "timeout": 30, "loop_limit": null}),
            hooks::BEFORE_TOOL => json!({"command": command, "timeout": 15, "matcher": "MCP:axiowl_.*"}),
            _ => json!({"command": command, "timeout": 15}),
        };
        Step::JsonItem { path: hooks_file(host), keys: keys(&["hooks", event]), value }
    }));
    steps
}

pub(super) fn for_cli(host: &Host) -> Vec<Step> {
    let mut steps = shared(host);
    steps.extend(APPROVED_TOOLS.map(|tool| Step::JsonItem {
        path: cli_config(host),
        keys: keys(&["permissions", "allow"]),
        value: json!(format!("Mcp({SERVER}:{tool})")),
    }));
    steps
}

fn cli_config(host: &Host) -> PathBuf {
    home::cli(host).join("cli-config.json")
}

pub(super) fn approves_creating(host: &Host) -> Option<PathBuf> {
    let covering = ["Mcp(*:*)".into(), format!("Mcp({SERVER}:*)"), format!("Mcp({SERVER}:{CREATE_TOOL})")];
    let config = project::settings(&cli_config(host));
    project::strings(&config["permissions"]["allow"])
        .any(|rule| covering.contains(&rule.into()))
        .then(|| cli_config(host))
}

/// Fails unless our `stop` hook is installed, since nothing else can bring a chat its mail.
pub(super) fn check_stop_hook(host: &Host) -> Result<()> {
    let unquoted = fs_err::read_to_string(hooks_file(host)).unwrap_or_default().replace('\'', "");
    if unquoted.contains(&format!("hook {CURSOR} {}", hooks::STOP)) {
        return Ok(());
    }
    Err(Error::new(Reason::IntegrationMissing, "Cursor does not have AxiOwl's hooks")
        .hint("run `axiowl install --provider cursor` on that node"))
}
