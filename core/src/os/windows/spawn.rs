//! Starting programs, within a job of ours or outside every job.

#![expect(unsafe_code, reason = "std has no job objects, and cannot choose a program's parent")]

use std::{
    ffi::OsStr,
    io, iter,
    os::windows::{
        ffi::OsStrExt,
        io::{AsRawHandle, FromRawHandle, HandleOrNull, OwnedHandle},
        process::CommandExt,
    },
    process::{Command, Stdio},
    ptr::{self, null, null_mut},
};

use widestring::U16CString;
use windows_sys::Win32::{
    Foundation::{HANDLE, HANDLE_FLAG_INHERIT, SetHandleInformation},
    Security::TOKEN_QUERY,
    System::{
        Console::{GetStdHandle, STD_ERROR_HANDLE, STD_INPUT_HANDLE, STD_OUTPUT_HANDLE},
        JobObjects::{
            AssignProcessToJobObject, CreateJobObjectW, JOB_OBJECT_LIMIT_BREAKAWAY_OK,
            JOBOBJECT_BASIC_LIMIT_INFORMATION, JOBOBJECT_EXTENDED_LIMIT_INFORMATION, JobObjectExtendedLimitInformation,
            SetInformationJobObject, TerminateJobObject,
        },
        Threading::{
            CREATE_BREAKAWAY_FROM_JOB, CREATE_NEW_PROCESS_GROUP, CREATE_NO_WINDOW, CREATE_UNICODE_ENVIRONMENT,
            CreateProcessW, DETACHED_PROCESS, DeleteProcThreadAttributeList, EXTENDED_STARTUPINFO_PRESENT,
            InitializeProcThreadAttributeList, OpenProcess, PROC_THREAD_ATTRIBUTE_PARENT_PROCESS,
            PROCESS_CREATE_PROCESS, PROCESS_INFORMATION, PROCESS_QUERY_LIMITED_INFORMATION, STARTUPINFOEXW,
            UpdateProcThreadAttribute,
        },
    },
};

use super::{access, check};
use crate::os::Process;

const DETACHED: u32 = DETACHED_PROCESS | CREATE_NEW_PROCESS_GROUP;

/// Starts a program that outlives us and our job, with no console, and with none of our pipes.
pub fn spawn_detached(command: &mut Command) -> io::Result<()> {
    for handle in [STD_INPUT_HANDLE, STD_OUTPUT_HANDLE, STD_ERROR_HANDLE] {
        // SAFETY: both calls take plain values, and fail harmlessly on a missing handle.
        unsafe { SetHandleInformation(GetStdHandle(handle), HANDLE_FLAG_INHERIT, 0) };
    }
    command.stdout(Stdio::null()).stderr(Stdio::null());
    match command.creation_flags(DETACHED | CREATE_BREAKAWAY_FROM_JOB).spawn() {
        Err(error) if error.kind() == io::ErrorKind::PermissionDenied => {}
        spawned => return spawned.map(drop),
    }
    // Our job object forbids breaking away, as do those in which an agent keeps its MCP servers. The agent itself is
    // outside that job, so try to start the program as the child of one of our ancestors.
    if Process::ancestors().any(|ancestor| spawn_as_child_of(ancestor.id, command).is_ok()) {
        return Ok(());
    }
    // As a last resort the worker stays in our job and ends with it. A later command restarts its work.
    command.creation_flags(DETACHED).spawn().map(drop)
}

/// Starts the command with the process `id` as its parent, from which it inherits its job and its user. Its environment
/// holds only the variables that were set on `command`.
fn spawn_as_child_of(id: u32, command: &Command) -> io::Result<()> {
    // SAFETY: the handle is checked and then owned here.
    let parent = unsafe {
        HandleOrNull::from_raw_handle(OpenProcess(PROCESS_CREATE_PROCESS | PROCESS_QUERY_LIMITED_INFORMATION, 0, id))
    };
    let parent = OwnedHandle::try_from(parent).map_err(|_| io::Error::last_os_error())?;
    let handle: HANDLE = parent.as_raw_handle();
    if access::user_of(&access::token_of(handle, TOKEN_QUERY)?)? != access::user_of(&access::own_token(TOKEN_QUERY)?)? {
        return Err(io::ErrorKind::PermissionDenied.into());
    }
    let program = U16CString::from_os_str_truncate(command.get_program());
    let mut line = command_line(command);
    let variables = variable_block(command);
    let folder = command.get_current_dir().map(U16CString::from_os_str_truncate);
    let mut attributes = [0u64; 32];
    let mut size = size_of_val(&attributes);
    let mut startup = STARTUPINFOEXW { lpAttributeList: attributes.as_mut_ptr().cast(), ..Default::default() };
    startup.StartupInfo.cb = size_of_val(&startup) as u32;
    let list = startup.lpAttributeList;
    let mut started = PROCESS_INFORMATION::default();
    // SAFETY: all that the calls read outlives them, and the new handles are checked and then owned here.
    unsafe {
        check(InitializeProcThreadAttributeList(list, 1, 0, &mut size))?;
        let attribute = PROC_THREAD_ATTRIBUTE_PARENT_PROCESS as usize;
        let value = ptr::from_ref(&handle).cast();
        check(UpdateProcThreadAttribute(list, 0, attribute, value, size_of_val(&handle), null_mut(), null()))?;
        let created = check(CreateProcessW(
            program.as_ptr(),
            line.as_mut_ptr(),
            null(),
            null(),
            0,
            DETACHED | CREATE_BREAKAWAY_FROM_JOB | CREATE_UNICODE_ENVIRONMENT | EXTENDED_STARTUPINFO_PRESENT,
            variables.as_ptr().cast(),
            folder.as_ref().map_or(null(), |folder| folder.as_ptr()),
            &startup.StartupInfo,
            &mut started,
        ));
        DeleteProcThreadAttributeList(list);
        created.map(|()| drop(own(&started)))
    }
}

/// Takes ownership of a new process's handle, and closes the handle of its thread.
///
/// # Safety
///
/// `started` must come from a call that succeeded, and be passed here once.
pub(super) unsafe fn own(started: &PROCESS_INFORMATION) -> OwnedHandle {
    // SAFETY: the caller vouches for both handles.
    unsafe {
        drop(OwnedHandle::from_raw_handle(started.hThread));
        OwnedHandle::from_raw_handle(started.hProcess)
    }
}

/// The command's words, quoted as every C runtime splits them, and a closing zero.
pub(super) fn command_line(command: &Command) -> Vec<u16> {
    let [quote, backslash, space] = [b'"', b'\\', b' '].map(u16::from);
    let mut line = vec![];
    for word in iter::once(command.get_program()).chain(command.get_args()) {
        line.push(quote);
        // Backslashes are literal unless a quote follows them.
        let mut backslashes = 0;
        for unit in word.encode_wide() {
            if unit == quote {
                line.extend(iter::repeat_n(backslash, backslashes + 1));
            }
            backslashes = if unit == backslash { backslashes + 1 } else { 0 };
            line.push(unit);
        }
        line.extend(iter::repeat_n(backslash, backslashes).chain([quote, space]));
    }
    line.pop();
    line.push(0);
    line
}

fn variable_block(command: &Command) -> Vec<u16> {
    let entries = command.get_envs().filter_map(|(name, value)| Some([name, value?].join(OsStr::new("="))));
    entries.flat_map(|entry| Vec::from_iter(entry.encode_wide().chain([0]))).chain([0, 0]).collect()
}

/// The command for a line of the user's SSH configuration, such as a `ProxyCommand`. As under `ssh.exe`, it runs with
/// no shell and no window.
pub fn command_of_line(line: &str, _shell: Option<&OsStr>) -> Command {
    let line = line.trim();
    let split = line.strip_prefix('"').map_or_else(|| line.split_once(' '), |quoted| quoted.split_once('"'));
    let (program, arguments) = split.unwrap_or((line, ""));
    let mut command = Command::new(program);
    command.raw_arg(arguments.trim()).creation_flags(CREATE_NO_WINDOW);
    command
}

pub(crate) fn in_own_group(command: &mut Command) {
    command.creation_flags(CREATE_NO_WINDOW | CREATE_NEW_PROCESS_GROUP);
}

/// A program and its descendants, as a job. It outlives us, and a worker may break away from it.
pub(crate) struct Group(OwnedHandle);

impl Group {
    pub(crate) fn of(leader: &std::process::Child) -> io::Result<Self> {
        Self::with_limits(leader, JOB_OBJECT_LIMIT_BREAKAWAY_OK)
    }

    fn with_limits(leader: &std::process::Child, flags: u32) -> io::Result<Self> {
        let limits = JOBOBJECT_BASIC_LIMIT_INFORMATION { LimitFlags: flags, ..Default::default() };
        let limits = JOBOBJECT_EXTENDED_LIMIT_INFORMATION { BasicLimitInformation: limits, ..Default::default() };
        // SAFETY: the job's handle is checked and then owned here, and `limits` outlives the call that reads it.
        unsafe {
            let job = HandleOrNull::from_raw_handle(CreateJobObjectW(ptr::null(), ptr::null()));
            let job = OwnedHandle::try_from(job).map_err(|_| io::Error::last_os_error())?;
            let class = JobObjectExtendedLimitInformation;
            let size = size_of_val(&limits) as u32;
            SetInformationJobObject(job.as_raw_handle(), class, ptr::from_ref(&limits).cast(), size);
            // This fails for a program that has ended already.
            AssignProcessToJobObject(job.as_raw_handle(), leader.as_raw_handle());
            Ok(Self(job))
        }
    }

    pub(crate) fn kill(&self) {
        // SAFETY: the handle is ours, and open.
        unsafe { TerminateJobObject(self.0.as_raw_handle(), 1) };
    }
}

/// Kills a process tree with `taskkill`, because only the process that made a job has that job's handle.
///
/// Callers first ask a group to end, and then force it. A program without a window cannot be asked, so here the first
/// call kills it. The second does nothing, because the id may belong to another process by then.
pub(crate) fn end_group(leader: u32, is_second_call: bool) {
    if !is_second_call {
        let mut taskkill = Command::new("taskkill");
        taskkill.args(["/T", "/F", "/PID", &leader.to_string()]).creation_flags(CREATE_NO_WINDOW).output().ok();
    }
}

#[cfg(test)]
mod tests {
    use std::{env, thread, time::Duration};

    use windows_sys::Win32::System::JobObjects::JOB_OBJECT_LIMIT_KILL_ON_JOB_CLOSE;

    use super::*;

    /// This test's program plays all three parts, each named by this variable.
    const PART: &str = "AXIOWL_TEST_PART";

    fn play(part: &str, folder: &std::path::Path) -> Command {
        let mut command = Command::new(env::current_exe().unwrap());
        command
            .args(["--exact", "os::platform::spawn::tests::a_worker_outlives_a_job_that_kills_and_allows_no_leaving"]);
        command.env_clear().envs(env::vars_os().filter(|(name, _)| name != PART)).env(PART, part).current_dir(folder);
        command
    }

    fn await_file(path: &std::path::Path) -> bool {
        (0..3000).any(|_| {
            thread::sleep(Duration::from_millis(20));
            path.exists()
        })
    }

    #[test]
    fn a_worker_outlives_a_job_that_kills_and_allows_no_leaving() {
        match env::var(PART).as_deref() {
            Ok("server") if await_file("caught".as_ref()) => {
                return spawn_detached(&mut play("worker", &env::current_dir().unwrap())).unwrap();
            }
            Ok("worker") if await_file("closed".as_ref()) => return fs_err::write("survived", "").unwrap(),
            part => assert!(part.is_err()),
        }
        let folder = tempfile::tempdir().unwrap();
        let mut server = play("server", folder.path()).spawn().unwrap();
        let job = Group::with_limits(&server, JOB_OBJECT_LIMIT_KILL_ON_JOB_CLOSE).unwrap();
        fs_err::write(folder.path().join("caught"), "").unwrap();
        assert!(server.wait().unwrap().success());
        job.kill();
        fs_err::write(folder.path().join("closed"), "").unwrap();
        assert!(await_file(&folder.path().join("survived")));
    }

    #[test]
    fn a_proxy_command_may_have_a_quoted_path_and_meets_no_shell() {
        let folder = tempfile::tempdir().unwrap();
        let program = folder.path().join("my & proxy.exe");
        fs_err::copy(env::current_exe().unwrap(), &program).unwrap();
        let line = format!(r#""{}" --list "a_proxy_command" --skip "a b""#, program.display());
        let listed = command_of_line(&line, None).output().unwrap();
        assert!(String::from_utf8_lossy(&listed.stdout).contains("1 test"), "{listed:?}");
    }
}
