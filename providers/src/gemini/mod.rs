//! Gemini CLI. Nothing wakes its window, so an open chat gets its mail from our hooks, at its next turn.

mod access;
mod allow;
mod checkup;
mod deliver;
mod discover;
mod errors;
mod history;
mod holders;
mod home;
mod hooks;
mod policies;
mod restarts;
mod setup;
mod tools;

use std::path::PathBuf;

use axiowl_core::{
    AgentName, Error, MessageId, Reason, Result,
    os::Process,
    os::Signs,
    provider::{
        Ability, About, AllowedCommand, Chat, Check, Delivery, Found, Hook, Host, Launcher, NewChat, Presence,
        Provider, Reader, Step, ToolCall, UNNAMED_CHAT, Undelivered,
    },
    text,
};
use serde_json::Value;

use crate::kit::{self, tokens};

const ID: &str = "gemini_cli";
/// Our MCP server's name in Gemini's settings.
const SERVER: &str = "axiowl";

pub(crate) struct Cli;

impl Provider for Cli {
    fn about(&self) -> &'static About {
        &About {
            id: ID,
            title: "Gemini CLI",
            short: "gemini",
            launcher: Some(Launcher {
                program: "gemini",
                // `.gemini` alone is no sign of Gemini CLI, since Antigravity makes that folder too.
                folder: ".gemini/tmp",
                resume: Some("--resume "),
                location_variables: &["GEMINI_CLI_HOME"],
            }),
            abilities: &[Ability::Discover, Ability::Create, Ability::Install, Ability::Follow],
            session_variables: &[
                "GEMINI_CLI",
                "GEMINI_SESSION_ID",
                "GEMINI_PROJECT_DIR",
                "GEMINI_PLANS_DIR",
                "GEMINI_CWD",
                // `--skip-trust` sets it, and one chat's trust must not pass to another's folder.
                "GEMINI_CLI_TRUST_WORKSPACE",
            ],
        }
    }

    fn discover(&self, host: &Host) -> Result<Vec<Found>> {
        discover::chats(host)
    }

    fn has_moved(&self, host: &Host, chat: &Chat) -> Result<bool> {
        let earlier = kit::windows::open(host).into_iter().flat_map(|window| window.earlier);
        Ok(earlier.chain(restarts::all(host).into_iter().map(|(_, earlier)| earlier)).any(|id| id == chat.session_id))
    }

    fn signs(&self, host: &Host, chat: &Chat) -> Signs {
        let transcripts = home::transcripts_of(host, &chat.session_id).unwrap_or_default();
        kit::signs::with_program(host, chat, "gemini", transcripts)
    }

    fn presence(&self, host: &Host, chat: &Chat) -> Option<Presence> {
        kit::windows::open(host).iter().find(|window| window.session_id == chat.session_id).map(|it| it.presence)
    }

    fn check_allowed(&self, host: &Host, command: &AllowedCommand) -> Result<()> {
        allow::check(host, command)
    }

    /// The project's temporary folder.
    fn readable_folder(&self, host: &Host, chat: &Chat) -> Option<PathBuf> {
        Some(home::transcripts_of(host, &chat.session_id).ok()?.first()?.parent()?.parent()?.into())
    }

    fn deliver(&self, host: &Host, delivery: &Delivery) -> Result<(), Undelivered> {
        deliver::deliver(host, delivery)
    }

    fn confirm(&self, host: &Host, chat: &Chat, id: MessageId) -> Result<bool> {
        Ok(history::prompt_state(host, &chat.session_id, id)?.is_settled(host))
    }

    fn read_back(&self, host: &Host, chat: &Chat, reader: Reader) -> Result<()> {
        let transcripts = home::transcripts_of(host, &chat.session_id)?;
        let answered = transcripts.into_iter().find(|path| history::has_answer(path).unwrap_or(true));
        Ok(answered.map_or(Ok(()), |path| history::read_back(&path, reader))?)
    }

    /// Only picks an id. Gemini makes the session with its first prompt, under an id that we may choose.
    fn create(&self, host: &Host, chat: &NewChat) -> Result<String> {
        checkup::version(host)?;
        access::check(host, &chat.cwd, chat.access)?;
        Ok(uuid::Uuid::new_v4().to_string())
    }

    fn adopt(&self, _: &Host, _: &AgentName, session_id: Option<&str>) -> Result<String> {
        checked_id(session_id.unwrap_or_default().trim()).map(Into::into)
    }

    fn identify(&self, host: &Host, call: ToolCall) -> Result<String> {
        tokens::redeem(host, call).ok_or_else(|| {
            Error::new(Reason::UnknownSender, "AxiOwl's hook in Gemini CLI did not vouch for this call").hint(
                "ask your user to run `axiowl install --provider gemini_cli`, check that `/hooks` has it enabled, \
                 and open this chat again",
            )
        })
    }

    fn added_arguments(&self) -> &'static [&'static str] {
        &["wait_for_previous"]
    }

    /// Gemini's shell has no variable with the session id, so we look among our ancestors for a window that our hooks
    /// recorded.
    fn shell_session(&self, host: &Host) -> Option<String> {
        host.shell_variable("GEMINI_CLI")?;
        let windows = kit::windows::open(host);
        let window = Process::ancestors().find_map(|process| windows.iter().find(|window| window.process == process));
        Some(window.map_or(UNNAMED_CHAT, |window| &window.session_id).into())
    }

    fn approves_creating(&self, host: &Host) -> Option<PathBuf> {
        setup::approves_creating(host)
    }

    fn hook(&self, host: &Host, hook: &Hook) -> Result<Option<Value>> {
        hooks::answer(host, hook)
    }

    fn checkup(&self, host: &Host) -> Vec<Check> {
        checkup::all(host)
    }

    fn integration(&self, host: &Host) -> Result<Vec<Step>> {
        Ok(setup::steps(host))
    }
}

/// Checks a session id, which need not be a UUID. `latest` and numbers are refused, since `--resume` takes them for
/// positions in its list of chats.
fn checked_id(id: &str) -> Result<&str> {
    let is_word = id.chars().all(|c| c.is_ascii_alphanumeric() || "-_".contains(c)) && !id.starts_with('-');
    if is_word && id != "latest" && !id.chars().all(|c| c.is_ascii_digit()) {
        return Ok(id);
    }
    Err(Error::invalid(format!("`{}` is not the id of a Gemini CLI session", text::excerpt(id, 60)))
        .hint("pass --session an id from `axiowl list agents --all --json`"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_id_that_could_mean_another_chat_or_a_path_is_refused() {
        assert!(["", "latest", "2", "--yolo", "../x", "a b"].iter().all(|id| checked_id(id).is_err()));
        assert!(["my-name_1", "177617a8-aa0f-4d92-b391-c80e43b6d824"].iter().all(|id| checked_id(id).is_ok()));
    }
}
