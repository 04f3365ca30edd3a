//! Who has a session open. Several sources are combined, since none is enough: Copilot locks only the sessions that it
//! has just made, its list of windows keeps entries of closed ones, and its log can be switched off.

use std::collections::HashMap;

use axiowl_core::{
    os::{self, Process, Signs},
    provider::{Chat, Host, Presence},
    time,
};
use jiff::Timestamp;
use serde::Deserialize;

use super::{
    events,
    home::{Home, Session},
    logs::{self, Log},
};
use crate::kit::{
    files, headless, signs,
    windows::{self, Window},
};

const LIST_OF_WINDOWS: &str = "open-sessions-state.json";

pub(super) enum Holder {
    Nobody,
    /// A run without a window, ours or the user's.
    Run,
    Window {
        presence: Presence,
        opened_at: Timestamp,
    },
}

impl Holder {
    pub(super) fn presence(&self) -> Presence {
        match self {
            Self::Nobody => Presence::Closed,
            Self::Run => Presence::Busy,
            Self::Window { presence, .. } => *presence,
        }
    }
}

/// An entry in Copilot's list of the sessions in windows.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Listed {
    opened_at: Timestamp,
    refreshed_at: Timestamp,
    working: bool,
}

pub(super) struct Holders<'a> {
    host: &'a Host<'a>,
    logs: Vec<Log>,
    /// The processes that have started our MCP server, and keep no log that we can read.
    unlogged: Vec<Window>,
    listed: HashMap<String, Listed>,
}

/// Records that a Copilot has opened a session, in case its log does not say so.
pub(super) fn note(host: &Host, process: Process, session: &Session) {
    let window =
        Window { process, session_id: session.id.clone(), earlier: vec![], presence: Presence::Idle, cwd: None };
    windows::note(host, window, !session.transcript().exists()).ok();
}

/// Every source that `Holders` reads, and the session's transcript.
pub(super) fn signs(host: &Host, chat: &Chat) -> Signs {
    let home = Home::of(host);
    let session = home.session(&chat.session_id).into_iter().flat_map(|it| [it.transcript(), it.folder]);
    let paths = session.chain([LIST_OF_WINDOWS, "logs"].map(|name| home.join(name)));
    signs::with_program(host, chat, "copilot", paths).with_processes(logs::live(host).iter().map(|log| log.process_id))
}

impl<'a> Holders<'a> {
    pub(super) fn now(host: &'a Host<'a>) -> Self {
        let logs = logs::live(host);
        let mut unlogged = windows::open(host);
        unlogged.retain(|window| logs.iter().all(|log| log.process_id != window.process.id));
        let listed = files::read_json(&Home::of(host).join(LIST_OF_WINDOWS)).unwrap_or_default();
        Self { host, logs, unlogged, listed }
    }

    pub(super) fn holder(&self, session: &Session) -> Holder {
        if headless::is_hosted(self.host, &session.id) {
            return Holder::Run;
        }
        let Some(since) = self.held_since(session) else { return Holder::Nobody };
        // An entry from before the holder started was left by a window that did not close cleanly.
        let Some(listed) = self.listed.get(&session.id).filter(|listed| listed.refreshed_at >= since) else {
            return Holder::Run;
        };
        let presence = match listed.working {
            false => Presence::Idle,
            true if events::awaits_approval(session) => Presence::Waiting,
            true => Presence::Busy,
        };
        Holder::Window { presence, opened_at: listed.opened_at }
    }

    /// A lower bound on when the session's present holder opened it. `None` if nobody holds it.
    fn held_since(&self, session: &Session) -> Option<Timestamp> {
        let logged = self.logs.iter().filter(|log| log.sessions.open.contains(&session.id)).map(|log| log.started);
        let locked = || {
            let names = os::list(&session.folder).ok()?.into_iter();
            let locks = names.filter(|name| name.starts_with("inuse.") && name.ends_with(".hold"));
            time::modified(&locks.map(|name| session.folder.join(name)).find(|lock| os::is_locked(lock))?)
        };
        // A window keeps sessions open behind the one that it shows, so a window with no log may hold any listed
        // session.
        let may_hold = |window: &Window| window.session_id == session.id || self.listed.contains_key(&session.id);
        logged.min().or_else(locked).or_else(|| self.unlogged.iter().any(may_hold).then_some(Timestamp::MIN))
    }

    /// Whether an open session has been on a screen.
    pub(super) fn has_shown(&self, session: &Session) -> bool {
        let in_log = |Log { sessions, .. }: &Log| {
            sessions.open.contains(&session.id) && sessions.shown.iter().any(|(id, _)| *id == session.id)
        };
        self.logs.iter().any(in_log) || self.unlogged.iter().any(|window| window.session_id == session.id)
    }

    /// Whether a window has gone on from this session to another.
    pub(super) fn may_have_replaced(&self, session: &Session) -> bool {
        let has_left = |log: &Log| log.sessions.shown.iter().rev().skip(1).any(|(id, _)| *id == session.id);
        self.logs.iter().any(has_left) || self.unlogged.iter().any(|window| window.earlier.contains(&session.id))
    }

    /// The ids that the chat had before `/new` or `/clear`, newest first.
    pub(super) fn earlier_ids(&self, session: &Session) -> Vec<String> {
        let created_at = |id: &str| Home::of(self.host).session(id).ok()?.workspace().created_at;
        let showing = self.logs.iter().find(|log| log.sessions.shown.last().is_some_and(|(id, _)| *id == session.id));
        let noted = || Some(self.unlogged.iter().find(|window| window.session_id == session.id)?.earlier.clone());
        showing.map(|log| log.sessions.replaced(created_at)).or_else(noted).unwrap_or_default()
    }
}
