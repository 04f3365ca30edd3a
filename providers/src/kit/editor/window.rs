//! One editor window: what it says of itself, and its answers to commands. `extension/main.js` is the other end.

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

/// A window renews its state twice a minute. An older one is a dead window's, whose process id another has now.
const FRESH: Duration = Duration::from_mins(2);

/// `describe` in main.js.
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
    /// The settings that make its new chats the agent host's, each with its value.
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
    /// The window never had the command, and never will.
    NotTaken,
    /// The window was sent the command, and may have carried it out.
    Lost,
}

/// The open windows, the last one used first.
pub(crate) fn windows(host: &Host) -> Vec<Window> {
    let bridges = bridge::all_in(&super::folder(host)).into_iter();
    let mut open: Vec<_> = bridges.filter_map(|bridge| Some(Window { state: bridge.state()?, bridge })).collect();
    open.retain(|window| time::since(window.state.renewed_at) < FRESH);
    open.sort_by_key(|window| Reverse(window.state.focused_at));
    open
}

impl Window {
    /// Whether a file that was saved then can tell of a turn that still runs. An older turn ended with its window.
    pub(crate) fn was_open_at(&self, time: Option<Timestamp>) -> bool {
        time >= Some(self.state.opened_at)
    }

    pub(crate) fn is_open(&self) -> bool {
        self.bridge.state::<State>().is_some() && Process::with_id(self.bridge.process_id).is_some()
    }

    /// The window starts nothing that cannot be taken back after `deadline`.
    pub(crate) fn ask(&self, command: &Value, deadline: Instant) -> Answer {
        let expires = time::after(time::now(), time::left(deadline)).as_millisecond();
        let Ok(connection) = self.bridge.connect(deadline) else { return Answer::NotTaken };
        connection.ask(&json!({"expires": expires, "command": command})).map_or(Answer::Lost, Answer::Given)
    }
}
