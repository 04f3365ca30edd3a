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
    /// The lock that keeps sends in order. A send holds it until its message is stored.
    pub in_order: Cell<Option<OwnedMutexGuard<()>>>,
    /// The cancellation of this call, and that of the whole session. After either, nobody reads the result.
    pub cancellations: [CancellationToken; 2],
    /// Holds the claims on the result's mail until the result is written. Returns `false` if the call has been
    /// cancelled.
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

    /// Returns a result that contains mail. If the call was cancelled, that mail is unread again and will be delivered
    /// later, so an error is returned in its place.
    pub(super) fn result_with(&self, handouts: Vec<Handout>, result: Value) -> Result<Value> {
        (self.keep)(handouts).then_some(result).ok_or_else(|| Error::new(Reason::Cancelled, "the call was cancelled"))
    }

    /// Resolves a message id that was given whole or in its short form.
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

/// A list of texts. A model may also give a single text without the list around it.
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
