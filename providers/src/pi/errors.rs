//! What Pi's error messages mean, and what to do next.

use axiowl_core::{Error, Reason, Result, provider::Undelivered, text};

use super::{setup::ACCESS_FLAG, transcript::Turn};
use crate::kit::errors::{self, Meaning};

const MEANINGS: [Meaning; 2] = [
    Meaning {
        words: &["401", "no api key", "/login"],
        reason: Reason::AuthBlocked,
        cause: "Pi has no login that works",
        hint: "run `/login` in `pi` on that node",
    },
    Meaning {
        words: &[ACCESS_FLAG],
        reason: Reason::IntegrationMissing,
        cause: "Pi does not load AxiOwl's extension",
        hint: "run `axiowl install --provider pi_cli`",
    },
];

pub(super) fn explain(message: &str) -> Error {
    errors::look_up(&MEANINGS, message).unwrap_or_else(|| {
        Error::new(Reason::ProviderRejected, format!("Pi reported an error ({})", text::excerpt(message, 300)))
            .hint("open the chat to see more")
    })
}

/// The result of a turn that is over.
pub(super) fn outcome_of(turn: &Turn) -> Result<()> {
    match turn.last_answer.as_ref().filter(|answer| answer["stopReason"] == "error") {
        _ if turn.has_ended_well() => Ok(()),
        Some(failure) => Err(explain(failure["errorMessage"].as_str().unwrap_or_default())),
        None => Err(errors::interrupted("open the chat to see how far it got")),
    }
}

pub(super) fn busy(cause: &str) -> Undelivered {
    Undelivered::Retry(Error::new(Reason::TargetBusy, cause))
}
