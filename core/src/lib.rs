//! AxiOwl's names, registries, store and delivery pipeline.
//!
//! The modules are layers, and each uses only those before it: `os`, `model`, `store`, `directory`, `provider`, `mail`,
//! `delivery`, `peer`, `views`. [`Node`] wires them together. Nothing here prints or needs an async runtime.

mod delivery;
mod directory;
#[cfg(any(test, feature = "fuzz"))]
pub mod fuzz;
mod mail;
pub mod model;
mod node;
pub mod os;
pub mod peer;
#[cfg(test)]
mod properties;
pub mod provider;
mod store;
mod views;

pub use delivery::{ChatDetails, Chats, CurrentRequest, WaitingWindow, Workers};
pub use directory::{Agent, Author, Criteria, Directory, Discovered, NewAgent, NodeRow, Sender};
pub use mail::{Answer, Approval, Asker, Draft, Handout, InboxFilter, Mail, Outcome, Page, Question, Sent};
pub use model::{
    AgentChange, AgentKey, AgentName, AllowedCommand, Approvals, Create, Denial, Destination, Error, Identity, Kind,
    Limits, Listed, MOST_LISTED, Message, MessageId, NodeName, ObjectId, Party, Query, Reason, Receipt, Received,
    Result, Role, Search, Settings, State, Status, Summary, Turn, envelope, text,
};
pub use node::Node;
pub use os::{Environment, time};
pub use store::{Store, edit_toml};
pub use views::{
    Attention, ChangeCursor, LinkState, MessageFilter, Milestone, NOTIFIER_TIMEOUT, NodeSummary, Notification,
    Overview, QueueSummary, Trace, Views,
};
