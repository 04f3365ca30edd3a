//! Pi. It calls a chat a session and locks none, so our extension says which one each process has open.

mod checkup;
mod deliver;
mod holders;
mod transcript;

use std::{collections::BTreeMap, path::PathBuf};

use axiowl_core::{
    AgentName, Error, MessageId, Reason, Result,
    provider::{
        Ability, About, CREATE_TOOL, Chat, Check, Delivery, Found, Host, Launcher, NewChat, Provider, Reader, Step,
        ToolCall, Undelivered,
    },
};
use serde_json::json;

use crate::kit::{self, approvals, bridge, headless};

/// Our extension declares it, so a Pi without that refuses to run a turn of ours.
const ACCESS_FLAG: &str = "axiowl-access";
/// Where in a call's `_meta` our extension names the session.
const SESSION_KEY: &str = "axiowl/piSession";
const SESSION_VARIABLE: &str = "PI_SESSION_ID";

pub(crate) struct Cli;

fn home(host: &Host) -> PathBuf {
    host.folder("PI_CODING_AGENT_DIR", ".pi/agent")
}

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
                (chat.presence, chat.earlier_ids) = (holder.state.presence, earlier.into());
                chat.cwd = Some(holder.state.folder);
            }
        }
        Ok(chats.into_values().collect())
    }

    fn has_moved(&self, host: &Host, chat: &Chat) -> Result<bool> {
        Ok(holders::all(host).iter().any(|holder| holder.state.shown.iter().skip(1).any(|id| *id == chat.session_id)))
    }

    fn asks(&self) -> bool {
        approvals::ARE_POSSIBLE
    }

    fn deliver(&self, host: &Host, delivery: &Delivery) -> Result<(), Undelivered> {
        deliver::deliver(host, delivery)
    }

    fn confirm(&self, host: &Host, chat: &Chat, id: MessageId) -> Result<bool> {
        Ok(transcript::Turn::anywhere(host, &chat.session_id, id).is_recorded())
    }

    fn read_back(&self, host: &Host, chat: &Chat, reader: Reader) -> Result<()> {
        transcript::read_back(transcript::find(host, &chat.session_id), reader)
    }

    /// Pi makes a session with its first prompt, under an id that we may choose.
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
        let settings = json!({
            "server": host.environment().command_line(&["mcp-server", "--host", self.about().short]),
            "access_flag": ACCESS_FLAG,
            "session_key": SESSION_KEY,
            "create_tool": CREATE_TOOL,
        });
        let content = bridge::script(host, &approvals::script(include_str!("extension.mjs")), settings);
        Ok(vec![Step::File { path: home(host).join("extensions/axiowl.js"), content }])
    }
}
