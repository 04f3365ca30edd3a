//! Everything that passes between nodes, apart from how it travels. The relay calls these methods, one for each frame.

mod calls;
mod directory;
mod grants;
mod nodes;
mod outbox;
mod receive;

pub use crate::guard::Chain;
pub use calls::{ACCESS_FEATURE, Answer, Request};
pub use directory::{Directory, Listing};
pub use grants::{Caller, GrantChange, Writer};
pub use outbox::{Idle, Outbox};
pub use receive::{Addressee, Parcel, Report};
