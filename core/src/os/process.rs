//! Identifying and ending other programs' processes. AxiOwl's own processes are tracked by the locks that they hold.

use std::{ffi::OsStr, thread, time::Duration};

use serde::{Deserialize, Serialize};
use sysinfo::{Pid, ProcessRefreshKind, System};

use super::{platform, processes, time};

/// How long a program gets to save its records between being asked to end and being killed.
const GRACE: Duration = Duration::from_secs(3);

/// One run of a process. Its start time tells it from a later one with the same id.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Process {
    pub id: u32,
    /// The start time in seconds: since the boot on Linux, and since 1970 elsewhere. On each system, that is the value
    /// which stays the same when the clock is set.
    pub started: u64,
}

impl Process {
    /// The process with this id, if one runs.
    pub fn with_id(id: u32) -> Option<Self> {
        Self::with_parent(id).map(|(process, _)| process)
    }

    fn with_parent(id: u32) -> Option<(Self, Option<u32>)> {
        let (started, parent) =
            processes::inspect(id, ProcessRefreshKind::nothing(), |it| (it.start_time(), it.parent()))?;
        let epoch = if cfg!(target_os = "linux") { System::boot_time().ok()? } else { 0 };
        Some((Self { id, started: started.saturating_sub(epoch) }, parent.map(Pid::as_u32)))
    }

    pub fn is_running(self) -> bool {
        Self::with_id(self.id) == Some(self)
    }

    /// Ends a program that [`super::Child`] started, in this process or another, and its descendants.
    pub(crate) fn end_group(self) {
        platform::end_group(self.id, false);
        let deadline = time::deadline(GRACE);
        while self.is_running() && !time::left(deadline).is_zero() {
            thread::sleep(Duration::from_millis(20));
        }
        platform::end_group(self.id, true);
    }

    /// Whether this value of a variable came to us through a program that opens terminals, as a tmux server or an
    /// editor does. Such a program keeps the variables of whoever started it, and gives them to whoever uses it later.
    pub(crate) fn inherited_through_terminal(name: &str, value: &OsStr) -> bool {
        let lineage: Vec<u32> = [std::process::id()].into_iter().chain(Self::ancestors().map(|it| it.id)).collect();
        lineage.iter().zip(lineage.iter().skip(1)).any(|(&child, &parent)| {
            let opened_a_terminal =
                platform::terminal_of(child).is_some_and(|it| Some(it) != platform::terminal_of(parent));
            opened_a_terminal && processes::started_with(parent, name, value)
        })
    }

    /// Our parent, its parent, and so on.
    pub fn ancestors() -> impl Iterator<Item = Self> {
        let lineage =
            std::iter::successors(Self::with_parent(std::process::id()), |(_, parent)| Self::with_parent((*parent)?));
        lineage.skip(1).take(64).map(|(process, _)| process)
    }
}
