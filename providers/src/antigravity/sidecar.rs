//! Waking a chat of the app. Only a sidecar, a process that the app itself starts, may run `agentapi send-message`.
//!
//! That command takes its text as an argument, which other users can read and a Windows batch file truncates. So we
//! send a fixed prompt that only starts a turn, and our hook then hands the mail over.

use std::{path::PathBuf, process::Command, time::Duration};

use axiowl_core::{
    Error, MessageId, Reason, Result,
    os::{self, Process, Signal},
    provider::{Host, Presence, Undelivered},
    text, time,
};

use super::{
    holders::Seen,
    home::{self, Conversation},
};
use crate::kit::{
    errors::{busy, held},
    program,
};

/// The sidecar runs as `axiowl hook antigravity sidecar`.
pub(super) const EVENT: &str = "sidecar";
/// The fixed prompt that starts a turn.
pub(super) const WAKE_PROMPT: &str = "AxiOwl has mail for this chat. If none follows, do nothing.";
/// How often the sidecar checks whether the app has died or AxiOwl has been uninstalled.
const POLL_INTERVAL: Duration = Duration::from_secs(30);

pub(super) fn manifest(host: &Host) -> PathBuf {
    home::config(host).join("sidecars/axiowl/sidecar.json")
}

/// An empty file here, named after a chat, asks the sidecar to wake it.
fn requests(host: &Host) -> PathBuf {
    host.runtime_folder().join("wake")
}

/// The file with the id of the message for which a chat was last woken. If waking failed, the cause follows the id.
fn last_wake(host: &Host, chat: &str) -> PathBuf {
    host.runtime_folder().join("woken").join(chat)
}

/// The sidecar writes this file as it starts, so that mail which waits for it is tried again.
fn started(host: &Host) -> PathBuf {
    host.runtime_folder().join("sidecar-started")
}

/// The files whose change may let the chat be woken, or show that waking it has failed.
pub(super) fn files(host: &Host, conversation: &Conversation) -> [PathBuf; 2] {
    [started(host), last_wake(host, &conversation.id)]
}

pub(super) fn is_running(host: &Host) -> bool {
    host.ring(Signal::Probe)
}

/// Whether the sidecar may wake this chat: only if its latest transcript is the app's. The IDE runs no sidecars, and
/// the app must not write to its old copy of a chat that went on elsewhere.
pub(super) fn reaches(host: &Host, conversation: &Conversation) -> bool {
    let app = host.environment().home.join(home::APP);
    conversation.transcripts().last().is_some_and(|latest| latest.starts_with(app))
}

/// Asks the sidecar to wake the chat, once for each message, and returns why the message still waits. It is our hook
/// that claims the message, once the turn begins.
pub(super) fn wake(host: &Host, conversation: &Conversation, id: MessageId) -> Undelivered {
    let waking = || busy("Antigravity was asked to wake the chat");
    let last_wake = last_wake(host, &conversation.id);
    let recorded = fs_err::read_to_string(&last_wake).unwrap_or_default();
    let is_recent = time::modified(&last_wake).is_some_and(|at| time::since(at) < host.limits().acceptance);
    match recorded.strip_prefix(&id.to_string()) {
        Some("") if is_recent => waking(),
        Some("") => held(
            "Antigravity was asked to wake the chat, and no hook of AxiOwl has run there",
            "run `axiowl doctor`, restart Antigravity, and type anything in that chat",
        ),
        Some(failure) => held(&format!("the chat could not be woken: {failure}"), "type anything in that chat"),
        None if Seen::load(host, conversation).presence(conversation) == Presence::Busy => {
            held("the chat is in a turn", "it gets the message at the turn's next step")
        }
        None if !reaches(host, conversation) => {
            held("only chats of the Antigravity app can be woken", "type anything in that chat")
        }
        None if !is_running(host) => held(
            "AxiOwl's sidecar does not run in the Antigravity app",
            "start or restart the app, or type anything in that chat",
        ),
        None => {
            let asked = os::overwrite(&last_wake, id.to_string().as_bytes())
                .and_then(|()| os::overwrite(&requests(host).join(&conversation.id), b""));
            host.ring(Signal::Wake);
            asked.map_or_else(Undelivered::from, |()| waking())
        }
    }
}

/// Called once a hook has taken the chat's mail, so that the same message can wake the chat again after `axiowl retry`.
pub(super) fn clear_last_wake(host: &Host, conversation: &Conversation) {
    fs_err::remove_file(last_wake(host, &conversation.id)).ok();
}

/// The sidecar's main loop. It wakes chats on request, until the app ends or our manifest is removed.
pub(super) fn serve(host: &Host) -> Result<()> {
    let listener = host.listen()?;
    os::overwrite(&started(host), b"")?;
    let app = Process::ancestors().next();
    while app.is_none_or(Process::is_running) && manifest(host).exists() {
        for chat in os::list(&requests(host))?.iter().filter_map(|name| home::checked_id(name)) {
            // Only one process can remove the request's file, so removing it claims the request.
            if fs_err::remove_file(requests(host).join(&chat)).is_ok()
                && let Err(error) = send(host, &chat)
            {
                let last_wake = last_wake(host, &chat);
                let with_cause = fs_err::read_to_string(&last_wake).unwrap_or_default() + &error.detail;
                os::overwrite(&last_wake, with_cause.as_bytes())?;
            }
        }
        listener.wait(POLL_INTERVAL);
    }
    Ok(())
}

fn send(host: &Host, chat: &str) -> Result<()> {
    let failure = |cause: String| Error::new(Reason::ProviderUnavailable, cause);
    // Search the PATH that the app gave us, not the one that `install` recorded: an unrelated program has the same
    // name.
    let mut folders = host.environment().variable("PATH").into_iter().flat_map(std::env::split_paths);
    let agentapi = folders.find_map(|folder| host.find(&folder.join("agentapi")));
    let agentapi = agentapi.ok_or_else(|| failure("the app gave its sidecar no `agentapi`".into()))?;
    // `host.command` is not used, since it would drop the variables that tell `agentapi` where the app is.
    let said = program::run(host, Command::new(agentapi).args(["send-message", chat, WAKE_PROMPT]))?;
    match said.success {
        true => Ok(()),
        false => Err(failure(format!("`agentapi` failed ({})", text::excerpt(&(said.stderr + &said.stdout), 300)))),
    }
}
