//! Whether a chat is open: it is if its lock is held, or if the process that last ran its hooks still runs.

use std::path::PathBuf;

use axiowl_core::{
    Result,
    os::{self, Process, Signs, processes},
    provider::{Chat, Host, Presence},
};
use serde::{Deserialize, Serialize};

use super::home::Conversation;
use crate::kit::{files, signs};

/// What a chat's latest hook reported. It is stored per chat, not per process, because one process runs several chats.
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
    pub(super) fn load(host: &Host, conversation: &Conversation) -> Self {
        files::read_json(&path(host, conversation)).unwrap_or_default()
    }

    pub(super) fn save(&self, host: &Host, conversation: &Conversation) -> Result<()> {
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

/// The chat's transcripts and locks, its record here, and the process that the record names.
pub(super) fn signs(host: &Host, chat: &Chat, conversation: &Conversation) -> Signs {
    let files = conversation.transcripts().into_iter().chain(conversation.locks()).chain([path(host, conversation)]);
    let holder = Seen::load(host, conversation).process.filter(|it| it.is_running());
    signs::with_program(host, chat, "agy", files).with_processes(holder.map(|it| it.id))
}

/// Whether any process has the chat's lock file open. This finds kinds of lock that `os::is_locked` misses, but is too
/// slow for discovery.
pub(super) fn has_lock_open(conversation: &Conversation) -> bool {
    conversation
        .locks()
        .filter_map(|lock| lock.canonicalize().ok())
        .any(|lock| lock.parent().and_then(processes::open_files).is_some_and(|open| open.contains(&lock)))
}

/// The Antigravity process that runs this hook. It is our grandparent, since hooks run through a shell.
pub(super) fn caller() -> Option<Process> {
    // If Antigravity has just died, our grandparent is the process that adopted the shell. That one may never exit, and
    // would make the chat look open for ever.
    let is_antigravity =
        |name: String| ["agy", "antigravity", "language_server"].iter().any(|it| name.to_lowercase().contains(it));
    Process::ancestors()
        .nth(1)
        .filter(|process| processes::describe(process.id).is_some_and(|it| is_antigravity(it.name)))
}
