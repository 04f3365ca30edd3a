//! The Windows side of `os`.

use std::{
    ffi::{OsStr, OsString},
    io::{self, Read, Write},
    os::windows::{
        ffi::OsStringExt,
        io::{AsRawHandle, FromRawHandle, HandleOrNull, OwnedHandle},
        process::CommandExt,
    },
    path::{Path, PathBuf},
    process::{Command, Stdio},
    ptr,
    sync::{Arc, mpsc},
    thread,
    time::Duration,
};

use interprocess::local_socket::{GenericNamespaced, ListenerOptions, Name, Stream, prelude::*};
use windows_sys::Win32::{
    Foundation::{HANDLE_FLAG_INHERIT, SetHandleInformation},
    Security::{TOKEN_DUPLICATE, TOKEN_QUERY},
    System::{
        Console::{GetStdHandle, STD_ERROR_HANDLE, STD_INPUT_HANDLE, STD_OUTPUT_HANDLE},
        Environment::{CreateEnvironmentBlock, DestroyEnvironmentBlock},
        JobObjects::{
            AssignProcessToJobObject, CreateJobObjectW, JOB_OBJECT_LIMIT_BREAKAWAY_OK,
            JOBOBJECT_BASIC_LIMIT_INFORMATION, JOBOBJECT_EXTENDED_LIMIT_INFORMATION, JobObjectExtendedLimitInformation,
            SetInformationJobObject, TerminateJobObject,
        },
        Threading::{
            CREATE_BREAKAWAY_FROM_JOB, CREATE_NEW_PROCESS_GROUP, CREATE_NO_WINDOW, DETACHED_PROCESS, GetCurrentProcess,
            OpenProcessToken,
        },
    },
};

use super::terminal::Variables;

/// NTFS journals a folder's changes, and commits them with the next file that is flushed.
pub(crate) fn sync_folder(_folder: &Path) -> io::Result<()> {
    Ok(())
}

/// A folder under the user's profile inherits an access list that admits only that user and administrators.
pub(crate) fn make_private(_folder: &Path) -> io::Result<()> {
    Ok(())
}

pub(crate) fn is_private(_folder: &Path) -> io::Result<bool> {
    Ok(true)
}

/// A reader or a virus scanner that has the target open refuses the rename for a moment.
pub(crate) fn rename(from: &Path, to: &Path) -> io::Result<()> {
    for attempt in 0..9 {
        match fs_err::rename(from, to) {
            Err(error) if error.kind() == io::ErrorKind::PermissionDenied => {
                thread::sleep(Duration::from_millis(4 << attempt));
            }
            done => return done,
        }
    }
    fs_err::rename(from, to)
}

/// When a file was made. A copy has another time, unless it was written over this very file.
pub(crate) fn change_stamp(path: &Path) -> io::Result<String> {
    fs_err::metadata(path).map(|file| std::os::windows::fs::MetadataExt::creation_time(&file).to_string())
}

/// No file can take the name of one that is open.
pub(crate) fn file_identity(_file: &std::fs::Metadata) -> u64 {
    0
}

pub(crate) fn is_on_network(folder: &Path) -> bool {
    fs_err::canonicalize(folder).is_ok_and(|folder| folder.to_string_lossy().starts_with(r"\\?\UNC\"))
}

/// Windows has no signal that stops a process.
pub(super) fn is_stopped(_id: u32) -> bool {
    false
}

pub(crate) fn machine_id() -> String {
    gethostname::gethostname().to_string_lossy().to_lowercase()
}

/// The user's name. `ssh` takes the home from the same place as we do.
pub fn account() -> (String, Option<PathBuf>) {
    (std::env::var("USERNAME").unwrap_or_default(), None)
}

/// Starts a program that outlives us and our job, with no console, and with none of our pipes.
#[expect(unsafe_code, reason = "std cannot stop a child from inheriting our standard handles")]
pub fn spawn_detached(command: &mut Command) -> io::Result<()> {
    for handle in [STD_INPUT_HANDLE, STD_OUTPUT_HANDLE, STD_ERROR_HANDLE] {
        // SAFETY: both calls take plain values, and fail harmlessly on a missing handle.
        unsafe { SetHandleInformation(GetStdHandle(handle), HANDLE_FLAG_INHERIT, 0) };
    }
    let detached = DETACHED_PROCESS | CREATE_NEW_PROCESS_GROUP;
    command.stdout(Stdio::null()).stderr(Stdio::null());
    match command.creation_flags(detached | CREATE_BREAKAWAY_FROM_JOB).spawn() {
        // Our job forbids leaving it. The worker then ends with the job, and a later command restarts its work.
        Err(error) if error.kind() == io::ErrorKind::PermissionDenied => command.creation_flags(detached).spawn(),
        spawned => spawned,
    }
    .map(drop)
}

pub(super) fn in_own_group(command: &mut Command) {
    command.creation_flags(CREATE_NO_WINDOW | CREATE_NEW_PROCESS_GROUP);
}

/// A program and its descendants, as a job. It outlives us, and a worker may break away from it.
pub(super) struct Group(OwnedHandle);

#[expect(unsafe_code, reason = "std has no job objects")]
impl Group {
    pub(super) fn of(leader: &std::process::Child) -> io::Result<Self> {
        let limits =
            JOBOBJECT_BASIC_LIMIT_INFORMATION { LimitFlags: JOB_OBJECT_LIMIT_BREAKAWAY_OK, ..Default::default() };
        let limits = JOBOBJECT_EXTENDED_LIMIT_INFORMATION { BasicLimitInformation: limits, ..Default::default() };
        // SAFETY: the job's handle is checked and then owned here, and `limits` outlives the call that reads it.
        unsafe {
            let job = HandleOrNull::from_raw_handle(CreateJobObjectW(ptr::null(), ptr::null()));
            let job = OwnedHandle::try_from(job).map_err(|_| io::Error::last_os_error())?;
            let (class, size) = (JobObjectExtendedLimitInformation, size_of_val(&limits) as u32);
            SetInformationJobObject(job.as_raw_handle(), class, ptr::from_ref(&limits).cast(), size);
            // This fails for a program that has ended already.
            AssignProcessToJobObject(job.as_raw_handle(), leader.as_raw_handle());
            Ok(Self(job))
        }
    }

    pub(super) fn kill(&self) {
        // SAFETY: the handle is ours, and open.
        unsafe { TerminateJobObject(self.0.as_raw_handle(), 1) };
    }
}

/// Only the process that made a job has its handle. A program without a window cannot be asked to end, so the first
/// call ends it, and the second must not meet another with its id.
pub(super) fn end_group(leader: u32, is_second_call: bool) {
    if !is_second_call {
        let mut taskkill = Command::new("taskkill");
        taskkill.args(["/T", "/F", "/PID", &leader.to_string()]).creation_flags(CREATE_NO_WINDOW).output().ok();
    }
}

/// A running process's start time and parent.
pub(super) fn process_facts(id: u32) -> Option<(u64, u32)> {
    let (mut system, id) = (sysinfo::System::new().ok()?, sysinfo::Pid::from_u32(id));
    system.refresh_processes_specifics(
        sysinfo::ProcessesToUpdate::Some(&[id]),
        true,
        sysinfo::ProcessRefreshKind::nothing(),
    );
    system.process(id).map(|process| (process.start_time(), process.parent().map_or(0, sysinfo::Pid::as_u32)))
}

/// Windows does not tell which console another process has.
pub(super) fn terminal_of(_id: u32) -> Option<u64> {
    None
}

pub(super) fn started_with(_id: u32, _name: &str, _value: &OsStr) -> bool {
    false
}

/// The system's and the user's variables from the registry, which is where a new terminal gets them.
#[expect(unsafe_code, reason = "std knows only this process's variables")]
pub(super) fn users_variables() -> io::Result<Variables> {
    let (mut token, mut block) = (ptr::null_mut(), ptr::null_mut());
    let mut variables = Variables::new();
    // SAFETY: the token is checked and then owned here. The block is a run of strings that each end in a zero, up to an
    // empty one, and is read only before it is destroyed.
    unsafe {
        if OpenProcessToken(GetCurrentProcess(), TOKEN_QUERY | TOKEN_DUPLICATE, &mut token) == 0 {
            return Err(io::Error::last_os_error());
        }
        let token = OwnedHandle::from_raw_handle(token);
        if CreateEnvironmentBlock(&mut block, token.as_raw_handle(), 0) == 0 {
            return Err(io::Error::last_os_error());
        }
        let mut next: *const u16 = block.cast();
        while *next != 0 {
            let length = (0..).take_while(|index| *next.add(*index) != 0).count();
            let mut parts = std::slice::from_raw_parts(next, length).splitn(2, |unit| *unit == u16::from(b'='));
            if let (Some(name @ [_, ..]), Some(value)) = (parts.next(), parts.next()) {
                variables.insert(OsString::from_wide(name), OsString::from_wide(value));
            }
            next = next.add(length + 1);
        }
        DestroyEnvironmentBlock(block);
    }
    Ok(variables)
}

/// A named pipe. It has no time-outs of its own, so each call runs on a thread that can be left behind.
pub struct Socket {
    pipe: Arc<fs_err::File>,
    patience: Duration,
}

/// Connects to another program's named pipe. Each read and write then waits at most `patience`.
pub fn connect(path: &Path, patience: Duration) -> io::Result<Socket> {
    Ok(Socket { pipe: Arc::new(fs_err::File::options().read(true).write(true).open(path)?), patience })
}

/// A new named pipe: its path, and each caller in turn. By default only this user and administrators may write to it.
pub fn listen_on_pipe() -> io::Result<(PathBuf, impl Iterator<Item = impl Read> + Send)> {
    let name = format!("axiowl-{}", uuid::Uuid::new_v4());
    let pipe = ListenerOptions::new().name(name.as_str().to_ns_name::<GenericNamespaced>()?).create_sync()?;
    Ok((format!(r"\\.\pipe\{name}").into(), pipe.map_while(Result::ok)))
}

impl Socket {
    fn within_patience<T: Send + 'static>(
        &self,
        act: impl FnOnce(&fs_err::File) -> io::Result<T> + Send + 'static,
    ) -> io::Result<T> {
        let (pipe, (sender, outcome)) = (Arc::clone(&self.pipe), mpsc::channel());
        thread::spawn(move || sender.send(act(&pipe)).is_ok());
        outcome.recv_timeout(self.patience).unwrap_or_else(|_| Err(io::ErrorKind::TimedOut.into()))
    }
}

impl Read for Socket {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let mut bytes = vec![0; buffer.len()];
        let (length, bytes) =
            self.within_patience(move |mut pipe| pipe.read(&mut bytes).map(|length| (length, bytes)))?;
        buffer.copy_from_slice(&bytes);
        Ok(length)
    }
}

impl Write for Socket {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let bytes = bytes.to_vec();
        self.within_patience(move |mut pipe| pipe.write(&bytes))
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

/// Pipes have no folder, so an empty file stands at the bell's path and the pipe is named after that file.
fn pipe_name(path: &Path) -> io::Result<Name<'static>> {
    format!("axiowl-{}", path.file_name().unwrap_or_default().display()).to_ns_name::<GenericNamespaced>()
}

pub(super) struct Listener {
    path: PathBuf,
    rings: Option<mpsc::Receiver<u8>>,
}

impl Listener {
    pub(super) fn bind(path: &Path) -> io::Result<Self> {
        let pipe = ListenerOptions::new().name(pipe_name(path)?).create_sync()?;
        let (sender, rings) = mpsc::channel();
        let listener = Self { path: path.into(), rings: Some(rings) };
        thread::spawn(move || {
            for mut stream in pipe.incoming().filter_map(Result::ok) {
                let mut byte = [0];
                if stream.read_exact(&mut byte).is_ok() && sender.send(byte[0]).is_err() {
                    break;
                }
            }
        });
        fs_err::write(path, "")?;
        Ok(listener)
    }

    pub(super) fn receive(&self, timeout: Duration) -> Option<u8> {
        self.rings.as_ref()?.recv_timeout(timeout).ok()
    }
}

impl Drop for Listener {
    fn drop(&mut self) {
        // The accepting thread ends at the first ring that it cannot pass on.
        self.rings = None;
        ring(&self.path, 0).ok();
    }
}

pub(super) fn ring(path: &Path, byte: u8) -> io::Result<()> {
    let stream = super::optional(Stream::connect(pipe_name(path)?))?;
    stream.ok_or(io::ErrorKind::ConnectionRefused)?.write_all(&[byte])
}

/// Windows documents none.
pub(crate) fn boot_id() -> Option<&'static str> {
    None
}

/// Opens a file, and says where it really is.
pub(crate) fn open_and_locate(path: &Path) -> io::Result<(std::fs::File, PathBuf)> {
    let real = fs_err::canonicalize(path)?;
    Ok((fs_err::File::open(&real)?.into(), real))
}

/// Windows goes by a file's name.
pub(crate) fn is_executable(_file: &std::fs::Metadata) -> bool {
    false
}

pub(crate) fn make_executable(_file: &fs_err::File) -> io::Result<()> {
    Ok(())
}
