//! Our extension in VS Code and the editors built on it: installing it, and talking to each window that runs it.

mod vsix;
mod window;

use std::{path::PathBuf, time::Duration};

use axiowl_core::{os::Signs, provider::Host, text, time};
use serde_json::json;
pub(crate) use vsix::install_steps;
pub(crate) use window::{Answer, Window, windows};

/// The timeout for a command that a window can answer at once.
const QUICK_COMMAND_TIMEOUT: Duration = Duration::from_secs(5);

/// The folder in which each window registers its bridge. It is outside the providers' folders, since one extension
/// serves several of them.
fn folder(host: &Host) -> PathBuf {
    host.environment().root.join("runtime").join("editors")
}

/// The signs that a window has opened, changed or closed.
pub(crate) fn signs(host: &Host) -> Signs {
    let windows = super::bridge::all_in(&folder(host)).into_iter().map(|bridge| bridge.process_id);
    Signs::default().with_paths([folder(host)]).with_processes(windows)
}

/// Tells the user of the editor with this URI scheme that a message waits for the chat `name`, and offers a button that
/// runs the editor's `command` on `argument`. Returns whether a window accepted the notice.
///
/// The extension allows only commands that open a chat, and shows no second notice for an `argument` while the first is
/// unanswered.
pub(crate) fn offer_to_open(host: &Host, scheme: &str, name: &str, command: &str, argument: &str) -> bool {
    let notice = json!({"do": "notice", "name": text::excerpt(name, 80), "command": command, "argument": argument});
    let accepts_notice = |window: &Window| {
        let answer = window.ask(&notice, time::deadline(QUICK_COMMAND_TIMEOUT));
        matches!(answer, Answer::Given(answer) if answer["outcome"] == "shown")
    };
    windows(host).iter().filter(|window| window.state.scheme == scheme).any(accepts_notice)
}
