//! Finds the sessions that are open. Each Claude Code process describes itself in `sessions/PID.json`. Our hook records
//! what that file leaves out: whether the process reached its session by `/clear`.

use std::{
    path::{Path, PathBuf},
    thread,
    time::Duration,
};

use axiowl_core::{
    Error, Reason, Result,
    os::{self, Process},
    provider::{Host, Presence},
    time,
};
use jiff::Timestamp;
use serde::Deserialize;
use serde_json::Value;

use super::home::{self, Home};
use crate::kit::windows::{self, Window};

/// How long after a change of session our hook may still be about to record it.
const HOOK_LAG: Duration = Duration::from_secs(10);
const POLL_INTERVAL: Duration = Duration::from_millis(25);

/// An open session, as its process describes it.
#[derive(Clone, Default, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Session {
    pub pid: u32,
    pub session_id: String,
    pub cwd: Option<PathBuf>,
    pub messaging_socket_path: Option<PathBuf>,
    name: Option<String>,
    name_source: Option<String>,
    status: Option<String>,
    proc_start: Option<String>,
    pid_domain: Option<String>,
    started_at: Option<u64>,
    session_since: Option<i64>,
    /// The window's session ids before `/clear`, newest first.
    #[serde(skip)]
    pub earlier: Vec<String>,
}

impl Session {
    pub(super) fn presence(&self) -> Presence {
        match self.status.as_deref() {
            Some("busy") => Presence::Busy,
            Some("waiting") => Presence::Waiting,
            _ => Presence::Idle,
        }
    }

    pub(super) fn started_after(&self, time: Timestamp) -> bool {
        self.started_at.is_some_and(|millis| i128::from(millis) > time.as_millisecond().into())
    }

    pub(super) fn chosen_name(&self) -> Option<String> {
        self.name.clone().filter(|_| self.name_source.as_deref() == Some("user"))
    }

    /// Whether the process runs in another container or machine that shares Claude Code's folder. Its pid then means
    /// nothing here.
    pub(super) fn is_elsewhere(&self) -> bool {
        let Some(domain) = &self.pid_domain else { return false };
        let Some(rest) = domain.strip_prefix("linux:") else { return cfg!(target_os = "linux") };
        let machine = fs_err::read_to_string("/etc/machine-id").unwrap_or_default();
        let namespace = fs_err::read_link("/proc/self/ns/pid").unwrap_or_default();
        !cfg!(target_os = "linux")
            || !rest.starts_with(machine.trim())
            || !rest.ends_with(&*namespace.to_string_lossy())
    }

    /// Whether the session's process may still be running. A killed process leaves its file behind, and its pid may
    /// have been reused since, so the start times are compared.
    fn may_run(&self) -> bool {
        let is_same_process = |process: Process| match (&self.proc_start, self.started_at) {
            // Linux counts a process's start in hundredths of a second.
            (Some(ticks), _) if cfg!(target_os = "linux") => {
                ticks.parse().is_ok_and(|it: u64| it / 100 == process.started)
            }
            (_, Some(millis)) if !cfg!(target_os = "linux") => process.started <= millis / 1000 + 60,
            _ => true,
        };
        // Where we cannot see even our own process, a missing process proves nothing.
        let sees_processes = || Process::with_id(std::process::id()).is_some();
        self.is_elsewhere() || Process::with_id(self.pid).map_or_else(|| !sees_processes(), is_same_process)
    }

    /// Whether the process changed to this session within `HOOK_LAG` of now.
    fn has_just_changed(&self) -> bool {
        let since = self.session_since.and_then(|millis| Timestamp::from_millisecond(millis).ok());
        since.is_some_and(|since| time::since(since) + time::until(since) < HOOK_LAG)
    }
}

pub(super) fn file(host: &Host, pid: u32) -> PathBuf {
    Home::of(host).folder.join(format!("sessions/{pid}.json"))
}

fn read(path: &Path, pid: u32) -> Result<Option<Session>> {
    // The read is retried, because the file may be half written.
    for _ in 0..20 {
        let Some(bytes) = os::optional(fs_err::read(path))? else { return Ok(None) };
        match serde_json::from_slice::<Session>(&bytes) {
            Ok(session) if home::session_id(&session.session_id).is_ok() => {
                return Ok(Some(session).filter(Session::may_run));
            }
            _ if Process::with_id(pid).is_none() => return Ok(None),
            _ => thread::sleep(POLL_INTERVAL),
        }
    }
    let unreadable = format!("{} cannot be understood, so any chat may be open", path.display());
    Err(Error::new(Reason::ProviderUnavailable, unreadable)
        .hint(format!("delete that file if process {pid} is not Claude Code; otherwise update AxiOwl")))
}

/// The session that a process has open now, according to its own file.
pub(super) fn of_process(host: &Host, pid: u32) -> Result<Option<Session>> {
    read(&file(host, pid), pid)
}

/// Every open session. If a process has just changed its session, this waits for our hook to record how.
pub(super) fn all(host: &Host) -> Result<Vec<Session>> {
    let deadline = time::deadline(HOOK_LAG);
    loop {
        let mut sessions = vec![];
        for name in os::list(&Home::of(host).folder.join("sessions"))? {
            if let Some(pid) = name.strip_suffix(".json").and_then(|pid| pid.parse().ok()) {
                sessions.extend(of_process(host, pid)?);
            }
        }
        let mut hook_is_due = false;
        for Window { process, session_id, earlier, cwd, .. } in windows::open(host) {
            match sessions.iter_mut().find(|session| session.pid == process.id && !session.is_elsewhere()) {
                Some(session) if session.session_id == session_id => session.earlier = earlier,
                // The hook has not recorded this session yet. If listed now, a cleared chat would look like a new one,
                // and lose its name.
                Some(session) => hook_is_due |= session.has_just_changed(),
                // The process has no file, or has removed it while exiting, but may still write to its transcript.
                None => sessions.push(Session { pid: process.id, session_id, earlier, cwd, ..Session::default() }),
            }
        }
        if !hook_is_due || time::left(deadline).is_zero() {
            return Ok(sessions);
        }
        thread::sleep(POLL_INTERVAL);
    }
}

/// The process that has this session open. Of several, a local one is preferred, then one with an inbox, then the
/// newest.
pub(super) fn find(host: &Host, session_id: &str) -> Result<Option<Session>> {
    let mut sessions = all(host)?;
    if sessions.iter().all(|it| it.session_id != session_id)
        && sessions.iter().any(|it| it.earlier.first().is_some_and(|id| id == session_id) && it.has_just_changed())
    {
        return Err(Error::new(Reason::TargetBusy, "the chat has only just been cleared"));
    }
    sessions.retain(|session| session.session_id == session_id);
    Ok(sessions.into_iter().max_by_key(|it| (!it.is_elsewhere(), it.messaging_socket_path.is_some(), it.started_at)))
}

/// Records a `SessionStart` hook, which runs as a child of the session's process.
pub(super) fn record_start(host: &Host, input: &Value) -> Result<()> {
    let session_id = home::session_id(input["session_id"].as_str().unwrap_or_default())?;
    let Some(process) = Process::ancestors().next() else { return Ok(()) };
    let cwd = input["cwd"].as_str().map(PathBuf::from);
    let window = Window { process, session_id, earlier: vec![], presence: Presence::Idle, cwd };
    // Only `/clear` continues a chat. `/resume` and `/branch` change the id too, but to that of another chat.
    windows::note(host, window, input["source"] == "clear").map(drop)
}

#[cfg(all(test, target_os = "linux"))]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_file_counts_while_its_process_may_run() {
        let (file, us) = (tempfile::NamedTempFile::new().unwrap(), Process::with_id(std::process::id()).unwrap());
        let is_open = |started: u64, domain: Option<&str>| {
            let (id, started) = (uuid::Uuid::new_v4(), (started * 100 + 57).to_string());
            let content = json!({"pid": us.id, "sessionId": id, "procStart": started, "pidDomain": domain});
            fs_err::write(file.path(), content.to_string()).unwrap();
            read(file.path(), us.id).unwrap().is_some()
        };
        assert!(is_open(us.started, None) && !is_open(us.started + 1, None));
        assert!(is_open(us.started + 1, Some("linux:another:pid:[1]")));

        fs_err::write(file.path(), "{").unwrap();
        assert!(read(file.path(), us.id).is_err() && read(file.path(), u32::MAX).unwrap().is_none());
    }
}
