//! Our extension in VS Code and the editors built on it: installing it, and talking to each window that runs it.

mod vsix;
mod window;

use std::{path::PathBuf, time::Duration};

use axiowl_core::{provider::Host, text, time};
use serde_json::json;
pub(crate) use vsix::{install_steps, install_steps_with};
pub(crate) use window::{Answer, Window, windows};

/// How long a window gets for a command that waits for nothing.
pub(crate) const PROMPTLY: Duration = Duration::from_secs(5);

/// Holds each window's bridge. It is no provider's own, since one extension serves several.
fn folder(host: &Host) -> PathBuf {
    host.environment().root.join("runtime").join("editors")
}

/// Tells the user of the editor with this URI scheme that a message waits for the chat `name`, and offers a button that
/// runs the editor's `command` on `argument`. The extension allows only commands that open a chat, and shows no second
/// notice for one `argument` while the first is unanswered. Returns whether a window took it.
pub(crate) fn offer_to_open(host: &Host, scheme: &str, name: &str, command: &str, argument: &str) -> bool {
    let notice = json!({"do": "notice", "name": text::excerpt(name, 80), "command": command, "argument": argument});
    let takes_it = |window: &Window| matches!(window.ask(&notice, time::deadline(PROMPTLY)), Answer::Given(it) if it["outcome"] == "shown");
    windows(host).iter().filter(|window| window.state.scheme == scheme).any(takes_it)
}
