//! What AxiOwl's words mean: ids, names, messages, receipts, access, and a message's life cycle.

mod chat;
pub mod envelope;
mod error;
pub mod life;
mod limits;
mod message;
pub(crate) mod names;
pub(crate) mod notice;
mod receipt;
mod request;
pub mod text;

pub use chat::{Ability, About, Access, Found, Launcher, Presence, Title, UNNAMED_CHAT};
pub(crate) use chat::{Bounds, LONGEST_OUTPUT};
pub use error::{Error, Result};
pub use life::{Claim, Claimer, Effect, Event, Life, Phase, Record};
pub use limits::Limits;
pub(crate) use message::MAILBOX;
pub use message::{Chain, Destination, Envelope, Identity, Message, Party};
pub use names::{AgentKey, AgentName, MessageId, NodeName};
pub(crate) use receipt::is_zero;
pub use receipt::{Reason, Receipt, Report, State, Status};
pub use request::{ACCESS_FEATURE, Create, Request};
