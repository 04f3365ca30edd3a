//! A large file that is synced in the background while it is written. One sync at the end would take as long as the
//! writing did, and would make other mail wait for the disk.

use std::{
    io::{self, Write},
    thread::{self, JoinHandle},
};

const SYNC_EVERY: usize = 8 << 20;

pub(crate) struct EagerFile {
    file: fs_err::File,
    unsynced: usize,
    syncing: Option<JoinHandle<io::Result<()>>>,
}

impl From<fs_err::File> for EagerFile {
    fn from(file: fs_err::File) -> Self {
        Self { file, unsynced: 0, syncing: None }
    }
}

impl Write for EagerFile {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        if self.unsynced >= SYNC_EVERY {
            self.flush()?;
            let file = self.file.try_clone()?;
            self.syncing = Some(thread::Builder::new().spawn(move || file.sync_data())?);
            self.unsynced = 0;
        }
        self.file.write(bytes).inspect(|length| self.unsynced += length)
    }

    /// Waits for the background sync. Call this after the last write, or a failed sync may go unreported. The bytes
    /// written since that sync began are not covered, so the caller must still sync the file.
    fn flush(&mut self) -> io::Result<()> {
        let Some(sync) = self.syncing.take() else { return Ok(()) };
        sync.join().unwrap_or_else(|_| Err(io::ErrorKind::Other.into()))
    }
}
