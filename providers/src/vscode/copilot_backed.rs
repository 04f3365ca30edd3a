//! Copilot CLI sessions that VS Code's Copilot extension hosts. Copilot keeps their records.

use std::time::Instant;

use axiowl_core::{
    Error, Reason, Result,
    provider::{Delivery, Found, Host, Presence, Undelivered},
};
use serde_json::json;

use super::{bridge, editors};
use crate::{
    copilot::InEditor,
    kit::{editor::Window, errors::busy},
};

/// The window whose workspace contains the chat's folder.
fn owner<'a>(windows: &'a [Window], chat: &Found) -> Option<&'a Window> {
    let cwd = chat.cwd.as_ref()?;
    windows.iter().find(|window| window.state.workspace_folders.iter().any(|folder| cwd.starts_with(folder)))
}

fn presence(window: Option<&Window>, chat: &Found) -> Presence {
    editors::presence(window, chat.updated_at, chat.presence)
}

pub(super) fn presence_of(host: &Host, session_id: &str) -> Option<Presence> {
    let chat = InEditor::with_id(host, session_id).ok()?.found();
    Some(presence(owner(&editors::windows(host), &chat), &chat))
}

pub(super) fn sessions(host: &Host) -> Result<Vec<Found>> {
    let windows = editors::windows(host);
    let chats = InEditor::all(host)?.into_iter().map(|session| session.found());
    Ok(chats.map(|chat| Found { presence: presence(owner(&windows, &chat), &chat), ..chat }).collect())
}

pub(super) fn deliver(host: &Host, delivery: &Delivery) -> Result<(), Undelivered> {
    let session = InEditor::with_id(host, &delivery.chat.session_id)?;
    let chat = session.found();
    let windows = editors::windows(host);
    if chat.updated_at.is_none() {
        let gone = Error::new(Reason::StaleTarget, "Copilot has no such session; it may have been deleted");
        return Err(Undelivered::Rejected(gone.hint("`axiowl list agents` shows the chats that it has")));
    }
    if session.is_in_agent_host() {
        let why =
            Error::new(Reason::Unsupported, "this session runs in VS Code's agent host, which AxiOwl cannot reach");
        return Err(Undelivered::Rejected(
            why.hint("use a chat of the kind Local; `axiowl doctor` names any setting against that"),
        ));
    }
    if session.is_in_a_terminal(host) {
        return Err(busy("the session is open in Copilot CLI, and two writers would corrupt it"));
    }
    let window = owner(&windows, &chat).ok_or_else(|| bridge::no_window(chat.cwd.as_deref()))?;
    // The editor would silently drop a prompt for a busy session.
    match presence(Some(window), &chat) {
        Presence::Busy => return Err(busy("the chat is working")),
        Presence::Waiting => return Err(bridge::awaits_approval()),
        _ => {}
    }

    let mut command = json!({"do": "copilot", "resource": format!("copilotcli:/{}", chat.session_id)});
    bridge::check(window, &command, delivery.accept_by)?;
    let mut turn = session.upcoming_turn(delivery.id);
    let mut is_accepted = false;
    delivery.claim()?;
    command["prompt"] = json!(delivery.text);
    bridge::ask(window, &command, delivery.accept_by)?;
    let mut waiter = host.waiter(&delivery.chat);
    let deadline = |is_accepted| if is_accepted { delivery.finish_by } else { delivery.accept_by };
    while Instant::now() < deadline(is_accepted) {
        let is_open = window.is_open();
        if turn.is_recorded()? && !is_accepted {
            is_accepted = true;
            delivery.accepted("bridge");
        }
        if let Some(ending) = turn.ending.take() {
            return ending.map_err(Undelivered::Rejected);
        }
        if !is_open {
            break;
        }
        waiter.wait(deadline(is_accepted));
    }
    Err(bridge::unseen())
}
