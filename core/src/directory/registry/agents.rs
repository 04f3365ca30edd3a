//! A row of `agents.tsv`: one chat, mailbox or program, here or on a peer.

use std::{fmt, path::PathBuf};

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::table::row;
use crate::{
    model::{
        Access, AgentKey, AgentName, AllowedCommand, Approvals, MAILBOX, NodeName, Party, Presence, Role, Settings,
    },
    os::time,
};

/// Who made a row. Discovery and peers may remove or overwrite only their own.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Source {
    Discovery,
    Peer,
    #[serde(other)]
    User,
}

impl fmt::Display for Source {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(f)
    }
}

/// Who gave a name, from the weakest claim to the strongest.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Namer {
    /// The vendor, from the text of a prompt.
    Title,
    Model,
    /// The chat's user, in the vendor's own program.
    Window,
    Person,
}

row! {
    pub(crate) struct AgentRow in "agents.tsv", requires ["display_name", "provider"];
    pub(crate) display_name: AgentName,
    pub(crate) aliases: Vec<AgentName> = vec![],
    pub(crate) provider: String,
    pub(crate) provider_session_id: String = String::new(),
    /// Empty for this node, whose name may change.
    pub(crate) node_id: Option<NodeName> = None,
    pub(crate) enabled: bool = true,
    pub(crate) sendable: bool = true,
    pub(crate) source: Source = Source::User,
    pub(crate) cwd: Option<PathBuf> = None,
    pub(crate) first_seen_at: Option<Timestamp> = None,
    pub(crate) last_verified_at: Option<Timestamp> = None,
    pub(crate) last_error: Option<String> = None,
    pub(crate) handle: Option<AgentName> = None,
    /// The title that discovery last found. A `display_name` that differs from it was set by the user.
    pub(crate) title: Option<AgentName> = None,
    /// The chat's user chose that title, so it holds no text of a prompt.
    pub(crate) title_chosen: bool = false,
    /// The name that a model last gave. A `display_name` that equals it was not set by a person.
    pub(crate) name_from_model: Option<AgentName> = None,
    pub(crate) peer_aliases: Vec<AgentName> = vec![],
    pub(crate) model: Option<String> = None,
    pub(crate) access: Option<Access> = None,
    /// Who ran `create` for it: `me` or an agent, of the node in `created_from` or else of this one.
    pub(crate) created_by: Option<AgentKey> = None,
    pub(crate) created_from: Option<NodeName> = None,
    /// `create` made it, and discovery has not seen it yet.
    pub(crate) unstarted: bool = false,
    /// A removed row is kept, so that discovery does not bring the chat back and its handle is not given again.
    pub(crate) removed: bool = false,
    /// Derived from provider and session id when empty.
    pub(crate) key: Option<AgentKey> = None,
    /// Which of the user's profiles with its vendor holds the chat. Empty for the first.
    pub(crate) profile: Option<String> = None,
    pub(crate) allow: Vec<AllowedCommand> = vec![],
    pub(crate) approvals: Option<Approvals> = None,
    pub(crate) role: Option<Role> = None,
    ; in the store:
    pub(crate) presence: Option<Presence>,
    pub(crate) last_seen_at: Option<Timestamp>,
}

impl AgentRow {
    pub(crate) fn new(name: AgentName, provider: &str, session_id: &str, source: Source) -> Self {
        Self {
            display_name: name,
            aliases: vec![],
            provider: provider.into(),
            provider_session_id: session_id.into(),
            node_id: None,
            enabled: true,
            sendable: true,
            source,
            cwd: None,
            first_seen_at: Some(time::now()),
            last_seen_at: None,
            last_verified_at: None,
            last_error: None,
            handle: None,
            title: None,
            title_chosen: false,
            name_from_model: None,
            peer_aliases: vec![],
            presence: None,
            model: None,
            access: None,
            created_by: None,
            created_from: None,
            unstarted: false,
            removed: false,
            key: None,
            profile: None,
            allow: vec![],
            approvals: None,
            role: None,
            foreign: vec![],
        }
    }

    /// The built-in mailbox, which has no line in the file.
    pub(crate) fn me(node: Option<NodeName>) -> Self {
        Self { node_id: node, first_seen_at: None, ..Self::new(AgentName::me(), MAILBOX, "me", Source::User) }
    }

    pub(crate) fn key(&self) -> AgentKey {
        self.key.clone().unwrap_or_else(|| AgentKey::of(&self.provider, &self.provider_session_id))
    }

    pub(crate) fn is_local(&self) -> bool {
        self.node_id.is_none()
    }

    pub(crate) fn is_mailbox(&self) -> bool {
        self.provider == MAILBOX
    }

    pub(crate) fn is_open(&self) -> bool {
        self.presence.is_some_and(|presence| presence != Presence::Closed)
    }

    /// What a turn that we start may do. `None` follows the vendor's configuration. A chat that we did not create may
    /// have been started with limits that no record shows, so it gets the least.
    pub(crate) fn turn_access(&self) -> Option<Access> {
        let was_created = self.created_by.is_some() || self.created_from.is_some();
        self.access.or((!was_created).then_some(Access::Read))
    }

    /// The agent that ran `create` for it. Only the node and key are right; the name is a placeholder.
    pub(crate) fn creator(&self) -> Option<Party> {
        let key = self.created_by.clone()?;
        Some(Party { node: self.created_from.clone(), key: Some(key), ..Party::named(self.display_name.clone()) })
    }

    pub(crate) fn apply(&mut self, settings: &Settings) {
        self.access = settings.access.or(self.access);
        self.approvals = settings.approvals.or(self.approvals);
        self.allow.retain(|command| !settings.revoke.contains(command) && !settings.allow.contains(command));
        self.allow.extend(settings.allow.iter().cloned());
        self.allow.dedup();
        self.role = settings.role.clone().or(self.role.take()).filter(|role| !role.as_str().is_empty());
    }

    /// The commands that its turns may run beside what its access gives. A reader runs none.
    pub(crate) fn allowed(&self) -> Vec<AllowedCommand> {
        if self.turn_access() == Some(Access::Read) { vec![] } else { self.allow.clone() }
    }

    /// Whether it shows a name that was given through AxiOwl, and not the vendor's title.
    pub(crate) fn has_given_name(&self) -> bool {
        self.title.as_ref() != Some(&self.display_name)
    }

    /// Who gave its `display_name`.
    pub(crate) fn namer(&self) -> Namer {
        match self.has_given_name() {
            true if self.name_from_model.as_ref() == Some(&self.display_name) => Namer::Model,
            true => Namer::Person,
            false if self.title_chosen && self.sendable => Namer::Window,
            false => Namer::Title,
        }
    }

    pub(crate) fn give_name(&mut self, name: AgentName, by: Namer) {
        self.name_from_model = (by == Namer::Model).then(|| name.clone());
        self.title = (!matches!(by, Namer::Model | Namer::Person)).then(|| name.clone());
        self.title_chosen = by == Namer::Window;
        self.display_name = name;
    }

    /// Each of its names, with who gave it. A handle is as firm as a person's name.
    pub(crate) fn ranked_names(&self) -> impl Iterator<Item = (&AgentName, Namer)> {
        let firm = self.aliases.iter().chain(&self.peer_aliases).chain(&self.handle);
        [(&self.display_name, self.namer())].into_iter().chain(firm.map(|name| (name, Namer::Person)))
    }

    pub(crate) fn names(&self) -> impl Iterator<Item = &AgentName> {
        self.names_from(Namer::Title)
    }

    /// The names whose claim is at least that strong.
    pub(crate) fn names_from(&self, weakest: Namer) -> impl Iterator<Item = &AgentName> {
        self.ranked_names().filter(move |(_, namer)| *namer >= weakest).map(|(name, _)| name)
    }

    /// The name that anyone but its owner is shown. A title made from a prompt is private, so the handle stands in.
    pub(crate) fn public_name(&self) -> &AgentName {
        self.handle.as_ref().filter(|_| self.namer() == Namer::Title).unwrap_or(&self.display_name)
    }

    /// Takes a new title, and shows it unless the chat was given a name.
    pub(crate) fn retitle(&mut self, title: AgentName) {
        if self.has_given_name() {
            self.title = Some(title).filter(|title| *title != self.display_name);
        } else {
            self.display_name = title.clone();
            self.title = Some(title);
        }
    }

    /// This row as a party, under a name that anyone may see and that finds it again. That is its handle if the display
    /// name is private, or if `has_namesake` says that another agent shares it.
    pub(crate) fn party(&self, has_namesake: impl FnOnce(&AgentName) -> bool) -> Party {
        let name = &self.display_name;
        let is_short = || name.as_str().chars().count() <= 32 && name.as_str().matches(' ').count() < 3;
        let looks_like_another_address =
            || name.matches("me") || name.as_str().split_once(':').is_some_and(|it| !it.1.starts_with(' '));
        let is_usable = match self.namer() {
            Namer::Person => true,
            Namer::Window => is_short() && !looks_like_another_address() && !has_namesake(name),
            Namer::Model => !has_namesake(name),
            Namer::Title => false,
        };
        Party {
            name: self.handle.clone().filter(|_| !is_usable).unwrap_or_else(|| name.clone()),
            node: self.node_id.clone(),
            provider: Some(self.provider.clone()),
            // A hand-written row for a peer's agent may give only its name.
            session_id: Some(self.provider_session_id.clone()).filter(|id| !id.is_empty()),
            key: Some(self.key()).filter(|_| !self.provider_session_id.is_empty()),
        }
    }

    /// This row as a party among `rows`.
    pub(crate) fn party_among(&self, rows: &[Self]) -> Party {
        self.party(|name| {
            let mut others = rows.iter().filter(|row| row.node_id == self.node_id && !row.removed && *row != self);
            others.any(|row| row.names_from(Namer::Model).any(|other| other.matches(name.as_str())))
        })
    }
}
