//! Why another node could not be reached, and at which step.

use std::fmt;

use axiowl_core::{Error, NodeRow, text::shell_word};
use serde::Serialize;

use crate::{address::Address, wire::unreachable};

/// The steps of joining a node, in order. Dialling a known peer goes through only some of them.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Step {
    NameLookup,
    Tcp,
    HostKey,
    Login,
    Command,
    Install,
    Binary,
    Protocol,
    /// The node there is not the one that we joined.
    Identity,
    Pairing,
}

impl fmt::Display for Step {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::NameLookup => "name lookup",
            Self::Tcp => "TCP",
            Self::HostKey => "host key",
            Self::Login => "login",
            Self::Command => "command",
            Self::Install => "install",
            Self::Binary => "binary",
            Self::Protocol => "protocol",
            Self::Identity => "identity",
            Self::Pairing => "pairing",
        })
    }
}

impl Step {
    /// A function for `map_err` that marks an error as having happened at this step.
    pub(crate) fn failed(self) -> impl Fn(Error) -> DialError {
        move |error| DialError::new(self, error)
    }
}

#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct DialError {
    pub step: Step,
    pub error: Error,
    /// There was no key to offer, as when the agent is gone, so nothing was refused.
    pub(crate) had_no_key: bool,
    /// The host key is changed or revoked, so no other client may be tried.
    pub(crate) is_distrusted: bool,
}

impl DialError {
    pub(crate) fn new(step: Step, error: Error) -> Self {
        Self { step, error, had_no_key: false, is_distrusted: false }
    }

    pub(crate) fn at(step: Step, detail: impl Into<String>, hint: impl Into<String>) -> Self {
        Self::new(step, unreachable(detail).hint(hint))
    }

    /// Whether the failure must not be retried automatically. Servers lock out an address that keeps failing to log in.
    pub(crate) fn is_refusal(&self) -> bool {
        matches!(self.step, Step::HostKey | Step::Login | Step::Identity) && !self.had_no_key
    }

    /// Replaces a placeholder in the hint, such as `DESTINATION`, with what the user would type.
    pub(crate) fn fill(mut self, placeholder: &str, typed: &str) -> Self {
        self.error.hint = self.error.hint.map(|hint| hint.replace(&format!(" {placeholder}"), &format!(" {typed}")));
        self
    }

    /// Replaces the placeholders in the hint with this peer's name and destination.
    pub(crate) fn about(self, row: &NodeRow) -> Self {
        let destination = match (&row.command, Address::of(row)) {
            (Some(command), _) => format!("--command {} --name {}", shell_word(command), row.name()),
            (None, Ok(address)) => shell_word(&address.to_string()),
            (None, Err(_)) => "DESTINATION".into(),
        };
        self.fill("NODE", row.name().as_str()).fill("DESTINATION", &destination)
    }

    /// An error that names the step. `what` is what failed, such as `joining gpu`.
    pub(crate) fn naming_step(self, what: &str) -> Error {
        let Error { reason, detail, hint, .. } = self.error;
        let hint = hint.unwrap_or_else(|| "mend that, then run the same command again".into());
        Error::new(reason, format!("{what} failed at the {} step: {detail}", self.step)).hint(hint)
    }
}

impl From<DialError> for Error {
    fn from(failure: DialError) -> Self {
        failure.error
    }
}
