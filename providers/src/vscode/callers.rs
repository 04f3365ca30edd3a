//! Chats that have just called one of our tools. A new chat can do so before the editor has saved it, and the call is
//! then the only proof that the chat exists.

use std::path::PathBuf;

use axiowl_core::{
    os,
    provider::{Found, Host, Presence},
    time,
};

use super::discover::SAVED_WITHIN;
use crate::kit;

/// Holds an empty file for each caller, named after its session.
fn folder(host: &Host) -> PathBuf {
    host.runtime_folder().join("callers")
}

pub(super) fn note(host: &Host, session_id: &str) {
    os::overwrite(&folder(host).join(session_id), b"").ok();
}

pub(super) fn has_just_called(host: &Host, session_id: &str) -> bool {
    recent(host).iter().any(|chat| chat.session_id == session_id)
}

/// The callers that the editor may not have saved yet. The files of older ones are removed.
pub(super) fn recent(host: &Host) -> Vec<Found> {
    let if_recent = |session_id: String| {
        let note = folder(host).join(&session_id);
        if time::since(time::modified(&note)?) > SAVED_WITHIN {
            fs_err::remove_file(note).ok();
            return None;
        }
        Some(Found { presence: Presence::Busy, ..kit::bare_chat(session_id) })
    };
    let names = os::list(&folder(host)).unwrap_or_default();
    names.into_iter().filter(|name| !name.starts_with('.')).filter_map(if_recent).collect()
}
