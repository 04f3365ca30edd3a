//! Created chats whose first turn has not succeeded yet. A failed first turn leaves a transcript that Gemini will
//! neither resume nor start again. The next attempt therefore takes a new id, and the chat's name moves to that id.

use std::{io, path::PathBuf};

use axiowl_core::{os, provider::Host};

/// A file here is named after an id that we began a chat with, and holds the id that the chat had until then.
fn folder(host: &Host) -> PathBuf {
    host.profile_folder().join("begun")
}

pub(super) fn is_pending(host: &Host, session_id: &str) -> bool {
    folder(host).join(session_id).exists()
}

/// Records an attempt, and returns the id to start the chat with: a new one if a failed attempt has spent `session_id`.
pub(super) fn begin(host: &Host, session_id: &str, is_spent: bool) -> io::Result<String> {
    let id = if is_spent { uuid::Uuid::new_v4().to_string() } else { session_id.into() };
    os::replace(&folder(host).join(&id), session_id.as_bytes())?;
    Ok(id)
}

/// Called once the chat has had an answer and the registry knows it by this id, so that no restart is needed any more.
pub(super) fn finish(host: &Host, session_id: &str) {
    fs_err::remove_file(folder(host).join(session_id)).ok();
}

/// Each new id, with the one that it replaces.
pub(super) fn all(host: &Host) -> Vec<(String, String)> {
    let ids = os::list(&folder(host)).unwrap_or_default().into_iter();
    let pairs = ids.filter_map(|id| fs_err::read_to_string(folder(host).join(&id)).ok().map(|earlier| (id, earlier)));
    pairs.filter(|(id, earlier)| id != earlier).collect()
}
