//! Google Antigravity: its app and IDE, and its CLI `agy`. They run one engine, and share settings and file formats.

mod checkup;
mod discover;
mod errors;
mod history;
mod holders;
mod home;
mod hooks;
mod index;
mod resume;
mod setup;
mod sidecar;

use std::path::PathBuf;

use axiowl_core::{
    AgentName, Error, MessageId, Reason, Result,
    os::Signs,
    provider::{
        Ability, About, Chat, Check, Delivery, Found, Hook, Host, Launcher, NOT_VERIFIED, NewChat, Presence, Provider,
        Reader, Step, ToolCall, Undelivered,
    },
};
use serde_json::Value;

use crate::kit;
use home::Conversation;

const SHORT: &str = "antigravity";
const CALLER_KEY: &str = "antigravity.google/conversation_id";
const SHELL_VARIABLE: &str = "ANTIGRAVITY_CONVERSATION_ID";
const SESSION_VARIABLES: &[&str] = &[
    SHELL_VARIABLE,
    "ANTIGRAVITY_AGENT",
    "ANTIGRAVITY_TRAJECTORY_ID",
    "ANTIGRAVITY_PROJECT_ID",
    "ANTIGRAVITY_LS_ADDRESS",
    "ANTIGRAVITY_CSRF_TOKEN",
];

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Surface {
    /// The app and the IDE.
    App,
    Cli,
}

impl Provider for Surface {
    fn about(&self) -> &'static About {
        match self {
            Self::App => &About {
                id: "antigravity",
                title: "Antigravity",
                short: SHORT,
                launcher: Some(Launcher {
                    program: "antigravity",
                    folder: home::APP,
                    resume: None,
                    location_variables: &[],
                }),
                abilities: &[Ability::Discover, Ability::Install],
                session_variables: SESSION_VARIABLES,
            },
            Self::Cli => &About {
                id: "antigravity_cli",
                title: "Antigravity CLI",
                short: SHORT,
                launcher: Some(Launcher {
                    program: "agy",
                    folder: home::CLI,
                    resume: Some("--conversation "),
                    location_variables: &[],
                }),
                abilities: &[Ability::Discover, Ability::Create, Ability::Install],
                session_variables: SESSION_VARIABLES,
            },
        }
    }

    fn caveat(&self) -> Option<&'static str> {
        Some(NOT_VERIFIED)
    }

    fn locate(&self, host: &Host) -> Result<PathBuf> {
        let folder = || home::roots(host, *self).find(|root| *self == Self::App && root.is_dir());
        host.locate().or_else(|missing| folder().ok_or(missing))
    }

    fn discover(&self, host: &Host) -> Result<Vec<Found>> {
        discover::chats(host, *self)
    }

    fn signs(&self, host: &Host, chat: &Chat) -> Signs {
        let Some(conversation) = Conversation::find(host, &chat.session_id) else { return Signs::default() };
        holders::signs(host, chat, &conversation).with_paths(sidecar::files(host, &conversation))
    }

    fn presence(&self, host: &Host, chat: &Chat) -> Option<Presence> {
        Conversation::find(host, &chat.session_id).map(|it| holders::Seen::load(host, &it).presence(&it))
    }

    fn deliver(&self, host: &Host, delivery: &Delivery) -> Result<(), Undelivered> {
        let conversation = Conversation::find(host, &delivery.chat.session_id).filter(|it| it.surface == *self);
        let conversation = conversation.ok_or_else(|| errors::no_such_chat(self.about().title))?;
        match self {
            Self::App => Err(sidecar::wake(host, &conversation, delivery.id)),
            Self::Cli => resume::run(host, delivery, &conversation),
        }
    }

    fn confirm(&self, host: &Host, chat: &Chat, id: MessageId) -> Result<bool> {
        Ok(Conversation::find(host, &chat.session_id).map_or(Ok(false), |it| history::shows(&it, id))?)
    }

    fn read_back(&self, host: &Host, chat: &Chat, reader: Reader) -> Result<()> {
        let transcript = Conversation::find(host, &chat.session_id).and_then(|it| it.transcripts().pop());
        kit::read_back_by_turn(transcript, history::said, history::ends_turn, reader)
    }

    fn create(&self, host: &Host, chat: &NewChat) -> Result<String> {
        match self {
            Self::App => Err(self.unsupported("create chats")),
            Self::Cli => resume::create(host, chat),
        }
    }

    fn adopt(&self, _: &Host, _: &AgentName, session_id: Option<&str>) -> Result<String> {
        kit::uuid_session(session_id.unwrap_or_default(), self.about().title)
    }

    /// One MCP registration serves every surface, so either provider names the chats of both.
    fn identify(&self, host: &Host, call: ToolCall) -> Result<String> {
        let id = call.meta.get(CALLER_KEY).and_then(Value::as_str).and_then(home::checked_id).ok_or_else(|| {
            Error::new(Reason::UnknownSender, "Antigravity did not say which chat makes this call")
                .hint("ask your user to update Antigravity, and to run `axiowl doctor`")
        })?;
        Ok(index::main_chat(host, id))
    }

    /// Both surfaces set the same variable, so only `App` answers: otherwise the shell would seem to belong to two
    /// agents. The id still finds a chat of either surface.
    fn shell_session(&self, host: &Host) -> Option<String> {
        let id = host.shell_variable(SHELL_VARIABLE).filter(|_| *self == Self::App)?;
        home::checked_id(&id)
    }

    fn hook(&self, host: &Host, hook: &Hook) -> Result<Option<Value>> {
        match (self, hook.event) {
            (Self::App, sidecar::EVENT) => sidecar::serve(host).map(|()| None),
            _ => hooks::answer(host, *self, hook).map(Some),
        }
    }

    fn checkup(&self, host: &Host) -> Vec<Check> {
        checkup::all(host, *self)
    }

    fn approves_creating(&self, host: &Host) -> Option<PathBuf> {
        setup::approves_creating(host, *self)
    }

    fn integration(&self, host: &Host) -> Result<Vec<Step>> {
        Ok(setup::steps(host, *self))
    }
}
