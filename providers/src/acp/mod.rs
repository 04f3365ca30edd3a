//! The provider for any agent that speaks the Agent Client Protocol (ACP). The protocol has no locks and does not
//! report open windows. So we use only the sessions that we created or that a person added, and run each turn in a
//! process of our own.

mod agent;
mod connection;
pub(crate) mod known;
mod permissions;
mod record;
mod session;
mod token;
mod turn;

use std::sync::{Mutex, PoisonError};

use axiowl_core::{
    AgentName, Error, MessageId, Reason, Result,
    os::Signs,
    provider::{
        About, Access, AllowedCommand, Chat, Check, Delivery, Found, Host, NewChat, Provider, Reader, ToolCall,
        Undelivered,
    },
};

use self::{agent::Agent, record::Record};
use crate::kit::{project, signs};

/// Refuses `read` access, which cannot be enforced: an agent need not ask before it writes, and ACP has no standard
/// name for a read-only mode.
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
        // A provider has to live as long as the process, so it is leaked. This list keeps that to once for each id.
        static MADE: Mutex<Vec<&'static &'static Agent>> = Mutex::new(vec![]);
        let mut made = MADE.lock().unwrap_or_else(PoisonError::into_inner);
        if made.iter().all(|agent| agent.id() != id) {
            let agent = Agent::new(String::from(id).leak(), "An ACP agent from config.toml", &[]);
            let agent: &'static Agent = Box::leak(Box::new(agent));
            // `Provider` is implemented for the reference, so that has to be static too.
            made.push(Box::leak(Box::new(agent)));
        }
        made.iter().find(|agent| agent.id() == id).map(|agent| *agent as _)
    }

    fn discover(&self, host: &Host) -> Result<Vec<Found>> {
        Ok(record::chats(host))
    }

    fn signs(&self, host: &Host, chat: &Chat) -> Signs {
        signs::ours(host, chat)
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

    /// Only checks the agent and saves a record. The agent's own session begins with the first message, because some
    /// agents do not store a session that has had no prompt.
    fn create(&self, host: &Host, chat: &NewChat) -> Result<String> {
        check_access(self, chat.access)?;
        if chat.model.is_some() {
            return Err(self
                .unsupported("choose a model")
                .hint("leave out --model, and set it in the agent's own configuration"));
        }
        session::probe(self, host)?;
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
        token::chat_of_this_server(host)?.ok_or_else(|| {
            Error::new(Reason::UnknownSender, "this server belongs to no turn that AxiOwl runs")
                .hint("any other MCP host needs `axiowl mcp-server --provider mailbox --name NAME`")
        })
    }

    fn checkup(&self, host: &Host) -> Vec<Check> {
        vec![Check { what: "version", outcome: session::probe(self, host) }]
    }
}
