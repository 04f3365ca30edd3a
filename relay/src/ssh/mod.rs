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

/// Deletes a peer's secrets from the keyring, and its pinned host key unless the way to another peer needs that.
pub(crate) fn forget_host(node: &Node, row: &NodeRow) -> Result<()> {
    let dialler = Dialler::new(node, None);
    let key_names = |row: &NodeRow| {
        let route = Address::of(row).and_then(|address| dialler.route(&address)).unwrap_or_default();
        Vec::from_iter(route.iter().map(config::Host::key_name))
    };
    if let Some(pinned) = key_names(row).first() {
        let rows = node.directory().node_rows()?;
        if !rows.iter().any(|other| other.node_id != row.node_id && key_names(other).contains(pinned)) {
            host_keys::pin(node, pinned, None)?;
        }
    }
    keyring::forget(node, &row.node_id)
}
