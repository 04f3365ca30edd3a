//! Looking into a chat, and ending the turn that we host in it.

use std::ops::ControlFlow;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::{
    Agent, Error, Node, Party, Reason, Result, envelope, os,
    peer::Request,
    provider::{Presence, Said},
    registry::AgentRow,
    resolve::Resolved,
    text,
};

/// How much of a chat's message is passed on.
pub(crate) const LONGEST_OUTPUT: usize = 64 << 10;

/// What only a chat's own node knows.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct Look {
    pub last_output: Option<String>,
    /// Opens the chat, in a shell on its node.
    pub open_command: Option<String>,
    /// Whether `agent stop` has a turn to end.
    pub hosted_turn: bool,
}

impl Node {
    /// An agent's shell gets no other chat's words, unless it created that chat.
    pub fn show_agent(&self, address: &str) -> Result<(Agent, Look)> {
        self.discover(None);
        let found = self.resolve(address)?;
        let creator = found.row.created_by.clone().map(|key| Party { key: Some(key), ..Party::me() });
        let may_read = self.acts_for(&found.party) || creator.is_some_and(|creator| self.acts_for(&creator));
        let (agent, look) = self.show(found)?;
        Ok((agent, Look { last_output: look.last_output.filter(|_| may_read), ..look }))
    }

    fn show(&self, found: Resolved) -> Result<(Agent, Look)> {
        let Some(node) = &found.row.node_id else {
            let look = self.look(&found.row);
            // A provider lists a new chat only once its first turn is on record.
            let presence = if look.hosted_turn { Some(Presence::Busy) } else { found.row.presence };
            return Ok((self.agent(&AgentRow { presence, ..found.row }, found.party), look));
        };
        let answer =
            self.call(&self.enabled_peer(node)?, Request::Show { key: found.row.key() }, self.limits().connect)?;
        let row = answer.agent.map(|listing| self.remember_agent(node, listing, true)).transpose()?;
        Ok((self.agent(&row.unwrap_or(found.row), found.party), answer.look.unwrap_or_default()))
    }

    pub fn stop_agent(&self, address: &str) -> Result<Agent> {
        let found = self.resolve(address)?;
        match &found.row.node_id {
            None => self.stop_turn(&found.row)?,
            Some(node) => drop(self.call(
                &self.enabled_peer(node)?,
                Request::Stop { key: found.row.key() },
                self.limits().connect,
            )?),
        }
        Ok(self.agent(&found.row, found.party))
    }

    pub(crate) fn look(&self, row: &AgentRow) -> Look {
        let mut last_output = None;
        self.read_back(row, |said| {
            let Said::Answer(text) = said else { return ControlFlow::Continue(()) };
            last_output = Some(text::cut(text, LONGEST_OUTPUT));
            ControlFlow::Break(())
        });
        let launcher = self.provider(&row.provider).ok().and_then(|provider| provider.about().launcher.as_ref());
        let open_command = launcher.filter(|_| !row.unstarted).and_then(|launcher| {
            let folder = row.cwd.as_ref().map(|cwd| format!("cd {} && ", text::shell_word(&cwd.to_string_lossy())));
            let session = text::shell_word(&row.provider_session_id);
            Some(format!("{}{} {}{session}", folder.unwrap_or_default(), launcher.program, launcher.resume?))
        });
        Look { last_output, open_command, hosted_turn: self.hosted_turn(&row.key()).is_some() }
    }

    /// A record that cannot be read says nothing.
    pub(crate) fn read_back(&self, row: &AgentRow, mut visit: impl FnMut(Said) -> ControlFlow<()>) {
        if let Ok(provider) = self.provider(&row.provider) {
            provider.read_back(&self.host(provider), &row.chat(), &mut visit).ok();
        }
    }

    /// When the chat's latest prompt was typed, if it is its user's own.
    pub(crate) fn users_prompt_at(&self, agent: &Party) -> Option<Timestamp> {
        let rows = Some(agent).filter(|it| !it.is_mailbox()).and_then(|_| self.agent_rows_of(agent).ok())?;
        let row = rows.into_iter().find(|row| row.is_local() && Some(row.key()) == agent.key)?;
        let mut typed_at = None;
        self.read_back(&row, |said| {
            let Said::Prompt { text, at, .. } = said else { return ControlFlow::Continue(()) };
            typed_at = at.filter(|_| !envelope::is_mail(&text));
            ControlFlow::Break(())
        });
        typed_at
    }

    pub(crate) fn stop_turn(&self, row: &AgentRow) -> Result<()> {
        let turn = self.hosted_turn(&row.key()).ok_or_else(|| {
            let agent = row.party(|_| false).address(&self.name);
            Error::new(Reason::Unsupported, format!("AxiOwl hosts no turn of {agent}"))
                .hint("a turn in the chat's own window is stopped there; `axiowl agent show` says how to open it")
        })?;
        os::optional(fs_err::remove_file(self.turn_marker(&row.key())))?;
        turn.process.end_group();
        Ok(())
    }
}
