//! Our own record of which chat each open window shows and has shown, for vendors that do not record it.

use std::path::PathBuf;

use axiowl_core::{
    Result,
    os::{self, Process},
    provider::{Host, Presence},
    time,
};
use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::files;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Window {
    pub process: Process,
    pub session_id: String,
    /// The ids that this chat had before `/clear` or `/new`, newest first.
    pub earlier: Vec<String>,
    pub presence: Presence,
    pub cwd: Option<PathBuf>,
}

const MOST_EARLIER: usize = 16;

pub(super) fn folder(host: &Host) -> PathBuf {
    host.profile_folder().join("windows")
}

fn path(host: &Host, process: Process) -> PathBuf {
    folder(host).join(format!("{}-{}", process.id, process.started))
}

/// Records what a window shows, and returns the updated record. If the session id has changed, `continues` says whether
/// this is the same chat under a new id, rather than another chat that the user switched to.
pub(crate) fn note(host: &Host, mut window: Window, continues: bool) -> Result<Window> {
    let path = path(host, window.process);
    let before: Option<Window> = files::read_json(&path);
    match before.clone() {
        Some(before) if before.session_id == window.session_id => window.earlier = before.earlier,
        Some(before) if continues => {
            window.earlier = [before.session_id].into_iter().chain(before.earlier).take(MOST_EARLIER).collect()
        }
        _ => {}
    }
    if before.as_ref() != Some(&window) {
        files::write_json(&path, &window)?;
    }
    Ok(window)
}

/// When a window's record last changed.
pub(crate) fn noted_at(host: &Host, process: Process) -> Option<Timestamp> {
    time::modified(&path(host, process))
}

/// The windows whose process still runs. The others' records are removed.
pub(crate) fn open(host: &Host) -> Vec<Window> {
    let mut open = vec![];
    // A record that is still being written has a hidden name, and must be neither read nor removed.
    let names = os::list(&folder(host)).unwrap_or_default();
    for path in names.iter().filter(|name| !name.starts_with('.')).map(|name| folder(host).join(name)) {
        match files::read_json::<Window>(&path) {
            Some(window) if window.process.is_running() => open.push(window),
            Some(_) => drop(fs_err::remove_file(path)),
            None => {}
        }
    }
    open
}
