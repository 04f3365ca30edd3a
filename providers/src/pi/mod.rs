//! The provider for Pi. Pi calls a chat a session and takes no lock on one, so our extension reports which session each
//! process has open.

mod checkup;
mod errors;
mod holders;
mod resume;
mod setup;
mod transcript;
mod window;

use std::collections::BTreeMap;

use axiowl_core::{
    AgentName, Error, MessageId, Reason, Result,
    os::Signs,
    provider::{
        Ability, About, Chat, Check, Delivery, Found, Host, Launcher, NewChat, Presence, Provider, Reader, Step,
        ToolCall, Undelivered,
    },
};

use self::{setup::SESSION_KEY, transcript::Turn};
use crate::kit::{self, approvals, headless};

const SESSION_VARIABLE: &str = "PI_SESSION_ID";

pub(crate) struct Cli;

impl Provider for Cli {
    fn about(&self) -> &'static About {
        &About {
            id: "pi_cli",
            title: "Pi",
            short: "pi",
            launcher: Some(Launcher {
                program: "pi",
                folder: ".pi",
                resume: Some("--session "),
                location_variables: &["PI_CODING_AGENT_DIR", transcript::FOLDER_VARIABLE],
            }),
            abilities: &[Ability::Discover, Ability::Create, Ability::Install, Ability::Follow],
            session_variables: &[SESSION_VARIABLE, "PI_SESSION_FILE", "PI_CODING_AGENT"],
        }
    }

    fn discover(&self, host: &Host) -> Result<Vec<Found>> {
        let mut chats: BTreeMap<_, _> =
            transcript::chats(host).into_iter().map(|it| (it.session_id.clone(), it)).collect();
        for holder in holders::all(host) {
            let Some((id, earlier)) = holder.state.shown.split_first() else { continue };
            // A created chat stays unstarted until it has a history, in case its first turn fails before that.
            if chats.contains_key(id) || !headless::is_hosted(host, id) {
                let chat = chats.entry(id.clone()).or_insert_with(|| kit::bare_chat(id.clone()));
                chat.presence = holder.state.presence;
                chat.earlier_ids = earlier.into();
                chat.cwd = Some(holder.state.folder);
            }
        }
        Ok(chats.into_values().collect())
    }

    fn has_moved(&self, host: &Host, chat: &Chat) -> Result<bool> {
        Ok(holders::all(host).iter().any(|holder| holder.state.shown.iter().skip(1).any(|id| *id == chat.session_id)))
    }

    fn signs(&self, host: &Host, chat: &Chat) -> Signs {
        kit::signs::with_program(host, chat, "pi", transcript::find(host, &chat.session_id))
    }

    fn presence(&self, host: &Host, chat: &Chat) -> Option<Presence> {
        holders::of(host, &chat.session_id).map(|holder| holder.state.presence)
    }

    fn asks(&self) -> bool {
        approvals::ARE_POSSIBLE
    }

    fn deliver(&self, host: &Host, delivery: &Delivery) -> Result<(), Undelivered> {
        let turn = Turn::from_the_end(host, &delivery.chat.session_id, delivery.id);
        match holders::of(host, &delivery.chat.session_id) {
            None => resume::run(host, delivery, turn),
            Some(holder) if holder.state.one_turn => Err(errors::busy("the chat is working in a Pi without a window")),
            Some(holder) => window::post(host, delivery, &holder, turn),
        }
    }

    fn confirm(&self, host: &Host, chat: &Chat, id: MessageId) -> Result<bool> {
        Ok(Turn::from_the_start(host, &chat.session_id, id).is_recorded())
    }

    fn read_back(&self, host: &Host, chat: &Chat, reader: Reader) -> Result<()> {
        transcript::read_back(transcript::find(host, &chat.session_id), reader)
    }

    /// Only chooses an id. Pi creates a session with its first prompt, under an id that we may give.
    fn create(&self, host: &Host, _: &NewChat) -> Result<String> {
        checkup::version(host).map(|_| uuid::Uuid::new_v4().to_string())
    }

    fn adopt(&self, _: &Host, _: &AgentName, session_id: Option<&str>) -> Result<String> {
        kit::uuid_session(session_id.unwrap_or_default(), "Pi")
    }

    fn identify(&self, _: &Host, call: ToolCall) -> Result<String> {
        call.meta.get(SESSION_KEY).and_then(|id| Some(id.as_str()?.into())).ok_or_else(|| {
            Error::new(Reason::UnknownSender, "this call does not come from AxiOwl's Pi extension")
                .hint("ask your user to run `axiowl install --provider pi_cli`, and then `/reload`")
        })
    }

    fn shell_session(&self, host: &Host) -> Option<String> {
        host.shell_variable(SESSION_VARIABLE)
    }

    fn checkup(&self, host: &Host) -> Vec<Check> {
        checkup::all(host)
    }

    fn integration(&self, host: &Host) -> Result<Vec<Step>> {
        Ok(setup::steps(host, self.about().short))
    }
}
