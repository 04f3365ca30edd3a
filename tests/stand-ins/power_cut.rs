//! A disk that keeps only what was synced. Preloaded into a program, it takes the place of `fsync`, and copies the file or
//! the folder's listing into the folder `POWER_CUT_DISK`. tests/suite/faults/power.rs rebuilds a root from those copies.

#![cfg(target_os = "linux")]
#![expect(unsafe_code, reason = "it stands in for two functions of the C library")]

use std::{
    env,
    ffi::c_int,
    fs::{self, File, Metadata},
    io,
    mem::ManuallyDrop,
    os::{
        fd::FromRawFd,
        unix::fs::{FileExt, MetadataExt},
    },
    path::PathBuf,
};

/// An inode's number is used again, so its time of birth is part of the name.
fn identity(file: &Metadata) -> String {
    let born = file.created().ok().and_then(|at| at.duration_since(std::time::UNIX_EPOCH).ok()).unwrap_or_default();
    format!("{}-{}-{}", if file.is_dir() { "folder" } else { "file" }, file.ino(), born.as_nanos())
}

fn keep(descriptor: c_int) -> io::Result<()> {
    let (Some(disk), link) = (env::var_os("POWER_CUT_DISK").map(PathBuf::from), format!("/proc/self/fd/{descriptor}"))
    else {
        return Ok(());
    };
    let path = fs::read_link(&link)?;
    if env::var("POWER_CUT_SKIP").is_ok_and(|ending| path.to_string_lossy().ends_with(&ending)) {
        return Ok(());
    }
    // SAFETY: the caller has it open, and it is not closed here. Closing any descriptor would drop SQLite's locks.
    let file = ManuallyDrop::new(unsafe { File::from_raw_fd(descriptor) });
    let about = file.metadata()?;
    let mut content = vec![];
    if about.is_dir() {
        for entry in fs::read_dir(path)?.flatten() {
            let line = entry.metadata().map(|it| format!("{} {}\n", identity(&it), entry.file_name().display()));
            content.extend(line.unwrap_or_default().bytes());
        }
    } else {
        content.resize(about.len() as usize, 0);
        if file.read_exact_at(&mut content, 0).is_err() {
            content = fs::read(link)?;
        }
    }
    let draft = disk.join("draft");
    fs::write(&draft, content)?;
    fs::rename(draft, disk.join(identity(&about)))
}

#[unsafe(no_mangle)]
extern "C" fn fsync(descriptor: c_int) -> c_int {
    // In turn, so that an older listing never replaces a newer one.
    let in_turn =
        env::var_os("POWER_CUT_DISK").map(|disk| File::open(disk).and_then(|disk| disk.lock().map(|()| disk)));
    if in_turn.transpose().and_then(|_held| keep(descriptor)).is_ok() { 0 } else { -1 }
}

#[unsafe(no_mangle)]
extern "C" fn fdatasync(descriptor: c_int) -> c_int {
    fsync(descriptor)
}
