//! Finds out which window loaded a thread. Codex can tell only while it holds the thread, so we save what we have seen.

use std::{
    collections::{HashMap, HashSet},
    path::PathBuf,
    time::Duration,
};

use axiowl_core::{
    Result,
    os::{self, Process, processes},
    provider::Host,
    time,
};
use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use serde_json::json;

use super::{
    home::{Home, thread_id},
    rollout,
    server::{DAEMON_TIMEOUT, Server},
};
use crate::kit::files;

/// How long Codex may take to load a thread.
pub(super) const LONGEST_LOAD: Duration = Duration::from_secs(5);

#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub(super) enum Window {
    /// A window that uses the daemon, identified by the address of the tool server that it gives its threads. We only
    /// compare the address, and never connect to it.
    InDaemon(String),
    /// A window that runs without the daemon, and so holds its threads in its own process.
    Process(Process),
}

/// A thread that we have seen loaded.
#[derive(Serialize, Deserialize)]
pub(super) struct Loaded {
    pub id: String,
    /// `None` for a subagent, a side chat, and a thread that no terminal window loaded.
    pub window: Option<Window>,
    pub since: Timestamp,
    pub is_fork: bool,
}

fn folder(host: &Host) -> PathBuf {
    host.profile_folder().join("loaded")
}

/// The threads that are `held`, and those that were held at an earlier call. A thread that is still loading may be
/// missing.
pub(super) fn loaded(host: &Host, held: &HashSet<String>) -> Result<Vec<Loaded>> {
    let home = Home::of(host);
    let folder = folder(host);
    let read = |name: String| files::read_json::<Loaded>(&folder.join(thread_id(&name).ok()?));
    let mut loaded: Vec<Loaded> = os::list(&folder)?.into_iter().filter_map(read).collect();
    let unseen: Vec<(&String, Timestamp)> = held
        .iter()
        .filter_map(|id| Some((id, home.held_since(id)?)))
        .filter(|(id, since)| !loaded.iter().any(|it| it.id == **id && it.since == *since))
        .collect();
    if unseen.is_empty() {
        return Ok(loaded);
    }
    let mut daemon = Server::daemon(host, time::deadline(DAEMON_TIMEOUT));
    let holders = windows_by_lock(&home);
    for (id, since) in unseen {
        let seen = match holders.get(id) {
            Some(process) => in_process(&home, id, *process),
            None => daemon.as_mut().and_then(|daemon| in_daemon(daemon, id)),
        };
        loaded.retain(|it| it.id != *id);
        if seen.is_some() || time::since(since) > LONGEST_LOAD {
            let (window, is_fork) = seen.unzip();
            let thread = Loaded { id: id.clone(), window, since, is_fork: is_fork == Some(true) };
            files::write_json(&folder.join(id), &thread)?;
            loaded.push(thread);
        }
    }
    Ok(loaded)
}

pub(super) fn forget_all_but(host: &Host, held: &HashSet<String>) -> Result<()> {
    for name in os::list(&folder(host))?.iter().filter(|name| thread_id(name).is_ok() && !held.contains(*name)) {
        fs_err::remove_file(folder(host).join(name)).ok();
    }
    Ok(())
}

/// The window of a thread that `process` holds, and whether the thread is a fork. `None` unless it is a user's chat.
fn in_process(home: &Home, id: &str, process: u32) -> Option<(Window, bool)> {
    let origin = home.rollout(id).ok()?.as_deref().and_then(rollout::origin);
    let window = Window::Process(Process::with_id(process)?);
    origin.is_none_or(|it| it.is_users).then_some((window, origin.is_some_and(|it| it.is_fork)))
}

/// The window of a thread that the daemon holds, and whether the thread is a fork. `None` unless it is a user's chat.
fn in_daemon(daemon: &mut Server, id: &str) -> Option<(Window, bool)> {
    let thread = daemon.thread(id).ok().filter(|it| it.is_loaded() && it.thread_source.as_deref() == Some("user"))?;
    let query = json!({"threadId": id, "serverName": "codex_tui", "detail": "toolsAndAuthOnly"});
    let servers = daemon.call("mcpServerStatus/list", query).ok()?;
    let server = servers["data"].as_array()?.iter().find(|server| server["name"] == "codex_tui")?;
    Some((Window::InDaemon(server["httpOrigin"].as_str()?.into()), thread.forked_from_id.is_some()))
}

/// Maps each thread whose lock file a window's own process has open to the id of that process.
fn windows_by_lock(home: &Home) -> HashMap<String, u32> {
    let is_server = |word: &String| word == "app-server" || word == "mcp-server" || word == "exec";
    let is_window = |it: &processes::Running| it.name.starts_with("codex") && !it.command_line.iter().any(is_server);
    let threads_of = |id| {
        let files = processes::files_of(id).into_iter().flatten();
        files.filter_map(move |path| Some((home.thread_locked_by(&path)?, id)))
    };
    processes::all().into_iter().filter(is_window).flat_map(|window| threads_of(window.id)).collect()
}
