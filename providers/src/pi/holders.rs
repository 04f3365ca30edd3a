//! Which running Pi has a session.

use std::path::{Path, PathBuf};

use axiowl_core::provider::{Host, Presence};
use serde::Deserialize;

use crate::kit::{
    bridge::{self, Bridge},
    processes,
};

/// `state` in extension.mjs.
#[derive(Deserialize)]
pub(super) struct State {
    /// Its session, then the ids that this chat had before `/new`.
    pub shown: Vec<String>,
    pub folder: PathBuf,
    pub presence: Presence,
    /// It has no window, and exits when its turn ends.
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

/// A Pi in this folder that has not announced itself, and so may have any of its sessions. Only Linux tells.
pub(super) fn stranger(host: &Host, folder: &Path) -> Option<u32> {
    let known: Vec<u32> = all(host).iter().map(|holder| holder.bridge.process_id).collect();
    let is_here = |id: &u32| {
        processes::name(*id).is_some_and(|name| name == "pi") && processes::cwd(*id).as_deref() == Some(folder)
    };
    processes::ids().filter(|id| !known.contains(id)).find(is_here)
}
