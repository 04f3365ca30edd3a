//! Noticing that an upgrade has replaced this program's file.

use std::{
    path::{Path, PathBuf},
    time::SystemTime,
};

use super::Root;

/// The program's file as it was when this value was made.
pub(crate) struct Installed {
    path: PathBuf,
    stamp: Option<(u64, SystemTime)>,
}

impl Installed {
    pub(crate) fn now(root: &Root) -> Self {
        let path = root.environment.program.clone();
        Self { stamp: stamp(&path), path }
    }

    pub(crate) fn was_replaced(&self) -> bool {
        stamp(&self.path).is_some_and(|now| Some(now) != self.stamp)
    }
}

fn stamp(path: &Path) -> Option<(u64, SystemTime)> {
    let file = path.metadata().ok()?;
    Some((file.len(), file.modified().ok()?))
}
