//! What OpenCode's errors mean, and what to do next.

use axiowl_core::{Error, Reason};
use serde_json::Value;

use crate::kit::errors::{Meaning, PICK_ANOTHER, look_up};

pub(super) const LOG_IN: &str = "run `opencode auth login` on that node";

const NO_SUCH_SESSION: Meaning = Meaning {
    words: &["session not found"],
    reason: Reason::StaleTarget,
    cause: "OpenCode has no such session, or has archived it",
    hint: PICK_ANOTHER,
};

/// The first match wins.
const MEANINGS: &[Meaning] = &[
    NO_SUCH_SESSION,
    Meaning {
        words: &["status 402", "status 429", "quota", "usage limit", "rate limit", "too many requests", "credit"],
        reason: Reason::ProviderRejected,
        cause: "OpenCode's model is out of quota",
        hint: "send again when it resets, or pick another with `/models` in the chat",
    },
    Meaning {
        words: &["status 401", "providerautherror", "provider.auth", "unauthorized", "api key"],
        reason: Reason::AuthBlocked,
        cause: "the model's server refused OpenCode's login",
        hint: LOG_IN,
    },
    Meaning {
        words: &["model not found", "modelnotfound", "model unavailable"],
        reason: Reason::AuthBlocked,
        cause: "OpenCode has no login for the chat's model, or no longer knows it",
        hint: "run `opencode auth login` on that node, or set its key under [providers.opencode_cli.env] in \
               AxiOwl's config.toml; `opencode models` shows what it can use",
    },
    Meaning {
        words: &["cannot connect", "unable to connect", "connection", "econn", "enotfound", "timed out"],
        reason: Reason::ProviderUnavailable,
        cause: "OpenCode cannot reach its model",
        hint: "check that node's network and proxy with `opencode run hello`",
    },
    Meaning {
        words: &["messageabortederror", "interrupted:"],
        reason: Reason::Interrupted,
        cause: "the turn was interrupted",
        hint: "open the chat to see how far it got",
    },
];

const ANYTHING_ELSE: Meaning = Meaning {
    words: &[],
    reason: Reason::ProviderRejected,
    cause: "OpenCode reported an error",
    hint: "`opencode run --print-logs hello` in the chat's folder shows more",
};

/// Explains an error object from an event or a stored message. OpenCode 1 gives it a `name`, with the details under
/// `data`. OpenCode 2 gives it a `type`, with the details at the top level.
pub(super) fn explain(error: &Value) -> Error {
    let name = error["name"].as_str().or(error["type"].as_str()).unwrap_or("error");
    let data = error.get("data").unwrap_or(error);
    let status = data["statusCode"]
        .as_u64()
        .or(data["status"].as_u64())
        .map(|code| format!(", status {code}"))
        .unwrap_or_default();
    explain_text(&format!("{name}{status}: {}", data["message"].as_str().unwrap_or_default()))
}

pub(super) fn explain_text(message: &str) -> Error {
    let message = without_colours(message);
    look_up(MEANINGS, &message).unwrap_or_else(|| ANYTHING_ELSE.error(&message))
}

/// OpenCode colours its output even in a pipe.
pub(super) fn without_colours(output: &str) -> String {
    let mut pieces = output.split("\x1b[");
    let first = pieces.next();
    first.into_iter().chain(pieces.filter_map(|it| Some(it.split_once(char::is_alphabetic)?.1))).collect()
}

pub(super) fn no_such_session() -> Error {
    Error::new(NO_SUCH_SESSION.reason, NO_SUCH_SESSION.cause).hint(NO_SUCH_SESSION.hint)
}

pub(super) fn awaiting_approval() -> Error {
    Error::new(Reason::AwaitingApproval, "the chat is waiting for its user to approve or answer something")
        .hint("answer it in OpenCode's window; `/sessions` there finds the chat")
}

pub(super) fn unanswered(session_id: &str, why: &str) -> Error {
    Error::new(Reason::Interrupted, format!("the message is in the chat but has no answer: {why}"))
        .hint(inspect_hint(session_id))
}

pub(super) fn inspect_hint(session_id: &str) -> String {
    format!("`opencode -s {session_id}` shows how far it got")
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::kit::errors::assert_explains;

    #[test]
    fn each_of_opencodes_errors_has_its_own_cause_and_next_step() {
        for (name, status, message, reason, words) in [
            ("APIError", Some(401), "no", Reason::AuthBlocked, "opencode auth login"),
            ("ProviderAuthError", None, "", Reason::AuthBlocked, "opencode auth login"),
            ("UnknownError", None, "Model not found: a/b.", Reason::AuthBlocked, "opencode_cli.env"),
            ("APIError", Some(429), "slow down, this API key", Reason::ProviderRejected, "out of quota"),
            ("APIError", None, "Cannot connect to API: ECONNREFUSED", Reason::ProviderUnavailable, "cannot reach"),
            ("MessageAbortedError", None, "Aborted", Reason::Interrupted, "interrupted"),
            ("NewError", None, "something\nnew", Reason::ProviderRejected, "(NewError: something new)"),
        ] {
            let error = explain(&json!({"name": name, "data": {"statusCode": status, "message": message}}));
            assert_explains(&error, reason, words);
        }
        assert_eq!(explain(&json!([])).reason, Reason::ProviderRejected);
    }

    #[test]
    fn colours_are_left_out_of_a_quoted_error() {
        let error = explain_text("\x1b[91m\x1b[1mError: \x1b[0mSession not found");
        assert!(error.reason == Reason::StaleTarget && error.detail.ends_with("(Error: Session not found)"));
    }
}
