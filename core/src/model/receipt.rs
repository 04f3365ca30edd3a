//! What is known about a message's delivery: its state and reason, its receipt, and the report that a peer gets.

use std::fmt;

use serde::{Deserialize, Serialize};

use super::{
    Ability, Access, Approvals, Denial, Error, Feature, Identity, Kind, Life, MessageId, NodeName, Phase, Presence,
    Turn,
};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum State {
    AcceptedByAxiowl,
    AcceptedByProvider,
    Degraded,
    Failed,
    Unknown,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Reason {
    AwaitingNextTurn,
    AwaitingApproval,
    TurnFailed,
    AuthBlocked,
    ProviderRejected,
    ProviderUnavailable,
    UnknownProvider,
    Unsupported,
    IntegrationMissing,
    StaleTarget,
    TargetBusy,
    NodeUnreachable,
    NotAllowed,
    Expired,
    Cancelled,
    Interrupted,
    UnknownTarget,
    AmbiguousTarget,
    UnknownSender,
    IdConflict,
    TooLarge,
    QueueFull,
    LoopGuard,
    InvalidInput,
    /// This node could not read or write its own files.
    IoError,
    /// A reason that a newer peer knows; `detail` explains it.
    #[serde(other)]
    Other,
}

/// Displays each variant by its JSON name, so that people see the same words as programs do.
macro_rules! display_as_json_name {
    ($($name:ty),*) => {$(
        impl fmt::Display for $name {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                self.serialize(f)
            }
        }
    )*};
}
display_as_json_name!(State, Reason, Identity, Presence, Access, Ability, Phase, Kind, Turn, Feature, Approvals);

/// One revision of a receipt.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Status {
    pub state: State,
    /// The node that holds the message, or `None` for this node. In a frame, `None` means the node that sends the
    /// frame.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub held_by: Option<NodeName>,
    /// How a provider got the message; `None` while none has.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub method: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub reason: Option<Reason>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub detail: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub turn: Option<Turn>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub denied: Vec<Denial>,
    /// Why a request's job has ended with neither an answer nor last words.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub unanswered: Option<String>,
    /// A turn's last words, when no reply carries them: either they are empty, or the origin's release predates kinds.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub captured: Option<String>,
}

impl Status {
    /// The status of a message that has been stored and not yet tried.
    pub const STORED: Self = Self {
        state: State::AcceptedByAxiowl,
        held_by: None,
        method: None,
        reason: None,
        detail: None,
        turn: None,
        denied: vec![],
        unanswered: None,
        captured: None,
    };

    pub fn accepted(method: &str) -> Self {
        Self { state: State::AcceptedByProvider, method: Some(method.into()), ..Self::STORED }
    }

    pub fn because(state: State, cause: &Error) -> Self {
        Self { state, reason: Some(cause.reason), detail: Some(cause.to_string()), ..Self::STORED }
    }

    /// The status of a message that stays in its queue because of `cause`.
    pub fn waiting(cause: &Error) -> Self {
        Self::because(State::AcceptedByAxiowl, cause)
    }

    /// Whether both have the same state, reason and detail, ignoring digits. An error that includes the time of day
    /// then counts as the same error each time.
    pub(crate) fn is_like(&self, other: &Self) -> bool {
        let words =
            |status: &Self| status.detail.as_deref().unwrap_or_default().replace(|c: char| c.is_ascii_digit(), "");
        (self.state, self.reason) == (other.state, other.reason) && words(self) == words(other)
    }

    /// Whether the message may still reach its chat by itself.
    pub fn is_open(&self) -> bool {
        match self.state {
            State::AcceptedByAxiowl => true,
            State::Degraded => !matches!(self.reason, Some(Reason::TurnFailed | Reason::AuthBlocked)),
            State::AcceptedByProvider | State::Failed | State::Unknown => false,
        }
    }

    /// Whether the message's turn is still going on, so that a further status will follow.
    pub(crate) fn has_running_turn(&self) -> bool {
        matches!(self.turn, Some(Turn::Running | Turn::Blocked))
    }

    /// Whether the sender is owed a notice in place of an answer.
    pub(crate) fn leaves_no_answer(&self) -> bool {
        self.is_failure() || self.unanswered.is_some()
    }

    /// Whether the message waits only because the chat is busy or idle until its next turn, which is not a fault.
    pub(crate) fn awaits_chat(&self) -> bool {
        self.state == State::Degraded || self.reason == Some(Reason::TargetBusy)
    }

    /// Whether the sender should stop expecting an answer.
    pub fn is_failure(&self) -> bool {
        !self.is_open() && self.state != State::AcceptedByProvider
    }
}

/// A message's current status, as its sender is shown it.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Receipt {
    pub id: MessageId,
    pub state: State,
    pub from: String,
    pub to: String,
    pub held_by: NodeName,
    pub revision: u64,
    pub method: Option<String>,
    pub reason: Option<Reason>,
    pub detail: Option<String>,
    pub replies: Vec<MessageId>,
    pub turn: Option<Turn>,
    pub denied: Vec<Denial>,
}

impl Receipt {
    /// Whether the message failed for good, before or after it reached the chat.
    pub fn has_failed(&self) -> bool {
        let status = Status { state: self.state, reason: self.reason, ..Status::STORED };
        status.is_failure() && self.state != State::Unknown
    }
}

/// What the holder of a message says of it to the node that it came from.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Report {
    pub id: MessageId,
    /// In JSON the status's fields are flattened into the report. Deserializing them that way would buffer every
    /// unknown field, so the relay reads the status separately.
    #[serde(flatten, skip_deserializing, default = "Report::no_status")]
    pub status: Status,
    /// The revision of the status. A refusal has none, since nothing was stored.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub revision: Option<u64>,
    /// Which of the origin's retries this report is about.
    #[serde(default, skip_serializing_if = "is_zero")]
    pub retry: u32,
    /// How long ago the status came about.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub age_ms: Option<u64>,
    /// The holder's store was restored from a backup, so the origin may know a later status.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub restored: bool,
    /// The message is only in the memory of a chat's window, so a further report will come.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub provisional: bool,
}

pub(crate) fn is_zero(number: &u32) -> bool {
    *number == 0
}

impl Report {
    fn no_status() -> Status {
        Status::STORED
    }

    pub fn of(id: MessageId, life: &Life) -> Self {
        Self {
            id,
            status: life.status.clone(),
            revision: Some(life.revision),
            retry: life.retry,
            age_ms: None,
            restored: life.restored,
            provisional: life.is_provisional(),
        }
    }

    pub fn refusal(id: MessageId, retry: u32, cause: &Error) -> Self {
        Self {
            id,
            status: Status::because(State::Failed, cause),
            revision: None,
            retry,
            age_ms: None,
            restored: false,
            provisional: false,
        }
    }
}
