//! What each running Copilot says in its log. Nothing else tells which process has resumed a session, or which of a
//! window's sessions is on its screen.

use axiowl_core::{
    os::{self, processes},
    provider::Host,
};
use jiff::{SignedDuration, Timestamp};
use serde::{Deserialize, Serialize};

use super::home::Home;
use crate::kit::summaries::{self, Summary};

const MOST_SHOWN: usize = 32;
/// A session that is older than this when it is first shown was resumed, not newly made in that window.
const NEW_FOR: SignedDuration = SignedDuration::from_secs(10);

#[derive(Clone, Default, Serialize, Deserialize)]
pub(super) struct Sessions {
    pub open: Vec<String>,
    /// Each session that came to the screen and when it did, oldest first.
    pub shown: Vec<(String, Timestamp)>,
}

pub(super) struct Log {
    pub process_id: u32,
    pub started: Timestamp,
    pub sessions: Sessions,
}

impl Summary for Sessions {
    fn add_line(&mut self, line: &str) {
        let Some((time, said)) = line.split_once(' ') else { return };
        let id_after = |words: &str| Some(said.strip_prefix("[INFO] ")?.strip_prefix(words)?.get(..36)?.to_owned());
        let shown = id_after("Registering foreground session: ");
        if let Some(id) = shown.clone().or_else(|| id_after("Workspace initialized: ")) {
            self.open.retain(|open| *open != id);
            self.open.push(id);
        } else if let Some(id) = id_after("Closing session ") {
            self.open.retain(|open| *open != id);
        }
        if let Some((id, time)) = shown.and_then(|id| Some((id, time.parse().ok()?))) {
            self.shown.push((id, time));
            self.shown.drain(..self.shown.len().saturating_sub(MOST_SHOWN));
        }
    }

    fn is_complete(&self) -> bool {
        false
    }
}

impl Sessions {
    /// The sessions that `/new` or `/clear` replaced to reach the one on the screen, newest first.
    pub(super) fn replaced(&self, created_at: impl Fn(&str) -> Option<Timestamp>) -> Vec<String> {
        // Each pair is a session and the one that was shown next.
        let switches = self.shown.iter().zip(self.shown.iter().skip(1)).rev();
        let renewals = switches.take_while(|((_, before), (id, shown))| {
            created_at(id).is_some_and(|created| created > *before && shown.duration_since(created) < NEW_FOR)
        });
        renewals.map(|((id, _), _)| id.clone()).collect()
    }
}

/// The logs that running processes write, and that have named a session.
pub(super) fn live(host: &Host) -> Vec<Log> {
    let folder = Home::of(host).join("logs");
    let is_live = |name: &String| writer(name).is_some_and(|(id, begun)| is_writing(id, begun, name));
    let paths = os::list(&folder).unwrap_or_default().into_iter().filter(is_live).map(|name| folder.join(name));
    let read = summaries::scan::<Sessions>(&host.profile_folder().join("logs.jsonl"), paths.collect());
    let logs = read.into_iter().filter_map(|log| {
        let (process_id, started) = writer(log.path.file_name()?.to_str()?)?;
        Some(Log { process_id, started, sessions: log.summary })
    });
    logs.filter(|log| !log.sessions.open.is_empty() || !log.sessions.shown.is_empty()).collect()
}

/// The process id and the start time in a log's file name.
fn writer(name: &str) -> Option<(u32, Timestamp)> {
    let (started, id) = name.strip_prefix("process-")?.strip_suffix(".log")?.split_once('-')?;
    Some((id.parse().ok()?, Timestamp::from_millisecond(started.parse().ok()?).ok()?))
}

/// Whether that process still writes the log. A killed Copilot logs nothing about its end, and its process id may have
/// been reused. Where the system does not list open files, a process that started after the log began is ruled out.
fn is_writing(process_id: u32, begun: Timestamp, name: &str) -> bool {
    processes::describe(process_id).is_some_and(|process| match processes::files_of(process_id) {
        Some(files) => files.iter().any(|file| file.ends_with(name)),
        None => process.started_at <= begun,
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_process_that_took_the_id_of_a_logs_writer_holds_nothing() {
        let log = tempfile::NamedTempFile::new().unwrap();
        let (name, us) = (log.path().file_name().unwrap().to_str().unwrap(), std::process::id());
        assert!(is_writing(us, Timestamp::now(), name));
        assert!(!is_writing(us, Timestamp::UNIX_EPOCH, "process-0-1.log"));
    }

    #[test]
    fn a_new_session_replaces_the_one_on_the_screen_and_a_resumed_one_does_not() {
        let [a, b, c] = ["a", "b", "c"].map(|letter| letter.repeat(36));
        let at = |minute: u8| format!("2026-01-01T00:0{minute}:00.000Z");
        let created_at = |id: &str| at(id.as_bytes()[0] - b'a').parse().ok();
        let mut sessions = Sessions::default();
        let mut log = |minute: u8, said: String| {
            sessions.add_line(&format!("{} {said}", at(minute)));
            (sessions.open.clone(), sessions.replaced(created_at))
        };
        let show = |id: &str| format!("[INFO] Registering foreground session: {id}");
        log(0, show(&a));
        log(1, show(&b));
        log(2, show(&c));
        log(2, format!("[DEBUG] it said [INFO] Closing session {a}"));
        log(2, "[INFO] Closing session é".into());
        assert_eq!(log(2, format!("[INFO] Closing session {b}")), (vec![a.clone(), c], vec![b, a.clone()]));
        assert!(log(3, show(&a)).1.is_empty());
    }
}
