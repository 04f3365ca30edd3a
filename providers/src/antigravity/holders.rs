//! Who has a chat open: whoever holds its lock, or ran its hooks and is still there.

use std::path::PathBuf;

use axiowl_core::{
    Result,
    os::{self, Process, processes},
    provider::{Host, Presence},
};
use serde::{Deserialize, Serialize};

use super::home::Conversation;
use crate::kit::files;

/// What a chat's latest hook said. It is kept by chat, because one process runs several.
#[derive(Default, PartialEq, Serialize, Deserialize)]
pub(super) struct Seen {
    pub process: Option<Process>,
    pub is_busy: bool,
    pub cwd: Option<PathBuf>,
    pub model: Option<String>,
}

fn path(host: &Host, conversation: &Conversation) -> PathBuf {
    host.runtime_folder().join("seen").join(&conversation.id)
}

impl Seen {
    pub(super) fn last(host: &Host, conversation: &Conversation) -> Self {
        files::read_json(&path(host, conversation)).unwrap_or_default()
    }

    pub(super) fn keep(&self, host: &Host, conversation: &Conversation) -> Result<()> {
        files::write_json(&path(host, conversation), self)
    }

    pub(super) fn presence(&self, conversation: &Conversation) -> Presence {
        match self.process.is_some_and(Process::is_running) {
            true if self.is_busy => Presence::Busy,
            true => Presence::Idle,
            false if conversation.locks().any(|lock| os::is_locked(&lock)) => Presence::Idle,
            false => Presence::Closed,
        }
    }
}

/// Sees a holder whose kind of lock our probe would miss. It is too slow for discovery.
pub(super) fn has_lock_open(conversation: &Conversation) -> bool {
    conversation
        .locks()
        .filter_map(|lock| lock.canonicalize().ok())
        .any(|lock| lock.parent().and_then(processes::open_files).is_some_and(|open| open.contains(&lock)))
}

/// The process whose hook we are. A shell stands between us.
pub(super) fn caller() -> Option<Process> {
    // If Antigravity has just died, this is whoever adopted the shell, and that one may run for ever.
    let is_antigravity =
        |name: String| ["agy", "antigravity", "language_server"].iter().any(|it| name.to_lowercase().contains(it));
    Process::ancestors()
        .nth(1)
        .filter(|process| processes::describe(process.id).is_some_and(|it| is_antigravity(it.name)))
}
