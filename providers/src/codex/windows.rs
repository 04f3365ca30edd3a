//! Which window loaded a thread. Codex records it nowhere, and keeps a thread for a minute after its window has left it.

use std::{collections::HashMap, path::PathBuf};

use axiowl_core::{provider::Host, time};
use jiff::Timestamp;
use serde_json::json;

use super::{
    home::Home,
    rollout,
    server::{DAEMON_PATIENCE, Server},
};
use crate::kit::processes;

#[derive(Clone, PartialEq)]
pub(super) enum Window {
    /// Each window gives the daemon's threads a tool server of its own. This is its address, which we only compare.
    InDaemon(String),
    /// Without the daemon, its own process holds its threads.
    Process(u32),
}

/// A thread that a window has loaded, other than a subagent or a side chat.
pub(super) struct Loaded {
    pub id: String,
    pub window: Window,
    pub since: Timestamp,
    pub is_fork: bool,
    pub rollout: Option<PathBuf>,
}

pub(super) fn loaded<'a>(host: &Host, held: impl Iterator<Item = &'a String>) -> Vec<Loaded> {
    let home = Home::of(host);
    let mut daemon = Server::daemon(host, time::deadline(DAEMON_PATIENCE));
    let holders = windows_by_lock(&home);
    let describe = |id: &String| {
        let since = home.held_since(id)?;
        let Some(process) = holders.get(id) else { return in_daemon(daemon.as_mut()?, id, since) };
        let rollout = home.rollout(id).ok()?;
        let origin = rollout.as_deref().and_then(rollout::origin);
        let is_fork = origin.is_some_and(|it| it.is_fork);
        let loaded = Loaded { id: id.clone(), window: Window::Process(*process), since, is_fork, rollout };
        origin.is_none_or(|it| it.is_users).then_some(loaded)
    };
    held.filter_map(describe).collect()
}

fn in_daemon(daemon: &mut Server, id: &str, since: Timestamp) -> Option<Loaded> {
    let thread = daemon.thread(id).ok().filter(|it| it.is_loaded() && it.thread_source.as_deref() == Some("user"))?;
    let query = json!({"threadId": id, "serverName": "codex_tui", "detail": "toolsAndAuthOnly"});
    let servers = daemon.call("mcpServerStatus/list", query).ok()?;
    let server = servers["data"].as_array()?.iter().find(|server| server["name"] == "codex_tui")?;
    let window = Window::InDaemon(server["httpOrigin"].as_str()?.into());
    let rollout = thread.path.filter(|path| path.exists());
    Some(Loaded { id: id.into(), window, since, is_fork: thread.forked_from_id.is_some(), rollout })
}

/// The threads whose lock a window's own process has open, each with that process.
fn windows_by_lock(home: &Home) -> HashMap<String, u32> {
    let is_server = |word: &String| word == "app-server" || word == "mcp-server" || word == "exec";
    let windows = processes::ids()
        .filter(|id| processes::name(*id).is_some_and(|name| name.starts_with("codex")))
        .filter(|id| processes::command_line(*id).is_some_and(|words| !words.iter().any(is_server)));
    let threads_of = |id| processes::files_of(id).filter_map(move |path| Some((home.thread_locked_by(&path)?, id)));
    windows.flat_map(threads_of).collect()
}
