//! The turn that a message starts, and what was refused in it.

use serde::{Deserialize, Serialize};

use super::text;

/// A receipt keeps at most this many denials, the earliest ones.
pub(crate) const MOST_DENIALS: usize = 20;
const LONGEST_ACTION: usize = 300;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Turn {
    /// The turn runs, or the chat waits for the result of a request of its own.
    Running,
    /// The turn waits for a person.
    Blocked,
    Ended,
    Failed,
}

/// Something that a turn wants to do, and that its access does not cover.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Action {
    /// A shell command, exactly as it would run.
    Command(String),
    /// Any other use of a tool: its name, and all that it would change.
    Tool(String),
}

impl Action {
    pub fn text(&self) -> &str {
        let (Self::Command(text) | Self::Tool(text)) = self;
        text
    }
}

/// An action that was refused in a turn.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Denial {
    pub action: String,
    /// The command with which a person would allow it, if there is one.
    #[serde(default)]
    pub allow: Option<String>,
}

impl Denial {
    /// Shortens both texts to one printable line each.
    pub(crate) fn new(action: &str, allow: Option<&str>) -> Self {
        let short = |words| text::excerpt(words, LONGEST_ACTION);
        Self { action: short(action), allow: allow.map(short) }
    }

    /// Sanitizes a list that came from a peer, by cutting it and its texts to what a receipt may hold.
    pub(crate) fn sanitized(denials: &[Self]) -> Vec<Self> {
        denials.iter().take(MOST_DENIALS).map(|it| Self::new(&it.action, it.allow.as_deref())).collect()
    }
}

impl std::fmt::Display for Denial {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{:?}", self.action)?;
        self.allow.iter().try_for_each(|allow| write!(f, "; a person can allow it with: {allow}"))
    }
}
