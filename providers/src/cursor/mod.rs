//! Cursor's editor and its CLI. They share their hooks and MCP servers, but store their chats separately. Nothing can
//! wake an open chat in either, so an open chat gets its mail from our `stop` hook.

mod access;
mod checkup;
mod cli;
mod database;
mod editor;
mod errors;
mod home;
mod hooks;
mod identity;
mod resume;
mod seen;
mod setup;
mod store;
mod transcript;

use axiowl_core::Result;
pub(crate) use cli::Cli;
pub(crate) use editor::Editor;

/// The editor's id, and the short name of both. Hooks and MCP calls arrive under it, whichever product they come from.
const CURSOR: &str = "cursor";
const CONVERSATION_VARIABLE: &str = "CURSOR_CONVERSATION_ID";
const SESSION_VARIABLES: &[&str] =
    &[CONVERSATION_VARIABLE, "CURSOR_AGENT", "CURSOR_PROJECT_DIR", "CURSOR_TRANSCRIPT_PATH"];

fn session_id(id: &str) -> Result<String> {
    crate::kit::uuid_session(id, "Cursor")
}
