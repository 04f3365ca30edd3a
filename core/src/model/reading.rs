//! Queries that list or show a node's messages, and their results.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::{Kind, Message, MessageId, Reason, Receipt, State, Turn};

/// Which messages to list. Each condition that is given must hold.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Search {
    /// Only messages from or to this agent.
    pub agent: Option<String>,
    /// Only messages in one of these states. An empty list allows every state.
    pub states: Vec<State>,
    /// Only messages whose body has each of these words.
    pub words: Option<String>,
    /// Only messages that are at most this old. An age is sent instead of a time, because two machines' clocks need not
    /// agree.
    pub max_age_ms: Option<u64>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Query {
    /// The latest `limit` messages that match. With `before`, only those whose number in the store is lower.
    List { search: Search, limit: usize, before: Option<i64> },
    /// One message or its whole thread, without the first `skip` messages. The id may be a short one.
    Show { id: String, thread: bool, skip: usize },
}

/// One page of a query's result: as much as fits in a frame.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct QueryPage {
    pub listed: Vec<(Receipt, Summary)>,
    pub messages: Vec<Message>,
    /// The query for the rest, if there is any.
    pub next: Option<Query>,
}

/// A message in a list.
#[derive(Clone, Debug, Serialize)]
pub struct Listed {
    #[serde(flatten)]
    pub receipt: Receipt,
    #[serde(flatten)]
    pub summary: Summary,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Summary {
    pub sent_at: Timestamp,
    pub reply_to: Option<MessageId>,
    pub kind: Kind,
    /// The start of the body, on one line. An agent's shell gets it only for its own mail.
    pub excerpt: String,
    /// Whether the one who was asked has sent an answer, or its last words have gone back.
    pub answered: bool,
}

impl Listed {
    /// The message's state, in the one plain word that tables show.
    pub fn plain_state(&self) -> &'static str {
        let Receipt { state, reason, turn, .. } = &self.receipt;
        match (state, turn) {
            _ if self.summary.answered => "answered",
            (State::Unknown, _) => "unknown",
            _ if self.receipt.has_failed() => "failed",
            _ if matches!(reason, Some(Reason::AwaitingApproval | Reason::IntegrationMissing)) => "needs you",
            (_, Some(Turn::Running)) => "working",
            (State::AcceptedByProvider, _) => "ended",
            _ => "queued",
        }
    }
}
