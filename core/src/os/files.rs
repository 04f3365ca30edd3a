//! File helpers: writes that survive a power cut, and cheaper writes for files that may be lost.

use std::{
    fs::File,
    io::{self, Write},
    path::{Path, PathBuf},
    time::SystemTime,
};

use tempfile::NamedTempFile;

use super::platform::{self, sync_folder};

/// Turns "no such file" into `None`.
pub fn optional<T>(result: io::Result<T>) -> io::Result<Option<T>> {
    match result {
        Ok(value) => Ok(Some(value)),
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(None),
        Err(error) => Err(error),
    }
}

/// The names in a folder; none if there is no such folder.
pub fn list(folder: &Path) -> io::Result<Vec<String>> {
    let entries = optional(fs_err::read_dir(folder))?.into_iter().flatten();
    entries.map(|entry| Ok(entry?.file_name().to_string_lossy().into_owned())).collect()
}

fn parent(path: &Path) -> &Path {
    path.parent().unwrap_or(path)
}

/// Creates a folder and its missing parents, durably and for this user only. Returns those that it made, outermost first.
pub fn create_folders(folder: &Path) -> io::Result<Vec<PathBuf>> {
    let mut missing: Vec<PathBuf> = folder.ancestors().take_while(|path| !path.exists()).map(Into::into).collect();
    missing.reverse();
    for path in &missing {
        match fs_err::create_dir(path) {
            Err(error) if error.kind() != io::ErrorKind::AlreadyExists => return Err(error),
            _ => platform::make_private(path)?,
        }
        sync_folder(parent(path))?;
    }
    Ok(missing)
}

/// Runs `create`, making the folder of `path` only if that turns out to be missing.
pub fn in_folder<T>(path: &Path, create: impl Fn(&Path) -> io::Result<T>) -> io::Result<T> {
    match optional(create(path))? {
        Some(created) => Ok(created),
        None => create_folders(parent(path)).and_then(|_| create(path)),
    }
}

/// Replaces a file's content in one step, durably. A symbolic link and the file's mode stay; a new file is private.
pub fn replace(path: &Path, bytes: &[u8]) -> io::Result<()> {
    replace_with(path, |file| file.write_all(bytes))
}

/// Like `replace`, with the content that `write` puts into the new file.
pub(crate) fn replace_with<T>(path: &Path, write: impl FnOnce(&mut File) -> io::Result<T>) -> io::Result<T> {
    let mut target = path.to_path_buf();
    for _ in 0..32 {
        let Ok(next) = target.read_link() else { break };
        target = parent(&target).join(next);
    }
    let is_protected = target.metadata().is_ok_and(|file| file.permissions().readonly());
    let swapped =
        if is_protected { Err(io::ErrorKind::PermissionDenied.into()) } else { swap_in(&target, write, true) };
    // The system's error would name our temporary file, so name the file that the user knows instead.
    let value = swapped.map_err(|error| match is_read_only(&error) {
        true => io::Error::new(error.kind(), format!("{} is read-only", path.display())),
        false => error,
    })?;
    sync_folder(parent(&target)).map(|()| value)
}

/// Whether a write failed because we may not change the file. Replacing a file that is a mount point of its own, as in
/// a container, fails as "busy".
pub fn is_read_only(error: &io::Error) -> bool {
    use io::ErrorKind::{PermissionDenied, ReadOnlyFilesystem, ResourceBusy};
    matches!(error.kind(), PermissionDenied | ReadOnlyFilesystem | ResourceBusy)
}

/// Compares two paths as written. On Windows some programs write them in lower case.
pub fn is_same_path(a: &Path, b: &Path) -> bool {
    let folded = |path: &Path| PathBuf::from(path.to_string_lossy().to_lowercase());
    a == b || (cfg!(windows) && folded(a) == folded(b))
}

/// Like `replace`, without the syncs, for files whose loss costs nothing.
pub fn overwrite(path: &Path, bytes: &[u8]) -> io::Result<()> {
    swap_in(path, |file| file.write_all(bytes), false)
}

fn swap_in<T>(path: &Path, write: impl FnOnce(&mut File) -> io::Result<T>, durable: bool) -> io::Result<T> {
    let mut replacement = Replacement::of(path)?;
    let value = write(replacement.file.as_file_mut())?;
    if durable {
        replacement.file.as_file().sync_all()?;
    }
    replacement.finish().map(|()| value)
}

/// A file's next content, in a temporary file beside it. Dropping this leaves the file as it is.
pub struct Replacement<'a> {
    path: &'a Path,
    file: NamedTempFile,
}

impl<'a> Replacement<'a> {
    pub fn of(path: &'a Path) -> io::Result<Self> {
        let file = in_folder(path, |path| tempfile::Builder::new().prefix(".axiowl-").tempfile_in(parent(path)))?;
        if let Ok(old) = path.metadata() {
            file.as_file().set_permissions(old.permissions())?;
        }
        Ok(Self { path, file })
    }

    /// Renames the new file into place, without a sync.
    pub fn finish(self) -> io::Result<()> {
        // On Windows, `keep` also clears the "temporary" attribute, which tells the system to avoid writing the file to
        // disk.
        let written = self.file.into_temp_path().keep()?;
        platform::rename(&written, self.path).inspect_err(|_| drop(fs_err::remove_file(&written)))
    }
}

impl Write for Replacement<'_> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.file.write(bytes)
    }

    fn flush(&mut self) -> io::Result<()> {
        self.file.flush()
    }
}

/// Creates the file if it is missing, and sets its modification time to now.
pub(crate) fn touch(path: &Path) -> io::Result<()> {
    let file = in_folder(path, |path| fs_err::File::options().create(true).write(true).truncate(false).open(path))?;
    file.file().set_modified(SystemTime::now())
}

/// Syncs files and folders that are all on one disk.
pub(crate) fn sync_all(paths: &[PathBuf]) -> io::Result<()> {
    /// With more paths than this, it is quicker to sync the whole file system once.
    #[cfg(target_os = "linux")]
    const MANY: usize = 32;
    #[cfg(target_os = "linux")]
    if let Some(any) = paths.get(MANY) {
        return Ok(nix::unistd::syncfs(fs_err::File::open(any)?.file())?);
    }
    paths.iter().try_for_each(|path| match path.is_dir() {
        true => sync_folder(path),
        false => fs_err::File::options().write(true).open(path)?.sync_all(),
    })
}
