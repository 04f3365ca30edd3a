//! Delivering to a native chat, and making one.

use std::{
    path::{Path, PathBuf},
    thread,
    time::{Duration, Instant},
};

use axiowl_core::{
    Error, Reason, Result,
    provider::{Access, Delivery, Host, NewChat, Presence, Undelivered},
    time,
};
use serde_json::json;

use super::{
    bridge::{self, Done},
    callers,
    discover::{self, SAVED_WITHIN},
    editors,
    record::Record,
};
use crate::kit::{editor::Window, errors::busy};

const METHOD: &str = "bridge";
/// The first release that keeps a draft. Older ones empty a chat's input box whenever a prompt is submitted.
const KEEPS_DRAFTS: u32 = 139;
/// How often `create` looks for the new chat's file.
const POLL_INTERVAL: Duration = Duration::from_millis(200);

pub(super) fn deliver(host: &Host, delivery: &Delivery) -> Result<(), Undelivered> {
    let session_id = &delivery.chat.session_id;
    // Opening an id that has no file would make a new chat.
    let Some(file) = discover::file_of(host, session_id) else {
        if callers::has_just_called(host, session_id) {
            return Err(busy("VS Code has not saved this new chat yet"));
        }
        let gone = Error::new(Reason::StaleTarget, "VS Code has no such chat; it may have been deleted");
        return Err(Undelivered::Rejected(gone.hint("`axiowl list agents` shows the chats that it has")));
    };
    let saved_at = time::modified(&file);
    let record = Record::read(&file)?;
    let window = editors::windows(host).into_iter().find(|window| discover::owns(window, &file));
    let window = window.ok_or_else(|| bridge::no_window(delivery.chat.cwd.as_deref()))?;
    if record.has_draft() && editors::release(&window) < KEEPS_DRAFTS {
        return Err(bridge::held("the chat has a draft, which this VS Code would erase", "send or clear the draft"));
    }

    let mut command = json!({
        "do": "check",
        "resource": format!("vscode-chat-session://local/{}", data_encoding::BASE64URL_NOPAD.encode(session_id.as_bytes())),
        "lastRequest": record.last_request_id(),
        "savedAt": saved_at.map(|time| time.as_millisecond()),
        "activity": match record.presence() {
            Presence::Busy if window.was_open_at(saved_at) => "busy",
            Presence::Waiting if window.was_open_at(saved_at) => "approval",
            _ => "idle",
        },
    });
    bridge::check(&window, &command, delivery.accept_by)?;
    delivery.claim()?;
    command["do"] = json!("deliver");
    command["text"] = json!(delivery.text);
    let done = bridge::ask(&window, &command, delivery.accept_by)?;
    follow(host, delivery, &window, &file, done == Done::Recorded)
}

/// Watches the chat's file until the message's turn has ended.
fn follow(
    host: &Host,
    delivery: &Delivery,
    window: &Window,
    file: &Path,
    is_recorded: bool,
) -> Result<(), Undelivered> {
    if is_recorded {
        delivery.accepted(METHOD);
    }
    let mut is_accepted = is_recorded;
    let mut read_at = None;
    let mut waiter = host.waiter(&delivery.chat);
    let mut deadline = time::deadline(SAVED_WITHIN).max(delivery.accept_by);
    while Instant::now() < deadline {
        // The window is checked before the file, since a window saves its chats as it closes.
        let is_open = window.is_open();
        let saved_at = time::modified(file);
        let has_changed = read_at != saved_at;
        read_at = saved_at;
        if has_changed
            && let Ok(record) = Record::read(file)
            && let Some(request) = record.request_of(delivery.id)
        {
            if !is_accepted {
                is_accepted = true;
                delivery.accepted(METHOD);
            }
            if let Some(ending) = request.ending() {
                return ending.map_err(Undelivered::Rejected);
            }
            deadline = delivery.finish_by;
        }
        if !is_open || saved_at.is_none() {
            break;
        }
        waiter.wait(deadline);
    }
    // If the message was already accepted, this error leaves its receipt unchanged.
    Err(bridge::unseen())
}

/// The chat's file or, until it has been saved, the folders in which that may appear.
pub(super) fn files(host: &Host, session_id: &str) -> Vec<PathBuf> {
    let folders = || editors::windows(host).into_iter().map(|window| window.state.chat_folder).collect();
    discover::file_of(host, session_id).map_or_else(folders, |file| vec![file])
}

pub(super) fn presence(host: &Host, session_id: &str) -> Option<Presence> {
    let file = discover::file_of(host, session_id)?;
    let window = editors::windows(host).into_iter().find(|window| discover::owns(window, &file));
    Some(editors::presence(window.as_ref(), time::modified(&file), Record::read(&file).ok()?.presence()))
}

pub(super) fn create(host: &Host, chat: &NewChat) -> Result<String> {
    if chat.model.is_some() || chat.access.is_some_and(|access| access != Access::Write) {
        return Err(Error::new(Reason::Unsupported, "a VS Code chat takes its model and permissions from its window")
            .hint("leave out the model, and ask for `write` access, which stands for the window's own rules"));
    }
    let has_folder = |window: &Window| window.state.workspace_folders.iter().any(|folder| chat.cwd.starts_with(folder));
    // The home folder is the default for `--cwd`, and means that any window will do.
    let fits = |window: &Window| chat.cwd == host.environment().home || has_folder(window);
    let window = editors::windows(host).into_iter().find(fits).ok_or_else(|| {
        let cause = format!("no VS Code window with AxiOwl's extension has {} open", chat.cwd.display());
        Error::new(Reason::ProviderUnavailable, cause).hint("open that folder in VS Code, or pass another with --cwd")
    })?;

    let before = discover::files_in(&window.state.chat_folder);
    let deadline = time::deadline(host.limits().acceptance);
    if let Err(Undelivered::Retry(error) | Undelivered::Hold(error)) =
        bridge::ask(&window, &json!({"do": "create", "title": chat.name}), deadline)
    {
        return Err(error);
    }
    let title = Some(chat.name.to_string());
    let is_it = |file: &Path| Record::read(file).is_ok_and(|it| it.last_request_id().is_none() && it.title() == title);
    while Instant::now() < deadline {
        let mut new = discover::files_in(&window.state.chat_folder).into_iter().filter(|it| !before.contains(it));
        if let Some((session_id, _)) = new.find(|(_, file)| is_it(file)) {
            return Ok(session_id);
        }
        thread::sleep(POLL_INTERVAL);
    }
    Err(Error::new(Reason::ProviderUnavailable, "VS Code did not save a new chat")
        .hint("see that its chat works, and that a new one is of the kind Local"))
}
