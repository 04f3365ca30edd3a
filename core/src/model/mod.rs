//! The data model: ids, names, messages, receipts, access, and a message's life cycle.

pub(crate) mod attachment;
mod chat;
pub mod envelope;
mod error;
#[cfg(any(test, feature = "fuzz"))]
pub(crate) mod fuzz;
mod kind;
pub mod life;
mod limits;
mod message;
pub(crate) mod names;
pub(crate) mod notice;
mod reading;
mod receipt;
mod request;
mod seed;
mod settings;
pub mod text;
mod turn;

pub use attachment::{Attachment, Digest, FileName, MOST_LISTED, Received};
pub use chat::{Ability, About, Access, Found, Launcher, Presence, Title, UNNAMED_CHAT};
pub(crate) use chat::{Bounds, LONGEST_OUTPUT};
pub use error::{Error, Result};
pub use kind::{ApprovalStep, Kind, Manner};
pub use life::{Claim, Claimer, Effect, Event, Life, Phase, Record};
pub use limits::Limits;
pub(crate) use message::MAILBOX;
pub use message::{Chain, Destination, Envelope, Identity, Message, Party};
pub use names::{AgentKey, AgentName, MessageId, NodeName, NodeNames};
pub use reading::{Listed, Query, QueryPage, Search, Summary};
pub(crate) use receipt::is_zero;
pub use receipt::{Reason, Receipt, Report, State, Status};
pub use request::{AgentChange, Create, Feature, Request};
pub use seed::{ObjectId, Seed};
pub(crate) use settings::MOST_ALLOWED;
pub use settings::{AllowedCommand, Approvals, Role, Settings};
pub(crate) use turn::MOST_DENIALS;
pub use turn::{Action, Denial, Turn};
