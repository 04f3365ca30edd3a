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
    Codex,
    home::{self, Home},
    moves::{self, Move, Stage},
    rollout::{self, Opening, Turn},
    server::{DAEMON_PATIENCE, Server, Thread},
};
use crate::kit::{self, summaries};

pub(super) fn threads(host: &Host, began_in: Codex) -> Result<Vec<Found>> {
    let home = Home::of(host);
    let held = home.held_threads()?;
    // Asked before the rollouts are listed, so that a thread whose first message comes in between is in one or both.
    let mut in_daemon = ask_daemon(host, held.iter());
    let mut names = home.names()?;
    let rollouts = summaries::scan::<Opening>(&host.profile_folder().join("rollouts.json"), home.rollouts()?);

    let mut threads = BTreeMap::<String, summaries::Transcript<Opening>>::new();
    for mut rollout in rollouts {
        // Until its first line is written, nothing says where it began.
        let Some(id) = home::thread_of(&rollout.path).filter(|_| rollout.summary.cwd.is_some()) else { continue };
        if let Some(earlier) = threads.remove(&id) {
            (rollout.summary.title, rollout.summary.by_app) = (earlier.summary.title, earlier.summary.by_app);
        }
        threads.insert(id, rollout);
    }
    let mut found = vec![];
    for (id, rollout) in threads {
        let presence = match in_daemon.remove(&id) {
            _ if rollout.summary.internal || rollout.summary.by_app != (began_in == Codex::App) => continue,
            Some(thread) => thread.status.presence(),
            None if held.contains(&id) => presence_in(&rollout.path),
            None => Presence::Closed,
        };
        // Codex names a thread after its first prompt by itself, and records that as it does a `/rename`.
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
    // What is left are windows with no message yet, which have no rollout.
    found.extend(in_daemon.into_iter().filter(|_| began_in == Codex::Cli).map(|(id, thread)| Found {
        title: names.remove(&id).map(Title::Chosen),
        cwd: Some(thread.cwd),
        presence: thread.status.presence(),
        ..kit::bare_chat(id)
    }));
    if began_in == Codex::Cli {
        // Last, so that a new thread is never listed without the move that explains it.
        let held = home.held_threads()?;
        moves::note(host, &held)?;
        moves::of(host, None)?.into_iter().for_each(|it| apply(&mut found, it));
        moves::forget_old(host, &held)?;
    }
    Ok(found)
}

fn apply(found: &mut Vec<Found>, Move { to, from, stage }: Move) {
    let (now, before) = match stage {
        Stage::OutOfReach => return,
        Stage::Undone => {
            found.retain(|chat| chat.session_id != to);
            (from.last().cloned(), vec![to])
        }
        Stage::Empty if !found.iter().any(|chat| chat.session_id == to) => return,
        Stage::Empty => {
            // An earlier thread that had a row of its own could not take the name back.
            found.retain(|chat| !from.contains(&chat.session_id));
            (Some(to), from)
        }
        Stage::Begun => (Some(to), from),
    };
    if let Some(chat) = found.iter_mut().find(|chat| Some(&chat.session_id) == now.as_ref()) {
        chat.earlier_ids.extend(before);
    }
}

/// Those of `threads` that the daemon has loaded. Only it knows of a wait for approval.
fn ask_daemon<'a>(host: &Host, threads: impl ExactSizeIterator<Item = &'a String>) -> HashMap<String, Thread> {
    let daemon = (threads.len() > 0).then(|| Server::daemon(host, time::deadline(DAEMON_PATIENCE)));
    let Some(mut daemon) = daemon.flatten() else { return HashMap::new() };
    let known = threads.filter_map(|id| Some((id.clone(), daemon.thread(id).ok()?)));
    known.filter(|(_, thread)| thread.is_loaded() && !thread.ephemeral).collect()
}

fn presence_in(rollout: &Path) -> Presence {
    match rollout::last_turn(rollout) {
        Ok(Some(Turn::Started { .. })) => Presence::Busy,
        _ => Presence::Idle,
    }
}
