//! One call of a tool: who makes it, and with which arguments.

use std::{cell::Cell, time::Instant};

use axiowl_core::{Error, Handout, MessageId, Node, Reason, Result, Sender, provider::ToolCall};
use serde::{Deserialize, de::DeserializeOwned};
use serde_json::{Map, Value};
use tokio::sync::OwnedMutexGuard;
use tokio_util::sync::CancellationToken;

use super::Client;

pub(super) struct Call<'a> {
    pub node: &'a Node,
    pub client: &'a Client,
    pub meta: &'a Map<String, Value>,
    pub arguments: &'a Map<String, Value>,
    pub began: Instant,
    /// Held by a send until its message is stored.
    pub in_order: Cell<Option<OwnedMutexGuard<()>>>,
    /// Of the call, and of the whole session. After either, nobody reads the result.
    pub cancellations: [CancellationToken; 2],
    /// Keeps the mail in the result until that is written. `false` if the call has been cancelled.
    pub keep: &'a dyn Fn(Vec<Handout>) -> bool,
}

impl Call<'_> {
    pub(super) fn sender(&self) -> Result<Sender> {
        match self.client {
            Client::Chats(provider) => {
                let call = ToolCall { meta: self.meta, arguments: self.arguments };
                self.node
                    .directory()
                    .caller(provider.about(), &provider.identify(&self.node.providers().host(*provider), call)?)
            }
            Client::Mailbox(name) => self.node.directory().mailbox_caller(name),
            Client::Unknown => {
                Err(Error::new(Reason::UnknownSender, "this MCP server was not told whose chats it serves")
                    .hint("run `axiowl install`, or start it as `axiowl mcp-server --provider mailbox --name NAME`"))
            }
        }
    }

    /// A result whose mail was given back must not be seen.
    pub(super) fn result_with(&self, handouts: Vec<Handout>, result: Value) -> Result<Value> {
        (self.keep)(handouts).then_some(result).ok_or_else(|| Error::new(Reason::Cancelled, "the call was cancelled"))
    }

    /// A whole id, or a short one.
    pub(super) fn message_id(&self, written: Option<String>) -> Result<Option<MessageId>> {
        written.map(|id| self.node.store().message_id(&id)).transpose()
    }

    pub(super) fn parse<T: DeserializeOwned>(&self) -> Result<T> {
        // Models often pass an empty string for what they mean to leave out.
        let given = self.arguments.iter().filter(|(name, value)| *name == "body" || !(value.is_null() || *value == ""));
        serde_json::from_value(given.map(|(name, value)| (name.clone(), value.clone())).collect())
            .map_err(|error| Error::invalid(format!("bad arguments: {error}")).hint("follow the tool's input schema"))
    }
}

/// A list, which a model may also give as its only item.
#[derive(Deserialize)]
#[serde(untagged, expecting = "a text, or a list of texts")]
pub(super) enum OneOrMore {
    One(String),
    More(Vec<String>),
}

impl From<OneOrMore> for Vec<String> {
    fn from(given: OneOrMore) -> Self {
        match given {
            OneOrMore::One(item) => vec![item],
            OneOrMore::More(items) => items,
        }
    }
}
