//! What our hooks last reported of a chat. It is stored per chat, not per process, since one process may run several.

use std::path::PathBuf;

use axiowl_core::{
    Result,
    os::{Process, Signs, processes},
    provider::{Chat, Host, Presence},
};
use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::{home, session_id};
use crate::kit::files;

#[derive(Default, Serialize, Deserialize)]
pub(super) struct Seen {
    /// The process that has the chat open.
    pub holder: Option<Process>,
    pub is_busy: bool,
    pub cwd: Option<PathBuf>,
    pub prompted_at: Option<Timestamp>,
}

fn path(host: &Host, id: &str) -> PathBuf {
    home::notes(host, "seen").join(id)
}

/// Adds a chat's record here, and the process that it names.
pub(super) fn add_signs(signs: Signs, host: &Host, chat: &Chat) -> Signs {
    let Ok(id) = session_id(&chat.session_id) else { return signs };
    let holder = Seen::load(host, &id).holder.filter(|it| it.is_running());
    signs.with_paths([path(host, &id)]).with_processes(holder.map(|it| it.id))
}

impl Seen {
    pub(super) fn load(host: &Host, id: &str) -> Self {
        files::read_json(&path(host, id)).unwrap_or_default()
    }

    pub(super) fn save(&self, host: &Host, id: &str) -> Result<()> {
        files::write_json(&path(host, id), self)
    }

    pub(super) fn presence(&self) -> Presence {
        match self.holder.is_some_and(Process::is_running) {
            true if self.is_busy => Presence::Busy,
            true => Presence::Idle,
            false => Presence::Closed,
        }
    }
}

/// The Cursor process that runs this hook: our nearest ancestor above the one or more shells that it started us
/// through.
pub(super) fn caller() -> Option<Process> {
    let is_shell = |name: &str| name.ends_with("sh") || name == "powershell" || name == "cmd";
    let caller =
        Process::ancestors().skip(1).filter_map(|it| processes::describe(it.id)).find(|it| !is_shell(&it.name))?;
    // If Cursor has just died, this is the process that adopted the shell. That one may never exit, and would make the
    // chat look open for ever.
    let line = caller.command_line.join(" ").to_lowercase();
    Process::with_id(caller.id).filter(|_| line.contains("cursor") || line.contains("agent"))
}
