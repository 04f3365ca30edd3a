//! Turning a vendor's words into a cause and a next step, and the errors that read alike for every vendor.

use axiowl_core::{Error, Reason, provider::Undelivered, text};

pub(crate) const PICK_ANOTHER: &str = "pick another from `axiowl list agents`, or make one with `axiowl create`";

/// One row of a vendor's table of known errors.
pub(crate) struct Meaning {
    /// The error is recognised by any one of these phrases, which must be in lower case.
    pub words: &'static [&'static str],
    pub reason: Reason,
    pub cause: &'static str,
    pub hint: &'static str,
}

impl Meaning {
    pub(crate) fn fits(&self, message: &str) -> bool {
        let lower = message.to_lowercase();
        self.words.iter().any(|words| lower.contains(words))
    }

    /// The error, with the vendor's own words quoted after its cause.
    pub(crate) fn error(&self, evidence: &str) -> Error {
        Error::new(self.reason, format!("{} ({})", self.cause, text::excerpt(evidence, 300))).hint(self.hint)
    }
}

/// The error of the first meaning that fits.
pub(crate) fn look_up(meanings: &[Meaning], message: &str) -> Option<Error> {
    meanings.iter().find(|meaning| meaning.fits(message)).map(|meaning| meaning.error(message))
}

/// The chat cannot take the message now, and it will be tried again.
pub(crate) fn busy(cause: &str) -> Undelivered {
    Undelivered::Retry(Error::new(Reason::TargetBusy, cause))
}

/// Nothing can wake the chat, so the message is held for its next turn.
pub(crate) fn held(cause: &str, hint: &str) -> Undelivered {
    Undelivered::Hold(Error::new(Reason::AwaitingNextTurn, cause).hint(hint))
}

pub(crate) fn interrupted(hint: impl Into<String>) -> Error {
    Error::new(Reason::Interrupted, "the turn was interrupted before it finished").hint(hint)
}

#[cfg(test)]
#[track_caller]
pub(crate) fn assert_explains(error: &Error, reason: Reason, words: &str) {
    assert!(error.reason == reason && error.hint.is_some() && error.to_string().contains(words), "{error:?}");
}
