//! What one node may ask of another, beside taking its mail.

use serde::{Deserialize, Serialize};

use super::{
    Access, AgentKey, AgentName, AllowedCommand, Approvals, Error, NodeName, ObjectId, Query, Reason, Role, Seed,
    Settings,
};

/// An ability that a node announces in its `hello`, so that its peer never asks for something that it would ignore.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Feature {
    Directory,
    Ping,
    Ages,
    /// The node enforces `access`, and tells the names that a model set from those that a person set.
    Access,
    /// The node answers `inquire`, and keeps the order of the messages that its full queues refuse.
    Reconcile,
    /// The node knows kinds, results, allow lists and roles, and lets a creator change its agents.
    Jobs,
    Approvals,
    /// The node lets a peer that may create agents look through its mail.
    Read,
    /// The node takes files with a message, and makes workspaces.
    Attachments,
    /// The node learns a peer's new name from a `directory` frame.
    Rename,
}

impl Feature {
    pub const ALL: &[Self] = &[
        Self::Directory,
        Self::Ping,
        Self::Ages,
        Self::Access,
        Self::Reconcile,
        Self::Jobs,
        Self::Approvals,
        Self::Read,
        Self::Attachments,
        Self::Rename,
    ];

    /// The refusal of something for which `peer` lacks a feature.
    pub fn too_old(peer: &NodeName, what: &str) -> Error {
        Error::new(Reason::Unsupported, format!("the AxiOwl on {peer} is too old to {what}"))
            .hint(format!("upgrade it with `axiowl node upgrade {peer}`, on a node that can log in there"))
    }
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum AgentChange {
    Rename(AgentName),
    AddAlias(AgentName),
    RemoveAlias(AgentName),
    Set(Settings),
    Enable(bool),
    Remove,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(tag = "type", rename_all = "snake_case")]
pub enum Request {
    /// Look for chats, then send the directory. With `beyond`, a hub first asks the nodes that the caller may reach.
    Discover {
        #[serde(default)]
        beyond: bool,
        /// The name that the caller looks for. Agents with that name are listed even if not all agents fit in the
        /// answer.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        name: Option<AgentName>,
    },
    Create(Create),
    /// Asks which of a project's commits the node has already had from the caller.
    Commits {
        project: ObjectId,
    },
    Show {
        key: AgentKey,
    },
    Stop {
        key: AgentKey,
    },
    Read {
        query: Query,
    },
    Change {
        key: AgentKey,
        change: AgentChange,
        /// The change comes from an agent, so a new name ranks as one that a model set.
        by_agent: bool,
    },
}

impl Request {
    /// The feature that a peer needs to carry out all of this request, with a phrase that completes "too old to ...".
    pub fn needs(&self) -> Option<(Feature, &'static str)> {
        match self {
            Self::Commits { .. } | Self::Create(Create { seed: Some(_), .. }) => {
                Some((Feature::Attachments, "make a workspace"))
            }
            Self::Create(Create { approvals: Some(Approvals::Ask), .. })
            | Self::Change { change: AgentChange::Set(Settings { approvals: Some(Approvals::Ask), .. }), .. } => {
                Some((Feature::Approvals, "ask for approvals"))
            }
            Self::Create(create) if !create.allow.is_empty() || create.role.is_some() => {
                Some((Feature::Jobs, "give a chat a role or an allow list"))
            }
            Self::Create(create) if create.by_agent || create.access.is_some() => {
                Some((Feature::Access, "keep a chat within its access"))
            }
            Self::Read { .. } => Some((Feature::Read, "show its mail to another node")),
            Self::Change { .. } => Some((Feature::Jobs, "change or remove an agent for another node")),
            _ => None,
        }
    }
}

/// A request for a new chat.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Create {
    pub provider: String,
    pub name: AgentName,
    /// The chat's folder, on the chat's node. It defaults to the user's home there, and a relative path starts from
    /// that home.
    #[serde(default)]
    pub cwd: Option<String>,
    #[serde(default)]
    pub model: Option<String>,
    #[serde(default)]
    pub access: Option<Access>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub allow: Vec<AllowedCommand>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub approvals: Option<Approvals>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub role: Option<Role>,
    /// The chat gets its own copy of the repository that `cwd` names on the node that asks.
    #[serde(skip)]
    pub workspace: bool,
    /// The description of the workspace's repository that a peer is sent.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub seed: Option<Box<Seed>>,
    /// The request comes from an agent, so the name ranks as one that a model set. `Chats::create` sets this field.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub by_agent: bool,
    /// The key of the agent that asks, on its own node.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub creator: Option<AgentKey>,
}

impl Create {
    /// A chat with every default.
    pub fn new(provider: String, name: AgentName) -> Self {
        Self {
            provider,
            name,
            cwd: None,
            model: None,
            access: None,
            allow: vec![],
            approvals: None,
            role: None,
            workspace: false,
            seed: None,
            by_agent: false,
            creator: None,
        }
    }

    pub(crate) fn settings(&self) -> Settings {
        Settings {
            access: self.access,
            allow: self.allow.clone(),
            revoke: vec![],
            approvals: self.approvals,
            role: self.role.clone(),
        }
    }
}
