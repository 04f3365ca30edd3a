//! A row of `nodes.tsv`: one peer, how to dial it, and what it may do here.

use std::path::PathBuf;

use jiff::Timestamp;

use super::table::row;
use crate::{model::NodeName, os::time};

row! {
    pub struct NodeRow in "nodes.tsv", requires ["node_id"];
    /// The name with which it joined. Its mail stays filed under that.
    pub node_id: NodeName,
    pub aliases: Vec<NodeName> = vec![],
    /// As given to `ssh`. Empty for a peer that only calls us.
    pub host: Option<String> = None,
    pub port: Option<u16> = None,
    pub ssh_user: Option<String> = None,
    /// The key to log in with. Empty means the user's own agent and identity files.
    pub key_path: Option<PathBuf> = None,
    /// Where `axiowl` is on the peer, if it is not on the PATH there.
    pub program: Option<String> = None,
    /// The peer's own public key, which tells it from another node of the same name.
    pub public_key: Option<String> = None,
    /// Whether its public key may log in to `serve --listen`.
    pub trusted: bool = false,
    /// The hub through which this node is reached.
    pub via: Option<NodeName> = None,
    /// Patterns for the agents here that it may see and write to.
    pub allow: Vec<String> = vec![],
    pub allow_create: bool = false,
    /// The peers that it may reach through us.
    pub forward: Vec<NodeName> = vec![],
    pub enabled: bool = true,
    /// A login or host key was refused. Dialling again by ourselves could lock the user out of the machine.
    pub blocked: bool = false,
    pub added_at: Option<Timestamp> = None,
    pub last_error: Option<String> = None,
    /// The command that reaches it instead of SSH, such as `docker exec -i box`.
    pub command: Option<String> = None,
    /// The `ssh` program makes the connection, because it gets in where our own client does not.
    pub ssh_program: bool = false,
    /// The name that it has taken since it joined.
    pub renamed_to: Option<NodeName> = None,
    /// The name with which this node joined it, if this node has been renamed since.
    pub knows_us_as: Option<NodeName> = None,
    ; in the store:
}

impl NodeRow {
    /// A peer with the default grants, which we cannot dial yet.
    pub fn new(name: NodeName) -> Self {
        Self {
            node_id: name,
            aliases: vec![],
            host: None,
            port: None,
            ssh_user: None,
            key_path: None,
            program: None,
            public_key: None,
            trusted: false,
            via: None,
            allow: vec![],
            allow_create: false,
            forward: vec![],
            enabled: true,
            blocked: false,
            added_at: Some(time::now()),
            last_error: None,
            command: None,
            ssh_program: false,
            renamed_to: None,
            knows_us_as: None,
            foreign: vec![],
        }
    }

    /// What it is called now.
    pub fn name(&self) -> &NodeName {
        self.renamed_to.as_ref().unwrap_or(&self.node_id)
    }

    pub fn is_called(&self, name: &NodeName) -> bool {
        self.node_id == *name || self.name() == name || self.aliases.contains(name)
    }

    /// Whether we have a way to it. Otherwise it only calls us, or is behind a hub.
    pub fn has_address(&self) -> bool {
        self.host.is_some() || self.command.is_some()
    }

    pub fn may_be_dialled(&self) -> bool {
        self.has_address() && self.enabled && !self.blocked
    }

    /// Lets it write to every agent and create new ones, which its SSH access to this account allowed already.
    pub fn grant_everything(&mut self) {
        self.allow = vec!["*".into()];
        self.allow_create = true;
    }

    pub(crate) fn next_hop(&self) -> &NodeName {
        self.via.as_ref().unwrap_or(&self.node_id)
    }
}
