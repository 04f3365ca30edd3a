//! Keeping a turn that we host in Cursor CLI within its chat's access.

use std::path::{Path, PathBuf};

use axiowl_core::{
    Result, os,
    provider::{Access, Host},
};

use super::home;
use crate::kit::project;

pub(super) const ASK_MODE: &str = "--mode=ask";

/// The option that sets the turn's mode. A chat that its user left in a narrower mode stays in it.
///
/// The store also remembers the `ask` mode of a `read` turn of ours. We leave a file to say so, so that this mode is
/// not taken for the user's choice once the chat is given more access.
pub(super) fn mode_option(
    host: &Host,
    id: &str,
    access: Option<Access>,
    stored: Option<&str>,
) -> Result<Option<&'static str>> {
    let asked_by_us = home::notes(host, "asked").join(id);
    Ok(match (access, stored) {
        (_, Some("plan")) => Some("--mode=plan"),
        (_, Some("ask" | "search")) if !asked_by_us.exists() => Some(ASK_MODE),
        (Some(Access::Read), _) => os::overwrite(&asked_by_us, b"").map(|()| Some(ASK_MODE))?,
        (access, _) => {
            os::optional(fs_err::remove_file(asked_by_us))?;
            (access == Some(Access::Full)).then_some("--force")
        }
    })
}

/// Refuses `read` access in a project that has hooks or MCP servers, since the CLI has no option to switch them off.
pub(super) fn check_project(host: &Host, folder: &Path, access: Option<Access>) -> Result<()> {
    let names = [".cursor/hooks.json", ".cursor/mcp.json", ".claude/settings.json", ".claude/settings.local.json"];
    let runs_code =
        |file: &PathBuf| ["hooks", "mcpServers"].iter().any(|key| project::settings(file).get(key).is_some());
    match project::files(folder, &host.environment().home, &names).into_iter().find(runs_code) {
        Some(file) if access == Some(Access::Read) => {
            Err(project::read_not_possible(&format!("Cursor CLI would run the commands of {}", file.display())))
        }
        _ => Ok(()),
    }
}
