//! The tools. Every chat pays for their text, so it is short.

use std::{
    cell::Cell,
    time::{Duration, Instant},
};

use axiowl_core::{
    AgentName, Asker, Author, Create, Draft, Error, Handout, InboxFilter, MessageId, Node, NodeName, Outcome, Reason,
    Result, Sender,
    provider::{Access, CREATE_TOOL, TOKEN_ARGUMENT, ToolCall},
    text,
};
use serde::{Deserialize, Serialize, de::DeserializeOwned};
use serde_json::{Map, Value, json};
use tokio::sync::OwnedMutexGuard;
use tokio_util::sync::CancellationToken;

use super::Client;
use crate::{VERSION, commands::create::create};

pub(super) const SEND: &str = "axiowl_send_message";

pub(super) const INSTRUCTIONS: &str = "AxiOwl messages other AI agents and people by name, in any tool, on any machine. \
    Incoming mail starts with [AxiOwl message ID from NAME]. Answer it with axiowl_send_message and reply_to; \
    text that you only write in this chat never reaches its sender.";

/// Most hosts give a tool 60 seconds, and tell the server nothing when they stop listening.
const LONGEST_WAIT: Duration = Duration::from_secs(50);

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
    pub keep: &'a dyn Fn(Handout) -> bool,
}

pub(super) struct Tool {
    name: &'static str,
    description: &'static str,
    /// Name, JSON type and description. A `!` after the name makes it required.
    parameters: &'static [(&'static str, &'static str, &'static str)],
    read_only: bool,
    run: fn(&Call) -> Result<Value>,
}

const TOOLS: &[Tool] = &[
    Tool {
        name: SEND,
        description: "Send a message to another agent or a person, or answer an AxiOwl message. Returns a receipt, not the \
            answer: that comes later as a new message, so do not poll. Do not send thanks or acknowledgements.",
        parameters: &[
            ("to", "string", "name or name@node; leave out when replying"),
            ("body!", "string", "The text. The reader cannot see this chat."),
            ("reply_to", "string", "Id of the message that this answers"),
            ("wait_seconds", "number", "Wait this long, at most 50, and return the reply here"),
        ],
        read_only: false,
        run: send_message,
    },
    Tool {
        name: "axiowl_list_agents",
        description: "List the agents that can be messaged.",
        parameters: &[("all", "boolean", "Include old chats")],
        read_only: true,
        run: list_agents,
    },
    Tool { name: "axiowl_whoami", description: "Your own address.", parameters: &[], read_only: true, run: whoami },
    Tool {
        name: CREATE_TOOL,
        description: "Start a new agent chat.",
        parameters: &[
            ("provider!", "string", "As in axiowl_version"),
            ("name!", "string", ""),
            ("node", "string", "Default: this one"),
            ("cwd", "string", "Its folder"),
            ("model", "string", ""),
            ("access", "string", "read (default) or write"),
            ("body", "string", "A first message"),
        ],
        read_only: false,
        run: create_agent,
    },
    Tool {
        name: "axiowl_version",
        description: "AxiOwl's version, node and providers.",
        parameters: &[],
        read_only: true,
        run: version,
    },
    Tool {
        name: "axiowl_inbox",
        description: "Read your unread messages.",
        parameters: &[("all", "boolean", "Include earlier ones"), ("reply_to", "string", "Only replies to this id")],
        read_only: false,
        run: inbox,
    },
    Tool {
        name: "axiowl_message_status",
        description: "The receipt of one of your messages.",
        parameters: &[("id!", "string", "")],
        read_only: true,
        run: message_status,
    },
    Tool {
        name: "axiowl_set_name",
        description: "Set the name by which others reach you.",
        parameters: &[("name!", "string", "")],
        read_only: false,
        run: set_name,
    },
];

pub(super) fn find(name: &str) -> Option<&'static Tool> {
    TOOLS.iter().find(|tool| tool.name == name)
}

impl Tool {
    /// An argument that was dropped could be the one that asks for less, so one that we do not know is an error.
    pub(super) fn call(&self, call: &Call) -> Result<Value> {
        let known: Vec<&str> = self.parameters.iter().map(|(name, ..)| name.trim_end_matches('!')).collect();
        let added = if let Client::Chats(provider) = call.client { provider.added_arguments() } else { &[] };
        let is_known = |name: &str| known.contains(&name) || added.contains(&name) || name == TOKEN_ARGUMENT;
        if let Some(unknown) = call.arguments.keys().find(|name| !is_known(name)) {
            let takes = if known.is_empty() { "none".into() } else { known.join(", ") };
            return Err(Error::invalid(format!("{} has no argument `{}`", self.name, text::excerpt(unknown, 60)))
                .hint(format!("it takes {takes}")));
        }
        (self.run)(call)
    }
}

pub(super) fn catalogue() -> Value {
    let entry = |tool: &Tool| {
        let property = |&(name, kind, description): &(&str, &str, &str)| {
            let schema = if description.is_empty() {
                json!({"type": kind})
            } else {
                json!({"type": kind, "description": description})
            };
            (name.trim_end_matches('!').to_owned(), schema)
        };
        let properties: Map<String, Value> = tool.parameters.iter().map(property).collect();
        let required: Vec<&str> = tool.parameters.iter().filter_map(|(name, ..)| name.strip_suffix('!')).collect();
        // Some hosts ask their user about a tool only if it says that it may do harm.
        let needs_approval = tool.name == CREATE_TOOL;
        json!({
            "name": tool.name,
            "description": tool.description,
            "inputSchema": {"type": "object", "properties": properties, "required": required},
            "annotations": {"readOnlyHint": tool.read_only, "destructiveHint": needs_approval, "openWorldHint": false},
        })
    };
    TOOLS.iter().map(entry).collect()
}

impl Call<'_> {
    fn sender(&self) -> Result<Sender> {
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
    fn result_with(&self, handout: Handout, result: Value) -> Result<Value> {
        (self.keep)(handout).then_some(result).ok_or_else(|| Error::new(Reason::Cancelled, "the call was cancelled"))
    }

    fn parse<T: DeserializeOwned>(&self) -> Result<T> {
        // Models often pass an empty string for what they mean to leave out.
        let given = self.arguments.iter().filter(|(name, value)| *name == "body" || !(value.is_null() || *value == ""));
        serde_json::from_value(given.map(|(name, value)| (name.clone(), value.clone())).collect())
            .map_err(|error| Error::invalid(format!("bad arguments: {error}")).hint("follow the tool's input schema"))
    }
}

fn value(result: impl Serialize) -> Result<Value> {
    Ok(serde_json::to_value(result)?)
}

fn send_message(call: &Call) -> Result<Value> {
    #[derive(Deserialize)]
    struct Arguments {
        to: Option<String>,
        body: String,
        reply_to: Option<MessageId>,
        wait_seconds: Option<f64>,
    }
    let (from, Arguments { to, body, reply_to, wait_seconds }) = (Author::Known(call.sender()?), call.parse()?);
    let draft = Draft { id: None, from, to, body, reply_to, ttl: None, will_wait: false };
    let Some(seconds) = wait_seconds.filter(|seconds| *seconds > 0.0) else {
        return value(call.node.mail().send(draft)?.receipt);
    };
    let wait = Duration::try_from_secs_f64(seconds).unwrap_or(LONGEST_WAIT);
    let question = call.node.mail().ask(draft, wait.min(LONGEST_WAIT.saturating_sub(call.began.elapsed())))?;
    call.in_order.take();
    let (answer, handout) = question.wait(call.node.mail(), call)?;
    let hint = match answer.outcome {
        Outcome::Replied | Outcome::Undelivered => None,
        Outcome::Captured => {
            Some("Its turn ended with no reply. `captured` is what it said last, in its own chat.".into())
        }
        Outcome::OtherMessage => Some(
            "It sent you another message, and may be waiting for you. Read it with axiowl_inbox, or end your turn."
                .into(),
        ),
        Outcome::Timeout => {
            Some(format!("Do not send it again. A reply to {} will come as a new message.", answer.receipt.id))
        }
    };
    let mut result = value(answer)?;
    result
        .as_object_mut()
        .into_iter()
        .zip(hint)
        .for_each(|(result, hint): (_, String)| drop(result.insert("hint".into(), hint.into())));
    call.result_with(handout, result)
}

impl Asker for Call<'_> {
    fn still_waits(&self) -> bool {
        !self.cancellations.iter().any(CancellationToken::is_cancelled)
    }
}

#[derive(Deserialize)]
struct Scope {
    #[serde(default)]
    all: bool,
    reply_to: Option<MessageId>,
}

fn list_agents(call: &Call) -> Result<Value> {
    call.sender()?;
    call.node.directory().discover(None);
    Ok(json!({"agents": call.node.directory().agents(call.parse::<Scope>()?.all)?}))
}

fn whoami(call: &Call) -> Result<Value> {
    value(call.node.directory().whoami(&call.sender()?)?)
}

fn create_agent(call: &Call) -> Result<Value> {
    #[derive(Deserialize)]
    struct Arguments {
        provider: String,
        name: AgentName,
        node: Option<NodeName>,
        cwd: Option<String>,
        model: Option<String>,
        access: Option<Access>,
        body: Option<String>,
    }
    let (sender, Arguments { provider, name, node, mut cwd, model, access, body }) = (call.sender()?, call.parse()?);
    if let Some(own) =
        call.node.directory().whoami(&sender)?.cwd.filter(|_| node.as_ref().is_none_or(|node| node == call.node.name()))
    {
        cwd = Some(own.join(cwd.unwrap_or_default()).display().to_string());
    }
    let chat = Create { provider, name, cwd, model, access, by_agent: true };
    value(create(call.node, node.as_ref(), chat, Author::Known(sender), body.filter(|body| !body.is_empty()))?)
}

fn version(call: &Call) -> Result<Value> {
    let providers: Vec<_> = call.node.providers().all().map(|provider| provider.id()).collect();
    Ok(json!({"version": VERSION, "node": call.node.name(), "providers": providers}))
}

fn inbox(call: &Call) -> Result<Value> {
    let (owner, Scope { all, reply_to }) = (call.sender()?, call.parse()?);
    let page = call.node.mail().inbox_page(&owner, InboxFilter { all, reply_to, ..InboxFilter::default() })?;
    call.result_with(page.handout, json!({"messages": page.messages, "more": page.more}))
}

fn message_status(call: &Call) -> Result<Value> {
    #[derive(Deserialize)]
    struct Arguments {
        id: MessageId,
    }
    value(call.node.views().own_receipt(&call.sender()?, call.parse::<Arguments>()?.id)?)
}

fn set_name(call: &Call) -> Result<Value> {
    #[derive(Deserialize)]
    struct Arguments {
        name: AgentName,
    }
    value(call.node.directory().set_own_name(&call.sender()?, call.parse::<Arguments>()?.name)?)
}

#[cfg(test)]
mod tests {
    use axiowl_core::provider::APPROVED_TOOLS;

    use super::*;

    #[test]
    fn install_approves_every_tool_but_creating() {
        let others: Vec<_> = TOOLS.iter().map(|tool| tool.name).filter(|name| *name != CREATE_TOOL).collect();
        assert_eq!(others, APPROVED_TOOLS);
    }
}
