//! How nodes talk: frames, the session over any byte stream, the link, pairing, and the ways to another machine.

mod address;
mod connection;
mod failure;
mod frame;
#[cfg(any(test, feature = "fuzz"))]
pub mod fuzz;
mod join;
mod launcher;
mod link;
mod machine;
mod node_key;
mod pairing;
mod provision;
mod session;
mod ssh;
mod upkeep;
mod visit;
mod wire;

pub use failure::{DialError, Step};
pub use join::{Join, Joined, NotPaired, Way, join};
pub use link::{connect, keep_link};
pub use node_key::{fingerprint, public_key};
pub use provision::{Progress, Provision};
pub use session::accept;
pub use ssh::{Address, Listener, Terminal, trust};
pub use upkeep::{Parted, Upgraded, part, upgrade, verify};
