//! The provider for Claude Code. Claude Code calls a chat a session and takes no lock on one, so it is up to us never
//! to become a session's second writer.

mod access;
mod checkup;
#[cfg(windows)]
mod courier;
mod discover;
mod errors;
mod home;
mod identity;
mod inbox;
mod open;
mod progress;
mod resume;
mod setup;
mod tools;
mod transcript;
mod turn;
mod watch;

use std::path::PathBuf;

use axiowl_core::{
    AgentName, MessageId, Result,
    os::Signs,
    provider::{
        Ability, About, AllowedCommand, Chat, Check, Delivery, Fate, Found, Hook, Host, Launcher, NewChat, Presence,
        Provider, Reader, Step, ToolCall, Undelivered,
    },
};
use serde_json::Value;

use self::{
    home::{Home, session_id},
    setup::{ID, SHORT},
};
use crate::kit::{self, headless};

pub(crate) struct Cli;

impl Provider for Cli {
    fn about(&self) -> &'static About {
        &About {
            id: ID,
            title: "Claude Code",
            short: SHORT,
            launcher: Some(Launcher {
                program: "claude",
                folder: ".claude",
                resume: Some("--resume "),
                location_variables: &["CLAUDE_CONFIG_DIR"],
            }),
            abilities: &[Ability::Discover, Ability::Create, Ability::Install, Ability::Follow],
            session_variables: &[
                "AI_AGENT",
                "CLAUDECODE",
                "CLAUDE_CODE_CHILD_SESSION",
                "CLAUDE_CODE_ENTRYPOINT",
                "CLAUDE_CODE_EXECPATH",
                "CLAUDE_CODE_MESSAGING_SOCKET",
                "CLAUDE_CODE_MESSAGING_TOKEN",
                "CLAUDE_CODE_SESSION_ID",
                "CLAUDE_ENV_FILE",
                "CLAUDE_PID",
                "CLAUDE_PROJECT_DIR",
            ],
        }
    }

    fn discover(&self, host: &Host) -> Result<Vec<Found>> {
        discover::sessions(host)
    }

    fn has_moved(&self, host: &Host, chat: &Chat) -> Result<bool> {
        discover::has_moved(host, chat)
    }

    fn signs(&self, host: &Host, chat: &Chat) -> Signs {
        watch::signs(host, chat)
    }

    fn presence(&self, host: &Host, chat: &Chat) -> Option<Presence> {
        open::find(host, &chat.session_id).ok()?.map(|session| session.presence())
    }

    fn check_allowed(&self, _: &Host, _: &AllowedCommand) -> Result<()> {
        Ok(())
    }

    fn asks(&self) -> bool {
        true
    }

    fn steers(&self) -> bool {
        true
    }

    /// The folder where Claude Code keeps a session's long tool results, which the session reads without an approval.
    fn readable_folder(&self, host: &Host, chat: &Chat) -> Option<PathBuf> {
        let session_id = session_id(&chat.session_id).ok()?;
        let transcript = Home::of(host).transcript(&session_id).ok()??;
        Some(transcript.with_extension("").join("tool-results"))
    }

    fn deliver(&self, host: &Host, delivery: &Delivery) -> Result<(), Undelivered> {
        let session_id = session_id(&delivery.chat.session_id)?;
        if headless::is_hosted(host, &session_id) {
            return Err(headless::busy());
        }
        match open::find(host, &session_id).map_err(Undelivered::Retry)? {
            Some(session) => inbox::post(host, delivery, &session),
            None => resume::run(host, delivery, &session_id),
        }
    }

    fn confirm(&self, host: &Host, chat: &Chat, id: MessageId) -> Result<bool> {
        let session_id = session_id(&chat.session_id)?;
        let Some(path) = Home::of(host).transcript(&session_id)? else { return Ok(false) };
        // Claude Code's queue is lost with its process, so a queued message counts only while the session is open.
        let is_open = open::find(host, &session_id)?.is_some();
        Ok(transcript::has_message(&path, id, is_open)?)
    }

    fn fate(&self, host: &Host, chat: &Chat, id: MessageId, since: jiff::Timestamp) -> Result<Fate> {
        watch::fate(host, &session_id(&chat.session_id)?, id, since)
    }

    fn read_back(&self, host: &Host, chat: &Chat, reader: Reader) -> Result<()> {
        let path = Home::of(host).transcript(&session_id(&chat.session_id)?)?;
        kit::read_back_by_turn(path, transcript::said, transcript::is_turn_boundary, reader)
    }

    /// Only chooses an id. Claude Code creates a session with its first prompt, under an id that the caller may give.
    fn create(&self, host: &Host, _: &NewChat) -> Result<String> {
        checkup::version(host).map(|_| uuid::Uuid::new_v4().to_string())
    }

    fn adopt(&self, _: &Host, _: &AgentName, id: Option<&str>) -> Result<String> {
        session_id(id.unwrap_or_default())
    }

    fn identify(&self, host: &Host, call: ToolCall) -> Result<String> {
        identity::caller(host, call)
    }

    fn shell_session(&self, host: &Host) -> Option<String> {
        host.shell_variable("CLAUDE_CODE_SESSION_ID")
    }

    fn hook(&self, host: &Host, hook: &Hook) -> Result<Option<Value>> {
        // Cursor runs the hooks in Claude Code's settings too, for chats of its own.
        if hook.event == setup::HOOK && hook.input.get("cursor_version").is_none() {
            open::record_start(host, hook.input)?;
            hook.chats_changed();
        }
        Ok(None)
    }

    #[cfg(windows)]
    fn mcp_started(&self, host: &Host) {
        // If the courier cannot start, mail for this chat waits, and its receipt says why.
        courier::start(host).ok();
    }

    fn checkup(&self, host: &Host) -> Vec<Check> {
        checkup::all(host)
    }

    fn approves_creating(&self, host: &Host) -> Option<PathBuf> {
        setup::approves_creating(host)
    }

    fn integration(&self, host: &Host) -> Result<Vec<Step>> {
        Ok(setup::steps(host))
    }
}
