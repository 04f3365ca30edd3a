//! Looking into a chat, and ending the turn that we host in it.

use std::{ops::ControlFlow, time::Duration};

use serde::{Deserialize, Serialize};

use crate::{
    directory::{Agent, AgentRow, Listing, Resolved, Sender},
    mail::Mail,
    model::{
        Denial, Destination, Error, Kind, LONGEST_OUTPUT, MessageId, NodeName, ObjectId, Phase, Presence, QueryPage,
        Reason, Record, Request, Result, Turn, text,
    },
    os::time,
    provider::Said,
};

/// What `agent show` reports of a chat beyond its row. Only the chat's own node knows these things.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct ChatDetails {
    pub last_output: Option<String>,
    /// The command that opens the chat, in a shell on its node.
    pub open_command: Option<String>,
    /// Whether `agent stop` has a turn to end.
    pub hosted_turn: bool,
    /// The last tool that the chat called in its latest turn.
    pub last_tool: Option<String>,
    pub request: Option<CurrentRequest>,
}

/// The request that a chat is working on.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[non_exhaustive]
pub struct CurrentRequest {
    pub id: MessageId,
    pub from: String,
    pub excerpt: String,
    pub running_ms: u64,
    pub turn: Option<Turn>,
    /// What it waits for, if anything.
    pub detail: Option<String>,
    pub denied: Vec<Denial>,
}

/// What a peer says to a request.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct PeerAnswer {
    #[serde(skip_serializing_if = "Option::is_none")]
    pub agent: Option<Listing>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub look: Option<ChatDetails>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub sheet: Option<QueryPage>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub commits: Vec<ObjectId>,
}

/// A chat whose own window asks its user something.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct WaitingWindow {
    pub agent: String,
    /// Known only on the chat's own node.
    pub open_command: Option<String>,
}

#[derive(Clone, Copy)]
pub struct Chats<'a>(pub(crate) &'a Mail);

impl Chats<'_> {
    pub(crate) fn ask(&self, peer: &NodeName, request: &Request, patience: Duration) -> Result<PeerAnswer> {
        self.0.directory.call(&self.0.directory.enabled_peer(peer)?, request, patience)
    }

    fn acts_for_creator_of(&self, row: &AgentRow) -> Result<bool> {
        Ok(self.0.directory.creator_of(row)?.is_some_and(|creator| self.0.directory.acts_for(&creator)))
    }

    /// Shows an agent. A caller in an agent's shell sees the chat's words only if it is that chat, or created it.
    pub fn show_agent(&self, address: &str) -> Result<(Agent, ChatDetails)> {
        self.0.directory.discover(None);
        let found = self.0.directory.resolve(address)?;
        let may_read = self.acts_for_creator_of(&found.row)? || self.0.directory.acts_for(&found.party);
        let (agent, look) = self.show(found)?;
        Ok((
            agent,
            if may_read { look } else { ChatDetails { last_output: None, last_tool: None, request: None, ..look } },
        ))
    }

    /// Shows an agent that `by` has created.
    pub fn show_own(&self, address: &str, by: &Sender) -> Result<(Agent, ChatDetails)> {
        self.0.directory.discover(None);
        self.show(self.created_by(address, by)?)
    }

    fn show(&self, found: Resolved) -> Result<(Agent, ChatDetails)> {
        let Some(node) = &found.row.node_id else {
            let look = self.look(&found.row);
            // A provider lists a new chat only once its first turn is on record.
            let presence = if look.hosted_turn { Some(Presence::Busy) } else { found.row.presence };
            return Ok((self.0.directory.agent(&AgentRow { presence, ..found.row }, found.party), look));
        };
        let answer = self.ask(node, &Request::Show { key: found.row.key() }, self.0.root.limits().connect)?;
        let row = answer.agent.map(|listing| self.0.directory.remember_agent(node, listing, true)).transpose()?;
        Ok((self.0.directory.agent(&row.unwrap_or(found.row), found.party), answer.look.unwrap_or_default()))
    }

    pub fn stop_agent(&self, address: &str) -> Result<Agent> {
        let directory = &self.0.directory;
        let found = directory.resolve(address)?;
        if !self.acts_for_creator_of(&found.row)? {
            directory.require_watched("stop the turn of another's agent")?;
        }
        self.stop(found)
    }

    /// Stops the turn of an agent that `by` has created.
    pub fn stop_own(&self, address: &str, by: &Sender) -> Result<Agent> {
        self.stop(self.created_by(address, by)?)
    }

    fn stop(&self, found: Resolved) -> Result<Agent> {
        match &found.row.node_id {
            None => self.stop_turn(&found.row)?,
            Some(node) => {
                drop(self.ask(node, &Request::Stop { key: found.row.key() }, self.0.root.limits().connect)?)
            }
        }
        Ok(self.0.directory.agent(&found.row, found.party))
    }

    /// The chats whose windows wait for their user, on this node and on its peers.
    pub fn waiting_windows(&self) -> Result<Vec<WaitingWindow>> {
        self.0.directory.discover(None);
        self.known_waiting_windows()
    }

    /// Like `waiting_windows`, but as of the last discovery.
    pub fn known_waiting_windows(&self) -> Result<Vec<WaitingWindow>> {
        let rows = self.0.directory.agent_rows()?;
        let window = |row: &AgentRow| WaitingWindow {
            agent: row.party_among(&rows).address(&self.0.root.names),
            open_command: row.is_local().then(|| self.look(row).open_command).flatten(),
        };
        let is_hosted = |row: &AgentRow| row.is_local() && self.0.directory.hosted_turn(&row.key()).is_some();
        Ok(rows.iter().filter(|row| row.presence == Some(Presence::Waiting) && !is_hosted(row)).map(window).collect())
    }

    pub(crate) fn look(&self, row: &AgentRow) -> ChatDetails {
        let mut last_output = None;
        let mut last_tool = None;
        let mut is_latest_turn = true;
        self.0.providers.read_back(row, |said| {
            match said {
                Said::Answer(words) => _ = last_output.get_or_insert(text::cut(words, LONGEST_OUTPUT)),
                Said::Tool(call) if is_latest_turn => _ = last_tool.get_or_insert(text::excerpt(&call, 300)),
                Said::Prompt { joined: false, .. } => is_latest_turn = false,
                Said::Prompt { .. } | Said::Tool(_) => {}
            }
            let has_all = last_output.is_some() && (last_tool.is_some() || !is_latest_turn);
            if has_all { ControlFlow::Break(()) } else { ControlFlow::Continue(()) }
        });
        let open_command = self.open_command(row);
        let hosted_turn = self.0.directory.hosted_turn(&row.key()).is_some();
        let request = self.in_hand(row).ok().flatten();
        ChatDetails { last_output, open_command, hosted_turn, last_tool, request }
    }

    /// The shell line with which a person resumes the chat, in its folder and under its profile.
    fn open_command(&self, row: &AgentRow) -> Option<String> {
        let provider = self.0.providers.get(&row.provider).ok()?;
        let launcher = provider.about().launcher.as_ref().filter(|_| !row.unstarted)?;
        let folder = row.cwd.as_ref().map(|cwd| format!("cd {} && ", text::shell_word(&cwd.to_string_lossy())));
        let folder = folder.unwrap_or_default();
        let session = text::shell_word(&row.provider_session_id);
        let host = self.0.providers.host_of(provider, row);
        let assignment =
            |name: &&str| Some(format!("{name}={} ", text::shell_word(&host.location(name)?.to_string_lossy())));
        let variables = launcher.location_variables.iter().filter(|_| row.profile.is_some());
        let locations: String = variables.filter_map(assignment).collect();
        Some(format!("{folder}{locations}{} {}{session}", launcher.program, launcher.resume?))
    }

    fn in_hand(&self, row: &AgentRow) -> Result<Option<CurrentRequest>> {
        let db = self.0.store.read()?;
        let queue = Destination::Chat(row.key());
        let mut open = [Phase::Running, Phase::Delegated].into_iter().flat_map(|phase| db.queue(&queue, phase, 0));
        let request = open.find(|it| it.as_ref().map_or(true, |it| it.envelope.manner.kind == Kind::Request));
        let Some(stored) = request.transpose()? else { return Ok(None) };
        let began = db.trace(&stored)?.into_iter().rfind(|(_, logged)| logged.record == Record::Attempted);
        let delegating = (stored.life.phase == Phase::Delegated).then(|| "it waits on a request of its own".into());
        Ok(Some(CurrentRequest {
            id: stored.id(),
            from: stored.envelope.sender_address(&self.0.root.names),
            excerpt: text::excerpt(&db.body(&stored)?.unwrap_or_default(), 200),
            running_ms: time::since(began.map_or(stored.happened_at, |(at, _)| at)).as_millis() as u64,
            turn: stored.life.status.turn,
            detail: stored.life.status.detail.or(delegating),
            denied: stored.life.status.denied,
        }))
    }

    pub(crate) fn stop_turn(&self, row: &AgentRow) -> Result<()> {
        let turn = self.0.directory.hosted_turn(&row.key());
        let provider = self.0.providers.get(&row.provider)?;
        if turn.is_none() && provider.stop(&self.0.providers.host_of(provider, row), &row.chat())? {
            return Ok(());
        }
        let turn = turn.ok_or_else(|| {
            let agent = row.party(|_| false).address(&self.0.root.names);
            Error::new(Reason::Unsupported, format!("AxiOwl hosts no turn of {agent}"))
                .hint("a turn in the chat's own window is stopped there; `axiowl agent show` says how to open it")
        })?;
        self.0.directory.end_turn(&row.key(), &turn)
    }
}
