//! The Unix side of `os`.

#[cfg_attr(target_os = "linux", path = "linux.rs")]
#[cfg_attr(target_os = "macos", path = "macos.rs")]
mod system;
mod watch;

use std::{
    ffi::OsStr,
    io,
    os::unix::{
        fs::{MetadataExt, OpenOptionsExt, PermissionsExt},
        net::{UnixDatagram, UnixStream},
        process::CommandExt,
    },
    path::{Path, PathBuf},
    process::{Command, Stdio},
    time::Duration,
};

use nix::{libc, sys::signal, unistd};
pub(crate) use system::{boot_id, is_on_network, machine_id};
pub(super) use system::{open_files, terminal_of};
pub(crate) use watch::Watch;

pub(crate) fn sync_folder(folder: &Path) -> io::Result<()> {
    fs_err::File::open(folder)?.sync_all()
}

pub(crate) fn make_private(folder: &Path) -> io::Result<()> {
    fs_err::set_permissions(folder, PermissionsExt::from_mode(0o700))
}

pub(crate) fn is_private(folder: &Path) -> io::Result<bool> {
    Ok(fs_err::metadata(folder)?.permissions().mode() & 0o077 == 0)
}

pub(crate) fn rename(from: &Path, to: &Path) -> io::Result<()> {
    fs_err::rename(from, to)
}

/// When a file's inode last changed. No program can set that time, so a copied or restored file always has another
/// stamp.
pub(crate) fn change_stamp(path: &Path) -> io::Result<String> {
    fs_err::metadata(path).map(|file| format!("{}.{}", file.ctime(), file.ctime_nsec()))
}

/// A number that tells a file from another that has since replaced it under the same name.
pub(crate) fn file_identity(file: &std::fs::Metadata) -> u64 {
    file.ino()
}

/// The user's name and home as the account database has them, which is where `ssh` looks.
pub fn account() -> (String, Option<PathBuf>) {
    let user = unistd::User::from_uid(unistd::getuid()).ok().flatten();
    user.map_or_else(Default::default, |user| (user.name, Some(user.dir)))
}

/// Starts a program that outlives us, is no child of ours, and holds none of our files or pipes.
#[expect(unsafe_code, reason = "std has no way to start a session or to fork twice")]
pub fn spawn_detached(command: &mut Command) -> io::Result<()> {
    command.stdout(Stdio::null()).stderr(Stdio::null());
    // SAFETY: the closure calls only async-signal-safe functions and allocates nothing.
    unsafe {
        command.pre_exec(|| {
            libc::setsid();
            close_fds::set_fds_cloexec(3, &[]);
            match libc::fork() {
                -1 => Err(io::Error::last_os_error()),
                0 => Ok(()),
                _ => libc::_exit(0),
            }
        });
    }
    command.spawn()?.wait().map(drop)
}

/// Does nothing on Unix, where a login gets no administrator's rights unless it asks for them.
pub fn rerun_without_elevation(_serves_peers: bool) -> io::Result<Option<u8>> {
    Ok(None)
}

/// The command for a line of the user's SSH configuration, such as a `ProxyCommand`. It runs in a shell, as under
/// `ssh`.
pub fn command_of_line(line: &str, shell: Option<&OsStr>) -> Command {
    let mut command = Command::new(shell.unwrap_or("/bin/sh".as_ref()));
    command.args(["-c", &format!("exec {line}")]);
    command
}

pub(super) fn in_own_group(command: &mut Command) {
    command.process_group(0);
}

/// Makes the command start in a new session, which gives it a process group of its own and no terminal.
#[expect(unsafe_code, reason = "std has no way to start a session")]
pub(super) fn in_own_session(command: &mut Command) {
    // SAFETY: the closure calls one async-signal-safe function and allocates nothing.
    unsafe { command.pre_exec(|| Ok(unistd::setsid().map(drop)?)) };
}

/// A program and its descendants.
pub(super) struct Group(unistd::Pid);

impl Group {
    pub(super) fn of(leader: &std::process::Child) -> io::Result<Self> {
        leader.id().try_into().map(|id| Self(unistd::Pid::from_raw(id))).map_err(io::Error::other)
    }

    pub(super) fn kill(&self) {
        signal::killpg(self.0, signal::SIGKILL).ok();
    }
}

/// Asks a process group to end or, with `by_force`, kills it. The ids 0 and 1 are ignored, because `killpg` would take
/// them for our own group and for every process.
pub(super) fn end_group(leader: u32, by_force: bool) {
    if let Ok(leader @ 2..) = leader.try_into() {
        signal::killpg(unistd::Pid::from_raw(leader), if by_force { signal::SIGKILL } else { signal::SIGTERM }).ok();
    }
}

/// Runs `act` with a path to the same place that fits a socket address.
fn with_short_path<T>(path: &Path, act: impl FnOnce(&Path) -> io::Result<T>) -> io::Result<T> {
    match (path.parent(), path.file_name()) {
        (Some(folder), Some(name)) if path.as_os_str().len() > system::LONGEST_SOCKET_PATH => {
            system::with_shortcut(folder, |folder| act(&folder.join(name)))
        }
        _ => act(path),
    }
}

pub type Socket = UnixStream;

/// Connects to another program's local socket. Each read and write then waits at most `timeout`.
pub fn connect(path: &Path, timeout: Duration) -> io::Result<Socket> {
    let socket = with_short_path(path, |path| UnixStream::connect(path))?;
    let timeout = timeout.max(Duration::from_millis(1));
    socket.set_read_timeout(Some(timeout)).and_then(|()| socket.set_write_timeout(Some(timeout)))?;
    Ok(socket)
}

pub(super) struct Listener(UnixDatagram);

impl Listener {
    pub(super) fn bind(path: &Path) -> io::Result<Self> {
        with_short_path(path, |path| UnixDatagram::bind(path)).map(Self)
    }

    pub(super) fn receive(&self, timeout: Duration) -> Option<u8> {
        let mut byte = [0];
        self.0.set_read_timeout(Some(timeout)).and_then(|()| self.0.recv(&mut byte)).ok().map(|_| byte[0])
    }
}

pub(super) fn ring(path: &Path, byte: u8) -> io::Result<()> {
    let socket = UnixDatagram::unbound()?;
    socket.set_nonblocking(true)?;
    match with_short_path(path, |path| socket.send_to(&[byte], path)) {
        // The socket's queue is full, so the listener exists and has enough signals to wake it.
        Err(error) if matches!(error.raw_os_error(), Some(libc::EAGAIN | libc::ENOBUFS)) => Ok(()),
        sent => sent.map(drop),
    }
}

/// Opens a file, without blocking if it is a named pipe, and returns it with its real path. The path is taken from the
/// open file, so that a symbolic link which changes meanwhile cannot mislead us.
pub(crate) fn open_and_locate(path: &Path) -> io::Result<(std::fs::File, PathBuf)> {
    let mut options = fs_err::OpenOptions::new();
    options.read(true).options_mut().custom_flags(libc::O_NONBLOCK);
    let file = std::fs::File::from(options.open(path)?);
    let real = system::path_of(&file)?;
    Ok((file, real))
}

pub(crate) fn is_executable(file: &std::fs::Metadata) -> bool {
    file.permissions().mode() & 0o100 != 0
}

/// Lets whoever may read the file run it.
pub(crate) fn make_executable(file: &fs_err::File) -> io::Result<()> {
    let mode = file.metadata()?.permissions().mode();
    file.set_permissions(PermissionsExt::from_mode(mode | (mode & 0o444) >> 2))
}
