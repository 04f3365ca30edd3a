//! What macOS does in its own way. It has no `/proc`.

use std::{
    fs::File,
    io,
    mem::MaybeUninit,
    path::{Path, PathBuf},
    process::Command,
    time::Duration,
};

use nix::{
    fcntl::{FcntlArg, fcntl},
    libc,
    mount::MntFlags,
    sys::statfs::statfs,
    unistd::getuid,
};

use crate::os::{Child, Output, time};

pub(super) const LONGEST_SOCKET_PATH: usize = 103;
const LSOF_TIMEOUT: Duration = Duration::from_secs(10);

pub(crate) fn is_on_network(folder: &Path) -> bool {
    statfs(folder).is_ok_and(|found| !found.flags().contains(MntFlags::MNT_LOCAL))
}

/// The hardware's id. The host name would not do, because a Mac changes it with the network.
#[expect(unsafe_code, reason = "std does not know the hardware's id")]
pub(crate) fn machine_id() -> String {
    let mut id = [0; 16];
    let timeout = libc::timespec { tv_sec: 5, tv_nsec: 0 };
    // SAFETY: the call writes 16 bytes, and reads the time.
    unsafe { libc::gethostuuid(id.as_mut_ptr(), &timeout) };
    uuid::Uuid::from_bytes(id).to_string()
}

/// Not read on macOS. A boot id serves only to tell apart the clones of a virtual machine, and a Mac is seldom one.
pub(crate) fn boot_id() -> Option<&'static str> {
    None
}

/// Runs `act` with a short path to a folder. The link is made in `/tmp`, because the path of the user's own temporary
/// folder is too long for a socket address.
pub(super) fn with_shortcut<T>(folder: &Path, act: impl FnOnce(&Path) -> io::Result<T>) -> io::Result<T> {
    let private = tempfile::Builder::new().prefix("ax").tempdir_in("/tmp")?;
    let link = private.path().join("d");
    fs_err::os::unix::fs::symlink(folder, &link)?;
    act(&link)
}

pub(super) fn path_of(file: &File) -> io::Result<PathBuf> {
    let mut path = PathBuf::new();
    fcntl(file, FcntlArg::F_GETPATH(&mut path))?;
    Ok(path)
}

/// The device number of a process's controlling terminal, if it has one.
#[expect(unsafe_code, reason = "the library of process facts does not know a process's terminal")]
pub(crate) fn terminal_of(id: u32) -> Option<u64> {
    let mut facts = MaybeUninit::<libc::proc_bsdinfo>::zeroed();
    let size = size_of_val(&facts) as i32;
    // SAFETY: the call writes at most `size` bytes, and any bytes are a valid value of this plain structure.
    let facts = unsafe {
        let written = libc::proc_pidinfo(id.cast_signed(), libc::PROC_PIDTBSDINFO, 0, facts.as_mut_ptr().cast(), size);
        (written == size).then(|| facts.assume_init())?
    };
    (facts.e_tdev != u32::MAX).then_some(facts.e_tdev.into())
}

/// The files that the process `of` has open or, for `None`, those of this user's other processes. Every Mac has `lsof`.
pub(crate) fn open_files(of: Option<u32>) -> Option<Vec<PathBuf>> {
    let mut lsof = Command::new("/usr/sbin/lsof");
    lsof.env_clear().env("LC_ALL", "en_US.UTF-8").args(["-w", "-n", "-P", "-Fn", "-d", "0-65535", "-a"]);
    match of {
        Some(id) => lsof.arg(format!("-p{id}")),
        None => lsof.arg(format!("-u{}", getuid())).arg(format!("-p^{}", std::process::id())),
    };
    let mut lsof = Child::spawn(&mut lsof).ok()?;
    let deadline = time::deadline(LSOF_TIMEOUT);
    let mut paths = vec![];
    loop {
        match lsof.next(deadline) {
            Output::Line(line) => paths.extend(line.strip_prefix('n').map(PathBuf::from)),
            Output::Exited(_) => return Some(paths),
            Output::TimedOut => return None,
        }
    }
}
