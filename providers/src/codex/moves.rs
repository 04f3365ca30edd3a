//! Detects moves: when a window starts a new thread with `/new` or `/clear`, the chat continues in that thread. Codex
//! records no link between the two threads and announces no start, so we classify each new thread once, when we first
//! see it, and save the result.

use std::{
    collections::{BTreeMap, HashSet},
    path::PathBuf,
    thread,
    time::Duration,
};

use axiowl_core::{Result, os, provider::Host, time};
use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::{
    home::{self, Home, thread_id},
    rollout,
    windows::{self, LONGEST_LOAD, Loaded, Window},
};
use crate::kit::files;

/// How long after locking a new thread the daemon may still not report it.
const DAEMON_LAG: Duration = Duration::from_secs(1);
const POLL_INTERVAL: Duration = Duration::from_millis(50);
/// How long the record of a move is kept, once no process holds its thread.
const RETENTION: Duration = Duration::from_hours(24);
const MOST_EARLIER: usize = 16;

/// How a thread started.
#[derive(Default, Serialize, Deserialize)]
struct Start {
    /// The threads that this one replaced in its window, newest first. All but the last had no message.
    earlier: Vec<String>,
    /// A model or a busy window started the thread in the background, so it did not replace the thread on the screen.
    is_aside: bool,
    in_daemon: bool,
}

/// How far a move has come.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Stage {
    /// The new thread has had a message.
    Begun,
    /// The new thread has had no message, and we can deliver one through the daemon.
    Empty,
    /// The new thread has had no message, and only its user can give it one.
    OutOfReach,
    /// The window left the new thread before its first message, so Codex forgets that thread. The chat is in the
    /// earlier thread again.
    Undone,
}

pub(super) struct Move {
    pub to: String,
    /// The threads that the chat was in before, newest first.
    pub from: Vec<String>,
    pub stage: Stage,
}

fn folder(host: &Host) -> PathBuf {
    host.profile_folder().join("starts")
}

fn starts(host: &Host) -> Result<BTreeMap<String, Start>> {
    let folder = folder(host);
    let read = |name: String| Some((thread_id(&name).ok()?, files::read_json(&folder.join(&name))?));
    Ok(os::list(&folder)?.into_iter().filter_map(read).collect())
}

/// When a thread was created, according to the timestamp in its UUID.
fn made_at(thread: &str) -> Option<Timestamp> {
    let (seconds, nanoseconds) = uuid::Uuid::parse_str(thread).ok()?.get_timestamp()?.to_unix();
    Timestamp::new(seconds.try_into().ok()?, nanoseconds.try_into().ok()?).ok()
}

/// Whether the thread has been held since it was created, as opposed to having been resumed later.
fn is_held_since_creation(thread: &str, held_since: Timestamp) -> bool {
    made_at(thread).is_some_and(|made| held_since < time::after(made, LONGEST_LOAD))
}

/// Classifies each of the `held` threads that is new to us, and saves how it started.
pub(super) fn record_starts(host: &Host, held: &HashSet<String>) -> Result<()> {
    let home = Home::of(host);
    let mut starts = starts(host)?;
    let is_new = |id: &&String| {
        !starts.contains_key(*id) && home.held_since(id).is_some_and(|at| is_held_since_creation(id, at))
    };
    let mut new: Vec<(&String, Timestamp)> =
        held.iter().filter(is_new).filter_map(|id| Some((id, made_at(id)?))).collect();
    new.sort();
    let mut loaded = windows::loaded(host, held)?;
    for (id, made) in new {
        // If any window is known, the daemon gets a moment to report which window the new thread belongs to.
        let give_up_at = time::deadline(DAEMON_LAG.saturating_sub(time::since(made)));
        while loaded.iter().any(|it| it.window.is_some())
            && !loaded.iter().any(|it| it.id == *id)
            && !time::left(give_up_at).is_zero()
            && home.rollout(id)?.is_none()
        {
            thread::sleep(POLL_INTERVAL);
            loaded = windows::loaded(host, held)?;
        }
        let start = match loaded.iter().find(|it| it.id == *id && it.window.is_some()) {
            Some(thread) => classify(&home, thread, made, &loaded, &starts),
            None if time::since(made) < LONGEST_LOAD => continue,
            None => Start::default(),
        };
        files::write_json(&folder(host).join(id), &start)?;
        starts.insert(id.clone(), start);
    }
    Ok(())
}

/// Works out whether the `new` thread replaced the one that its window showed when it was `made`.
fn classify(home: &Home, new: &Loaded, made: Timestamp, loaded: &[Loaded], starts: &BTreeMap<String, Start>) -> Start {
    let others: Vec<&Loaded> =
        loaded.iter().filter(|it| it.window == new.window && it.id != new.id && it.since < made).collect();
    let Some(shown) = on_screen(home, &others, made, starts) else { return Start::default() };
    let rollout_of = |thread: &Loaded| home.rollout(&thread.id).ok().flatten();
    let turn = |thread: &Loaded| rollout::turn_at(&rollout_of(thread)?, made);
    // Codex refuses `/new` during a turn, so a thread that was started during one is not a move.
    let is_aside = turn(shown).is_some() || others.iter().any(|it| turn(it).is_some_and(|turn| turn.creates_threads));
    if is_aside || new.is_fork {
        return Start { is_aside, ..Start::default() };
    }
    // If the replaced thread had no message, the chat that had moved to it moves on to this one.
    let inherited =
        starts.get(&shown.id).filter(|_| rollout_of(shown).is_none()).into_iter().flat_map(|it| &it.earlier);
    let mut earlier: Vec<String> = [&shown.id].into_iter().chain(inherited).cloned().collect();
    if earlier.len() > MOST_EARLIER {
        earlier.remove(MOST_EARLIER - 1);
    }
    Start { earlier, is_aside, in_daemon: matches!(new.window, Some(Window::InDaemon(_))) }
}

/// Guesses which of a window's threads was on the screen `at` that time: the one that its user had last opened or typed
/// in.
fn on_screen<'a>(
    home: &Home,
    threads: &[&'a Loaded],
    at: Timestamp,
    starts: &BTreeMap<String, Start>,
) -> Option<&'a Loaded> {
    let used_at = |thread: &Loaded| {
        let is_aside =
            starts.get(&thread.id).is_some_and(|it| it.is_aside) && is_held_since_creation(&thread.id, thread.since);
        home.last_typed(&thread.id, thread.since..at).max(Some(thread.since).filter(|_| !is_aside))
    };
    threads.iter().filter_map(|thread| Some((used_at(thread)?, *thread))).max_by_key(|(at, _)| *at).map(|(_, it)| it)
}

/// The stage of the move to the thread `id`, or `None` if its rollout shows that it was no move after all.
fn stage(home: &Home, id: &str, start: &Start, rollout: Option<PathBuf>) -> Option<Stage> {
    // Without the daemon, only the rollout tells a fork or a subagent from a new chat.
    if let Some(origin) = rollout.as_deref().and_then(rollout::origin) {
        return (origin.is_users && !origin.is_fork).then_some(Stage::Begun);
    }
    let is_back = start.earlier.iter().any(|earlier| home.held_since(earlier) > home.held_since(id));
    Some(match start.in_daemon {
        _ if rollout.is_some() && !home.is_locked(id) => Stage::Begun,
        _ if is_back || !home.is_locked(id) => Stage::Undone,
        true => Stage::Empty,
        false => Stage::OutOfReach,
    })
}

/// The moves from or to `thread`, or all of them, oldest first.
pub(super) fn list(host: &Host, thread: Option<&str>) -> Result<Vec<Move>> {
    let home = Home::of(host);
    let mut starts = starts(host)?;
    // A move to a thread that was itself replaced before any message is already part of the later move.
    let superseded: Vec<String> = starts.values().flat_map(|it| it.earlier.iter().rev().skip(1)).cloned().collect();
    starts.retain(|id, start| {
        let is_wanted = thread.is_none_or(|thread| id == thread || start.earlier.iter().any(|it| it == thread));
        is_wanted && !start.earlier.is_empty() && !superseded.contains(id)
    });
    let rollouts = if starts.is_empty() { vec![] } else { home.rollouts()? };
    let moves = starts.into_iter().filter_map(|(to, start)| {
        let rollout = rollouts.iter().find(|path| home::thread_of(path).as_ref() == Some(&to)).cloned();
        Some(Move { stage: stage(&home, &to, &start, rollout)?, to, from: start.earlier })
    });
    Ok(moves.collect())
}

/// Whether a discovery would give the chat another thread.
pub(super) fn has_moved(host: &Host, thread: &str) -> Result<bool> {
    record_starts(host, &Home::of(host).held_threads()?)?;
    Ok(list(host, Some(thread))?.iter().any(|it| match it.stage {
        Stage::Begun | Stage::Empty => it.to != thread,
        Stage::OutOfReach => false,
        Stage::Undone => it.to == thread,
    }))
}

/// Whether the thread's window has moved on to a new thread that has had no message.
pub(super) fn is_left_behind(host: &Host, thread: &str) -> Result<bool> {
    let moves = list(host, Some(thread))?;
    Ok(moves.iter().any(|it| it.to != thread && matches!(it.stage, Stage::Empty | Stage::OutOfReach)))
}

/// Whether the thread's window has moved on to a thread that was created after `time`.
pub(super) fn was_left_after(host: &Host, thread: &str, time: Timestamp) -> bool {
    // An error is ignored, since the caller asks again at the next change.
    Home::of(host).held_threads().and_then(|held| record_starts(host, &held)).ok();
    let is_later = |it: &Move| it.to != thread && it.stage != Stage::Undone && made_at(&it.to) > Some(time);
    list(host, Some(thread)).is_ok_and(|moves| moves.iter().any(is_later))
}

/// Deletes the records of threads that are no longer held. Discovery calls this after it has read the moves. The record
/// of a move is kept for `RETENTION`, in case that discovery fails.
pub(super) fn expire_records(host: &Host, held: &HashSet<String>) -> Result<()> {
    for (id, start) in starts(host)?.into_iter().filter(|(id, _)| !held.contains(id)) {
        let path = folder(host).join(id);
        if start.earlier.is_empty() || time::modified(&path).is_some_and(|at| time::since(at) > RETENTION) {
            fs_err::remove_file(path).ok();
        }
    }
    windows::forget_all_but(host, held)
}
