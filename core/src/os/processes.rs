//! What other processes run, and which files they have open. Most of it comes from `sysinfo`, on every system.

use std::{
    ffi::OsStr,
    path::{Path, PathBuf},
};

use jiff::Timestamp;
use sysinfo::{Pid, ProcessRefreshKind, ProcessStatus, ProcessesToUpdate, System, UpdateKind};

use super::platform;

/// A process that runs now.
#[derive(Debug)]
pub struct Running {
    pub id: u32,
    pub parent: Option<u32>,
    /// Its program's file name without `.exe`. Linux keeps only the first 15 bytes.
    pub name: String,
    pub command_line: Vec<String>,
    /// This may be up to two seconds early, because the boot time and the start time are each known only to the second.
    pub started_at: Timestamp,
}

impl Running {
    fn of(process: &sysinfo::Process) -> Self {
        let text = |word: &OsStr| word.to_string_lossy().into_owned();
        Self {
            id: process.pid().as_u32(),
            parent: process.parent().map(Pid::as_u32),
            name: text(process.name()).trim_end_matches(".exe").into(),
            command_line: process.cmd().iter().map(|word| text(word)).collect(),
            started_at: Timestamp::from_second(process.start_time().cast_signed()).unwrap_or_default(),
        }
    }
}

fn snapshot(which: ProcessesToUpdate, details: ProcessRefreshKind) -> Option<System> {
    let mut system = System::new().ok()?;
    system.refresh_processes_specifics(which, true, details.without_tasks());
    Some(system)
}

fn is_alive(process: &&sysinfo::Process) -> bool {
    !matches!(process.status(), ProcessStatus::Zombie | ProcessStatus::Dead)
}

/// Fetches these details of one process and passes them to `read`. Returns `None` if the process is not alive.
pub(super) fn inspect<T>(id: u32, details: ProcessRefreshKind, read: impl FnOnce(&sysinfo::Process) -> T) -> Option<T> {
    let id = Pid::from_u32(id);
    snapshot(ProcessesToUpdate::Some(&[id]), details)?.process(id).filter(is_alive).map(read)
}

fn with_command_line() -> ProcessRefreshKind {
    ProcessRefreshKind::nothing().with_cmd(UpdateKind::Always)
}

pub fn all() -> Vec<Running> {
    let system = snapshot(ProcessesToUpdate::All, with_command_line());
    system.iter().flat_map(|system| system.processes().values()).filter(is_alive).map(Running::of).collect()
}

pub fn describe(id: u32) -> Option<Running> {
    inspect(id, with_command_line(), Running::of)
}

pub fn cwd(id: u32) -> Option<PathBuf> {
    inspect(id, ProcessRefreshKind::nothing().with_cwd(UpdateKind::Always), |it| it.cwd().map(Into::into))?
}

/// Whether a signal, such as that of Ctrl-Z, has stopped the process.
pub(super) fn is_stopped(id: u32) -> bool {
    inspect(id, ProcessRefreshKind::nothing(), sysinfo::Process::status) == Some(ProcessStatus::Stop)
}

/// Whether a process was started with this value of a variable.
pub(super) fn started_with(id: u32, name: &str, value: &OsStr) -> bool {
    let entry = [name.as_ref(), value].join("=".as_ref());
    let details = ProcessRefreshKind::nothing().with_environ(UpdateKind::Always);
    inspect(id, details, |it| it.environ().contains(&entry)).unwrap_or(false)
}

/// The files that a process has open, or `None` where the system does not tell.
pub fn files_of(id: u32) -> Option<Vec<PathBuf>> {
    platform::open_files(Some(id))
}

/// The files under `folder` that this user's other processes have open, or `None` where the system does not tell.
pub fn open_files(folder: &Path) -> Option<Vec<PathBuf>> {
    let folder = folder.canonicalize().ok()?;
    Some(platform::open_files(None)?.into_iter().filter(|path| path.starts_with(&folder)).collect())
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::os::{Process, time};

    #[test]
    fn this_process_is_seen_and_an_id_that_nobody_has_is_not() {
        let id = std::process::id();
        let us = all().into_iter().find(|it| it.id == id).unwrap();
        assert!(us.name.starts_with("axiowl_core") && !us.command_line.is_empty(), "{us:?}");
        assert!(us.started_at <= time::now() && time::since(us.started_at) < time::DAY, "{us:?}");
        assert!(Process::with_id(id).unwrap().is_running() && !is_stopped(id));
        assert!(describe(0x3fff_fffc).is_none());
    }

    #[cfg(unix)]
    #[test]
    fn a_childs_folder_variables_and_files_are_seen_until_it_ends() {
        let folder = tempfile::tempdir().unwrap();
        let place = folder.path().canonicalize().unwrap();
        let mut command = std::process::Command::new("/bin/sh");
        command.args(["-c", "exec 3>held; echo; read line"]).current_dir(&place).env("MARK", "1");
        let mut child = crate::os::Child::spawn(&mut command).unwrap();
        child.next(time::deadline(time::DAY));
        let process = Process::with_id(child.id()).unwrap();
        assert_eq!((cwd(process.id), open_files(&place)), (Some(place.clone()), Some(vec![place.join("held")])));
        assert!(started_with(process.id, "MARK", "1".as_ref()) && !started_with(process.id, "MARK", "2".as_ref()));
        child.finish(time::deadline(time::DAY));
        assert!(!process.is_running());
    }
}
