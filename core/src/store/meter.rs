//! How far a transfer has come, for whoever waits in another process.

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
const TELL_EVERY: Duration = Duration::from_millis(200);

pub(crate) struct Meter {
    path: PathBuf,
    done: u64,
    total: u64,
    told_at: Option<Instant>,
}

impl Root {
    fn meter_path(&self, awaited: MessageId) -> PathBuf {
        self.join(METERS).join(awaited.to_string())
    }

    pub(crate) fn since_any_transfer(&self) -> Duration {
        time::modified(&self.join(METERS)).map_or(Duration::MAX, time::since)
    }

    /// For the files of the message `awaited`, or of a reply to it.
    pub(crate) fn meter(&self, awaited: MessageId, done: u64, total: u64) -> Meter {
        Meter { path: self.meter_path(awaited), done, total, told_at: None }
    }

    /// The bytes that are done and the bytes in all, while a transfer runs.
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
        if self.told_at.is_none_or(|at| at.elapsed() > TELL_EVERY) {
            self.told_at = Some(Instant::now());
            os::overwrite(&self.path, format!("[{},{}]", self.done, self.total).as_bytes()).ok();
        }
    }
}

impl Drop for Meter {
    fn drop(&mut self) {
        fs_err::remove_file(&self.path).ok();
    }
}
