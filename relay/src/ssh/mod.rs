//! SSH, in process: where a destination leads, its host key, logging in, and running the relay there.
//!
//! The modules form layers. `dial` makes a connection out of `stream`, `handshake` and `login`. These share the state
//! in `dialler` and the types in `client`, which rest on `config`, `host_keys` and `keyring`.

mod algorithms;
mod client;
mod config;
mod dial;
mod dialler;
mod exec;
#[cfg(any(test, feature = "fuzz"))]
pub(crate) mod fuzz;
mod handshake;
mod host_keys;
mod keyring;
mod listen;
mod login;
mod program;
mod runtime;
mod secrets;
mod stream;
mod terminal;

use axiowl_core::{Node, NodeRow, Result};
pub(crate) use dialler::Dialler;
pub use listen::{Listener, trust};
pub(crate) use login::Keys;
pub(crate) use program::batch_arguments;
pub use terminal::Terminal;

pub use crate::address::Address;

/// Deletes a peer's secrets from the keyring, and its pinned host key unless another peer is on the same machine.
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
