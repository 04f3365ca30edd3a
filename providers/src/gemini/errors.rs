//! What Gemini's exit codes and errors mean, and what to do next.

use axiowl_core::{Error, Reason, text};

use crate::kit::errors::{Meaning, PICK_ANOTHER};

/// Gemini's exit code when it has no login.
pub(super) const NO_LOGIN: i32 = 41;
const BAD_INPUT: i32 = 42;
const BAD_SETTINGS: i32 = 52;
const UNTRUSTED_FOLDER: i32 = 55;

const LOG_IN: &str =
    "run `gemini` on that node and renew the login with `/auth`, or put GEMINI_API_KEY in ~/.gemini/.env";

const BAD_LOGIN: Meaning = Meaning {
    words: &["api key not valid", "api_key_invalid", "api key expired", "invalid_grant"],
    reason: Reason::AuthBlocked,
    cause: "the model's server refused Gemini CLI's login",
    hint: LOG_IN,
};

const NO_QUOTA: Meaning = Meaning {
    words: &["quota", "resource_exhausted", "exhausted your"],
    reason: Reason::ProviderRejected,
    cause: "Gemini CLI is out of quota",
    hint: "`/stats` in `gemini` shows the limits; send again when they reset",
};

const UNREACHABLE: Meaning = Meaning {
    words: &["fetch failed", "econnrefused", "enotfound", "etimedout"],
    reason: Reason::ProviderUnavailable,
    cause: "Gemini CLI cannot reach its model",
    hint: "check that node's network and proxy with `gemini -p hello`, then send again",
};

const ANYTHING_ELSE: Meaning = Meaning {
    words: &[],
    reason: Reason::ProviderRejected,
    cause: "Gemini CLI reported an error",
    hint: "`gemini --resume` in the chat's folder shows more",
};

/// Whether the exit code is this HTTP status. Gemini exits with the status of a refused request, which Unix cuts to one
/// byte.
fn is_status(code: Option<i32>, status: i32) -> bool {
    code == Some(status) || code == Some(status % 256)
}

pub(super) fn no_such_session() -> Error {
    Error::new(Reason::StaleTarget, "Gemini CLI has no such session; it keeps none that is empty or has expired")
        .hint(PICK_ANOTHER)
}

pub(super) fn no_login(stderr: &str) -> Error {
    Error::new(Reason::AuthBlocked, format!("Gemini CLI has no login ({})", summarise_output(stderr))).hint(LOG_IN)
}

pub(super) fn bad_settings(stderr: &str) -> Error {
    Error::new(
        Reason::ProviderUnavailable,
        format!("Gemini CLI cannot use its settings ({})", summarise_output(stderr)),
    )
    .hint("correct them until `gemini` starts")
}

pub(super) fn untrusted() -> Error {
    Error::new(Reason::ProviderRejected, "Gemini CLI does not trust the chat's folder")
        .hint("if you trust it, run `gemini` there and say so (`/permissions trust`); then send again")
}

/// Explains an exit from before Gemini read the prompt, if its code is a known one.
pub(super) fn failed_start(code: Option<i32>, stderr: &str) -> Option<Error> {
    Some(match code? {
        NO_LOGIN => no_login(stderr),
        BAD_INPUT if stderr.contains("Error resuming session") => no_such_session(),
        BAD_INPUT => Error::new(
            Reason::ProviderRejected,
            format!("Gemini CLI refused to start the turn ({})", summarise_output(stderr)),
        )
        .hint("`axiowl doctor` checks its version"),
        BAD_SETTINGS => bad_settings(stderr),
        UNTRUSTED_FOLDER => untrusted(),
        _ => return None,
    })
}

pub(super) fn failed_turn(code: Option<i32>, message: &str) -> Error {
    let meaning = if is_status(code, 401) {
        Meaning { cause: "the model's server refused Gemini CLI's login with status 401", ..BAD_LOGIN }
    } else if is_status(code, 429) || NO_QUOTA.fits(message) {
        NO_QUOTA
    } else if code == Some(NO_LOGIN) || BAD_LOGIN.fits(message) {
        BAD_LOGIN
    } else if UNREACHABLE.fits(message) {
        UNREACHABLE
    } else {
        ANYTHING_ELSE
    };
    meaning.error(message)
}

/// Gemini's output as one short line, without its colours and the warnings that it starts with.
pub(super) fn summarise_output(stderr: &str) -> String {
    let plain = stderr.replace("\x1b[31m", "").replace("\x1b[0m", "");
    text::excerpt(&plain.lines().skip_while(|line| line.starts_with("Warning:")).collect::<Vec<_>>().join(" "), 300)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::kit::errors::assert_explains;

    #[test]
    fn each_error_has_its_own_cause_and_next_step() {
        let start = |code, stderr| failed_start(Some(code), stderr).unwrap();
        for (error, reason, words) in [
            (start(41, "Warning: dull\nyou must specify a key"), Reason::AuthBlocked, "(you must specify a key)"),
            (start(42, "Error resuming session: Invalid"), Reason::StaleTarget, "no such session"),
            (start(52, "\x1b[31mError in settings\x1b[0m"), Reason::ProviderUnavailable, "(Error in settings)"),
            (start(55, ""), Reason::ProviderRejected, "does not trust"),
            (failed_turn(Some(145), "no"), Reason::AuthBlocked, "401"),
            (failed_turn(Some(401), "no"), Reason::AuthBlocked, "401"),
            (failed_turn(Some(144), "API key not valid."), Reason::AuthBlocked, "/auth"),
            (failed_turn(Some(1), "You have exhausted your daily quota"), Reason::ProviderRejected, "out of quota"),
            (failed_turn(Some(1), "TypeError: fetch failed"), Reason::ProviderUnavailable, "cannot reach"),
            (failed_turn(None, "something\nnew"), Reason::ProviderRejected, "(something new)"),
        ] {
            assert_explains(&error, reason, words);
        }
        assert_eq!(failed_start(Some(1), "a crash"), None);
    }
}
