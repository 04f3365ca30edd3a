//! The turn that a message starts, and what was refused in it.

use serde::{Deserialize, Serialize};

use super::text;

/// A receipt keeps only the first so many denials of a job.
pub(crate) const MOST_DENIALS: usize = 20;
const LONGEST_ACTION: usize = 300;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Turn {
    /// Also while the chat waits for the result of a request of its own.
    Running,
    /// It waits for a person.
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

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Denial {
    pub action: String,
    /// The command with which a person would allow it, if there is one.
    #[serde(default)]
    pub allow: Option<String>,
}

impl Denial {
    /// Each part as one short printable line.
    pub(crate) fn new(action: &str, allow: Option<&str>) -> Self {
        let short = |words| text::excerpt(words, LONGEST_ACTION);
        Self { action: short(action), allow: allow.map(short) }
    }

    /// A peer's list, cut to what a receipt may hold.
    pub(crate) fn harmless(denials: &[Self]) -> Vec<Self> {
        denials.iter().take(MOST_DENIALS).map(|it| Self::new(&it.action, it.allow.as_deref())).collect()
    }
}

impl std::fmt::Display for Denial {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{:?}", self.action)?;
        self.allow.iter().try_for_each(|allow| write!(f, "; a person can allow it with: {allow}"))
    }
}
