//! Which running OpenCode has a session. OpenCode keeps no record of that, so our plugin announces it.

use std::collections::HashMap;

use axiowl_core::{
    Error, Reason, Result,
    os::{self, Process, processes},
    provider::{Host, Presence},
};
use serde::Deserialize;

use super::{database::Session, generation::Generation};
use crate::kit::bridge::{self, Bridge};

/// The `state` that `plugin.mjs`, `server.mjs` and `window.mjs` announce.
#[derive(Deserialize)]
struct State {
    #[serde(default)]
    generation: Generation,
    /// The process takes no mail, since it may exit when its turn ends.
    one_turn: bool,
    sessions: HashMap<String, Activity>,
    /// The chat that the window shows, then the ids that it had before `/new`.
    shown: Vec<String>,
}

#[derive(Deserialize)]
pub(super) struct Activity {
    pub presence: Presence,
    /// The last error since the last prompt, also one that OpenCode is retrying after.
    pub trouble: Option<String>,
}

/// A process that runs our plugin. It holds every session that it has shown or run, since it caches their messages.
pub(super) struct Holder {
    pub bridge: Bridge,
    state: State,
}

pub(super) fn all(host: &Host) -> Vec<Holder> {
    bridge::all(host).into_iter().filter_map(|bridge| Some(Holder { state: bridge.state()?, bridge })).collect()
}

impl Holder {
    pub(super) fn presence(&self, session_id: &str) -> Option<Presence> {
        self.state.sessions.get(session_id).map(|activity| activity.presence)
    }

    pub(super) fn earlier_ids(&self, session_id: &str) -> &[String] {
        self.state.shown.split_first().filter(|(shown, _)| *shown == session_id).map_or(&[], |(_, earlier)| earlier)
    }

    pub(super) fn has_replaced(&self, session_id: &str) -> bool {
        self.state.shown.iter().skip(1).any(|earlier| earlier == session_id)
    }

    /// What the session is doing by now. `None` once the process has gone.
    pub(super) fn activity(&self, session_id: &str) -> Option<Activity> {
        Process::with_id(self.bridge.process_id)?;
        self.bridge.state::<State>()?.sessions.remove(session_id)
    }

    fn claim_to(&self, session: &Session) -> Option<Claim> {
        match self.presence(&session.id) {
            Some(Presence::Busy | Presence::Waiting) => Some(Claim::Working),
            Some(_) if self.state.shown.first() == Some(&session.id) => Some(Claim::Showing),
            Some(_) => Some(Claim::Remembering),
            // Only a process started on this very session counts. One that merely works in the same folder would run
            // the turn with its own rules, not with the chat's access.
            None => arguments(self.bridge.process_id).iter().any(|it| names(it, session)).then_some(Claim::Showing),
        }
    }
}

/// What the session is doing, if any of `holders` has it. In OpenCode 2 the server reports `busy` for a turn that its
/// window knows to be waiting, so `Waiting` ranks highest.
pub(super) fn presence(holders: &[Holder], session_id: &str) -> Option<Presence> {
    let reported = holders.iter().filter_map(|holder| holder.presence(session_id));
    reported.max_by_key(|it| (*it != Presence::Idle, *it == Presence::Waiting))
}

/// The turn that any process is running in the session. In OpenCode 2, a turn goes on when its window closes.
pub(super) fn turn_in(host: &Host, session_id: &str) -> Option<Activity> {
    all(host).iter().filter_map(|holder| holder.activity(session_id)).find(|it| it.presence != Presence::Idle)
}

/// Why a process should get a session's mail, from the weakest reason to the strongest.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
enum Claim {
    Remembering,
    Showing,
    Working,
}

/// The process through which a message must go, or `None` for a closed session. An error says why it has to wait.
pub(super) fn of(host: &Host, session: &Session, generation: Generation) -> Result<Option<Holder>> {
    let holders = all(host);
    let known: Vec<u32> = holders.iter().map(|holder| holder.bridge.process_id).collect();
    let holders = holders.into_iter().filter(|holder| holder.state.generation == generation);
    // In OpenCode 2, a window and its server both report a turn. Only the window takes mail, so it wins a tie.
    let claims = holders.filter_map(|holder| Some(((holder.claim_to(session)?, !holder.state.one_turn), holder)));
    match claims.max_by(|(one, _), (other, _)| one.cmp(other)).map(|(_, holder)| holder) {
        // Such a process could exit between storing our message and answering it.
        Some(holder) if holder.state.one_turn => Err(Error::new(
            Reason::TargetBusy,
            "OpenCode is working in the chat without a window, as `opencode run` does",
        )),
        Some(holder) => Ok(Some(holder)),
        None => without_plugin(session, &known).map_or(Ok(None), |id| {
            let cause = format!("the chat may be open in an OpenCode (process {id}) that lacks AxiOwl's plugin");
            Err(Error::new(Reason::TargetBusy, cause)
                .hint("close it, or start it again after `axiowl install --provider opencode_cli`"))
        }),
    }
}

/// An OpenCode without our plugin that was started on the session or in its folder.
fn without_plugin(session: &Session, known: &[u32]) -> Option<u32> {
    // Some of OpenCode's packages start it as `.opencode`.
    let is_unknown = |it: &processes::Running| it.name.trim_start_matches('.') == "opencode" && !known.contains(&it.id);
    let may_hold = |processes::Running { id, command_line, .. }: &processes::Running| {
        let in_folder = || processes::cwd(*id).is_some_and(|folder| os::is_same_path(&folder, &session.folder));
        command_line.iter().any(|it| names(it, session)) || (in_folder() && !is_elsewhere(command_line))
    };
    processes::all().into_iter().filter(is_unknown).find(may_hold).map(|it| it.id)
}

/// Whether a command line that does not name our session shows that the process cannot be holding it.
fn is_elsewhere(arguments: &[String]) -> bool {
    match arguments.get(1).map(String::as_str) {
        Some("attach") => true,
        // A server of OpenCode 2 acts only for a window or a run, which is a process of its own.
        Some("serve") => arguments.iter().any(|argument| argument == "--service" || argument == "--stdio"),
        Some("run") => arguments.iter().any(|argument| argument.contains("ses_")),
        _ => false,
    }
}

fn names(argument: &str, session: &Session) -> bool {
    argument.strip_prefix("--session=").unwrap_or(argument) == session.id
}

fn arguments(process_id: u32) -> Vec<String> {
    processes::describe(process_id).map(|it| it.command_line).unwrap_or_default()
}
