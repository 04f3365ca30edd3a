//! What `agy`'s errors mean, and what to do next. `agy` has no error codes, so errors are recognised by their text.

use std::{fmt::Display, path::Path};

use axiowl_core::{Error, Reason, text};

use crate::kit::errors::{Meaning, look_up};

const PICK_ANOTHER: &str = "pick another from `axiowl list agents`";

const KNOWN: &[Meaning] = &[
    Meaning {
        words: &["flag provided but not defined", "flags provided but not defined", "unknown flag"],
        reason: Reason::ProviderUnavailable,
        cause: "this Antigravity CLI is too old",
        hint: "run `agy update`; AxiOwl needs 1.1.15 or later",
    },
    Meaning {
        words: &["authentication required", "authentication failed", "unauthenticated", "not logged in", "sign in"],
        reason: Reason::AuthBlocked,
        cause: "Antigravity CLI has no login that works",
        hint: "run `agy` on that node and sign in",
    },
    Meaning {
        words: &["invalid model selection"],
        reason: Reason::ProviderRejected,
        cause: "Antigravity CLI does not offer that model",
        hint: "create the chat with a --model from `agy models`",
    },
    Meaning {
        words: &["resource_exhausted", "quota"],
        reason: Reason::ProviderRejected,
        cause: "Antigravity CLI is out of quota",
        hint: "`agy -p /usage` shows the limits; send again when they reset",
    },
    Meaning {
        words: &["no such host", "connection refused", "network is unreachable", "i/o timeout"],
        reason: Reason::ProviderUnavailable,
        cause: "Antigravity CLI cannot reach its model",
        hint: "check that node's network and proxy with `agy -p hello`, then send again",
    },
];

const ANYTHING_ELSE: Meaning = Meaning {
    words: &[],
    reason: Reason::ProviderRejected,
    cause: "Antigravity CLI reported an error",
    hint: "`agy -p hello` in the chat's folder shows whether it works",
};

pub(super) fn known(message: &str) -> Option<Error> {
    look_up(KNOWN, message)
}

pub(super) fn failed(message: &str) -> Error {
    known(message).unwrap_or_else(|| ANYTHING_ELSE.error(message))
}

pub(super) fn denied(tool: &str) -> Error {
    let cause = format!("the turn ended at {}, which nobody was there to approve", text::excerpt(tool, 60));
    Error::new(Reason::ProviderRejected, cause)
        .hint("open the chat as `axiowl agent show` says, or allow it with `/permissions` in `agy`")
}

pub(super) fn no_such_chat(title: &str) -> Error {
    Error::new(Reason::StaleTarget, format!("{title} has no such chat")).hint(PICK_ANOTHER)
}

pub(super) fn other_chat(id: &str) -> Error {
    let id = text::excerpt(id, 60);
    let cause = format!("Antigravity CLI could not load the chat and began another, {id}, which may hold the message");
    Error::new(Reason::StaleTarget, cause).hint(PICK_ANOTHER)
}

pub(super) fn unknown_layout(path: &Path, cause: impl Display) -> Error {
    Error::new(Reason::ProviderUnavailable, format!("{} is not in a form that AxiOwl knows: {cause}", path.display()))
        .hint("try again; if it still says so, update AxiOwl")
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::kit::errors::assert_explains;

    #[test]
    fn each_error_has_its_own_cause_and_next_step() {
        for (message, reason, words) in [
            ("flag provided but not defined: -input-format", Reason::ProviderUnavailable, "agy update"),
            ("Error: authentication required", Reason::AuthBlocked, "sign in"),
            ("ERROR UNAUTHENTICATED (code 401)", Reason::AuthBlocked, "401"),
            ("invalid model selection (--model \"x\")", Reason::ProviderRejected, "agy models"),
            ("RESOURCE_EXHAUSTED (code 429)", Reason::ProviderRejected, "out of quota"),
            ("dial tcp: lookup x: no such host", Reason::ProviderUnavailable, "cannot reach"),
            ("something\nnew", Reason::ProviderRejected, "(something new)"),
        ] {
            let error = failed(message);
            assert_explains(&error, reason, words);
        }
        assert_eq!(known("a crash"), None);
    }
}
