//! Kernel locks on sidecar files that are never renamed or deleted. Dropping one releases it.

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
const LOOK: Duration = Duration::from_secs(1);
/// Longer than any holder needs. The slowest wait for a vendor's program.
const LONGEST_HOLD: Duration = Duration::from_mins(5);
/// A lock's file holds two numbers, at these offsets.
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
    /// Waits for a lock that is held briefly. A holder that is stopped, or never lets go, is named in an error.
    pub fn wait(path: &Path) -> io::Result<Self> {
        let lock = Self::attempt(path)?.map_or_else(|| Self::wait_in_thread(path), Ok)?;
        lock.leave(HOLDER, std::process::id().into());
        Ok(lock)
    }

    /// The kernel queues waiters well, but has no timeout.
    fn wait_in_thread(path: &Path) -> io::Result<Self> {
        let (sender, granted) = mpsc::channel();
        let owned = path.to_owned();
        thread::Builder::new().spawn(move || sender.send(Self::wait_without_limit(&owned)).is_ok())?;
        let (mut seen, mut since) = (None, Instant::now());
        loop {
            if let Ok(lock) = granted.recv_timeout(LOOK) {
                return lock;
            }
            let file = open(path)?;
            let holder = number_at(&file, HOLDER).and_then(|id| u32::try_from(id).ok());
            let now = Some((holder, number_at(&file, NOTE)));
            if std::mem::replace(&mut seen, now) != now {
                since = Instant::now();
                continue;
            }
            let path = path.display();
            let cause = match holder {
                Some(id) if processes::is_stopped(id) => {
                    format!("process {id} is stopped, and holds {path}; continue it with `kill -CONT {id}`, or end it")
                }
                _ if since.elapsed() < LONGEST_HOLD => continue,
                Some(id) => format!("process {id} does not let go of {path}; end it"),
                None => format!("another process does not let go of {path}; end it"),
            };
            return Err(io::Error::new(io::ErrorKind::TimedOut, cause));
        }
    }

    /// For a lock that its holder may rightly keep for hours.
    pub(crate) fn wait_without_limit(path: &Path) -> io::Result<Self> {
        let file = open(path)?;
        file.lock()?;
        Ok(Self { file })
    }

    pub(crate) fn shared(path: &Path) -> io::Result<Self> {
        let file = open(path)?;
        file.lock_shared()?;
        Ok(Self { file })
    }

    /// `None` if someone else holds it.
    pub fn attempt(path: &Path) -> io::Result<Option<Self>> {
        let file = open(path)?;
        match file.file().try_lock() {
            Ok(()) => Ok(Some(Self { file })),
            Err(TryLockError::WouldBlock) => Ok(None),
            Err(TryLockError::Error(error)) => Err(error),
        }
    }

    /// The number that the last holder left.
    pub(crate) fn note(&self) -> Option<u64> {
        number_at(&self.file, NOTE)
    }

    /// Leaves a number for the next holder. It is not synced, so it may be lost.
    pub(crate) fn leave_note(&self, note: u64) {
        self.leave(NOTE, note);
    }

    fn leave(&self, offset: u64, number: u64) {
        (&self.file).seek(SeekFrom::Start(offset)).and_then(|_| (&self.file).write_all(&number.to_le_bytes())).ok();
    }
}

impl From<Lock> for std::process::Stdio {
    fn from(lock: Lock) -> Self {
        File::from(lock.file).into()
    }
}

/// Whether another program holds the lock on a file of its own. The file is not created, and the probe lets go at once.
pub fn is_locked(path: &Path) -> bool {
    File::open(path).is_ok_and(|file| matches!(file.try_lock_shared(), Err(TryLockError::WouldBlock)))
}
