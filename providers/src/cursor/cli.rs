//! The provider `cursor_cli`: the chats of Cursor's command-line program.

use std::{collections::BTreeMap, path::PathBuf};

use axiowl_core::{
    AgentName, MessageId, Result,
    os::Signs,
    provider::{
        Ability, About, Chat, Check, Delivery, Found, Hook, Host, Launcher, NOT_VERIFIED, NewChat, Presence, Provider,
        Reader, Step, Title, ToolCall, Undelivered,
    },
};
use serde_json::Value;

use super::{
    CURSOR, SESSION_VARIABLES, access, checkup,
    database::Database,
    errors, hooks, identity, resume,
    seen::{self, Seen},
    session_id, setup,
    store::{self, Store},
    transcript,
};
use crate::kit::{headless, program, signs};

pub(crate) struct Cli;

impl Provider for Cli {
    fn about(&self) -> &'static About {
        &About {
            id: "cursor_cli",
            title: "Cursor CLI",
            short: CURSOR,
            launcher: Some(Launcher {
                // Cursor also installs it as `agent`, but that name may belong to any program.
                program: "cursor-agent",
                folder: ".cursor/chats",
                resume: Some("--resume "),
                location_variables: &["CURSOR_CONFIG_DIR", "XDG_CONFIG_HOME"],
            }),
            abilities: &[Ability::Discover, Ability::Create, Ability::Install],
            session_variables: SESSION_VARIABLES,
        }
    }

    fn caveat(&self) -> Option<&'static str> {
        Some(NOT_VERIFIED)
    }

    fn discover(&self, host: &Host) -> Result<Vec<Found>> {
        let read: Vec<_> = store::folders(host).into_iter().map(Store::read).collect();
        // One damaged store must not hide the others. If none can be read, the layout has changed.
        if let Some(Err(error)) = read.first().filter(|_| read.iter().all(Result::is_err)) {
            return Err(error.clone());
        }
        let editor = Database::open(host).ok().flatten();
        // A chat that was resumed in a wrong workspace has several stores, and the oldest is the real one.
        let mut originals = BTreeMap::<_, Store>::new();
        for store in read.into_iter().flatten().filter(|store| store.subagent_info.is_none()) {
            let is_editors = editor.as_ref().is_some_and(|editor| editor.has(&store.agent_id));
            if !is_editors && originals.get(&store.agent_id).is_none_or(|other| store.created_at < other.created_at) {
                originals.insert(store.agent_id.clone(), store);
            }
        }
        let trusted = store::trusted(host);
        let found = |(id, store): (String, Store)| Found {
            cwd: store.workspace(host, &trusted),
            updated_at: store.updated_at(),
            presence: if headless::is_hosted(host, &id) { Presence::Busy } else { Seen::load(host, &id).presence() },
            title: store.name.filter(|name| !name.is_empty() && name != "New Agent").map(Title::Private),
            session_id: id,
            earlier_ids: vec![],
        };
        Ok(originals.into_iter().map(found).collect())
    }

    fn signs(&self, host: &Host, chat: &Chat) -> Signs {
        let id = session_id(&chat.session_id).into_iter();
        let files = id.flat_map(|id| [store::folders_of(host, &id), transcript::paths(host, &id)].concat());
        seen::add_signs(signs::with_program(host, chat, "cursor-agent", files), host, chat)
    }

    fn presence(&self, host: &Host, chat: &Chat) -> Option<Presence> {
        Some(Seen::load(host, &session_id(&chat.session_id).ok()?).presence())
    }

    fn deliver(&self, host: &Host, delivery: &Delivery) -> Result<(), Undelivered> {
        resume::deliver(host, delivery)
    }

    fn confirm(&self, host: &Host, chat: &Chat, id: MessageId) -> Result<bool> {
        transcript::has_message(host, &session_id(&chat.session_id)?, id)
    }

    fn read_back(&self, host: &Host, chat: &Chat, reader: Reader) -> Result<()> {
        transcript::read_back(host, &session_id(&chat.session_id)?, reader)
    }

    fn create(&self, host: &Host, chat: &NewChat) -> Result<String> {
        access::check_project(host, &chat.cwd, chat.access)?;
        let said = program::run(host, host.command(&host.program()?).current_dir(&chat.cwd).arg("create-chat"))?;
        said.stdout.lines().find_map(|line| session_id(line).ok()).filter(|_| said.success).ok_or_else(|| {
            let words = said.stdout + &said.stderr;
            errors::known(&words).unwrap_or_else(|| errors::unknown_output("create-chat", &words))
        })
    }

    fn adopt(&self, _: &Host, _: &AgentName, id: Option<&str>) -> Result<String> {
        session_id(id.unwrap_or_default())
    }

    fn identify(&self, host: &Host, call: ToolCall) -> Result<String> {
        identity::caller(host, call)
    }

    fn hook(&self, host: &Host, hook: &Hook) -> Result<Option<Value>> {
        hooks::answer(host, hook)
    }

    fn checkup(&self, host: &Host) -> Vec<Check> {
        checkup::all(host)
    }

    fn approves_creating(&self, host: &Host) -> Option<PathBuf> {
        setup::approves_creating(host)
    }

    fn integration(&self, host: &Host) -> Result<Vec<Step>> {
        Ok(setup::for_cli(host))
    }
}
