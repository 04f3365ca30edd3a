//! OpenCode. It calls a chat a session, keeps them all in one database, and locks none of them.

mod access;
mod checkup;
mod create;
mod database;
mod errors;
mod generation;
mod holders;
mod live;
mod queries;
mod resume;
mod setup;
mod tools;

use std::path::PathBuf;

use axiowl_core::{
    Error, MessageId, Reason, Result,
    os::Signs,
    provider::{
        Ability, About, AllowedCommand, Chat, Check, Delivery, Fate, Found, Hook, Host, Launcher, NewChat, Presence,
        Provider, Reader, Step, Title, ToolCall, Undelivered,
    },
};
use serde_json::Value;

use self::database::{Database, Session};
use crate::kit::{self, approvals, headless, tokens};

/// In OpenCode 1, our plugin sets this variable to the session's id in each chat's shell.
const SESSION_VARIABLE: &str = "AXIOWL_OPENCODE_SESSION";
/// OpenCode 2 names the chat by itself: to a shell in this variable, and to an MCP server under this key.
const OWN_SESSION_VARIABLE: &str = "OPENCODE_SESSION_ID";
const SESSION_KEY: &str = "ai.opencode/sessionID";

pub(crate) struct Cli;

impl Provider for Cli {
    fn about(&self) -> &'static About {
        &About {
            id: "opencode_cli",
            title: "OpenCode",
            short: "opencode",
            launcher: Some(Launcher {
                program: "opencode",
                folder: ".config/opencode",
                resume: Some("--session "),
                location_variables: &[
                    "XDG_CONFIG_HOME",
                    "XDG_DATA_HOME",
                    "XDG_STATE_HOME",
                    "OPENCODE_CONFIG",
                    "OPENCODE_CONFIG_DIR",
                    "OPENCODE_DB",
                ],
            }),
            abilities: &[Ability::Discover, Ability::Create, Ability::Install, Ability::Follow],
            session_variables: &[SESSION_VARIABLE, OWN_SESSION_VARIABLE, access::VARIABLE, "OPENCODE", "OPENCODE_PID"],
        }
    }

    fn discover(&self, host: &Host) -> Result<Vec<Found>> {
        let Some(database) = Database::open(host)? else { return Ok(vec![]) };
        // A window announces a new chat before it stores the first message. Reading the database first therefore
        // ensures that a chat made by `/new` is never listed without its earlier id.
        let sessions = database.chats()?;
        let holders = holders::all(host);
        let found = |session: Session| {
            let presence = match holders::presence(&holders, &session.id) {
                Some(presence) => presence,
                None if session.is_empty => return None,
                None if headless::is_hosted(host, &session.id) => Presence::Busy,
                None => Presence::Closed,
            };
            Some(Found {
                earlier_ids: holders.iter().flat_map(|holder| holder.earlier_ids(&session.id)).cloned().collect(),
                session_id: session.id,
                title: session.title.map(Title::Private),
                cwd: Some(session.folder),
                presence,
                updated_at: session.updated_at,
            })
        };
        Ok(sessions.into_iter().filter_map(found).collect())
    }

    fn has_moved(&self, host: &Host, chat: &Chat) -> Result<bool> {
        Ok(holders::all(host).iter().any(|holder| holder.has_replaced(&chat.session_id)))
    }

    fn signs(&self, host: &Host, chat: &Chat) -> Signs {
        kit::signs::with_program(host, chat, "opencode", kit::sqlite::files(Database::path(host)))
    }

    fn presence(&self, host: &Host, chat: &Chat) -> Option<Presence> {
        holders::presence(&holders::all(host), &chat.session_id)
    }

    fn readable_folder(&self, host: &Host, _: &Chat) -> Option<PathBuf> {
        Some(access::tool_output(host))
    }

    fn check_allowed(&self, _: &Host, _: &AllowedCommand) -> Result<()> {
        Ok(())
    }

    fn asks(&self) -> bool {
        approvals::ARE_POSSIBLE
    }

    fn deliver(&self, host: &Host, delivery: &Delivery) -> Result<(), Undelivered> {
        let database = Database::open(host).map_err(Undelivered::Retry)?.ok_or_else(errors::no_such_session)?;
        let session = database.session(&delivery.chat.session_id).map_err(Undelivered::Retry)?;
        let session = session.ok_or_else(errors::no_such_session)?;
        kit::check_folder(&session.folder)?;
        headless::check_not_hosted(host, &session.id)?;
        match holders::of(host, &session, database.generation).map_err(Undelivered::Retry)? {
            Some(holder) => live::deliver(host, delivery, &database, &session, &holder),
            None => resume::deliver(host, delivery, &database, &session),
        }
    }

    fn confirm(&self, host: &Host, chat: &Chat, id: MessageId) -> Result<bool> {
        let Some(database) = Database::open(host)? else { return Ok(false) };
        Ok(database.stored_at(&chat.session_id, id, 0)?.is_some())
    }

    fn fate(&self, host: &Host, chat: &Chat, id: MessageId, since: jiff::Timestamp) -> Result<Fate> {
        let Some(database) = Database::open(host)? else { return Ok(Fate::Unknown) };
        let Some(stored_at) = database.stored_at(&chat.session_id, id, since.as_millisecond())? else {
            return Ok(Fate::Unknown);
        };
        let ending = database.ending(&chat.session_id, stored_at)?;
        Ok(ending.map_or(Fate::Unknown, |ending| Fate::Ended(ending.map_err(|error| errors::explain(&error)))))
    }

    fn read_back(&self, host: &Host, chat: &Chat, reader: Reader) -> Result<()> {
        Database::open(host)?.map_or(Ok(()), |database| database.read_back(&chat.session_id, reader))
    }

    fn create(&self, host: &Host, chat: &NewChat) -> Result<String> {
        create::session(host, chat)
    }

    fn identify(&self, host: &Host, call: ToolCall) -> Result<String> {
        let named = call.meta.get(SESSION_KEY).and_then(Value::as_str).map(String::from);
        named.or_else(|| tokens::redeem(host, call)).ok_or_else(|| {
            Error::new(Reason::UnknownSender, "this call has no token from AxiOwl's OpenCode plugin")
                .hint("ask your user to run `axiowl install --provider opencode_cli`, and to start `opencode` again")
        })
    }

    fn shell_session(&self, host: &Host) -> Option<String> {
        host.shell_variable(SESSION_VARIABLE).or_else(|| host.shell_variable(OWN_SESSION_VARIABLE))
    }

    fn hook(&self, _: &Host, hook: &Hook) -> Result<Option<Value>> {
        hook.chats_changed();
        Ok(None)
    }

    fn checkup(&self, host: &Host) -> Vec<Check> {
        checkup::all(host)
    }

    fn integration(&self, host: &Host) -> Result<Vec<Step>> {
        Ok(setup::steps(host))
    }
}
