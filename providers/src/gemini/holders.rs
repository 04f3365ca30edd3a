//! Who may have a chat open. Gemini takes no lock, so a second process can write to a chat without the first noticing.

use std::path::{Path, PathBuf};

use axiowl_core::{
    os::{self, Process, processes},
    provider::Host,
};
use jiff::Timestamp;

use super::history;
use crate::kit::{
    signs,
    windows::{self, Window},
};

pub(super) enum Holder {
    /// A window that runs our hooks.
    Window,
    /// The id of a process that does not run our hooks: it started before `install`, or has hooks turned off.
    Unhooked(u32),
}

struct Unhooked {
    id: u32,
    cwd: PathBuf,
    started: Timestamp,
    words: Vec<String>,
}

pub(super) struct Holders {
    /// Each window, with the time at which its record last changed.
    windows: Vec<(Window, Option<Timestamp>)>,
    unhooked: Vec<Unhooked>,
}

impl Holders {
    pub(super) fn now(host: &Host) -> Self {
        // Processes are listed before windows, so that one whose first hook runs in between is in at least one list.
        let mut unhooked = running();
        let windows = windows::open(host);
        unhooked.retain(|it| windows.iter().all(|window| window.process.id != it.id));
        let noted_at = |window: &Window| windows::noted_at(host, window.process);
        Self { windows: windows.iter().map(|window| (window.clone(), noted_at(window))).collect(), unhooked }
    }

    pub(super) fn windows(&self) -> impl Iterator<Item = &Window> {
        self.windows.iter().map(|(window, _)| window)
    }

    /// Who may hold a chat although no hook has said so. Opening a chat writes to its transcript, so the time at which
    /// that was `written` is the evidence.
    pub(super) fn suspect(
        &self,
        id: &str,
        cwd: &Path,
        transcript: &Path,
        written: Option<Timestamp>,
    ) -> Option<Holder> {
        // On Windows, Gemini records a chat's folder in lower case.
        let is_here = |folder: &Path| os::is_same_path(folder, cwd);
        // `/resume` runs no hook, so the window's record names the old chat until its next prompt.
        let is_behind = |(window, noted): &(Window, _)| window.cwd.as_deref().is_some_and(is_here) && *noted < written;
        if self.windows.iter().any(is_behind) && history::was_just_resumed(transcript) {
            return Some(Holder::Window);
        }
        let has_used = |it: &Unhooked| Some(it.started) < written && history::was_used_since(transcript, it.started);
        let may_hold = |it: &&Unhooked| has_used(it) || it.words.iter().any(|word| word.ends_with(id));
        self.unhooked.iter().filter(|it| is_here(&it.cwd)).find(may_hold).map(|it| Holder::Unhooked(it.id))
    }
}

/// The Gemini process that runs this hook. It is our grandparent, since hooks run through a shell.
pub(super) fn caller() -> Option<Process> {
    // If Gemini has just died, our grandparent is the process that adopted the shell. That one may never exit, and
    // would make the chat look open for ever.
    let is_gemini = |it: processes::Running| it.command_line.iter().any(|word| word.contains("gemini"));
    Process::ancestors().nth(1).filter(|process| processes::describe(process.id).is_some_and(is_gemini))
}

/// The Gemini processes that could hold a chat.
fn running() -> Vec<Unhooked> {
    let found: Vec<_> = processes::all().into_iter().filter(|it| signs::runs(&it.command_line, "gemini")).collect();
    // Gemini starts a second copy of itself to do the work, so a process with such a child is left out.
    let workers = found.iter().filter(|it| found.iter().all(|child| child.parent != Some(it.id)));
    let describe = |it: &processes::Running| {
        Some(Unhooked {
            id: it.id,
            cwd: processes::cwd(it.id)?,
            started: it.started_at,
            words: it.command_line.clone(),
        })
    };
    workers.filter_map(describe).collect()
}
