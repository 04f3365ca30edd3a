//! Kernel locks on dedicated lock files, which are never renamed or deleted. Dropping a [`Lock`] releases it.

use std::{
    fs::{File, TryLockError},
    io::{self, Read, Seek, SeekFrom, Write},
    path::Path,
    sync::mpsc,
    thread,
    time::{Duration, Instant},
};

use super::{in_folder, processes};

/// How often a waiter looks at who holds the lock.
const POLL_INTERVAL: Duration = Duration::from_secs(1);
/// A waiter gives up when one holder has kept the lock this long. The slowest holders wait for a vendor's program, and
/// need less.
const LONGEST_HOLD: Duration = Duration::from_mins(5);
/// A lock file holds two numbers, at these offsets: the holder's process id, and a note for the next holder.
const HOLDER: u64 = 0;
const NOTE: u64 = 8;

#[derive(Debug)]
pub struct Lock {
    file: fs_err::File,
}

fn open(path: &Path) -> io::Result<fs_err::File> {
    in_folder(path, |path| fs_err::File::options().create(true).read(true).write(true).truncate(false).open(path))
}

fn number_at(mut file: &fs_err::File, offset: u64) -> Option<u64> {
    let mut bytes = [0; 8];
    file.seek(SeekFrom::Start(offset)).and_then(|_| file.read_exact(&mut bytes)).ok()?;
    Some(u64::from_le_bytes(bytes))
}

impl Lock {
    /// Waits for a lock that is held only briefly. If the holder is stopped or never releases it, the error names that
    /// process.
    pub fn wait(path: &Path) -> io::Result<Self> {
        let lock = Self::attempt(path)?.map_or_else(|| Self::wait_in_thread(path), Ok)?;
        lock.write_number(HOLDER, std::process::id().into());
        Ok(lock)
    }

    /// The kernel's blocking lock has no timeout. So a thread waits for it, while this function watches the holder.
    fn wait_in_thread(path: &Path) -> io::Result<Self> {
        let (sender, granted) = mpsc::channel();
        let owned = path.to_owned();
        thread::Builder::new().spawn(move || sender.send(Self::wait_without_limit(&owned)).is_ok())?;
        let mut last_seen = None;
        let mut unchanged_since = Instant::now();
        loop {
            if let Ok(lock) = granted.recv_timeout(POLL_INTERVAL) {
                return lock;
            }
            let file = open(path)?;
            let holder = number_at(&file, HOLDER).and_then(|id| u32::try_from(id).ok());
            // The note is compared too, so that a process which takes the lock again and again does not seem stuck.
            let seen = Some((holder, number_at(&file, NOTE)));
            if seen != last_seen {
                last_seen = seen;
                unchanged_since = Instant::now();
                continue;
            }
            let path = path.display();
            let cause = match holder {
                Some(id) if processes::is_stopped(id) => {
                    format!("process {id} is stopped, and holds {path}; continue it with `kill -CONT {id}`, or end it")
                }
                _ if unchanged_since.elapsed() < LONGEST_HOLD => continue,
                Some(id) => format!("process {id} does not let go of {path}; end it"),
                None => format!("another process does not let go of {path}; end it"),
            };
            return Err(io::Error::new(io::ErrorKind::TimedOut, cause));
        }
    }

    /// Waits with no timeout, for a lock that its holder may rightly keep for hours.
    pub(crate) fn wait_without_limit(path: &Path) -> io::Result<Self> {
        let file = open(path)?;
        file.lock()?;
        Ok(Self { file })
    }

    /// Waits for a shared lock, which any number of processes can hold at once.
    pub(crate) fn shared(path: &Path) -> io::Result<Self> {
        let file = open(path)?;
        file.lock_shared()?;
        Ok(Self { file })
    }

    /// Takes the lock if it is free. Returns `None` if someone else holds it.
    pub fn attempt(path: &Path) -> io::Result<Option<Self>> {
        let file = open(path)?;
        match file.file().try_lock() {
            Ok(()) => Ok(Some(Self { file })),
            Err(TryLockError::WouldBlock) => Ok(None),
            Err(TryLockError::Error(error)) => Err(error),
        }
    }

    /// The number that an earlier holder stored with `leave_note`.
    pub(crate) fn note(&self) -> Option<u64> {
        number_at(&self.file, NOTE)
    }

    /// Leaves a number for the next holder. It is not synced, so it may be lost.
    pub(crate) fn leave_note(&self, note: u64) {
        self.write_number(NOTE, note);
    }

    fn write_number(&self, offset: u64, number: u64) {
        (&self.file).seek(SeekFrom::Start(offset)).and_then(|_| (&self.file).write_all(&number.to_le_bytes())).ok();
    }
}

/// Passes the lock to a child process as one of its standard streams, so that the child goes on holding it.
impl From<Lock> for std::process::Stdio {
    fn from(lock: Lock) -> Self {
        File::from(lock.file).into()
    }
}

/// Whether another program holds an exclusive lock on this file. The check does not create the file, and keeps no lock.
pub fn is_locked(path: &Path) -> bool {
    File::open(path).is_ok_and(|file| matches!(file.try_lock_shared(), Err(TryLockError::WouldBlock)))
}
