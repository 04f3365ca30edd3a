//! Looking through a node's mail: what is asked, and what comes back.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::{Kind, Message, MessageId, Reason, Receipt, State, Turn};

/// Which messages to list. Each condition that is given must hold.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Search {
    /// From or to this agent.
    pub agent: Option<String>,
    /// None stands for all.
    pub states: Vec<State>,
    /// Each of these words is in the body.
    pub words: Option<String>,
    /// An age and not a time, because two machines' clocks need not agree.
    pub max_age_ms: Option<u64>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Query {
    /// The `limit` that were sent last, of those stored before the number `before`.
    List { search: Search, limit: usize, before: Option<i64> },
    /// A message or its whole thread, less the first `skip`. The id may be a short one.
    Show { id: String, thread: bool, skip: usize },
}

/// As much of an answer as fits one frame.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Sheet {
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
    /// How it stands, in the one word that tables show.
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
