//! A message as it travels between nodes.

use serde::{Deserialize, Serialize};

use crate::model::is_zero;
use crate::{
    directory::{AgentRow, Match, pick},
    model::{
        AgentKey, AgentName, ApprovalStep, Attachment, Chain, Denial, Feature, Identity, Kind, Manner, MessageId,
        NodeName, Party,
    },
    os::time,
    store::Stored,
};

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Parcel {
    pub id: MessageId,
    pub from: Party,
    pub to: Addressee,
    pub body: String,
    #[serde(default)]
    pub identity: Identity,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub reply_to: Option<MessageId>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub kind: Option<Kind>,
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub urgent: bool,
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub one_off: bool,
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub captured: bool,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub denied: Vec<Denial>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub approval: Option<ApprovalStep>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub attachments: Vec<Attachment>,
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub seed: bool,
    /// This and `age_ms` are durations and not times, because the clocks of two machines need not agree.
    #[serde(default)]
    pub ttl_ms: Option<u64>,
    #[serde(default)]
    pub age_ms: u64,
    /// How long its sender will still wait for a reply.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub wait_ms: Option<u64>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub chain: Option<Chain>,
    /// The message that this is a notice about. It is ignored unless the target is `me`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub notice_of: Option<MessageId>,
    #[serde(default, skip_serializing_if = "is_zero")]
    pub retry: u32,
    /// Which pass over its queue the sender is making in this session, counted from 1. Once a full queue has refused a
    /// message, it refuses the later ones of the same round too, so that none overtakes the refused one.
    #[serde(default, skip_serializing_if = "is_zero")]
    pub round: u32,
}

/// A parcel's target. It is found by its key or session id, and by its name only if it has neither.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(default)]
pub struct Addressee {
    #[serde(skip_serializing_if = "Option::is_none")]
    pub name: Option<AgentName>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub node: Option<NodeName>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub provider: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub session_id: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub key: Option<AgentKey>,
}

impl Addressee {
    /// A target as it is sent to `peer`. The node is left out if it is `peer` itself.
    pub(super) fn of(target: &Party, peer: &NodeName) -> Self {
        let Party { name, node, provider, session_id, key } = target.clone();
        Self { name: Some(name), node: node.filter(|node| node != peer), provider, session_id, key }
    }

    /// A form that is equal for all mail to one agent, even after a rename, and so can be the key of a map.
    pub(super) fn canonical(self) -> Self {
        if self.key.is_some() { Self { node: self.node, key: self.key, ..Self::default() } } else { self }
    }

    pub(super) fn label(&self) -> AgentName {
        self.name.clone().unwrap_or_else(|| AgentName::from_title(self.session_id.as_deref().unwrap_or_default()))
    }

    /// Whether the target is the mailbox of the receiving node's person.
    pub(super) fn is_me(&self) -> bool {
        matches!(self.find(&[AgentRow::me(None)]), Match::One(_))
    }

    pub(super) fn find<'a>(&self, rows: &'a [AgentRow]) -> Match<'a> {
        let of_provider = |row: &&AgentRow| self.provider.as_ref().is_none_or(|provider| row.provider == *provider);
        let bound = match (&self.key, &self.session_id, &self.name) {
            (Some(key), ..) => rows.iter().find(|row| row.key() == *key),
            (_, Some(session), _) => rows.iter().filter(of_provider).find(|row| row.provider_session_id == *session),
            (.., Some(name)) => return pick(rows.iter(), name.as_str()),
            _ => None,
        };
        bound.map_or(Match::None, Match::One)
    }
}

impl Parcel {
    /// The feature that the next node needs for this parcel, and a description of it for an error message.
    pub fn needs(&self) -> Option<(Feature, String)> {
        let has_files = !self.attachments.is_empty();
        has_files.then(|| (Feature::Attachments, "take attachments".into())).or_else(|| self.manner().needs())
    }

    pub(super) fn manner(&self) -> Manner {
        Manner {
            kind: self.kind.unwrap_or(Kind::default_for(self.reply_to.or(self.notice_of))),
            urgent: self.urgent,
            one_off: self.one_off,
            captured: self.captured && self.reply_to.is_some() && self.kind == Some(Kind::Answer),
            denied: Denial::sanitized(&self.denied),
            approval: self.approval,
            is_seed: self.seed,
            is_unmarked: self.kind.is_none(),
        }
    }

    pub(super) fn of(stored: Stored, body: String, attachments: Vec<Attachment>, peer: &NodeName, round: u32) -> Self {
        let envelope = stored.envelope;
        Self {
            id: envelope.id,
            to: Addressee::of(&envelope.to, peer),
            from: envelope.from,
            body,
            identity: envelope.identity,
            reply_to: envelope.reply_to,
            kind: Some(envelope.manner.kind).filter(|_| !envelope.manner.is_unmarked),
            urgent: envelope.manner.urgent,
            one_off: envelope.manner.one_off,
            captured: envelope.manner.captured,
            denied: envelope.manner.denied,
            approval: envelope.manner.approval,
            attachments,
            seed: envelope.manner.is_seed,
            ttl_ms: Some(time::until(stored.expires_at).as_millis() as u64),
            age_ms: time::since(envelope.sent_at).as_millis() as u64,
            wait_ms: envelope.awaited_until.map(|until| time::until(until).as_millis() as u64),
            chain: envelope.chain,
            notice_of: envelope.notice_of,
            retry: stored.life.retry,
            round,
        }
    }
}
