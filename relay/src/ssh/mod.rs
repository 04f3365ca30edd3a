//! SSH, in process: where a destination leads, its host key, logging in, and running the relay there.

mod algorithms;
mod config;
mod dial;
mod exec;
#[cfg(any(test, feature = "fuzz"))]
pub(crate) mod fuzz;
mod host_keys;
mod keyring;
mod listen;
mod login;
mod program;
mod secrets;
mod stream;

use axiowl_core::{Node, NodeRow, Result};
pub use config::Address;
pub(crate) use dial::Dialler;
pub use listen::{Listener, trust};
pub(crate) use login::Keys;
pub(crate) use program::batch_arguments;

use crate::failure::{DialError, Step};

/// The person who runs a foreground command.
pub trait Terminal {
    fn tell(&self, line: &str);
    /// `None` if they gave no answer.
    fn ask(&self, prompt: &str, echo: bool) -> Option<String>;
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
