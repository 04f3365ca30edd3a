//! What providers share, so that a vendor's folder holds only what is its own.

pub(crate) mod approvals;
pub(crate) mod bridge;
pub(crate) mod checkup;
pub(crate) mod editor;
pub(crate) mod errors;
pub(crate) mod files;
pub(crate) mod headless;
pub(crate) mod hooks;
pub(crate) mod idle;
pub(crate) mod lines;
pub(crate) mod program;
pub(crate) mod project;
mod record;
mod scripts;
mod setup;
pub(crate) mod signs;
pub(crate) mod sqlite;
pub(crate) mod summaries;
pub(crate) mod tokens;
pub(crate) mod tools;
pub(crate) mod windows;

use std::path::Path;

use axiowl_core::{
    Error, Reason, Result,
    provider::{Found, Presence},
    text,
};
pub(crate) use record::{NO_TEXT, read_back, read_back_by_turn, timestamp};
pub(crate) use setup::{SKILL, Shell, keys, launch_entry, skill_step};
use uuid::Uuid;

/// Refuses a chat whose folder was deleted. Most vendors would run the turn anyway, and only its commands would fail.
pub(crate) fn check_folder(folder: &Path) -> Result<()> {
    if folder.is_dir() {
        return Ok(());
    }
    let path = folder.display().to_string();
    Err(Error::new(Reason::StaleTarget, format!("the chat's folder, {path}, is gone")).hint(format!(
        "restore it (`mkdir -p {}`), or start another chat with `axiowl create`",
        text::shell_word(&path)
    )))
}

/// Checks that a session id is a UUID, so that it is safe in a path or on a vendor's command line, and normalises it.
pub(crate) fn uuid_session(session_id: &str, vendor: &str) -> Result<String> {
    Uuid::parse_str(session_id.trim()).map(|id| id.to_string()).map_err(|_| {
        Error::invalid(format!("`{}` is not the id of a {vendor} session", text::excerpt(session_id, 60)))
            .hint("pass --session a UUID from `axiowl list agents --all --json`")
    })
}

/// A closed chat of which only the id is known.
pub(crate) fn bare_chat(session_id: String) -> Found {
    Found { session_id, title: None, cwd: None, presence: Presence::Closed, updated_at: None, earlier_ids: vec![] }
}
