//! The Windows side of `os`.

mod access;
mod elevation;
mod pipes;
mod spawn;

use std::{
    ffi::OsString,
    io,
    os::windows::{ffi::OsStringExt, io::AsRawHandle},
    path::{Path, PathBuf},
    ptr, thread,
    time::Duration,
};

pub(crate) use access::{is_private, make_private};
pub use elevation::rerun_without_elevation;
pub(super) use pipes::{Listener, ring};
pub use pipes::{Socket, connect, listen_on_pipe};
pub(super) use spawn::{Group, end_group, in_own_group, in_own_group as in_own_session};
pub use spawn::{command_of_line, spawn_detached};
use windows_sys::{
    Win32::{
        Foundation::{ERROR_ACCESS_DENIED, ERROR_LOCK_VIOLATION, ERROR_SHARING_VIOLATION},
        Security::{TOKEN_DUPLICATE, TOKEN_QUERY},
        System::Environment::{CreateEnvironmentBlock, DestroyEnvironmentBlock},
    },
    core::BOOL,
};

use super::{Signs, terminal::Variables};

/// The outcome of a call that returns zero when it fails.
fn check(outcome: BOOL) -> io::Result<()> {
    if outcome == 0 { Err(io::Error::last_os_error()) } else { Ok(()) }
}

/// Does nothing, because NTFS journals a folder's changes and commits them with the next file that is flushed.
pub(crate) fn sync_folder(_folder: &Path) -> io::Result<()> {
    Ok(())
}

/// Renames a file, and retries for about two seconds. The rename fails while a reader or a virus scanner has either
/// file open.
pub(crate) fn rename(from: &Path, to: &Path) -> io::Result<()> {
    let transient = [ERROR_ACCESS_DENIED, ERROR_SHARING_VIOLATION, ERROR_LOCK_VIOLATION].map(|code| Some(code as i32));
    for attempt in 0..9 {
        match std::fs::rename(from, to) {
            Ok(()) => return Ok(()),
            Err(error) if transient.contains(&error.raw_os_error()) => {
                thread::sleep(Duration::from_millis(4 << attempt))
            }
            Err(_) => break,
        }
    }
    fs_err::rename(from, to)
}

/// When a file was created. A copy has another time, unless it was written over this very file.
pub(crate) fn change_stamp(path: &Path) -> io::Result<String> {
    fs_err::metadata(path).map(|file| std::os::windows::fs::MetadataExt::creation_time(&file).to_string())
}

/// The same for every file. Windows does not let a file be replaced while it is open, so there is nothing to tell
/// apart.
pub(crate) fn file_identity(_file: &std::fs::Metadata) -> u64 {
    0
}

pub(crate) fn is_on_network(folder: &Path) -> bool {
    fs_err::canonicalize(folder).is_ok_and(|folder| folder.to_string_lossy().starts_with(r"\\?\UNC\"))
}

pub(crate) fn machine_id() -> String {
    gethostname::gethostname().to_string_lossy().to_lowercase()
}

/// The user's name. No home is given, because on Windows `ssh` finds it in the same way as we do.
pub fn account() -> (String, Option<PathBuf>) {
    (std::env::var("USERNAME").unwrap_or_default(), None)
}

/// Windows does not tell which console another process has.
pub(super) fn terminal_of(_id: u32) -> Option<u64> {
    None
}

/// Windows does not tell which files another process has open.
pub(super) fn open_files(_of: Option<u32>) -> Option<Vec<PathBuf>> {
    None
}

/// The system's and the user's variables from the registry, which is where a new terminal gets them.
#[expect(unsafe_code, reason = "std knows only this process's variables")]
pub(super) fn users_variables() -> io::Result<Variables> {
    let token = access::own_token(TOKEN_QUERY | TOKEN_DUPLICATE)?;
    let mut block = ptr::null_mut();
    let mut variables = Variables::new();
    // SAFETY: the block is a run of strings that each end in a zero, up to an empty one, and is read only before it is
    // destroyed.
    unsafe {
        check(CreateEnvironmentBlock(&mut block, token.as_raw_handle(), 0))?;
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

/// Windows has no documented boot id.
pub(crate) fn boot_id() -> Option<&'static str> {
    None
}

/// Opens a file, and says where it really is.
pub(crate) fn open_and_locate(path: &Path) -> io::Result<(std::fs::File, PathBuf)> {
    let real = fs_err::canonicalize(path)?;
    Ok((fs_err::File::open(&real)?.into(), real))
}

/// Windows has no executable bit; a file's extension decides.
pub(crate) fn is_executable(_file: &std::fs::Metadata) -> bool {
    false
}

pub(crate) fn make_executable(_file: &fs_err::File) -> io::Result<()> {
    Ok(())
}

/// Watches nothing, so its caller looks for itself. Windows reports that an open file has grown only once its cache is
/// written out, and a watched folder's handle would keep a vendor from renaming the folders above it.
pub(crate) struct Watch {
    pub is_complete: bool,
}

impl Watch {
    pub(crate) fn new(_signs: impl FnOnce() -> Signs, _on_sign: impl Fn() + Send + Sync + 'static) -> Self {
        Self { is_complete: false }
    }
}

#[cfg(test)]
mod tests {
    use std::os::windows::fs::{MetadataExt, OpenOptionsExt};

    use super::*;

    #[test]
    fn a_rename_outlasts_a_scanner_that_has_the_new_file_open() {
        let folder = tempfile::tempdir().unwrap();
        let (from, to) = (folder.path().join("new"), folder.path().join("kept"));
        let scanner = std::fs::File::options().write(true).create_new(true).share_mode(0).open(&from).unwrap();
        assert_eq!(std::fs::rename(&from, &to).unwrap_err().raw_os_error(), Some(ERROR_SHARING_VIOLATION as i32));
        thread::spawn(move || (thread::sleep(Duration::from_millis(20)), drop(scanner)));
        rename(&from, &to).unwrap();
    }

    #[test]
    fn a_replaced_file_is_not_marked_as_temporary() {
        const TEMPORARY: u32 = 0x100;
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("kept");
        crate::os::replace(&path, b"x").unwrap();
        assert_eq!(path.metadata().unwrap().file_attributes() & TEMPORARY, 0);
    }
}
