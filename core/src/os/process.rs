//! Other programs' processes. Ours are known by the locks that they hold.

use std::{ffi::OsStr, thread, time::Duration};

use serde::{Deserialize, Serialize};

use super::{platform, time};

/// How long a program gets to save its records.
const GRACE: Duration = Duration::from_secs(3);

/// One run of a process. Its start time tells it from a later one with the same id.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Process {
    pub id: u32,
    /// In the system's own unit: on Linux, clock ticks since boot.
    pub started: u64,
}

impl Process {
    /// The process with this id, if one runs.
    pub fn with_id(id: u32) -> Option<Self> {
        platform::process_facts(id).map(|(started, _)| Self { id, started })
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
        let line: Vec<u32> = [std::process::id()].into_iter().chain(Self::ancestors().map(|it| it.id)).collect();
        line.iter().zip(line.iter().skip(1)).any(|(&child, &parent)| {
            let opened_a_terminal =
                platform::terminal_of(child).is_some_and(|it| Some(it) != platform::terminal_of(parent));
            opened_a_terminal && platform::started_with(parent, name, value)
        })
    }

    /// Our parent, its parent, and so on.
    pub fn ancestors() -> impl Iterator<Item = Self> {
        let parent = |id: &u32| platform::process_facts(*id).map(|(_, parent)| parent);
        std::iter::successors(parent(&std::process::id()), parent).take(64).map_while(Self::with_id)
    }
}
