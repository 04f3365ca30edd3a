//! The files in Codex's own folder: rollouts, thread names and locks. We only read them.

use std::{
    collections::{HashMap, HashSet},
    ops::{ControlFlow, Range},
    path::{Path, PathBuf},
    time::Duration,
};

use axiowl_core::{
    Result,
    os::{self, processes},
    provider::Host,
    time,
};
use jiff::Timestamp;
use serde::Deserialize;

use crate::kit::{self, files, lines};

/// Rollouts lie in `sessions/YEAR/MONTH/DAY/`.
const DATE_LEVELS: usize = 3;
const PREFIX: &str = "rollout-";
/// A folder's time may be this coarse, and a rollout was looked up a moment before its time was noted.
const CLOCK_SLACK: Duration = Duration::from_secs(3);
const UUID_LENGTH: usize = 36;

pub(super) struct Home(PathBuf);

impl Home {
    pub(super) fn of(host: &Host) -> Self {
        Self(host.folder("CODEX_HOME", ".codex"))
    }

    pub(super) fn config(&self) -> PathBuf {
        self.0.join("config.toml")
    }

    pub(super) fn skill(&self) -> PathBuf {
        self.0.join("skills").join("axiowl").join("SKILL.md")
    }

    #[cfg(unix)]
    pub(super) fn daemon_socket(&self) -> PathBuf {
        self.0.join("app-server-control/app-server-control.sock")
    }

    /// A path that does not exist, so that denying access to it costs a turn nothing.
    pub(super) fn unused_path(&self) -> PathBuf {
        self.0.join("axiowl-unused")
    }

    fn sessions(&self) -> PathBuf {
        self.0.join("sessions")
    }

    fn locks(&self) -> PathBuf {
        self.0.join("thread-writer-locks")
    }

    /// The rollouts of every thread that is not archived, oldest first. A compressed rollout is listed under its
    /// uncompressed name.
    pub(super) fn rollouts(&self) -> Result<Vec<PathBuf>> {
        self.rollouts_named_with("")
    }

    /// All rollouts of a thread, oldest first. Codex starts another each time that the user edits an earlier prompt.
    pub(super) fn rollouts_of(&self, thread: &str) -> Result<Vec<PathBuf>> {
        let mut rollouts = self.rollouts_named_with(thread)?;
        rollouts.retain(|path| thread_of(path).as_deref() == Some(thread));
        Ok(rollouts)
    }

    fn rollouts_named_with(&self, word: &str) -> Result<Vec<PathBuf>> {
        let mut rollouts = vec![];
        let compressed = format!(".{}", lines::COMPRESSED);
        let mut folders = vec![(self.sessions(), 0)];
        while let Some((folder, level)) = folders.pop() {
            let names = os::list(&folder)?.into_iter().filter(|name| !name.starts_with(PREFIX) || name.contains(word));
            for path in names.map(|name| folder.join(name.trim_end_matches(&compressed))) {
                if thread_of(&path).is_some() {
                    rollouts.push(path);
                } else if level < DATE_LEVELS && path.is_dir() {
                    folders.push((path, level + 1));
                }
            }
        }
        rollouts.sort();
        Ok(rollouts)
    }

    /// The thread's current rollout.
    pub(super) fn rollout(&self, thread: &str) -> Result<Option<PathBuf>> {
        Ok(self.rollouts_of(thread)?.pop())
    }

    /// The files that change with a thread: its rollout, the locks, and the folders in which a new rollout would appear.
    pub(super) fn paths_of(&self, thread: &str) -> Vec<PathBuf> {
        let rollout = self.rollout(thread).ok().flatten();
        newest_folders(self.sessions()).into_iter().chain(rollout).chain([self.locks()]).collect()
    }

    /// The latest name of each thread that has one.
    pub(super) fn names(&self) -> Result<HashMap<String, String>> {
        #[derive(Deserialize)]
        struct Naming {
            id: String,
            thread_name: String,
        }
        let mut names = HashMap::new();
        lines::forwards(&self.0.join("session_index.jsonl"), 0, |line| {
            names.extend(serde_json::from_str(line).map(|naming: Naming| (naming.id, naming.thread_name)));
            ControlFlow::Continue(())
        })?;
        names.retain(|_, name| !name.trim().is_empty());
        Ok(names)
    }

    /// Whether some process holds the thread's writer lock.
    pub(super) fn is_locked(&self, thread: &str) -> bool {
        os::is_locked(&self.lock(thread))
    }

    fn lock(&self, thread: &str) -> PathBuf {
        self.locks().join(format!("{thread}.lock"))
    }

    /// When the thread was last loaded. Codex makes the lock file anew each time.
    pub(super) fn held_since(&self, thread: &str) -> Option<Timestamp> {
        time::modified(&self.lock(thread))
    }

    /// The thread whose lock this file is.
    pub(super) fn thread_locked_by(&self, file: &Path) -> Option<String> {
        let thread = thread_id(file.file_name()?.to_str()?.strip_suffix(".lock")?).ok()?;
        (self.lock(&thread).canonicalize().ok()? == file).then_some(thread)
    }

    /// When the user last typed a prompt into the thread, to the second, if that was `within` the range.
    pub(super) fn last_typed(&self, thread: &str, within: Range<Timestamp>) -> Option<Timestamp> {
        #[derive(Deserialize)]
        struct Typed {
            session_id: String,
            ts: i64,
        }
        let pick = |line: &str| {
            let typed: Typed = serde_json::from_str(line).ok()?;
            let at = Timestamp::from_second(typed.ts).ok()?;
            // The file is read from its end, so an entry from before the range ends the search too.
            (at < within.start || (typed.session_id == thread && at < within.end)).then_some(at)
        };
        lines::latest(&self.0.join("history.jsonl"), pick).ok()?.filter(|at| within.contains(at))
    }

    /// The threads that some process holds.
    pub(super) fn held_threads(&self) -> Result<HashSet<String>> {
        if !self.locks().is_dir() {
            return Ok(self.threads_with_open_rollouts().unwrap_or_default());
        }
        let threads =
            os::list(&self.locks())?.into_iter().filter_map(|name| thread_id(name.strip_suffix(".lock")?).ok());
        Ok(threads.filter(|thread| self.is_locked(thread)).collect())
    }

    /// The threads whose rollout some process has open, or `None` on a system that does not tell. An older Codex takes
    /// no lock, so this is the only sign that it holds a thread.
    pub(super) fn threads_with_open_rollouts(&self) -> Option<HashSet<String>> {
        Some(processes::open_files(&self.sessions())?.iter().filter_map(|path| thread_of(path)).collect())
    }
}

/// `sessions` itself, and then the folders of the newest year, month and day.
fn newest_folders(sessions: PathBuf) -> Vec<PathBuf> {
    let mut folders = vec![sessions];
    while folders.len() <= DATE_LEVELS
        && let Some(last) = folders.last()
        && let Some(newest) = files::children(last).into_iter().filter(|path| path.is_dir()).max()
    {
        folders.push(newest);
    }
    folders
}

/// A rollout of the same thread that was started after `current`, which was its latest at `known_at`. Only the newest
/// day's folder is searched, where a new rollout would be, and only if that has changed since.
pub(super) fn successor(current: &Path, known_at: Timestamp) -> Option<PathBuf> {
    let today = newest_folders(current.ancestors().nth(DATE_LEVELS + 1)?.into()).into_iter().nth(DATE_LEVELS)?;
    if time::modified(&today).is_some_and(|at| time::after(at, CLOCK_SLACK) < known_at.min(time::now())) {
        return None;
    }
    let thread = thread_of(current)?;
    let of_thread =
        os::list(&today).ok()?.into_iter().filter(|name| name.contains(&thread)).map(|name| today.join(name));
    of_thread.filter(|path| **path > *current && thread_of(path).as_ref() == Some(&thread)).max()
}

/// Whether the rollout is not its thread's first, which means that the user has edited a prompt.
pub(super) fn is_continuation(rollout: &Path) -> bool {
    rollout.file_name().is_some_and(|name| name.to_string_lossy().contains('_'))
}

/// The thread in `rollout-<time>-<thread>.jsonl` or `rollout-<time>-<thread>_<another id>.jsonl`.
pub(super) fn thread_of(rollout: &Path) -> Option<String> {
    let stem = rollout.file_name()?.to_str()?.strip_prefix(PREFIX)?.strip_suffix(".jsonl")?.split('_').next()?;
    thread_id(stem.get(stem.len().checked_sub(UUID_LENGTH)?..)?).ok()
}

/// Checks that a session id is a UUID, which is all that may reach Codex or a path. `codex exec resume` would take any
/// other word for a name, and start a new thread.
pub(super) fn thread_id(session_id: &str) -> Result<String> {
    kit::uuid_session(session_id, "Codex")
}

#[cfg(test)]
mod tests {
    use super::*;

    const THREAD: &str = "01a2aec0-b5bc-7611-9e7d-8b3ab1249eb6";

    #[test]
    fn a_missing_home_is_empty() {
        let folder = tempfile::tempdir().unwrap();
        let home = Home(folder.path().join("none"));
        assert!(home.rollouts().unwrap().is_empty() && home.names().unwrap().is_empty());
        assert!(home.held_threads().unwrap().is_empty());
    }

    #[test]
    fn stray_files_and_lines_are_passed_over() {
        let folder = tempfile::tempdir().unwrap();
        let home = Home(folder.path().into());
        let day = home.sessions().join("2026").join("12").join("25");
        let rollout = day.join(format!("rollout-2026-12-25T19-49-54-{THREAD}.jsonl"));
        fs_err::create_dir_all(&day).unwrap();
        for path in [&rollout, &day.join("rollout-é.jsonl"), &home.sessions().join("notes")] {
            fs_err::write(path, "").unwrap();
        }
        let index = "{\"id\":\"a\",\"thread_name\":\"old\"}\n?\n{\"id\":\"a\",\"thread_name\":\"new\"}\n";
        fs_err::write(folder.path().join("session_index.jsonl"), index).unwrap();
        assert_eq!(home.rollouts().unwrap(), std::slice::from_ref(&rollout));
        assert_eq!(home.rollout(THREAD).unwrap(), Some(rollout));
        assert_eq!(home.names().unwrap(), [("a".into(), "new".into())].into());
    }
}
