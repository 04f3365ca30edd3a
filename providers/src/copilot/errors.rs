//! What Copilot's errors mean, and what to do next.

use axiowl_core::{Error, Reason, text};

use crate::kit::errors::{self, PICK_ANOTHER};

const LOG_IN: &str = "run `copilot login` on that node, or put your own model's COPILOT_PROVIDER_ variables under \
                      [providers.copilot_cli.env] in AxiOwl's config.toml";

/// Explains a `session.error` event. With the user's own model, most have the kind `query`, so the HTTP status is used
/// too.
pub(super) fn of_turn(kind: &str, status: Option<u64>, message: &str) -> Error {
    let is_offline =
        ["could not connect", "connection", "timed out"].iter().any(|it| message.to_lowercase().contains(it));
    let (reason, cause, hint) = match (kind, status) {
        ("authentication" | "authorization", _) | (_, Some(401)) => {
            (Reason::AuthBlocked, "the model's server refused Copilot's login", LOG_IN)
        }
        ("quota" | "rate_limit", _) | (_, Some(402 | 429)) => (
            Reason::ProviderRejected,
            "Copilot is out of quota",
            "`/usage` in `copilot` shows what is used; send again when it resets",
        ),
        _ if is_offline || status.is_some_and(|status| status >= 500) => (
            Reason::ProviderUnavailable,
            "Copilot cannot reach its model",
            "check that node's network and proxy with `copilot -p hello`",
        ),
        _ => {
            (Reason::ProviderRejected, "Copilot reported an error", "open the chat with `copilot --resume` to see more")
        }
    };
    let status = status.map(|status| format!("HTTP {status}: ")).unwrap_or_default();
    Error::new(reason, format!("{cause} ({status}{})", text::excerpt(message, 300))).hint(hint)
}

/// Explains what Copilot wrote to standard error when it did not begin a turn, if the cause is a known one.
pub(super) fn of_start(stderr: &str) -> Option<Error> {
    if stderr.contains("No session, task, or name matched") {
        Some(unknown_session())
    } else if stderr.contains("No authentication information found") {
        Some(not_logged_in())
    } else if stderr.contains("require an explicit model") || stderr.contains("from --model flag is not available") {
        let cause = format!("Copilot has no model for this chat ({})", text::excerpt(stderr, 300));
        Some(Error::new(Reason::ProviderRejected, cause).hint(
            "pass another --model to `axiowl create`, or set COPILOT_MODEL under [providers.copilot_cli.env] in \
             AxiOwl's config.toml",
        ))
    } else {
        None
    }
}

pub(super) fn unknown_session() -> Error {
    Error::new(Reason::StaleTarget, "Copilot has no such session").hint(PICK_ANOTHER)
}

pub(super) fn not_logged_in() -> Error {
    Error::new(Reason::AuthBlocked, "Copilot is not logged in").hint(LOG_IN)
}

pub(super) fn interrupted() -> Error {
    errors::interrupted("`copilot --resume` shows how far it got")
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::kit::errors::assert_explains;

    #[test]
    fn each_of_copilots_errors_has_its_own_cause_and_next_step() {
        for (error, reason, words) in [
            (of_turn("authentication", None, "no"), Reason::AuthBlocked, "copilot login"),
            (of_turn("query", Some(402), "402 no"), Reason::ProviderRejected, "out of quota"),
            (of_turn("rate_limit", None, "slow down"), Reason::ProviderRejected, "out of quota"),
            (of_turn("query", None, "Could not connect to local model"), Reason::ProviderUnavailable, "cannot reach"),
            (of_turn("query", Some(503), "later"), Reason::ProviderUnavailable, "HTTP 503"),
            (of_turn("new", None, "something\nnew"), Reason::ProviderRejected, "(something new)"),
            (of_start("Error: No session, task, or name matched 'x'.").unwrap(), Reason::StaleTarget, "list agents"),
            (of_start("Error: No authentication information found.").unwrap(), Reason::AuthBlocked, "copilot login"),
            (of_start("BYOK providers require an explicit model.").unwrap(), Reason::ProviderRejected, "COPILOT_MODEL"),
        ] {
            assert_explains(&error, reason, words);
        }
        assert_eq!(of_start("Segmentation fault"), None);
    }
}
