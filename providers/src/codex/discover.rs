//! Lists threads from Codex's files, without starting Codex.

use std::{
    collections::{BTreeMap, HashMap},
    path::Path,
};

use axiowl_core::{
    Result,
    provider::{Found, Host, Presence, Title},
    time,
};

use super::{
    about::Codex,
    home::{self, Home},
    moves::{self, Move, Stage},
    opening::Opening,
    rollout::{self, Turn},
    server::{DAEMON_TIMEOUT, Server, Thread},
};
use crate::kit::{
    self,
    summaries::{self, Transcript},
};

pub(super) fn threads(host: &Host, began_in: Codex) -> Result<Vec<Found>> {
    let home = Home::of(host);
    let held = home.held_threads()?;
    // The daemon is asked before the rollouts are listed, so that a thread whose first message comes in between is not
    // missed by both.
    let mut in_daemon = ask_daemon(host, held.iter());
    let mut names = home.names()?;
    let rollouts = summaries::scan::<Opening>(&host.profile_folder().join("rollouts.jsonl"), home.rollouts()?);

    let mut found = vec![];
    for (id, rollout) in latest_by_thread(rollouts) {
        let presence = match in_daemon.remove(&id) {
            _ if rollout.summary.internal || rollout.summary.by_app != (began_in == Codex::App) => continue,
            Some(thread) => thread.status.presence(),
            None if held.contains(&id) => presence_in(&rollout.path),
            None => Presence::Closed,
        };
        // The title is private, because Codex makes a name from the first prompt by itself and records it just like a
        // `/rename`.
        let title = names.remove(&id).or(rollout.summary.title).map(Title::Private);
        found.push(Found {
            session_id: id,
            title,
            cwd: rollout.summary.cwd,
            presence,
            updated_at: rollout.modified,
            earlier_ids: vec![],
        });
    }
    // The daemon's remaining threads belong to windows that have had no message yet, and so have no rollout.
    found.extend(in_daemon.into_iter().filter(|_| began_in == Codex::Cli).map(|(id, thread)| Found {
        title: names.remove(&id).map(Title::Chosen),
        cwd: Some(thread.cwd),
        presence: thread.status.presence(),
        ..kit::bare_chat(id)
    }));
    if began_in == Codex::Cli {
        // Moves are read last, so that a new thread is never listed without the move that explains it.
        let held = home.held_threads()?;
        moves::record_starts(host, &held)?;
        for chat_move in moves::list(host, None)? {
            apply_move(&mut found, chat_move);
        }
        moves::expire_records(host, &held)?;
    }
    Ok(found)
}

/// The latest of each thread's `rollouts`, which come oldest first. The title and the product are those of the first.
fn latest_by_thread(rollouts: Vec<Transcript<Opening>>) -> BTreeMap<String, Transcript<Opening>> {
    let mut threads = BTreeMap::<String, Transcript<Opening>>::new();
    for mut rollout in rollouts {
        // A rollout whose first line is not written yet is skipped, since nothing says which product began it.
        let Some(id) = home::thread_of(&rollout.path).filter(|_| rollout.summary.cwd.is_some()) else { continue };
        if let Some(earlier) = threads.remove(&id) {
            rollout.summary.title = earlier.summary.title;
            rollout.summary.by_app = earlier.summary.by_app;
        }
        threads.insert(id, rollout);
    }
    threads
}

/// Lists a chat's earlier ids on the thread that the chat is in now, so that its name and mail follow it there.
fn apply_move(found: &mut Vec<Found>, Move { to, from, stage }: Move) {
    let (current_id, earlier_ids) = match stage {
        Stage::OutOfReach => return,
        Stage::Undone => {
            found.retain(|chat| chat.session_id != to);
            (from.last().cloned(), vec![to])
        }
        Stage::Empty if !found.iter().any(|chat| chat.session_id == to) => return,
        Stage::Empty => {
            // The earlier threads are not listed yet. With a registry row of its own, one could not get the name back
            // if the move is undone.
            found.retain(|chat| !from.contains(&chat.session_id));
            (Some(to), from)
        }
        Stage::Begun => (Some(to), from),
    };
    if let Some(chat) = found.iter_mut().find(|chat| Some(&chat.session_id) == current_id.as_ref()) {
        chat.earlier_ids.extend(earlier_ids);
    }
}

/// Those of `threads` that the daemon has loaded. Only the daemon can tell that a thread waits for an approval.
fn ask_daemon<'a>(host: &Host, threads: impl ExactSizeIterator<Item = &'a String>) -> HashMap<String, Thread> {
    if threads.len() == 0 {
        return HashMap::new();
    }
    let Some(mut daemon) = Server::daemon(host, time::deadline(DAEMON_TIMEOUT)) else { return HashMap::new() };
    let known = threads.filter_map(|id| Some((id.clone(), daemon.thread(id).ok()?)));
    known.filter(|(_, thread)| thread.is_loaded() && !thread.ephemeral).collect()
}

/// `None` if no process holds the thread.
pub(super) fn presence(host: &Host, thread: &str) -> Option<Presence> {
    let home = Home::of(host);
    let thread = home.held_threads().ok()?.take(thread)?;
    let in_daemon = ask_daemon(host, [&thread].into_iter()).remove(&thread).map(|it| it.status.presence());
    in_daemon.or_else(|| Some(presence_in(&home.rollout(&thread).ok()??)))
}

fn presence_in(rollout: &Path) -> Presence {
    match rollout::last_turn(rollout) {
        Ok(Some(Turn::Started { .. })) => Presence::Busy,
        _ => Presence::Idle,
    }
}
