//! How states, times and receipts read to a person.

use axiowl_core::{Agent, Error, Reason, Receipt, State, time};
use jiff::Timestamp;

/// Decides the colour in which a state is shown.
#[derive(Clone, Copy)]
pub(crate) enum Tone {
    Good,
    Pending,
    Bad,
}

impl Tone {
    /// The tone of a message's, an agent's or a link's state.
    pub(crate) fn of(state: &str) -> Option<Self> {
        match state.split(' ').next()? {
            "answered" | "ended" | "idle" | "up" => Some(Self::Good),
            "queued" | "working" | "needs" | "busy" | "waiting" => Some(Self::Pending),
            "failed" | "unknown" | "blocked" | "stale" => Some(Self::Bad),
            _ => None,
        }
    }
}

/// How long ago, in its largest unit.
pub(crate) fn age(at: Option<Timestamp>) -> String {
    match at.map(|at| time::since(at).as_secs()) {
        None => "-".into(),
        Some(seconds @ ..120) => format!("{seconds}s ago"),
        Some(seconds @ ..7200) => format!("{}m ago", seconds / 60),
        Some(seconds @ ..172_800) => format!("{}h ago", seconds / 3600),
        Some(seconds) => format!("{}d ago", seconds / 86_400),
    }
}

/// A text on one line, with an escape for each character that is invisible or could be mistaken for another, so that a
/// person sees exactly what they approve.
pub(crate) fn exactly(text: &str) -> String {
    let shown = |c: char| match c {
        '"' | '\'' => c.into(),
        _ if c.is_ascii() => c.escape_debug().to_string(),
        _ if c.is_alphanumeric() && c.escape_debug().len() == 1 => c.into(),
        _ => c.escape_unicode().to_string(),
    };
    text.chars().map(shown).collect()
}

pub(crate) fn or_dash(value: Option<impl ToString>) -> String {
    value.map_or_else(|| "-".into(), |value| value.to_string())
}

pub(crate) fn agent_state(agent: &Agent) -> String {
    match (agent.enabled, agent.sendable) {
        (false, _) => "disabled".into(),
        (_, false) => "stale".into(),
        _ => or_dash(agent.presence),
    }
}

pub(crate) fn lacks_tools(agent: &Agent) -> Error {
    let cause = format!("{} was open before `install`, so it has no AxiOwl tools", agent.address);
    Error::new(Reason::IntegrationMissing, cause)
        .hint("close it and open it again; until then it gets mail, and its last words are the answer")
}

pub(crate) fn state_of(receipt: &Receipt) -> String {
    receipt.reason.map_or_else(|| receipt.state.to_string(), |reason| format!("{} ({reason})", receipt.state))
}

pub(crate) fn describe(receipt: &Receipt) -> String {
    let how = match (&receipt.method, receipt.state) {
        (Some(method), _) => format!(" ({method})"),
        (None, State::AcceptedByAxiowl) => format!(" (held by {})", receipt.held_by),
        (None, _) => String::new(),
    };
    let why =
        receipt.reason.map(|reason| format!("\n  {reason}: {}", receipt.detail.as_deref().unwrap_or("no detail")));
    format!("{} {} -> {}: {}{how}{}", receipt.id, receipt.from, receipt.to, receipt.state, why.unwrap_or_default())
}
