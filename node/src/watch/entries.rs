//! The list in `watch`: what needs the person, then the jobs that are being worked on, then the other messages.

use axiowl_core::{Approval, Listed, MessageFilter, MessageId, Node, Result, WaitingWindow, time};
use jiff::Timestamp;

use crate::{
    commands::approvals,
    timeline,
    words::{age, exactly},
};

const MOST_MESSAGES: usize = 200;

pub(super) enum Entry {
    Approval(Approval),
    Window(WaitingWindow),
    Message(Box<Listed>),
}

/// The entries in the order in which they are shown. With a `search`, only the messages that match it.
pub(super) fn load(node: &Node, search: Option<&MessageFilter>) -> Result<Vec<Entry>> {
    let mut messages = node.views().messages(search.unwrap_or(&MessageFilter::default()), MOST_MESSAGES)?;
    messages.reverse();
    messages
        .sort_by_key(|it| ["needs you", "working"].iter().position(|state| *state == it.plain_state()).unwrap_or(2));
    let waiting = if search.is_some() { Default::default() } else { node.views().attention()? };
    let approvals = waiting.approvals.into_iter().map(Entry::Approval);
    let windows = waiting.windows.into_iter().map(Entry::Window);
    let messages = messages.into_iter().map(|it| Entry::Message(it.into()));
    let mut entries: Vec<Entry> = approvals.chain(windows).chain(messages).collect();
    // An open approval is also among the messages, and must be listed only once.
    let mut seen = std::collections::HashSet::new();
    entries.retain(|entry| seen.insert(entry.key()));
    Ok(entries)
}

impl Entry {
    pub(super) fn id(&self) -> Option<MessageId> {
        match self {
            Self::Approval(approval) => Some(approval.id),
            Self::Window(_) => None,
            Self::Message(listed) => Some(listed.receipt.id),
        }
    }

    /// Identifies the entry, wherever it moves in the list.
    pub(super) fn key(&self) -> String {
        self.id().map_or_else(|| self.agent("").into(), |id| id.to_string())
    }

    /// The agent that the entry is about. For a message that is its target, or its sender if the target is `me`.
    pub(super) fn agent(&self, me: &str) -> &str {
        match self {
            Self::Approval(Approval { agent, .. }) | Self::Window(WaitingWindow { agent, .. }) => agent,
            Self::Message(listed) if listed.receipt.to == me => &listed.receipt.from,
            Self::Message(listed) => &listed.receipt.to,
        }
    }

    pub(super) fn row(&self) -> [String; 4] {
        let when = |at: Timestamp| {
            if time::since(at).as_secs() < 120 { "now".into() } else { age(Some(at)).replace(" ago", "") }
        };
        match self {
            Self::Approval(it) => [it.agent.clone(), "needs you".into(), when(it.asked_at), exactly(&it.action)],
            Self::Window(it) => {
                [it.agent.clone(), "needs you".into(), String::new(), "it asks in its own window".into()]
            }
            Self::Message(it) => {
                let parties = format!("{} -> {}", it.receipt.from, it.receipt.to);
                [parties, it.plain_state().into(), when(it.summary.sent_at), it.summary.excerpt.clone()]
            }
        }
    }

    pub(super) fn details(&self, node: &Node) -> Vec<String> {
        let words = match self {
            Self::Approval(approval) => approvals::in_words(approval) + "\ny approves, and n denies",
            Self::Window(window) => approvals::window_in_words(window),
            Self::Message(it) => {
                return node.views().trace(it.receipt.id).map(|it| timeline::lines(&it)).unwrap_or_default();
            }
        };
        words.lines().map(Into::into).collect()
    }
}
