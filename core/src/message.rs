//! A message and its two parties.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::{AgentKey, AgentName, Destination, MessageId, NodeName, guard::Chain, time};

pub(crate) const MAILBOX: &str = "mailbox";

/// A sender or a target, as it was known when the message was accepted.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Party {
    pub name: AgentName,
    /// `None` is this node. In a frame it is the speaker for `from`, and the listener for `to`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub node: Option<NodeName>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub provider: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub session_id: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub key: Option<AgentKey>,
}

impl Party {
    pub(crate) fn named(name: AgentName) -> Self {
        Self { name, node: None, provider: None, session_id: None, key: None }
    }

    pub(crate) fn me() -> Self {
        Self {
            provider: Some(MAILBOX.into()),
            session_id: Some("me".into()),
            key: Some(AgentKey::of(MAILBOX, "me")),
            ..Self::named(AgentName::me())
        }
    }

    pub(crate) fn is_mailbox(&self) -> bool {
        self.provider.as_deref().map_or(self.name.matches("me"), |provider| provider == MAILBOX)
    }

    /// Whether it is the `me` of some node.
    pub(crate) fn is_person(&self) -> bool {
        self.is_mailbox() && self.name.matches("me")
    }

    pub(crate) fn is_same(&self, other: &Self) -> bool {
        self.node == other.node
            && match (&self.key, &other.key) {
                (Some(ours), Some(theirs)) => ours == theirs,
                _ => self.name.matches(other.name.as_str()),
            }
    }

    pub(crate) fn address(&self, here: &NodeName) -> String {
        format!("{}@{}", self.name, self.node.as_ref().unwrap_or(here))
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Identity {
    /// The sender's provider vouched for it.
    Verified,
    #[default]
    #[serde(other)]
    Claimed,
}

/// The first line of a message file.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Envelope {
    pub id: MessageId,
    pub from: Party,
    pub to: Party,
    pub identity: Identity,
    pub reply_to: Option<MessageId>,
    pub notice_of: Option<MessageId>,
    pub sent_at: Timestamp,
    pub stored_at: Timestamp,
    pub expires_at: Timestamp,
    /// The peer that gave it to us, and is told what becomes of it.
    pub came_from: Option<NodeName>,
    pub queue: Destination,
    /// Sender and target as the request spelled them, so that a repeat is known after a rename.
    pub asked: String,
    pub chain: Option<Chain>,
    /// Until when its sender waits for a reply.
    pub awaited_until: Option<Timestamp>,
    /// The question whose asker gets to see it first.
    pub reserved_by: Option<MessageId>,
    /// How often its origin had retried it when it came.
    #[serde(default)]
    pub retry: u32,
}

impl Envelope {
    pub(crate) fn is_for_local_mailbox(&self) -> bool {
        self.to.node.is_none() && self.to.is_mailbox()
    }

    pub(crate) fn is_awaited(&self) -> bool {
        self.awaited_until.is_some_and(|until| until > time::now())
    }

    pub(crate) fn is_lasting(&self) -> bool {
        self.reply_to.or(self.notice_of).is_some() || self.to.is_mailbox()
    }

    /// Whether `party` may answer it: the one who was asked, or the person on that one's node.
    pub(crate) fn may_be_answered_by(&self, party: &Party) -> bool {
        // A peer's agent that we know only by a name may answer under another of its names.
        let is_known_by_name = self.to.node.is_some() && self.to.key.is_none();
        self.to.is_same(party) || (party.node == self.to.node && (party.is_person() || is_known_by_name))
    }

    /// The hub that spoke for the sender, if one did.
    pub(crate) fn via(&self) -> Option<&NodeName> {
        self.came_from.as_ref().filter(|hop| self.from.node.as_ref() != Some(hop))
    }
}

/// A message as its reader gets it.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Message {
    pub id: MessageId,
    pub from: String,
    pub to: String,
    pub identity: Identity,
    pub reply_to: Option<MessageId>,
    pub body: String,
    pub sent_at: Timestamp,
    /// Set on a notice from AxiOwl: the message that it is about.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub notice_of: Option<MessageId>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub via: Option<NodeName>,
}
