//! GitHub Copilot CLI. It calls a chat a session, and lets several processes write to one without seeing each other.

mod access;
mod checkup;
mod deliver;
mod edits;
mod errors;
mod events;
mod extension;
mod holders;
mod home;
mod hooks;
mod identity;
mod in_editor;
mod logs;
mod resume;
mod setup;
mod shell;

use std::path::PathBuf;

use axiowl_core::{
    AgentName, MessageId, Result,
    os::Signs,
    provider::{
        Ability, About, AllowedCommand, Chat, Check, Delivery, Fate, Found, Hook, Host, Launcher, NewChat, Presence,
        Provider, Reader, Step, ToolCall, Undelivered,
    },
    time,
};
use serde_json::Value;

pub(crate) use self::in_editor::InEditor;
use self::{events::Turn, extension::Extension, holders::Holders, home::Home};
use crate::kit::{self, approvals};

const ID: &str = "copilot_cli";
/// Our MCP server's name in Copilot.
const SERVER: &str = "axiowl";

pub(crate) struct Cli;

impl Provider for Cli {
    fn about(&self) -> &'static About {
        &About {
            id: ID,
            title: "GitHub Copilot CLI",
            short: "copilot",
            launcher: Some(Launcher {
                program: "copilot",
                folder: ".copilot",
                resume: Some("--resume="),
                location_variables: &["COPILOT_HOME"],
            }),
            abilities: &[Ability::Discover, Ability::Create, Ability::Install, Ability::Follow],
            session_variables: &[
                identity::SESSION_VARIABLE,
                identity::LOADER_VARIABLE,
                access::VARIABLE,
                access::WRITES_VARIABLE,
                shell::VARIABLE,
            ],
        }
    }

    fn discover(&self, host: &Host) -> Result<Vec<Found>> {
        let holders = Holders::now(host);
        let found = Home::of(host).sessions()?.into_iter().filter_map(|session| {
            let updated_at = time::modified(&session.transcript());
            // Every start of Copilot leaves a session folder. One with no transcript is listed only while a window
            // shows it, since only then are its earlier ids known.
            if (updated_at.is_none() && !holders.has_shown(&session)) || session.is_in_editor() {
                return None;
            }
            let workspace = session.workspace();
            Some(Found {
                title: workspace.title,
                cwd: workspace.cwd,
                presence: holders.holder(&session).presence(),
                updated_at: updated_at.or(workspace.created_at),
                earlier_ids: holders.earlier_ids(&session),
                session_id: session.id,
            })
        });
        Ok(found.collect())
    }

    fn has_moved(&self, host: &Host, chat: &Chat) -> Result<bool> {
        let Ok(session) = Home::of(host).session(&chat.session_id) else { return Ok(false) };
        Ok(Holders::now(host).may_have_replaced(&session)
            || session.is_in_editor()
            || session.workspace().cwd != chat.cwd)
    }

    fn signs(&self, host: &Host, chat: &Chat) -> Signs {
        holders::signs(host, chat)
    }

    fn presence(&self, host: &Host, chat: &Chat) -> Option<Presence> {
        Some(Holders::now(host).holder(&Home::of(host).session(&chat.session_id).ok()?).presence())
    }

    fn check_allowed(&self, _: &Host, _: &AllowedCommand) -> Result<()> {
        Ok(())
    }

    /// The folder in which Copilot keeps a session's own files.
    fn readable_folder(&self, host: &Host, chat: &Chat) -> Option<PathBuf> {
        let session = Home::of(host).session(&chat.session_id).ok()?;
        session.folder.is_dir().then(|| session.folder.join("files"))
    }

    fn asks(&self) -> bool {
        approvals::ARE_POSSIBLE
    }

    fn deliver(&self, host: &Host, delivery: &Delivery) -> Result<(), Undelivered> {
        deliver::deliver(host, delivery)
    }

    fn confirm(&self, host: &Host, chat: &Chat, id: MessageId) -> Result<bool> {
        let session = Home::of(host).session(&chat.session_id)?;
        // A message moves from the queue to the transcript, so looking in this order cannot miss it.
        let queue = Extension::of(host, &session.id).and_then(|extension| extension.queue());
        Ok(queue.is_some_and(|queue| queue.has(id)) || Turn::anywhere(&session, id).is_recorded()?)
    }

    fn fate(&self, host: &Host, chat: &Chat, id: MessageId, since: jiff::Timestamp) -> Result<Fate> {
        deliver::fate(host, &Home::of(host).session(&chat.session_id)?, id, since)
    }

    fn read_back(&self, host: &Host, chat: &Chat, reader: Reader) -> Result<()> {
        kit::read_back(Some(Home::of(host).session(&chat.session_id)?.transcript()), events::said, reader)
    }

    /// Only picks an id. Copilot makes the session with its first prompt, under any id that it is given.
    fn create(&self, host: &Host, _: &NewChat) -> Result<String> {
        checkup::version(host).map(|_| uuid::Uuid::new_v4().to_string())
    }

    fn adopt(&self, host: &Host, _: &AgentName, session_id: Option<&str>) -> Result<String> {
        Ok(Home::of(host).session(session_id.unwrap_or_default())?.id)
    }

    fn identify(&self, host: &Host, call: ToolCall) -> Result<String> {
        identity::caller(host, call)
    }

    fn shell_session(&self, host: &Host) -> Option<String> {
        host.shell_variable(identity::SESSION_VARIABLE)
    }

    fn hook(&self, host: &Host, hook: &Hook) -> Result<Option<Value>> {
        hooks::answer(host, hook)
    }

    fn mcp_started(&self, host: &Host) {
        if let Some((process, session)) = identity::starter(host) {
            holders::note(host, process, &session);
        }
    }

    fn checkup(&self, host: &Host) -> Vec<Check> {
        checkup::all(host)
    }

    fn integration(&self, host: &Host) -> Result<Vec<Step>> {
        Ok(setup::steps(host))
    }
}
