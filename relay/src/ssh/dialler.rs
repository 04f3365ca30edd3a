//! What the logins of one command share: the terminal, and the host keys and secrets that the user has given.

use std::time::Duration;

use axiowl_core::{Node, Result};

use super::{keyring, terminal::Terminal};

pub(crate) struct Dialler<'a> {
    pub node: &'a Node,
    /// `None` when there is nobody to ask, as in a worker.
    pub(super) terminal: Option<&'a dyn Terminal>,
    /// The fingerprints that the user gave with `--host-key`.
    pub host_keys: Vec<String>,
    /// The passwords and passphrases that have worked, so that one command asks for each only once.
    pub(super) secrets: Vec<Secret>,
    /// The banners that the user has been shown.
    pub(super) banners: Vec<String>,
}

/// A passphrase or password that worked.
#[derive(Clone)]
pub(super) struct Secret {
    /// What the secret is for, such as `password of dev@gpu`. It is also the name of its keyring entry.
    pub label: String,
    pub value: String,
    /// Whether a login of this dialler has needed it.
    pub used: bool,
}

impl<'a> Dialler<'a> {
    pub(crate) fn new(node: &'a Node, terminal: Option<&'a dyn Terminal>) -> Self {
        Self { node, terminal, host_keys: vec![], secrets: vec![], banners: vec![] }
    }

    /// Carries on with `node`, which is this node reopened after a change of its configuration.
    pub(crate) fn for_node(self, node: &'a Node) -> Self {
        Self { node, ..self }
    }

    /// The timeout for each step of a dial.
    pub(super) fn patience(&self) -> Duration {
        self.node.limits().connect
    }

    /// A secret that was typed earlier in this command, or else is kept in the OS keyring.
    pub(super) fn recall(&self, label: &str) -> Result<Option<String>> {
        match self.secrets.iter().find(|secret| secret.label == label) {
            Some(secret) => Ok(Some(secret.value.clone())),
            None => keyring::recall(self.node, label),
        }
    }

    /// Remembers a secret that has worked, for the rest of this command.
    pub(super) fn remember(&mut self, label: &str, value: String) {
        self.secrets.retain(|secret| secret.label != label);
        self.secrets.push(Secret { label: label.into(), value, used: true });
    }
}
