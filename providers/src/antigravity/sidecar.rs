//! Waking a chat of the app. Only a sidecar, a process that the app itself starts, may run `agentapi send-message`.
//!
//! That command takes its text as an argument, which others can read and a Windows batch file cuts. So it carries no
//! mail: it starts a turn, and our hook hands the mail over.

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
use crate::kit::program;

/// The sidecar runs as `axiowl hook antigravity sidecar`.
pub(super) const EVENT: &str = "sidecar";
pub(super) const CALL: &str = "AxiOwl has mail for this chat. If none follows, do nothing.";
/// How soon the sidecar notices that the app has died, or that it was uninstalled.
const LOOK: Duration = Duration::from_secs(30);

pub(super) fn manifest(host: &Host) -> PathBuf {
    home::config(host).join("sidecars/axiowl/sidecar.json")
}

/// An empty file here, named after a chat, asks the sidecar to wake it.
fn requests(host: &Host) -> PathBuf {
    host.runtime_folder().join("wake")
}

/// Holds the message for which a chat was last woken, and after it why that failed, if it did.
fn last_call(host: &Host, chat: &str) -> PathBuf {
    host.runtime_folder().join("woken").join(chat)
}

pub(super) fn is_running(host: &Host) -> bool {
    host.ring(Signal::Probe)
}

/// The IDE runs no sidecars, and the app must not be made to write to its copy of a chat that went on elsewhere.
pub(super) fn reaches(host: &Host, conversation: &Conversation) -> bool {
    let app = host.environment().home.join(home::APP);
    conversation.transcripts().last().is_some_and(|latest| latest.starts_with(app))
}

/// Has the chat woken, once for each message, and says why the message waits meanwhile. A hook will claim it.
pub(super) fn wake(host: &Host, conversation: &Conversation, id: MessageId) -> Undelivered {
    let hold = |cause: &str, hint: &str| Undelivered::Hold(Error::new(Reason::AwaitingNextTurn, cause).hint(hint));
    let waking = || Undelivered::Retry(Error::new(Reason::TargetBusy, "Antigravity was asked to wake the chat"));
    let call = last_call(host, &conversation.id);
    let recorded = fs_err::read_to_string(&call).unwrap_or_default();
    let is_recent = time::modified(&call).is_some_and(|at| time::since(at) < host.limits().acceptance);
    match recorded.strip_prefix(&id.to_string()) {
        Some("") if is_recent => waking(),
        Some("") => hold(
            "Antigravity was asked to wake the chat, and no hook of AxiOwl has run there",
            "run `axiowl doctor`, restart Antigravity, and type anything in that chat",
        ),
        Some(failure) => hold(&format!("the chat could not be woken: {failure}"), "type anything in that chat"),
        None if Seen::last(host, conversation).presence(conversation) == Presence::Busy => {
            hold("the chat is in a turn", "it gets the message at the turn's next step")
        }
        None if !reaches(host, conversation) => {
            hold("only chats of the Antigravity app can be woken", "type anything in that chat")
        }
        None if !is_running(host) => hold(
            "AxiOwl's sidecar does not run in the Antigravity app",
            "start or restart the app, or type anything in that chat",
        ),
        None => {
            let asked = os::overwrite(&call, id.to_string().as_bytes())
                .and_then(|()| os::overwrite(&requests(host).join(&conversation.id), b""));
            host.ring(Signal::Wake);
            asked.map_or_else(Undelivered::from, |()| waking())
        }
    }
}

/// A hook has taken the chat's mail. After `axiowl retry`, the same message may wake it again.
pub(super) fn forget(host: &Host, conversation: &Conversation) {
    fs_err::remove_file(last_call(host, &conversation.id)).ok();
}

/// The sidecar's whole life.
pub(super) fn serve(host: &Host) -> Result<()> {
    let (bell, app) = (host.listen()?, Process::ancestors().next());
    while app.is_none_or(Process::is_running) && manifest(host).exists() {
        for chat in os::list(&requests(host))?.iter().filter_map(|name| home::checked_id(name)) {
            // Taking the request away is what claims it.
            if fs_err::remove_file(requests(host).join(&chat)).is_ok()
                && let Err(error) = send(host, &chat)
            {
                let call = last_call(host, &chat);
                os::overwrite(&call, (fs_err::read_to_string(&call).unwrap_or_default() + &error.detail).as_bytes())?;
            }
        }
        bell.wait(LOOK);
    }
    Ok(())
}

fn send(host: &Host, chat: &str) -> Result<()> {
    let failure = |cause: String| Error::new(Reason::ProviderUnavailable, cause);
    // On the PATH that the app gave us, not the recorded one: an unrelated program has the same name.
    let mut folders = host.environment().variable("PATH").into_iter().flat_map(std::env::split_paths);
    let agentapi = folders.find_map(|folder| host.find(&folder.join("agentapi")));
    let agentapi = agentapi.ok_or_else(|| failure("the app gave its sidecar no `agentapi`".into()))?;
    // Not `host.command`, which would drop the variables that tell it where the app is.
    let said = program::run(host, Command::new(agentapi).args(["send-message", chat, CALL]))?;
    match said.success {
        true => Ok(()),
        false => Err(failure(format!("`agentapi` failed ({})", text::excerpt(&(said.stderr + &said.stdout), 300)))),
    }
}
