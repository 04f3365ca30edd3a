//! The Unix side of `os`.

use std::{
    ffi::OsStr,
    io,
    os::{
        fd::AsRawFd,
        unix::{
            fs::{MetadataExt, PermissionsExt},
            net::{UnixDatagram, UnixStream},
            process::CommandExt,
        },
    },
    path::{Path, PathBuf},
    process::{Command, Stdio},
    sync::LazyLock,
    time::Duration,
};

use nix::{libc, sys::signal, unistd};

const LONGEST_SOCKET_PATH: usize = 107;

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

/// When a file's inode last changed. No program can set that, so a copy or a restored file never has the same.
pub(crate) fn change_stamp(path: &Path) -> io::Result<String> {
    fs_err::metadata(path).map(|file| format!("{}.{}", file.ctime(), file.ctime_nsec()))
}

/// Tells a file from one that has taken its name.
pub(crate) fn file_identity(file: &std::fs::Metadata) -> u64 {
    file.ino()
}

/// Whether the folder is on NFS, SMB, Lustre, GPFS, Ceph, AFS, 9P or a FUSE file system.
#[cfg(target_os = "linux")]
pub(crate) fn is_on_network(folder: &Path) -> bool {
    const KINDS: [u32; 9] = [
        0x6969,
        0xff53_4d42,
        0xfe53_4d42,
        0x0bd0_0bd0,
        0x4750_4653,
        0x00c3_6400,
        0x5346_414f,
        0x0102_1997,
        0x6573_5546,
    ];
    nix::sys::statfs::statfs(folder).is_ok_and(|found| KINDS.contains(&(found.filesystem_type().0 as u32)))
}

#[cfg(not(target_os = "linux"))]
pub(crate) fn is_on_network(_folder: &Path) -> bool {
    false
}

pub(crate) fn machine_id() -> String {
    let id = fs_err::read_to_string("/etc/machine-id").ok().filter(|id| !id.trim().is_empty());
    id.map_or_else(|| gethostname::gethostname().to_string_lossy().into_owned(), |id| id.trim().into())
}

/// Differs after each start of the system.
pub(crate) fn boot_id() -> Option<&'static str> {
    static ID: LazyLock<Option<String>> =
        LazyLock::new(|| fs_err::read_to_string("/proc/sys/kernel/random/boot_id").ok());
    ID.as_deref()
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

pub(super) fn in_own_group(command: &mut Command) {
    command.process_group(0);
}

/// A new session has no terminal, and is a new group too.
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

pub(super) fn end_group(leader: u32, by_force: bool) {
    if let Ok(leader @ 2..) = leader.try_into() {
        signal::killpg(unistd::Pid::from_raw(leader), if by_force { signal::SIGKILL } else { signal::SIGTERM }).ok();
    }
}

/// Runs `act` with a path to the same place that fits a socket address.
fn with_short_path<T>(path: &Path, act: impl FnOnce(&Path) -> io::Result<T>) -> io::Result<T> {
    match (path.parent(), path.file_name()) {
        (Some(folder), Some(name)) if path.as_os_str().len() > LONGEST_SOCKET_PATH => {
            let folder = fs_err::File::open(folder)?;
            act(&Path::new("/proc/self/fd").join(folder.as_raw_fd().to_string()).join(name))
        }
        _ => act(path),
    }
}

/// A process's status, from its state on.
fn status(id: u32) -> Option<String> {
    let stat = fs_err::read(format!("/proc/{id}/stat")).ok()?;
    // The name comes before these, in brackets, and may hold anything.
    Some(str::from_utf8(stat.rsplit(|byte| *byte == b')').next()?).ok()?.trim().into())
}

/// Whether a signal, such as that of Ctrl-Z, has stopped the process.
pub(super) fn is_stopped(id: u32) -> bool {
    status(id).is_some_and(|status| status.starts_with('T'))
}

/// Fields of a running process's status, counted from its state.
fn status_fields<const N: usize>(id: u32, places: [usize; N]) -> Option<[u64; N]> {
    let status = status(id)?;
    let fields: Vec<&str> = status.split_whitespace().collect();
    fields.first().filter(|state| !matches!(**state, "Z" | "X"))?;
    places.iter().map(|place| fields.get(*place)?.parse().ok()).collect::<Option<Vec<_>>>()?.try_into().ok()
}

/// A running process's start time and parent.
pub(super) fn process_facts(id: u32) -> Option<(u64, u32)> {
    let [started, parent] = status_fields(id, [19, 1])?;
    Some((started, parent.try_into().ok()?))
}

/// The device number of a process's controlling terminal, if it has one.
pub(super) fn terminal_of(id: u32) -> Option<u64> {
    status_fields(id, [4]).map(|[terminal]| terminal).filter(|terminal| *terminal != 0)
}

/// Whether a process was started with this value of a variable.
pub(super) fn started_with(id: u32, name: &str, value: &OsStr) -> bool {
    let entry = [name.as_bytes(), b"=", value.as_encoded_bytes()].concat();
    fs_err::read(format!("/proc/{id}/environ")).is_ok_and(|all| all.split(|byte| *byte == 0).any(|it| it == entry))
}

pub type Socket = UnixStream;

/// Connects to another program's local socket. Each read and write then waits at most `patience`.
pub fn connect(path: &Path, patience: Duration) -> io::Result<Socket> {
    let (socket, patience) =
        (with_short_path(path, |path| UnixStream::connect(path))?, patience.max(Duration::from_millis(1)));
    socket.set_read_timeout(Some(patience)).and_then(|()| socket.set_write_timeout(Some(patience)))?;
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
        // A full queue has a listener with plenty to wake for.
        Err(error) if error.kind() != io::ErrorKind::WouldBlock => Err(error),
        _ => Ok(()),
    }
}

/// Opens a file without waiting, should it be a pipe, and says where it really is. On Linux that is learned from the
/// open file, so that a link which changes meanwhile cannot mislead us.
pub(crate) fn open_and_locate(path: &Path) -> io::Result<(std::fs::File, PathBuf)> {
    use std::os::{fd::AsRawFd, unix::fs::OpenOptionsExt};
    let mut options = fs_err::OpenOptions::new();
    options.read(true).options_mut().custom_flags(nix::libc::O_NONBLOCK);
    let file = std::fs::File::from(options.open(path)?);
    let real = match cfg!(target_os = "linux") {
        true => fs_err::read_link(format!("/proc/self/fd/{}", file.as_raw_fd()))?,
        false => fs_err::canonicalize(path)?,
    };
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
