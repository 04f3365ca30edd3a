//! One editor window: the state that it announces, and its answers to commands. `extension/main.js` is the other end.

use std::{
    cmp::Reverse,
    path::PathBuf,
    time::{Duration, Instant},
};

use axiowl_core::{os::Process, provider::Host, time};
use jiff::Timestamp;
use serde::Deserialize;
use serde_json::{Value, json};

use crate::kit::bridge::{self, Bridge};

/// A window renews its state twice a minute. A state older than this was left by a closed window whose process id has
/// been reused.
const STATE_LIFETIME: Duration = Duration::from_mins(2);

/// What `describe` in `main.js` announces.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct State {
    /// The editor's URI scheme.
    pub scheme: String,
    pub editor: String,
    pub version: String,
    /// The editor's `User` folder.
    pub user_folder: PathBuf,
    /// Holds the chats that this window can open.
    pub chat_folder: PathBuf,
    pub workspace_folders: Vec<PathBuf>,
    /// The settings that make the window's new chats run in the agent host, each with its value.
    pub agent_host_settings: Vec<(String, bool)>,
    opened_at: Timestamp,
    focused_at: Timestamp,
    renewed_at: Timestamp,
}

pub(crate) struct Window {
    pub state: State,
    bridge: Bridge,
}

pub(crate) enum Answer {
    Given(Value),
    /// The command never reached the window, so it is safe to send again.
    NotTaken,
    /// The window was sent the command, and may have carried it out.
    Lost,
}

/// The open windows, the most recently focused first.
pub(crate) fn windows(host: &Host) -> Vec<Window> {
    let bridges = bridge::all_in(&super::folder(host)).into_iter();
    let mut open: Vec<_> = bridges.filter_map(|bridge| Some(Window { state: bridge.state()?, bridge })).collect();
    open.retain(|window| time::since(window.state.renewed_at) < STATE_LIFETIME);
    open.sort_by_key(|window| Reverse(window.state.focused_at));
    open
}

impl Window {
    /// Whether the window was already open at `time`. If a file is older than the window, any turn that it shows as
    /// running has ended with an earlier window.
    pub(crate) fn was_open_at(&self, time: Option<Timestamp>) -> bool {
        time >= Some(self.state.opened_at)
    }

    pub(crate) fn is_open(&self) -> bool {
        self.bridge.state::<State>().is_some() && Process::with_id(self.bridge.process_id).is_some()
    }

    /// Sends a command and waits for the answer. After `deadline`, the window starts nothing that cannot be undone.
    pub(crate) fn ask(&self, command: &Value, deadline: Instant) -> Answer {
        let expires = time::after(time::now(), time::left(deadline)).as_millisecond();
        let Ok(connection) = self.bridge.connect(deadline) else { return Answer::NotTaken };
        connection.ask(&json!({"expires": expires, "command": command})).map_or(Answer::Lost, Answer::Given)
    }
}
