//! Any agent that speaks the Agent Client Protocol. It has no lock and tells nothing of its windows, so we drive only the
//! sessions that we made or that a person added, and run each turn in a process of ours.

mod connection;
pub(crate) mod known;
mod permissions;
mod record;
mod session;
mod turn;

use std::{
    process::Command,
    sync::{Mutex, PoisonError},
};

use axiowl_core::{
    AgentName, Error, MessageId, Reason, Result,
    provider::{
        Ability, About, Access, AllowedCommand, Chat, Check, Delivery, Found, Host, Launcher, NewChat, Provider,
        Reader, ToolCall, Undelivered,
    },
    text, time,
};
use serde_json::Value;

use self::{connection::Connection, record::Record};
use crate::kit::{files, program, project};

/// In our MCP server's environment, where a model cannot write. It names a file that holds the chat's id.
const TOKEN_VARIABLE: &str = "AXIOWL_ACP_TOKEN";

pub(crate) struct Agent {
    about: About,
    arguments: &'static [&'static str],
    /// Variables that make it ask before it acts, for a turn with less than full access.
    asking: &'static [(&'static str, &'static str)],
    /// The files of an edit, from its title and arguments, if it asks about edits without naming their locations.
    edited: fn(&str, &Value) -> Vec<String>,
}

impl Agent {
    const fn new(id: &'static str, title: &'static str, arguments: &'static [&'static str]) -> Self {
        let launcher = Some(Launcher { program: id, folder: "", resume: None, location_variables: &[] });
        let abilities = &[Ability::Discover, Ability::Create];
        Self {
            about: About { id, title, short: id, launcher, abilities, session_variables: &[] },
            arguments,
            asking: &[],
            edited: |_, _| vec![],
        }
    }

    fn command(&self, host: &Host, access: Option<Access>) -> Result<Command> {
        let mut command = host.command(&host.program()?);
        match host.acp_command().split_first() {
            Some((_, arguments)) => command.args(arguments),
            None => command.args(self.arguments),
        };
        command.envs(self.asking.iter().copied().filter(|_| access != Some(Access::Full)));
        Ok(command)
    }

    /// Starts it, and returns its name and version if it can do what we need.
    fn greet(&self, host: &Host) -> Result<String> {
        let mut child = program::spawn(&mut self.command(host, None)?)?;
        session::initialize(&mut Connection::new(&mut child, self.about.id, time::deadline(host.limits().acceptance)))
    }
}

/// An agent need not ask before it writes, and its modes have no common names.
fn check_access(agent: &Agent, access: Option<Access>) -> Result<()> {
    match access {
        Some(Access::Read) => Err(project::read_not_possible(&format!("{} cannot be held to that", agent.about.id))
            .hint("create it with `--access write`, or run `axiowl agent set NAME --access write`")),
        _ => Ok(()),
    }
}

impl Provider for &'static Agent {
    fn about(&self) -> &'static About {
        &self.about
    }

    fn for_entry(&self, id: &str) -> Option<&'static dyn Provider> {
        // A provider lives as long as the process, so each id is made only once.
        static MADE: Mutex<Vec<&'static &'static Agent>> = Mutex::new(vec![]);
        let mut made = MADE.lock().unwrap_or_else(PoisonError::into_inner);
        if made.iter().all(|agent| agent.id() != id) {
            let agent = Agent::new(String::from(id).leak(), "An ACP agent from config.toml", &[]);
            made.push(Box::leak(Box::new(&*Box::leak(Box::new(agent)))));
        }
        made.iter().find(|agent| agent.id() == id).map(|agent| *agent as _)
    }

    fn discover(&self, host: &Host) -> Result<Vec<Found>> {
        Ok(record::chats(host))
    }

    fn deliver(&self, host: &Host, delivery: &Delivery) -> Result<(), Undelivered> {
        check_access(self, delivery.chat.access)?;
        turn::run(self, host, delivery)
    }

    fn asks(&self) -> bool {
        true
    }

    fn check_allowed(&self, _: &Host, _: &AllowedCommand) -> Result<()> {
        Ok(())
    }

    fn confirm(&self, host: &Host, chat: &Chat, id: MessageId) -> Result<bool> {
        session::has_message(self, host, chat, id)
    }

    fn read_back(&self, host: &Host, chat: &Chat, reader: Reader) -> Result<()> {
        _ = Record::load(host, &chat.session_id)?.last_turn().into_iter().rev().try_for_each(reader);
        Ok(())
    }

    /// Some agents store no session that has had no prompt, so theirs begins with the first message.
    fn create(&self, host: &Host, chat: &NewChat) -> Result<String> {
        check_access(self, chat.access)?;
        if chat.model.is_some() {
            return Err(self
                .unsupported("choose a model")
                .hint("leave out --model, and set it in the agent's own configuration"));
        }
        self.greet(host)?;
        let record = Record { id: uuid::Uuid::new_v4().to_string(), ..Record::default() };
        record.save(host).map(|()| record.id)
    }

    fn adopt(&self, host: &Host, _: &AgentName, session_id: Option<&str>) -> Result<String> {
        let id = session_id.map(str::trim).filter(|id| !id.is_empty()).ok_or_else(|| {
            Error::invalid(format!("a {} agent needs a session id", self.id()))
                .hint("pass --session ID, or use `axiowl create`")
        })?;
        if Record::load(host, id).is_err() {
            Record { id: id.into(), session: Some(id.into()), has_history: true, ..Record::default() }.save(host)?;
        }
        Ok(id.into())
    }

    fn identify(&self, host: &Host, _: ToolCall) -> Result<String> {
        let token = host.environment().variable(TOKEN_VARIABLE).unwrap_or_default().to_string_lossy();
        Some(text::read(&token_path(host, &token))?).filter(|id| !id.is_empty()).ok_or_else(|| {
            Error::new(Reason::UnknownSender, "this server belongs to no turn that AxiOwl runs")
                .hint("any other MCP host needs `axiowl mcp-server --provider mailbox --name NAME`")
        })
    }

    fn checkup(&self, host: &Host) -> Vec<Check> {
        vec![Check { what: "version", outcome: self.greet(host) }]
    }
}

fn token_path(host: &Host, token: &str) -> std::path::PathBuf {
    host.runtime_folder().join("tokens").join(files::name_for(token))
}
