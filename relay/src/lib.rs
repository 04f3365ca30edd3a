//! How nodes talk: frames, the session over any byte stream, the link, pairing, and SSH.

mod frame;
#[cfg(any(test, feature = "fuzz"))]
pub mod fuzz;
mod join;
mod link;
mod node_key;
mod pairing;
mod provision;
mod session;
mod ssh;
mod visit;
mod wire;

pub use join::{Join, Joined, NotPaired, Parted, Unattended, join, part, verify};
pub use link::{connect, keep_link};
pub use node_key::{fingerprint, public_key};
pub use provision::{Progress, Provision};
pub use session::accept;
pub use ssh::{DialError, Listener, Step, Terminal, trust};
