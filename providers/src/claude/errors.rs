//! What goes wrong with Claude Code, and what to do next.

use axiowl_core::{Error, Reason};

use crate::kit::errors::{self, Meaning, PICK_ANOTHER, look_up};

const NO_SUCH_SESSION: Meaning = Meaning {
    words: &["no conversation found"],
    reason: Reason::StaleTarget,
    cause: "Claude Code has no such session",
    hint: PICK_ANOTHER,
};

const NO_LOGIN: Meaning = Meaning {
    words: &["not logged in", "/login", "failed to authenticate", "error: 401", "invalid api key"],
    reason: Reason::AuthBlocked,
    cause: "Claude Code has no login that works",
    hint: "run `claude auth login` on that node, or set its key under [providers.claude_code_cli.env] in \
           AxiOwl's config.toml",
};

const NO_QUOTA: Meaning = Meaning {
    words: &["(429)", "error: 429", "rate limit", "usage limit", "hit your", "out of usage", "credit balance"],
    reason: Reason::ProviderRejected,
    cause: "Claude Code is out of quota",
    hint: "`/usage` in `claude` shows the limits; send again when they reset",
};

const NO_MODEL: Meaning = Meaning {
    words: &["connection refused", "connection error", "unable to connect", "timed out", "error: 5", "overloaded"],
    reason: Reason::ProviderUnavailable,
    cause: "Claude Code cannot reach its model",
    hint: "check that node's network and proxy with `claude -p hello`",
};

const ANYTHING_ELSE: Meaning = Meaning {
    words: &[],
    reason: Reason::ProviderRejected,
    cause: "Claude Code reported an error",
    hint: "open the chat with `claude --resume` and its session id to see more",
};

pub(super) fn known(message: &str) -> Option<Error> {
    look_up(&[NO_SUCH_SESSION, NO_LOGIN, NO_QUOTA, NO_MODEL], message)
}

pub(super) fn explain(message: &str) -> Error {
    known(message).unwrap_or_else(|| ANYTHING_ELSE.error(message))
}

/// The trouble of a turn whose request to its model is being retried, by the HTTP status if there is one.
pub(super) fn retrying(status: Option<u64>) -> Error {
    let meaning = match status {
        Some(401 | 403) => NO_LOGIN,
        Some(429) => NO_QUOTA,
        _ => NO_MODEL,
    };
    meaning.error(&status.map_or("still trying".into(), |status| format!("status {status}, still trying")))
}

pub(super) fn no_such_session() -> Error {
    NO_SUCH_SESSION.error("it has no transcript")
}

pub(super) fn not_logged_in() -> Error {
    NO_LOGIN.error("`claude auth status` finds none")
}

/// For a chat that is open but cannot be reached. The message has to wait, since resuming the chat would fork its
/// history.
pub(super) fn open_but_unreachable(why: &str) -> Error {
    Error::new(Reason::TargetBusy, format!("the chat is open, but {why}"))
        .hint("the message waits, and is delivered at the latest when the chat is closed")
}

pub(super) fn refusing() -> Error {
    Error::new(Reason::ProviderRejected, "Claude Code is set to refuse messages from outside an open chat")
        .hint("change `crossSessionInbound` in its settings.json, then send again")
}

pub(super) fn held() -> Error {
    Error::new(Reason::AwaitingApproval, "Claude Code holds the message until its user lets it in")
        .hint("approve it in the chat's window, or set `crossSessionInbound` to \"accept\" in its settings.json")
}

pub(super) fn awaiting_user() -> Error {
    Error::new(Reason::AwaitingApproval, "the chat is waiting for its user to approve or answer something")
        .hint("answer it in the chat's window")
}

pub(super) fn dropped(cause: &str) -> Error {
    Error::new(Reason::ProviderRejected, cause).hint("send it again if it is still wanted")
}

pub(super) fn no_trace() -> Error {
    Error::new(Reason::Interrupted, "the message was posted to the chat's inbox, and its transcript does not show it")
        .hint("look for its id in the chat, and for `crossSessionInbound` in the project's settings")
}

pub(super) fn interrupted() -> Error {
    errors::interrupted("open the chat to see how far it got")
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::kit::errors::assert_explains;

    #[test]
    fn each_error_has_its_own_cause_and_next_step() {
        for (message, reason, words) in [
            ("No conversation found with session ID: 401", Reason::StaleTarget, "axiowl list agents"),
            ("Not logged in · Please run /login", Reason::AuthBlocked, "claude auth login"),
            ("Failed to authenticate. API Error: 401 no", Reason::AuthBlocked, "claude auth login"),
            ("API Error: Request rejected (429) · slow down", Reason::ProviderRejected, "out of quota"),
            ("API Error: Connection refused (ECONNREFUSED)", Reason::ProviderUnavailable, "cannot reach"),
            ("something\nnew", Reason::ProviderRejected, "(something new)"),
        ] {
            let error = explain(message);
            assert_explains(&error, reason, words);
        }
    }
}
