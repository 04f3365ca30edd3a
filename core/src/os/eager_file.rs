//! A large file that is synced while it is written. Left to the end, that would take as long again, and make other
//! mail wait for the disk.

use std::{
    io::{self, Write},
    thread::{self, JoinHandle},
};

const SYNC_EVERY: usize = 16 << 20;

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
            (self.syncing, self.unsynced) = (Some(thread::Builder::new().spawn(move || file.sync_data())?), 0);
        }
        self.file.write(bytes).inspect(|length| self.unsynced += length)
    }

    /// It must be called at the end, since only it reports a sync that has failed. The last bytes still need one.
    fn flush(&mut self) -> io::Result<()> {
        self.syncing.take().map_or(Ok(()), |sync| sync.join().unwrap_or_else(|_| Err(io::ErrorKind::Other.into())))
    }
}
