//! Making a new chat, here or on a peer.

use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};
use serde_json::json;

use crate::{
    Agent, AgentName, Error, MessageId, Node, NodeName, Party, Reason, Result, Sender,
    evidence::Log,
    os,
    peer::Request,
    provider::{Access, NewChat},
    registry::{AgentRow, Namer, Source},
};

const CREATIONS: &str = "creations";

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Create {
    pub provider: String,
    pub name: AgentName,
    /// On the chat's node. Its user's home is the default, and the start of a relative path.
    #[serde(default)]
    pub cwd: Option<String>,
    #[serde(default)]
    pub model: Option<String>,
    #[serde(default)]
    pub access: Option<Access>,
    /// An agent asks, so the name is a model's. `Node::create` sets it.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub by_agent: bool,
}

/// Who asked for a chat.
pub(crate) enum Creator<'a> {
    Local(&'a Party),
    Peer(&'a NodeName),
}

impl Node {
    /// Creates a chat on `node`, or here. It can be messaged as soon as this returns.
    pub fn create(&self, node: Option<&NodeName>, mut create: Create, by: &Sender) -> Result<Agent> {
        let (node, is_agents) = (node.filter(|node| **node != self.name), !by.party.is_person());
        create.by_agent = is_agents;
        create.access = create.access.or(is_agents.then_some(Access::Read));
        let folder = node.is_none().then(|| self.working_folder(create.cwd.as_deref())).transpose()?;
        self.check_may_create(by, &create, folder.as_deref())?;
        // Held until it is counted, so that a burst cannot pass the limit.
        let _in_turn = is_agents.then(|| self.admit_creation(by)).transpose()?;
        let row = match node {
            None => self.create_here(&create, &Creator::Local(&by.party))?,
            Some(node) => {
                let peer = self.enabled_peer(node)?;
                let patience = self.limits().connect.saturating_add(self.limits().acceptance);
                let listing = self.call(&peer, Request::Create(create), patience)?.agent;
                let listing = listing.ok_or_else(|| Error::invalid(format!("{node} did not say what it created")))?;
                self.remember_agent(&peer.node_id, listing, true)?
            }
        };
        let party = row.party(|_| false);
        if let Some(creator) = by.party.key.as_ref().filter(|_| is_agents) {
            self.count(CREATIONS).ok();
            // What it made has no more access than it has itself.
            if by.bounds.is_some() {
                self.let_write_back(creator, &party)?;
            }
        }
        Ok(self.agent(&row, party))
    }

    fn admit_creation(&self, by: &Sender) -> Result<os::Lock> {
        if let Some(chain) = self.inherited_chain(&by.party, None)? {
            self.check_chain(&chain.longer(), &by.party, "a new agent")?;
        }
        let (lock, most) = (self.root.lock(CREATIONS)?, self.limits().creations_per_hour);
        if self.wait_for_room(CREATIONS, most).is_some() {
            return Err(Error::new(
                Reason::LoopGuard,
                format!("the agents of {} have created {most} agents within an hour", self.name),
            )
            .hint("stop, and ask your user, who can run `axiowl create` or raise `limits.creations_per_hour`"));
        }
        Ok(lock)
    }

    pub(crate) fn create_here(&self, create: &Create, by: &Creator) -> Result<AgentRow> {
        let attempt = MessageId::fresh();
        self.log(Log::CreateLifecycle, "requested", json!({"attempt": attempt, "provider": create.provider}));
        let outcome = self.make_chat(create, by);
        match &outcome {
            Ok(row) => self.log(
                Log::CreateLifecycle,
                "created",
                json!({"attempt": attempt, "session_id": row.provider_session_id}),
            ),
            Err(error) => self.log(Log::CreateLifecycle, "failed", json!({"attempt": attempt, "reason": error.reason})),
        }
        outcome
    }

    fn make_chat(&self, create: &Create, by: &Creator) -> Result<AgentRow> {
        let provider = self.provider(&create.provider)?;
        if !provider.can("create") {
            return Err(provider.unsupported("create chats"));
        }
        if create.model.as_ref().is_some_and(|model| model.starts_with('-') || model.contains(char::is_control)) {
            return Err(
                Error::invalid("that is not a model's name").hint("spell it as the provider's own --model option does")
            );
        }
        let cwd = self.working_folder(create.cwd.as_deref())?;
        // Two requests for one name must not make two chats.
        let _in_turn = self.root.lock("create")?;
        let namer = if create.by_agent { Namer::Model } else { Namer::Person };
        self.check_name_is_free(&self.agent_rows()?, &create.name, namer, None, None)?;
        let chat = NewChat { name: create.name.clone(), cwd, model: create.model.clone(), access: create.access };
        let session_id = provider.create(&self.host(provider), &chat)?;
        let mut row = AgentRow::new(chat.name.clone(), provider.id(), &session_id, Source::User);
        row.give_name(chat.name, namer);
        match by {
            Creator::Local(party) => row.created_by.clone_from(&party.key),
            Creator::Peer(peer) => row.created_from = Some((*peer).clone()),
        }
        if !row.is_mailbox() {
            (row.cwd, row.model, row.access) = (Some(chat.cwd), chat.model, chat.access);
            (row.presence, row.unstarted) = (Some(crate::provider::Presence::Closed), true);
        }
        self.insert_named(row, provider.can("discover"))
    }

    fn working_folder(&self, asked: Option<&str>) -> Result<PathBuf> {
        let asked = Path::new(asked.unwrap_or_default());
        let folder: PathBuf =
            self.environment().home.join(asked.strip_prefix("~").unwrap_or(asked)).components().collect();
        if !folder.is_dir() {
            return Err(Error::invalid(format!("there is no folder {} on {}", folder.display(), self.name))
                .hint("make it first, or pass another with --cwd"));
        }
        Ok(folder)
    }
}
