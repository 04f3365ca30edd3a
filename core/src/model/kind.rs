//! What a message asks of its reader.

use serde::{Deserialize, Serialize};

use super::{Denial, Error, Feature, MessageId, Result};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Kind {
    /// Asks for work, and must end in a result.
    #[default]
    Request,
    Answer,
    /// Tells how the work on a request is going.
    Progress,
    /// Information that needs no answer.
    Note,
}

impl Kind {
    pub(crate) fn default_for(parent: Option<MessageId>) -> Self {
        if parent.is_some() { Self::Answer } else { Self::Request }
    }

    /// Whether a message of this kind starts a turn and ends a wait. The other kinds are delivered with the chat's next
    /// turn.
    pub fn wakes(self) -> bool {
        matches!(self, Self::Request | Self::Answer)
    }
}

/// A message's part in an approval. Such a message is read by AxiOwl itself, and is in no inbox or chat.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum ApprovalStep {
    /// Asks for an approval. The message's body is the action.
    Asked,
    Approved,
    /// Refuses the action. The message's body says why.
    Denied,
    Withdrawn,
}

/// A message's kind, and the flags that change how it is delivered and answered.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Manner {
    pub kind: Kind,
    /// The message overtakes the chat's queue, and steers the running turn.
    pub urgent: bool,
    /// The chat exists only for this question, and its last words are the answer.
    pub one_off: bool,
    /// The body holds a turn's last words, which AxiOwl captured because the chat sent no answer.
    pub captured: bool,
    /// The actions that were refused in the job that this message answers.
    pub denied: Vec<Denial>,
    pub approval: Option<ApprovalStep>,
    /// The message carries the git objects for a workspace, and appears in no inbox.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub is_seed: bool,
    /// The message comes from a release that predates kinds. That release would mistake captured last words for a real
    /// reply, so they go into the receipt instead.
    pub is_unmarked: bool,
}

impl Manner {
    pub(crate) fn check(&self, reply_to: Option<MessageId>) -> Result<()> {
        match self.kind {
            Kind::Answer if reply_to.is_none() => {
                Err(Error::invalid("an answer must say what it answers").hint("give reply_to, or leave out the kind"))
            }
            kind if self.urgent && !kind.wakes() => {
                Err(Error::invalid(format!("a message of the kind `{kind}` wakes nobody, so it cannot be urgent"))
                    .hint("leave out one of the two"))
            }
            _ => Ok(()),
        }
    }

    /// The feature that a peer needs to take this message, with a phrase that completes "too old to ...".
    pub(crate) fn needs(&self) -> Option<(Feature, String)> {
        let what = match self.kind {
            _ if self.approval.is_some() => return Some((Feature::Approvals, "take part in an approval".into())),
            _ if self.urgent => "take an urgent message".into(),
            _ if self.one_off || self.captured => "pass on a chat's last words as its answer".into(),
            Kind::Request | Kind::Answer => return None,
            kind => format!("take a message of the kind `{kind}`"),
        };
        Some((Feature::Jobs, what))
    }
}
