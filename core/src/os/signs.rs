//! What a watch looks out for.

use std::path::PathBuf;

/// Where a change that someone waits for will show.
#[derive(Debug, Default)]
pub struct Signs {
    /// Files, and folders with the entries directly in them. They need not exist yet.
    pub paths: Vec<PathBuf>,
    /// The ids of processes whose end counts.
    pub processes: Vec<u32>,
}

impl Signs {
    pub fn with_paths(mut self, paths: impl IntoIterator<Item = PathBuf>) -> Self {
        self.paths.extend(paths);
        self
    }

    pub fn with_processes(mut self, ids: impl IntoIterator<Item = u32>) -> Self {
        self.processes.extend(ids);
        self
    }
}
