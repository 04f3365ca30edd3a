//! SSH, in process: where a destination leads, its host key, logging in, and running the relay there.

mod config;
mod dial;
mod exec;
#[cfg(any(test, feature = "fuzz"))]
pub(crate) mod fuzz;
mod host_keys;
mod keyring;
mod listen;
mod login;
mod secrets;

use std::fmt;

use axiowl_core::{Error, Node, NodeRow, Result};
pub(crate) use config::Address;
pub(crate) use dial::{Dialler, Login};
pub(crate) use exec::{Connection, Exit};
pub use listen::{Listener, trust};
pub(crate) use login::Keys;
use serde::Serialize;

use crate::{node_key, wire::unreachable};

/// The person who runs a foreground command.
pub trait Terminal {
    fn tell(&self, line: &str);
    /// `None` if they gave no answer.
    fn ask(&self, prompt: &str, echo: bool) -> Option<String>;
}

/// The steps of a dial, in order.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Step {
    NameLookup,
    Tcp,
    HostKey,
    Login,
    Binary,
    Protocol,
}

impl fmt::Display for Step {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::NameLookup => "name lookup",
            Self::Tcp => "TCP",
            Self::HostKey => "host key",
            Self::Login => "login",
            Self::Binary => "binary",
            Self::Protocol => "protocol",
        })
    }
}

#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct DialError {
    pub step: Step,
    pub error: Error,
    /// There was no key to offer, as when the agent is gone, so nothing was refused.
    empty_handed: bool,
}

impl DialError {
    pub(crate) fn new(step: Step, error: Error) -> Self {
        Self { step, error, empty_handed: false }
    }

    pub(crate) fn at(step: Step, detail: impl Into<String>, hint: impl Into<String>) -> Self {
        Self::new(step, unreachable(detail).hint(hint))
    }

    /// Servers lock out an address that keeps failing these steps, the user's own `ssh` included.
    pub(crate) fn is_refusal(&self) -> bool {
        matches!(self.step, Step::HostKey | Step::Login) && !self.empty_handed
    }

    /// Puts what the user would type in the place of a word of the hint.
    pub(crate) fn fill(mut self, placeholder: &str, value: &str) -> Self {
        let value = format!(" {}", axiowl_core::text::shell_word(value));
        self.error.hint = self.error.hint.map(|hint| hint.replace(&format!(" {placeholder}"), &value));
        self
    }
}

impl From<DialError> for Error {
    fn from(failure: DialError) -> Self {
        failure.error
    }
}

impl Dialler<'_> {
    /// Logs in to a peer as its row says, and starts the relay there.
    pub(crate) fn dial(&mut self, row: &NodeRow, visit: bool) -> Result<Connection, DialError> {
        let address = Address::of(row).map_err(|error| DialError::new(Step::NameLookup, error))?;
        let keys = match &row.key_path {
            Some(path) if path.as_os_str() == node_key::KEY_FILE => Keys::Only(node_key::key_path(self.node)),
            first => Keys::Users { first: first.clone(), then_ours: false },
        };
        let connection =
            self.login(&address, &keys).and_then(|login| login.relay(self.node, row.program.as_deref(), visit));
        connection
            .map_err(|failure| failure.fill("DESTINATION", &address.to_string()).fill("NODE", row.node_id.as_str()))
    }
}

/// Drops what we keep about a peer's machine, unless another peer is on it too.
pub(crate) fn forget_host(node: &Node, row: &NodeRow) -> Result<()> {
    let shared = node
        .directory()
        .node_rows()?
        .iter()
        .any(|other| other.node_id != row.node_id && (&other.host, other.port) == (&row.host, row.port));
    match Address::of(row).and_then(|address| config::resolve(node, &address)) {
        Ok(host) if !shared => host_keys::pin(node, &host.key_name(), None)?,
        _ => {}
    }
    keyring::forget(node, &row.node_id)
}
