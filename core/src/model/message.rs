//! A message, its two parties, and the queue that it waits in.

use std::{fmt, str::FromStr};

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::{
    AgentKey, AgentName, Denial, Error, Kind, Manner, MessageId, NodeName, NodeNames, Received, Result, is_zero, names,
};
use crate::os::time;

pub(crate) const MAILBOX: &str = "mailbox";

/// A sender or a target, as it was known when the message was accepted.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Party {
    pub name: AgentName,
    /// The party's node, or `None` for this node. In a frame, `None` in `from` means the node that sends the frame, and
    /// `None` in `to` means the node that receives it.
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
    pub fn named(name: AgentName) -> Self {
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

    /// Whether this party is a person, which is to say the mailbox `me` of any node.
    pub(crate) fn is_person(&self) -> bool {
        self.is_mailbox() && self.name.matches("me")
    }

    /// Whether both are the same agent. They are compared by key if both have one, and otherwise by name.
    pub(crate) fn is_same(&self, other: &Self) -> bool {
        self.node == other.node
            && match (&self.key, &other.key) {
                (Some(ours), Some(theirs)) => ours == theirs,
                _ => self.name.matches(other.name.as_str()),
            }
    }

    /// The text under which the store indexes this party's messages: `NODE/KEY`, or `NODE/=NAME` if the key is unknown.
    pub(crate) fn label(&self) -> String {
        let agent =
            self.key.as_ref().map_or_else(|| format!("={}", names::fold(self.name.as_str())), ToString::to_string);
        format!("{}/{agent}", self.node.as_ref().map_or("", NodeName::as_str))
    }

    pub(crate) fn address(&self, names: &NodeNames) -> String {
        format!("{}@{}", self.name, names.of(self.node.as_ref()))
    }
}

/// How sure we are that a sender is who it says it is.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Identity {
    /// The sender's provider confirmed who is calling.
    Verified,
    #[default]
    #[serde(other)]
    Claimed,
}

/// A run of messages in which each led to the next, with no person taking part. The loop guard limits its length.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Chain {
    /// The number of messages in the chain, including the one that carries it.
    pub(crate) length: u32,
    pub(crate) first: MessageId,
    pub(crate) began_on: NodeName,
}

impl Chain {
    pub(crate) fn begin(first: MessageId, node: &NodeName) -> Self {
        Self { length: 1, first, began_on: node.clone() }
    }

    pub(crate) fn longer(self) -> Self {
        Self { length: self.length.saturating_add(1), ..self }
    }
}

/// A local chat or a peer. Each destination has one queue and one worker.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub enum Destination {
    Chat(AgentKey),
    Peer(NodeName),
}

impl fmt::Display for Destination {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Chat(key) => write!(f, "chat-{key}"),
            Self::Peer(name) => write!(f, "node-{name}"),
        }
    }
}

impl FromStr for Destination {
    type Err = Error;

    fn from_str(name: &str) -> Result<Self> {
        match name.split_once('-') {
            Some(("chat", key)) => key.parse().map(Self::Chat),
            Some(("node", node)) => node.parse().map(Self::Peer),
            _ => Err(Error::invalid(format!("`{name}` is not the name of a queue"))),
        }
    }
}

impl TryFrom<String> for Destination {
    type Error = Error;

    fn try_from(name: String) -> Result<Self> {
        name.parse()
    }
}

impl From<Destination> for String {
    fn from(destination: Destination) -> Self {
        destination.to_string()
    }
}

/// All that never changes about a stored message, apart from its body.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Envelope {
    pub id: MessageId,
    pub from: Party,
    pub to: Party,
    pub identity: Identity,
    pub reply_to: Option<MessageId>,
    pub notice_of: Option<MessageId>,
    pub sent_at: Timestamp,
    pub stored_at: Timestamp,
    /// The peer that gave us the message, and to which we report what becomes of it.
    pub came_from: Option<NodeName>,
    pub queue: Destination,
    /// The sender and target as the request spelled them, so that a repeated request is recognised even after a rename.
    pub asked: String,
    pub chain: Option<Chain>,
    /// Until when the sender waits for a reply.
    pub awaited_until: Option<Timestamp>,
    /// An earlier message whose sender waits for this one. While that sender waits, nobody else is given this message.
    pub reserved_by: Option<MessageId>,
    #[serde(default)]
    pub manner: Manner,
    /// On a request from a chat of this node: the request that the chat was working on when it asked.
    #[serde(default)]
    pub job: Option<MessageId>,
    /// The number of attachments.
    #[serde(default, skip_serializing_if = "is_zero")]
    pub files: u32,
}

impl Envelope {
    /// The envelope of a local message that is no reply, and for whose answer nobody waits.
    pub fn plain(id: MessageId, from: Party, to: Party, queue: Destination, now: Timestamp) -> Self {
        Self {
            id,
            from,
            to,
            identity: Identity::Claimed,
            reply_to: None,
            notice_of: None,
            sent_at: now,
            stored_at: now,
            came_from: None,
            queue,
            asked: String::new(),
            chain: None,
            awaited_until: None,
            reserved_by: None,
            manner: Manner::default(),
            job: None,
            files: 0,
        }
    }

    /// The message that this one replies to, or is a notice about.
    pub(crate) fn parent(&self) -> Option<MessageId> {
        self.reply_to.or(self.notice_of)
    }

    pub(crate) fn is_for_peer(&self) -> bool {
        matches!(self.queue, Destination::Peer(_))
    }

    /// Whether this is a notice that this node wrote.
    pub(crate) fn is_own_notice(&self) -> bool {
        self.notice_of.is_some() && self.came_from.is_none()
    }

    pub(crate) fn sender_address(&self, names: &NodeNames) -> String {
        if self.is_own_notice() { self.from.name.to_string() } else { self.from.address(names) }
    }

    pub(crate) fn is_for_local_mailbox(&self) -> bool {
        self.to.node.is_none() && self.to.is_mailbox()
    }

    pub(crate) fn is_awaited(&self) -> bool {
        self.awaited_until.is_some_and(|until| until > time::now())
    }

    /// Whether this message must end in an answer, a turn's last words or a notice.
    pub(crate) fn needs_result(&self) -> bool {
        self.is_awaited() || (self.manner.kind == Kind::Request && !self.manner.is_unmarked)
    }

    /// Whether this is the answer that `question` waits for.
    pub(crate) fn answers(&self, question: &Self) -> bool {
        self.manner.kind == Kind::Answer
            && self.reply_to == Some(question.id)
            && self.to.is_same(&question.from)
            && question.may_be_answered_by(&self.from)
    }

    /// Whether `party` may answer this message. The agent that was asked may, and so may the person on that agent's
    /// node.
    pub(crate) fn may_be_answered_by(&self, party: &Party) -> bool {
        // A peer's agent that we know only by a name may answer under another of its names.
        let is_known_by_name = self.to.node.is_some() && self.to.key.is_none();
        self.to.is_same(party) || (party.node == self.to.node && (party.is_person() || is_known_by_name))
    }

    /// The hub that forwarded the message, if it did not come straight from the sender's node.
    pub(crate) fn via(&self) -> Option<&NodeName> {
        self.came_from.as_ref().filter(|hop| self.from.node.as_ref() != Some(hop))
    }
}

/// A message as its reader gets it.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Message {
    pub id: MessageId,
    pub from: String,
    pub to: String,
    pub identity: Identity,
    pub reply_to: Option<MessageId>,
    pub body: String,
    pub sent_at: Timestamp,
    pub kind: Kind,
    /// The body holds a turn's last words, which AxiOwl captured because the chat sent no answer.
    pub captured: bool,
    #[serde(default)]
    pub attachments: Vec<Received>,
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub urgent: bool,
    /// The actions that were refused in the job that this message answers.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub denied: Vec<Denial>,
    /// Set on a notice from AxiOwl: the message that it is about.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub notice_of: Option<MessageId>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub via: Option<NodeName>,
}

impl Message {
    pub(crate) fn of(envelope: &Envelope, body: String, attachments: Vec<Received>, names: &NodeNames) -> Self {
        Self {
            id: envelope.id,
            from: envelope.sender_address(names),
            to: envelope.to.address(names),
            identity: envelope.identity,
            reply_to: envelope.reply_to,
            body,
            sent_at: envelope.sent_at,
            kind: envelope.manner.kind,
            captured: envelope.manner.captured,
            attachments,
            urgent: envelope.manner.urgent,
            denied: envelope.manner.denied.clone(),
            notice_of: envelope.notice_of,
            via: envelope.via().map(|hub| names.of(Some(hub)).clone()),
        }
    }
}
