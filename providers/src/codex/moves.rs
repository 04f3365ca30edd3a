//! A chat goes on in the thread that its window starts with `/new` or `/clear`.
//! Codex records no such link and tells us of no start, so each new thread is judged once, when we first see it.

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
    home::Home,
    rollout, thread_id,
    windows::{self, LONGEST_START, Loaded, Window},
};
use crate::kit::files;

/// The daemon locks a new thread a moment before it will speak of it.
const UNTOLD: Duration = Duration::from_secs(1);
const LOOK: Duration = Duration::from_millis(50);
const KEPT: Duration = Duration::from_hours(24);
const MOST_EARLIER: usize = 16;

/// How a thread started.
#[derive(Default, Serialize, Deserialize)]
struct Start {
    /// The threads that it took over from, newest first. All but the last had no message.
    earlier: Vec<String>,
    /// A model or a busy window started it, beside the thread on the screen.
    is_aside: bool,
    in_daemon: bool,
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Stage {
    /// The new thread has had a message.
    Begun,
    /// It has had none, and the daemon can give it one.
    Empty,
    /// It has had none, and only its user can give it one.
    OutOfReach,
    /// Its window left it before its first message, so Codex forgets it. The chat is the earlier thread again.
    Undone,
}

pub(super) struct Move {
    pub to: String,
    /// Newest first.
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

/// The time that is part of its id.
fn made_at(thread: &str) -> Option<Timestamp> {
    let (seconds, nanoseconds) = uuid::Uuid::parse_str(thread).ok()?.get_timestamp()?.to_unix();
    Timestamp::new(seconds.try_into().ok()?, nanoseconds.try_into().ok()?).ok()
}

/// Whether it was loaded as it was made, and not by a resume.
fn was_started(thread: &str, held_since: Timestamp) -> bool {
    made_at(thread).is_some_and(|made| held_since < time::after(made, LONGEST_START))
}

/// Notes how each of the `held` threads started, if that is not known yet.
pub(super) fn note(host: &Host, held: &HashSet<String>) -> Result<()> {
    let (home, mut starts) = (Home::of(host), starts(host)?);
    let is_new = |id: &&String| !starts.contains_key(*id) && home.held_since(id).is_some_and(|at| was_started(id, at));
    let mut new: Vec<(&String, Timestamp)> =
        held.iter().filter(is_new).filter_map(|id| Some((id, made_at(id)?))).collect();
    new.sort();
    let mut loaded = windows::loaded(host, held)?;
    for (id, made) in new {
        let give_up_at = time::deadline(UNTOLD.saturating_sub(time::since(made)));
        while loaded.iter().any(|it| it.window.is_some())
            && !loaded.iter().any(|it| it.id == *id)
            && !time::left(give_up_at).is_zero()
            && home.rollout(id)?.is_none()
        {
            thread::sleep(LOOK);
            loaded = windows::loaded(host, held)?;
        }
        let start = match loaded.iter().find(|it| it.id == *id && it.window.is_some()) {
            Some(thread) => judge(&home, thread, made, &loaded, &starts),
            None if time::since(made) < LONGEST_START => continue,
            None => Start::default(),
        };
        files::write_json(&folder(host).join(id), &start)?;
        starts.insert(id.clone(), start);
    }
    Ok(())
}

fn judge(home: &Home, new: &Loaded, made: Timestamp, loaded: &[Loaded], starts: &BTreeMap<String, Start>) -> Start {
    let others: Vec<&Loaded> =
        loaded.iter().filter(|it| it.window == new.window && it.id != new.id && it.since < made).collect();
    let Some(shown) = on_screen(home, &others, made, starts) else { return Start::default() };
    let rollout_of = |thread: &Loaded| home.rollout(&thread.id).ok().flatten();
    let turn = |thread: &Loaded| rollout::turn_at(&rollout_of(thread)?, made);
    // Codex refuses `/new` during a turn.
    let is_aside = turn(shown).is_some() || others.iter().any(|it| turn(it).is_some_and(|turn| turn.creates_threads));
    if is_aside || new.is_fork {
        return Start { is_aside, ..Start::default() };
    }
    let inherited =
        starts.get(&shown.id).filter(|_| rollout_of(shown).is_none()).into_iter().flat_map(|it| &it.earlier);
    let mut earlier: Vec<String> = [&shown.id].into_iter().chain(inherited).cloned().collect();
    if earlier.len() > MOST_EARLIER {
        earlier.remove(MOST_EARLIER - 1);
    }
    Start { earlier, is_aside, in_daemon: matches!(new.window, Some(Window::InDaemon(_))) }
}

/// The one of a window's threads that its user had last opened or typed in, at that time.
fn on_screen<'a>(
    home: &Home,
    threads: &[&'a Loaded],
    at: Timestamp,
    starts: &BTreeMap<String, Start>,
) -> Option<&'a Loaded> {
    let used_at = |thread: &Loaded| {
        let is_aside = starts.get(&thread.id).is_some_and(|it| it.is_aside) && was_started(&thread.id, thread.since);
        home.last_typed(&thread.id, thread.since..at).max(Some(thread.since).filter(|_| !is_aside))
    };
    threads.iter().filter_map(|thread| Some((used_at(thread)?, *thread))).max_by_key(|(at, _)| *at).map(|(_, it)| it)
}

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
pub(super) fn of(host: &Host, thread: Option<&str>) -> Result<Vec<Move>> {
    let (home, mut starts) = (Home::of(host), starts(host)?);
    // A thread that had no message has handed its own move on.
    let passed: Vec<String> = starts.values().flat_map(|it| it.earlier.iter().rev().skip(1)).cloned().collect();
    starts.retain(|id, start| {
        let is_wanted = thread.is_none_or(|thread| id == thread || start.earlier.iter().any(|it| it == thread));
        is_wanted && !start.earlier.is_empty() && !passed.contains(id)
    });
    let rollouts = if starts.is_empty() { vec![] } else { home.rollouts()? };
    let moves = starts.into_iter().filter_map(|(to, start)| {
        let rollout = rollouts.iter().find(|path| super::home::thread_of(path).as_ref() == Some(&to)).cloned();
        Some(Move { stage: stage(&home, &to, &start, rollout)?, to, from: start.earlier })
    });
    Ok(moves.collect())
}

/// Whether a discovery would give the chat another thread.
pub(super) fn has_moved(host: &Host, thread: &str) -> Result<bool> {
    note(host, &Home::of(host).held_threads()?)?;
    Ok(of(host, Some(thread))?.iter().any(|it| match it.stage {
        Stage::Begun | Stage::Empty => it.to != thread,
        Stage::OutOfReach => false,
        Stage::Undone => it.to == thread,
    }))
}

/// Whether its window has gone on to a thread that has had no message.
pub(super) fn is_left_behind(host: &Host, thread: &str) -> Result<bool> {
    let moves = of(host, Some(thread))?;
    Ok(moves.iter().any(|it| it.to != thread && matches!(it.stage, Stage::Empty | Stage::OutOfReach)))
}

/// Whether its window has gone on to a thread that was made after that time.
pub(super) fn was_left_after(host: &Host, thread: &str, time: Timestamp) -> bool {
    // If this fails, the next look tries again.
    Home::of(host).held_threads().and_then(|held| note(host, &held)).ok();
    let is_later = |it: &Move| it.to != thread && it.stage != Stage::Undone && made_at(&it.to) > Some(time);
    of(host, Some(thread)).is_ok_and(|moves| moves.iter().any(is_later))
}

/// For a discovery that has read the moves. A move outlasts its thread, in case that discovery fails.
pub(super) fn forget_old(host: &Host, held: &HashSet<String>) -> Result<()> {
    for (id, start) in starts(host)?.into_iter().filter(|(id, _)| !held.contains(id)) {
        let path = folder(host).join(id);
        if start.earlier.is_empty() || time::modified(&path).is_some_and(|at| time::since(at) > KEPT) {
            fs_err::remove_file(path).ok();
        }
    }
    windows::forget_all_but(host, held)
}
