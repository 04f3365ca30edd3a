//! Finding native chats by their files, and the windows that can open them.

use std::{
    collections::HashMap,
    path::{Path, PathBuf},
    time::Duration,
};

use axiowl_core::{
    os,
    provider::{Found, Host, Presence, Title},
    time,
};
use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::{editors, record::Record};
use crate::kit::{self, editor::Window, files};

/// A desktop build saves its chats once a minute.
pub(super) const SAVED_WITHIN: Duration = Duration::from_secs(90);

/// What is kept of a file between runs, so that it is read again only when it has changed.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
struct Outline {
    saved_at: Timestamp,
    /// The title and what it was doing; nothing for a file that is blank or of another layout.
    chat: Option<(Option<String>, Presence)>,
}

fn chat_folders(host: &Host, windows: &[Window]) -> Vec<PathBuf> {
    let under = |user: PathBuf| {
        let workspaces = user.join("workspaceStorage").read_dir().into_iter().flatten().flatten();
        workspaces.map(|it| it.path().join("chatSessions")).chain([user.join("globalStorage/emptyWindowChatSessions")])
    };
    editors::user_folders(host, windows).into_iter().flat_map(under).collect()
}

/// The ids and files of the chats in one folder.
pub(super) fn files_in(folder: &Path) -> Vec<(String, PathBuf)> {
    let file = |name: String| Some((kit::uuid_session(name.strip_suffix(".jsonl")?, "").ok()?, folder.join(name)));
    os::list(folder).unwrap_or_default().into_iter().filter_map(file).collect()
}

/// The newest, since the editor leaves a copy behind when a folder becomes a workspace.
pub(super) fn file_of(host: &Host, session_id: &str) -> Option<PathBuf> {
    let name = format!("{}.jsonl", kit::uuid_session(session_id, "").ok()?);
    let copies = chat_folders(host, &editors::windows(host)).into_iter().map(|folder| folder.join(&name));
    copies.filter_map(|file| Some((time::modified(&file)?, file))).max().map(|(_, file)| file)
}

pub(super) fn owns(window: &Window, file: &Path) -> bool {
    // Not by comparing names: the editor spells a Windows drive in lower case.
    let real = |path: &Path| path.canonicalize().ok();
    real(&window.state.chat_folder).is_some_and(|folder| Some(folder) == file.parent().and_then(real))
}

pub(super) fn chats(host: &Host) -> Vec<Found> {
    let (windows, cache) = (editors::windows(host), host.profile_folder().join("outlines.json"));
    let (old, mut new): (HashMap<PathBuf, Outline>, _) = (files::read_json(&cache).unwrap_or_default(), HashMap::new());
    let mut found: HashMap<String, Found> = unsaved(host).into_iter().map(|it| (it.session_id.clone(), it)).collect();
    for (session_id, file) in chat_folders(host, &windows).iter().flat_map(|folder| files_in(folder)) {
        let Some(saved_at) = time::modified(&file) else { continue };
        let outline = old.get(&file).filter(|it| it.saved_at == saved_at).cloned().unwrap_or_else(|| {
            let record = Record::read(&file).ok().filter(|record| !record.is_blank());
            Outline { saved_at, chat: record.map(|record| (record.title(), record.presence())) }
        });
        let is_newest = found.get(&session_id).is_none_or(|other| other.updated_at < Some(saved_at));
        if let Some((title, doing)) = outline.chat.clone().filter(|_| is_newest) {
            let window = windows.iter().find(|window| owns(window, &file));
            let presence = match window {
                Some(window) if window.was_open_at(Some(saved_at)) => doing,
                Some(_) => Presence::Idle,
                None => Presence::Closed,
            };
            let cwd = window.and_then(|it| it.state.workspace_folders.first().cloned()).or_else(|| workspace_of(&file));
            let chat = Found {
                session_id,
                title: title.map(Title::Private),
                cwd,
                presence,
                updated_at: Some(saved_at),
                earlier_ids: vec![],
            };
            found.insert(chat.session_id.clone(), chat);
        }
        new.insert(file, outline);
    }
    if new != old {
        files::write_json(&cache, &new).ok();
    }
    found.into_values().collect()
}

/// A desktop build names the workspace beside its chats.
fn workspace_of(file: &Path) -> Option<PathBuf> {
    let about: Value = files::read_json(&file.parent()?.with_file_name("workspace.json"))?;
    files::path_of_uri(about["folder"].as_str()?)
}

fn callers(host: &Host) -> PathBuf {
    host.runtime_folder().join("callers")
}

/// A new chat can call our tools before the editor has saved it, and the call is proof that it exists.
pub(super) fn note_caller(host: &Host, session_id: &str) {
    os::overwrite(&callers(host).join(session_id), b"").ok();
}

pub(super) fn has_just_called(host: &Host, session_id: &str) -> bool {
    unsaved(host).iter().any(|chat| chat.session_id == session_id)
}

fn unsaved(host: &Host) -> Vec<Found> {
    let recent = |session_id: String| {
        let note = callers(host).join(&session_id);
        if time::since(time::modified(&note)?) > SAVED_WITHIN {
            fs_err::remove_file(note).ok();
            return None;
        }
        Some(Found { presence: Presence::Busy, ..kit::bare_chat(session_id) })
    };
    os::list(&callers(host))
        .unwrap_or_default()
        .into_iter()
        .filter(|it| !it.starts_with('.'))
        .filter_map(recent)
        .collect()
}
