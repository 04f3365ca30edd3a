//! The progress of a file transfer, written to a file so that a process which waits for the message can show it.

use std::{
    path::PathBuf,
    time::{Duration, Instant},
};

use super::Root;
use crate::{
    model::MessageId,
    os::{self, time},
};

const METERS: &str = "runtime/transfers";
const UPDATE_INTERVAL: Duration = Duration::from_millis(200);

pub(crate) struct Meter {
    path: PathBuf,
    done: u64,
    total: u64,
    updated_at: Option<Instant>,
}

impl Root {
    fn meter_path(&self, awaited: MessageId) -> PathBuf {
        self.join(METERS).join(awaited.to_string())
    }

    /// How long ago any transfer last made progress.
    pub(crate) fn since_any_transfer(&self) -> Duration {
        time::modified(&self.join(METERS)).map_or(Duration::MAX, time::since)
    }

    /// A meter for the files of the message `awaited`, or of a reply to it.
    pub(crate) fn meter(&self, awaited: MessageId, done: u64, total: u64) -> Meter {
        Meter { path: self.meter_path(awaited), done, total, updated_at: None }
    }

    /// The bytes transferred and the total bytes, or `None` if no such transfer is running.
    pub(crate) fn read_meter(&self, awaited: MessageId) -> Option<(u64, u64)> {
        serde_json::from_slice(&std::fs::read(self.meter_path(awaited)).ok()?).ok()
    }
}

impl Meter {
    pub(crate) fn left(&self) -> u64 {
        self.total.saturating_sub(self.done)
    }

    pub(crate) fn advance(&mut self, bytes: usize) {
        self.done += bytes as u64;
        if self.updated_at.is_none_or(|at| at.elapsed() > UPDATE_INTERVAL) {
            self.updated_at = Some(Instant::now());
            os::overwrite(&self.path, format!("[{},{}]", self.done, self.total).as_bytes()).ok();
        }
    }
}

impl Drop for Meter {
    fn drop(&mut self) {
        fs_err::remove_file(&self.path).ok();
    }
}
