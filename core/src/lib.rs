//! AxiOwl's names, registries, spool and delivery pipeline.
//!
//! Every operation is a method of [`Node`]. The command line, the MCP server and the relay all call the same ones.
//! Nothing here prints, reads the process's environment, or needs an async runtime.

mod accept;
mod access;
mod agents;
mod ask;
mod cancel;
mod capture;
mod chats;
mod config;
mod create;
mod delivery;
mod discovery;
pub mod envelope;
mod environment;
mod error;
mod evidence;
#[cfg(any(test, feature = "fuzz"))]
pub mod fuzz;
mod guard;
mod history;
mod mailbox;
mod message;
mod names;
mod node;
pub mod os;
mod overview;
pub mod peer;
pub mod provider;
mod receipt;
mod registry;
mod resolve;
mod retry;
mod root;
mod send;
mod sender;
mod shell;
mod spool;
pub mod text;
pub mod time;
mod trace;

pub use agents::{Agent, AgentChange, NewAgent};
pub use ask::{Answer, Asker, Outcome, Question};
pub use chats::Look;
pub use config::{Limits, edit_toml};
pub use create::Create;
pub use discovery::Discovered;
pub use environment::Environment;
pub use error::{Error, Result};
pub use history::{Changes, Listed, MessageFilter};
pub use mailbox::InboxFilter;
pub use message::{Identity, Message, Party};
pub use names::{AgentKey, AgentName, MessageId, NodeName};
pub use node::Node;
pub use overview::{LinkState, NodeSummary, Overview, QueueSummary};
pub use receipt::{Reason, Receipt, State, Status};
pub use registry::NodeRow;
pub use send::{Draft, Sent};
pub use sender::{Author, Sender};
pub use spool::Destination;
pub use trace::{Event, Trace};
