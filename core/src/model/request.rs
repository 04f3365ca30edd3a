//! What one node may ask of another, beside taking its mail.

use serde::{Deserialize, Serialize};

use super::{
    Access, AgentKey, AgentName, AllowedCommand, Approvals, Error, NodeName, ObjectId, Query, Reason, Role, Seed,
    Settings,
};

/// What a node announces in its `hello`, so that the other asks nothing of it that it would leave undone.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Feature {
    Directory,
    Ping,
    Ages,
    /// It enforces `access`, and knows a model's names from a person's.
    Access,
    /// It answers `inquire`, and keeps the order of the messages that its full queues refuse.
    Reconcile,
    /// It knows kinds, results, allow lists and roles, and lets a creator change its agents.
    Jobs,
    Approvals,
    /// It lets a peer that may create look through its mail.
    Read,
    /// It takes files with a message, and makes workspaces.
    Attachments,
    /// It learns a node's new name from a `directory`.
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
        /// The name that the caller looks for. Its bearers are listed even if not all agents fit.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        name: Option<AgentName>,
    },
    Create(Create),
    /// Which of a project's commits it has from the caller.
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
        /// An agent asks, so a name is a model's.
        by_agent: bool,
    },
}

impl Request {
    /// The feature without which a peer would do less than this asks, and what it would then leave out.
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
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub allow: Vec<AllowedCommand>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub approvals: Option<Approvals>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub role: Option<Role>,
    /// It gets a copy of the repository that `cwd` names on the node that asks.
    #[serde(skip)]
    pub workspace: bool,
    /// That repository, as a peer is told of it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub seed: Option<Box<Seed>>,
    /// An agent asks, so the name is a model's. `Chats::create` sets it.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub by_agent: bool,
    /// That agent's key, on the node that asks.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub creator: Option<AgentKey>,
}

impl Create {
    /// A chat with every default.
    pub fn new(provider: String, name: AgentName) -> Self {
        let (cwd, model, access, role, creator) = (None, None, None, None, None);
        Self {
            provider,
            name,
            cwd,
            model,
            access,
            allow: vec![],
            approvals: None,
            role,
            workspace: false,
            seed: None,
            by_agent: false,
            creator,
        }
    }

    pub(crate) fn settings(&self) -> Settings {
        let (allow, role) = (self.allow.clone(), self.role.clone());
        Settings { access: self.access, allow, revoke: vec![], approvals: self.approvals, role }
    }
}
