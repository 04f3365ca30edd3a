//! What a message asks of its reader.

use serde::{Deserialize, Serialize};

use super::{Denial, Error, Feature, MessageId, Result};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Kind {
    /// It must end in a result.
    #[default]
    Request,
    Answer,
    /// How a request is coming along.
    Progress,
    /// Something to know.
    Note,
}

impl Kind {
    pub(crate) fn default_for(parent: Option<MessageId>) -> Self {
        if parent.is_some() { Self::Answer } else { Self::Request }
    }

    /// Whether it starts a turn and ends a wait. The others come with the chat's next turn.
    pub fn wakes(self) -> bool {
        matches!(self, Self::Request | Self::Answer)
    }
}

/// A message's part in an approval. Such a message is read by AxiOwl itself, and is in no inbox or chat.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum ApprovalStep {
    /// Its body is the action.
    Asked,
    Approved,
    /// Its body says why.
    Denied,
    Withdrawn,
}

/// A message's kind, and what else its reader is told of how it is meant.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Manner {
    pub kind: Kind,
    /// It overtakes the chat's queue, and steers the running turn.
    pub urgent: bool,
    /// The chat exists only for this question, and its last words are the answer.
    pub one_off: bool,
    /// These are a turn's last words, which the chat did not send itself.
    pub captured: bool,
    /// What was refused in the job that it answers.
    pub denied: Vec<Denial>,
    pub approval: Option<ApprovalStep>,
    /// It carries the objects for a workspace, and is in no inbox.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub is_seed: bool,
    /// It came without a kind, so its origin would take captured words for a reply. They go into the receipt instead.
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

    /// What a peer must be able to do with it, and the words for that.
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
