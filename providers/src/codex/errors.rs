//! What Codex's error messages mean, and what to do next. The text is matched because Codex's error codes are too
//! coarse.

use std::{io, process::ExitStatus};

use axiowl_core::{Error, Reason, provider::Undelivered, text};

use crate::kit::errors::{self, Meaning, PICK_ANOTHER, look_up};

pub(super) const UPDATE: &str = "update Codex with `npm install -g @openai/codex`";
const LOG_IN: &str = "run `codex login` on that node, then send again";

/// The first match wins. A refused login is listed before network errors, because Codex reports both as "Reconnecting".
const MEANINGS: &[Meaning] = &[
    Meaning {
        words: &["is archived"],
        reason: Reason::StaleTarget,
        cause: "the thread is archived",
        hint: "send again after `codex unarchive`",
    },
    Meaning {
        words: &["no rollout found", "thread not loaded", "thread not found"],
        reason: Reason::StaleTarget,
        cause: "Codex has no such thread",
        hint: PICK_ANOTHER,
    },
    Meaning {
        words: &["missing environment variable"],
        reason: Reason::AuthBlocked,
        cause: "Codex has no key for its model",
        hint: "set that variable under [providers.codex_cli.env] in AxiOwl's config.toml, then send again",
    },
    Meaning {
        words: &["status 401", "unauthorized", "sign in again"],
        reason: Reason::AuthBlocked,
        cause: "the model's server refused Codex's login",
        hint: LOG_IN,
    },
    Meaning {
        words: &["usage limit", "spend limit", "quota", "too many requests"],
        reason: Reason::ProviderRejected,
        cause: "Codex is out of quota",
        hint: "`/status` in `codex` shows the limits; send again when they reset",
    },
    Meaning {
        words: &["waiting for network", "error sending request", "stream disconnected", "connection failed"],
        reason: Reason::ProviderUnavailable,
        cause: "Codex cannot reach its model",
        hint: "check that node's network and proxy with `codex exec hello`",
    },
];

const ANYTHING_ELSE: Meaning = Meaning {
    words: &[],
    reason: Reason::ProviderRejected,
    cause: "Codex reported an error",
    hint: "open the chat with `codex resume` to see more",
};

pub(super) fn explain(message: &str) -> Error {
    look_up(MEANINGS, message).unwrap_or_else(|| ANYTHING_ELSE.error(message))
}

pub(super) fn busy(cause: &str, hint: &str) -> Undelivered {
    Undelivered::Retry(Error::new(Reason::TargetBusy, cause).hint(hint))
}

pub(super) fn not_logged_in() -> Error {
    Error::new(Reason::AuthBlocked, "Codex is not logged in").hint(LOG_IN)
}

pub(super) fn not_started(error: io::Error) -> Error {
    Error::new(Reason::ProviderUnavailable, format!("`codex` could not be started: {error}"))
        .hint("check that it runs, then run `axiowl install --provider codex_cli` from a login shell")
}

pub(super) fn exited(status: ExitStatus, stderr: &str) -> Error {
    Error::new(Reason::ProviderUnavailable, format!("`codex` ended early ({status}): {}", fatal_error(stderr)))
        .hint("check that it runs, then run `axiowl install --provider codex_cli` from a login shell")
}

/// The fatal error in Codex's stderr, without the log lines before it.
pub(super) fn fatal_error(stderr: &str) -> String {
    let start = stderr.rfind("Error:").or_else(|| stderr.rfind('\n')).unwrap_or(0);
    text::excerpt(stderr.get(start..).unwrap_or_default(), 300)
}

#[cfg(unix)]
pub(super) fn daemon_lost(error: io::Error) -> Error {
    Error::new(Reason::ProviderUnavailable, format!("the connection to Codex's daemon broke: {error}"))
        .hint("`codex app-server daemon version` shows whether it runs")
}

pub(super) fn interrupted(thread: &str) -> Error {
    errors::interrupted(format!("`codex resume {thread}` shows how far it got"))
}

pub(super) fn overran() -> Error {
    Error::new(Reason::Interrupted, "the turn was still running at its deadline, and was ended")
        .hint("ask for less at a time, or raise `limits.turn`")
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::kit::errors::assert_explains;

    #[test]
    fn each_of_codexs_errors_has_its_own_cause_and_next_step() {
        for (message, reason, words) in [
            ("session 1 is archived. Run `codex unarchive 1` to unarchive it first.", Reason::StaleTarget, "archived"),
            ("failed to read thread: no rollout found for thread id 401", Reason::StaleTarget, "no such thread"),
            ("Reconnecting... 1/5: unexpected status 401 Unauthorized: no", Reason::AuthBlocked, "codex login"),
            ("Missing environment variable: `KEY`.", Reason::AuthBlocked, "codex_cli.env"),
            ("You’ve hit your usage limit. Try again later.", Reason::ProviderRejected, "out of quota"),
            ("exceeded retry limit, last status: 429 Too Many Requests", Reason::ProviderRejected, "out of quota"),
            ("Reconnecting... waiting for network", Reason::ProviderUnavailable, "cannot reach"),
            ("something\nnew", Reason::ProviderRejected, "(something new)"),
        ] {
            let error = explain(message);
            assert_explains(&error, reason, words);
        }
    }

    #[test]
    fn the_fatal_error_is_picked_from_the_log() {
        assert_eq!(fatal_error("WARN x\nError: bad config\n  line 3"), "Error: bad config line 3");
        assert_eq!(fatal_error("WARN x\nenv: node: not found"), "env: node: not found");
    }
}
