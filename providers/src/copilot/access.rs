//! Keeping a turn that we host within its chat's access.

use std::{path::Path, process::Command};

use axiowl_core::{
    Error, Reason, Result,
    provider::{Access, Chat, Host},
};
use serde_json::json;

use super::{SERVER, extension, home::Home, setup, shell};
use crate::kit::project;

/// Tells our extension which access the turn has.
pub(super) const VARIABLE: &str = "AXIOWL_COPILOT_ACCESS";
/// Set in a turn that may edit its folder unasked.
pub(super) const WRITES_VARIABLE: &str = "AXIOWL_COPILOT_WRITES";
/// Each of these would let a run without a window do more, or load a project's code without asking.
const WIDENING_VARIABLES: [&str; 4] = [
    "COPILOT_ALLOW_ALL",
    "GITHUB_COPILOT_PROMPT_MODE_EXTENSIONS",
    "GITHUB_COPILOT_PROMPT_MODE_REPO_HOOKS",
    "GITHUB_COPILOT_PROMPT_MODE_WORKSPACE_MCP",
];
const HOOK_FILES: [&str; 5] = [
    ".github/hooks",
    ".github/copilot/settings.json",
    ".github/copilot/settings.local.json",
    ".claude/settings.json",
    ".claude/settings.local.json",
];
const SERVER_FILES: [&str; 2] = [".mcp.json", ".github/mcp.json"];
/// Paths that a turn may not write, since what is written there would later run without the turn's limits.
pub(super) const NOT_WRITABLE: [&str; 7] = [
    ".git/**",
    ".github/hooks/**",
    ".github/copilot/**",
    ".github/extensions/**",
    ".claude/**",
    SERVER_FILES[0],
    SERVER_FILES[1],
];

/// Adds the options and variables that keep a run in `folder` within the chat's access.
pub(super) fn limit(host: &Host, command: &mut Command, folder: &Path, chat: &Chat) -> Result<()> {
    let access = chat.access;
    command.arg(format!("--allow-tool={SERVER}"));
    if access == Some(Access::Full) {
        // Plain `--allow-all` would still be in force when the user next opens the chat in a window.
        command.args(["--allow-all-tools", "--allow-all-paths", "--allow-all-urls"]);
        return Ok(());
    }
    check_hooks_can_be_kept_out(host, folder, access)?;
    for name in WIDENING_VARIABLES {
        command.env_remove(name);
    }
    command.env(VARIABLE, access.unwrap_or(Access::Write).to_string());
    if access == Some(Access::Read) {
        // The tools are denied as well as hidden, since a denial also overrides what the user has approved for the
        // folder.
        command
            .arg(format!("--available-tools=view,grep,glob,{SERVER}"))
            .args(["--deny-tool=write", "--deny-tool=shell"]);
        command.arg("--disable-builtin-mcps").env("COPILOT_PLUGIN_DIR_ONLY", "true");
        command.args(other_servers(host, folder).iter().map(|name| format!("--disable-mcp-server={name}")));
        // Define our server again, in case the project defines one of its own under the same name.
        command.arg(format!("--additional-mcp-config={}", json!({"mcpServers": {SERVER: setup::server(host)}})));
    } else {
        // If no access was set, the chat follows Copilot's configuration for edits.
        if access.is_some() {
            command.arg("--allow-tool=write").env(WRITES_VARIABLE, "1");
        }
        command.arg("--disallow-temp-dir");
        command.args(NOT_WRITABLE.map(|path| format!("--deny-tool=write({})", folder.join(path).display())));
        shell::limit(host, command, chat)?;
    }
    Ok(())
}

/// Refuses a turn in which the project's hooks could run against the chat's access. Only our current extension can
/// switch off a trusted project's hooks, and an older version of it switches on those of any project.
fn check_hooks_can_be_kept_out(host: &Host, folder: &Path, access: Option<Access>) -> Result<()> {
    let Some(hooks) = project::files(folder, &host.environment().home, &HOOK_FILES).pop() else { return Ok(()) };
    let home = Home::of(host);
    let is_on = project::settings(&home.join("settings.json"))["enabledFeatureFlags"]["EXTENSIONS"] == true;
    let loaded = fs_err::read_to_string(home.extension()).ok().filter(|_| is_on);
    let is_safe = match loaded {
        Some(script) => script == extension::script(host),
        None => access != Some(Access::Read),
    };
    if is_safe {
        return Ok(());
    }
    Err(Error::new(Reason::IntegrationMissing, format!("Copilot would run the hooks in {}", hooks.display()))
        .hint("run `axiowl install --provider copilot_cli`, whose extension keeps them out"))
}

/// The names of all MCP servers but ours. Each must be disabled, since Copilot starts a server even if its tools are
/// hidden.
fn other_servers(host: &Host, folder: &Path) -> Vec<String> {
    let mut files = project::files(folder, &host.environment().home, &SERVER_FILES);
    files.push(Home::of(host).join("mcp-config.json"));
    let mut names = vec![];
    for file in files.iter().map(|file| project::settings(file)) {
        // A file has its servers under one of two keys, or at its top level.
        let lists = [&file["mcpServers"], &file["servers"], &file].map(|list| list.as_object());
        names.extend(lists.into_iter().flatten().next().into_iter().flat_map(|list| list.keys().cloned()));
    }
    names.retain(|name| name != SERVER);
    names
}
