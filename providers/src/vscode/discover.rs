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

use super::{callers, editors, record::Record};
use crate::kit::{self, editor::Window, files};

/// The longest that a change takes to reach a chat's file. A desktop build saves its chats once a minute.
pub(super) const SAVED_WITHIN: Duration = Duration::from_secs(90);

/// What is kept of a file between runs, so that it is read again only when it has changed.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
struct Outline {
    saved_at: Timestamp,
    /// The chat's title, and what it was doing when saved. `None` for a file that is blank or in an unknown layout.
    chat: Option<(Option<String>, Presence)>,
}

impl Outline {
    fn read(file: &Path, saved_at: Timestamp) -> Self {
        let record = Record::read(file).ok().filter(|record| !record.is_blank());
        Self { saved_at, chat: record.map(|record| (record.title(), record.presence())) }
    }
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

/// The chat's newest file. There may be several, since the editor leaves a copy behind when a folder becomes a
/// workspace.
pub(super) fn file_of(host: &Host, session_id: &str) -> Option<PathBuf> {
    let name = format!("{}.jsonl", kit::uuid_session(session_id, "").ok()?);
    let copies = chat_folders(host, &editors::windows(host)).into_iter().map(|folder| folder.join(&name));
    copies.filter_map(|file| Some((time::modified(&file)?, file))).max().map(|(_, file)| file)
}

/// Whether this window can open the chat in `file`.
pub(super) fn owns(window: &Window, file: &Path) -> bool {
    // The paths are resolved before they are compared, since the editor writes a Windows drive letter in lower case.
    let real = |path: &Path| path.canonicalize().ok();
    real(&window.state.chat_folder).is_some_and(|folder| Some(folder) == file.parent().and_then(real))
}

pub(super) fn chats(host: &Host) -> Vec<Found> {
    let windows = editors::windows(host);
    let cache = host.profile_folder().join("outlines.json");
    let old: HashMap<PathBuf, Outline> = files::read_json(&cache).unwrap_or_default();
    let mut new = HashMap::new();
    let mut found: HashMap<String, Found> =
        callers::recent(host).into_iter().map(|it| (it.session_id.clone(), it)).collect();
    for (session_id, file) in chat_folders(host, &windows).iter().flat_map(|folder| files_in(folder)) {
        let Some(saved_at) = time::modified(&file) else { continue };
        let cached = old.get(&file).filter(|it| it.saved_at == saved_at).cloned();
        let outline = cached.unwrap_or_else(|| Outline::read(&file, saved_at));
        let is_newest = found.get(&session_id).is_none_or(|other| other.updated_at < Some(saved_at));
        if let Some((title, doing)) = outline.chat.clone().filter(|_| is_newest) {
            let window = windows.iter().find(|window| owns(window, &file));
            let presence = editors::presence(window, Some(saved_at), doing);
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

/// The chat's workspace folder, which a desktop build records in a file beside the folder of chats.
fn workspace_of(file: &Path) -> Option<PathBuf> {
    let about: Value = files::read_json(&file.parent()?.with_file_name("workspace.json"))?;
    files::path_of_uri(about["folder"].as_str()?)
}
