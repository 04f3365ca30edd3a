//! What the extension's answers mean for a message.

use std::{path::Path, time::Instant};

use axiowl_core::{Error, Reason, provider::Undelivered};
use serde_json::Value;

use super::editors::{self, OLDEST};
use crate::kit::{
    editor::{Answer, Window},
    errors::{self, busy},
};

/// How far a command got.
#[derive(PartialEq)]
pub(super) enum Done {
    /// The chat could take a prompt now. Nothing was submitted.
    Ready,
    /// The prompt may be in the chat. Only the chat's record can tell.
    Submitted,
    /// The window saw the prompt among the chat's requests.
    Recorded,
}

pub(super) fn held(cause: &str, remedy: &str) -> Undelivered {
    errors::held(cause, &format!("{remedy}, and the message goes in"))
}

pub(super) fn awaits_approval() -> Undelivered {
    let why = Error::new(Reason::AwaitingApproval, "the chat waits for its user to approve or answer something");
    Undelivered::Hold(why.hint("answer in its window; the message goes in when that turn ends"))
}

pub(super) fn no_window(folder: Option<&Path>) -> Undelivered {
    let place = folder.map_or("the chat's workspace".into(), |folder| folder.display().to_string());
    errors::held(
        &format!("no VS Code window with AxiOwl's extension has {place} open"),
        "open it, and the message goes in; `axiowl doctor` checks the set-up",
    )
}

/// Sends a command to the window. An error guarantees that nothing was submitted.
pub(super) fn ask(window: &Window, command: &Value, deadline: Instant) -> Result<Done, Undelivered> {
    let answer = match window.ask(command, deadline) {
        Answer::Given(answer) => answer,
        Answer::NotTaken => return Err(busy("the chat's window does not answer")),
        Answer::Lost => return Ok(Done::Submitted),
    };
    Err(match answer["outcome"].as_str().unwrap_or_default() {
        "ready" => return Ok(Done::Ready),
        "recorded" => return Ok(Done::Recorded),
        "busy" => busy("the chat is working"),
        "late" => busy("the chat's window is slow to answer"),
        "writing" => busy("its user is writing in that window"),
        "elsewhere" => busy("the window did not show this very chat, so nothing was submitted"),
        "unsaved" => held(
            "its window has modified files, which VS Code would save with the prompt",
            "save them, or switch off `chat.saveBeforeSend`",
        ),
        "editing" => held(
            "the chat is on the screen with text in an input box, which may be an edit that a prompt would finish",
            "send or clear that text",
        ),
        "approval" => awaits_approval(),
        "unsupported" => {
            let editor = editors::name(window);
            let why = Error::new(Reason::Unsupported, format!("{editor} lacks a chat command that AxiOwl needs"));
            Undelivered::Retry(why.hint(format!("use 1.{OLDEST} or later, with its AI features on and signed in")))
        }
        // Any other answer, such as an error, may have come after the prompt went in.
        _ => return Ok(Done::Submitted),
    })
}

/// Sends a command that submits nothing, and fails unless the window says that the chat could take a prompt now.
pub(super) fn check(window: &Window, command: &Value, deadline: Instant) -> Result<(), Undelivered> {
    match ask(window, command, deadline)? {
        Done::Ready => Ok(()),
        _ => Err(busy("the chat's window could not say what the chat is doing")),
    }
}

pub(super) fn unseen() -> Undelivered {
    Error::new(Reason::Interrupted, "VS Code was given the message, and the chat's record does not show it")
        .hint("look for its id in that window's chats before you send it again")
        .into()
}
