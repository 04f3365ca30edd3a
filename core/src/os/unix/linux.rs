//! What Linux does in its own way, mostly through `/proc`.

use std::{
    fs::File,
    io,
    os::fd::AsRawFd,
    path::{Path, PathBuf},
    sync::LazyLock,
};

use crate::os::list;

pub(super) const LONGEST_SOCKET_PATH: usize = 107;

/// Whether the folder is on a file system that may be shared over a network.
pub(crate) fn is_on_network(folder: &Path) -> bool {
    const KINDS: [u32; 9] = [
        0x6969,      // NFS
        0xff53_4d42, // CIFS
        0xfe53_4d42, // SMB2
        0x0bd0_0bd0, // Lustre
        0x4750_4653, // GPFS
        0x00c3_6400, // Ceph
        0x5346_414f, // AFS
        0x0102_1997, // 9P
        0x6573_5546, // FUSE
    ];
    nix::sys::statfs::statfs(folder).is_ok_and(|found| KINDS.contains(&(found.filesystem_type().0 as u32)))
}

pub(crate) fn machine_id() -> String {
    let id = fs_err::read_to_string("/etc/machine-id").ok().filter(|id| !id.trim().is_empty());
    id.map_or_else(|| gethostname::gethostname().to_string_lossy().into_owned(), |id| id.trim().into())
}

/// An id that changes each time the system boots.
pub(crate) fn boot_id() -> Option<&'static str> {
    static ID: LazyLock<Option<String>> =
        LazyLock::new(|| fs_err::read_to_string("/proc/sys/kernel/random/boot_id").ok());
    ID.as_deref()
}

fn link_to(file: &File) -> PathBuf {
    format!("/proc/self/fd/{}", file.as_raw_fd()).into()
}

/// Runs `act` with a short path to a folder.
pub(super) fn with_shortcut<T>(folder: &Path, act: impl FnOnce(&Path) -> io::Result<T>) -> io::Result<T> {
    let open = fs_err::File::open(folder)?;
    act(&link_to(open.file()))
}

pub(super) fn path_of(file: &File) -> io::Result<PathBuf> {
    fs_err::read_link(link_to(file))
}

/// The device number of a process's controlling terminal, if it has one.
pub(crate) fn terminal_of(id: u32) -> Option<u64> {
    let status = fs_err::read(format!("/proc/{id}/stat")).ok()?;
    // The process's name comes before these fields, in parentheses, and may itself hold parentheses and spaces.
    let fields = str::from_utf8(status.rsplit(|byte| *byte == b')').next()?).ok()?;
    fields.split_whitespace().nth(4)?.parse().ok().filter(|terminal| *terminal != 0)
}

/// The files that the process `of` has open or, for `None`, those of every other process that we may inspect.
pub(crate) fn open_files(of: Option<u32>) -> Option<Vec<PathBuf>> {
    let others = || {
        let ids = list(Path::new("/proc")).ok()?.into_iter().filter_map(|name| name.parse::<u32>().ok());
        Some(Vec::from_iter(ids.filter(|id| *id != std::process::id())))
    };
    let ids = of.map(|id| vec![id]).or_else(others).filter(|ids| !ids.is_empty())?;
    let links = ids.iter().filter_map(|id| Path::new(&format!("/proc/{id}/fd")).read_dir().ok()).flatten().flatten();
    Some(links.filter_map(|link| link.path().read_link().ok()).collect())
}
