//! Finds the running Pi that has a session open.

use std::path::{Path, PathBuf};

use axiowl_core::{
    os::{self, processes},
    provider::{Host, Presence},
};
use serde::Deserialize;

use crate::kit::bridge::{self, Bridge};

/// What our extension announces about its process: `state` in extension.mjs.
#[derive(Deserialize)]
pub(super) struct State {
    /// The id of the open session, followed by the ids that the chat had before `/new`.
    pub shown: Vec<String>,
    pub folder: PathBuf,
    pub presence: Presence,
    /// The process has no window, and exits when its turn ends.
    pub one_turn: bool,
}

pub(super) struct Holder {
    pub bridge: Bridge,
    pub state: State,
}

pub(super) fn all(host: &Host) -> Vec<Holder> {
    bridge::all(host).into_iter().filter_map(|bridge| Some(Holder { state: bridge.state()?, bridge })).collect()
}

pub(super) fn of(host: &Host, session_id: &str) -> Option<Holder> {
    all(host).into_iter().find(|holder| holder.state.shown.first().is_some_and(|id| id == session_id))
}

/// The id of a Pi process in this folder that has not announced itself, and so may have any of the folder's sessions
/// open.
pub(super) fn unannounced_in(host: &Host, folder: &Path) -> Option<u32> {
    let known: Vec<u32> = all(host).iter().map(|holder| holder.bridge.process_id).collect();
    // Pi sets its process title, which Linux shows as the name and macOS as the command line.
    let is_pi = |it: &processes::Running| it.name == "pi" || it.command_line.first().is_some_and(|word| word == "pi");
    let mut unknown = processes::all().into_iter().filter(is_pi).map(|it| it.id).filter(|id| !known.contains(id));
    unknown.find(|id| processes::cwd(*id).is_some_and(|cwd| os::is_same_path(&cwd, folder)))
}
