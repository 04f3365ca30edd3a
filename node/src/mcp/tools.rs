//! The tools as they are described to a model. This text takes up context in every chat, so it is kept short.

use axiowl_core::{
    Error, Node, Result,
    provider::{Ability, CREATE_TOOL, TOKEN_ARGUMENT},
    text,
};
use serde_json::{Map, Value, json};

use super::{Client, agents, call::Call, messages};

pub(super) const SEND: &str = "axiowl_send_message";

pub(super) const INSTRUCTIONS: &str = "AxiOwl messages other AI agents and people by name, on any machine. \
    Mail starts with [AxiOwl message ID from NAME], and its last line says what is expected of you.";

pub(super) struct Tool {
    name: &'static str,
    description: &'static str,
    /// Name, type and description. A `!` after the name makes it required.
    parameters: &'static [(&'static str, Type, &'static str)],
    read_only: bool,
    run: fn(&Call) -> Result<Value>,
}

#[derive(Clone, Copy)]
enum Type {
    Text,
    Texts,
    TextOrTexts,
    Number,
    Flag,
}

use Type::{Flag, Number, Text, TextOrTexts, Texts};

const TOOLS: &[Tool] = &[
    Tool {
        name: SEND,
        description: "Message agents or people, or answer a message. Each request's result comes later as a new message: \
            end your turn, do not poll. Send no thanks.",
        parameters: &[
            ("to", TextOrTexts, "name or name@node; me@NODE is a person. Omit in a reply"),
            ("body!", Text, "The reader cannot see this chat"),
            ("reply_to", Text, "Message id"),
            ("kind", Text, "request, answer, or progress or note, which wake nobody"),
            ("urgent", Flag, "Redirect its running job"),
            ("attach", Texts, "Paths in your folder"),
            ("changes", Flag, "Attach your git diff"),
            ("wait_seconds", Number, "Up to 50; returns the reply"),
        ],
        read_only: false,
        run: messages::send,
    },
    Tool {
        name: "axiowl_list_agents",
        description: "Who can be messaged.",
        parameters: &[("all", Flag, "Old chats too"), ("details", Flag, "")],
        read_only: true,
        run: agents::list,
    },
    Tool { name: "axiowl_whoami", description: "Your address.", parameters: &[], read_only: true, run: agents::whoami },
    Tool {
        name: CREATE_TOOL,
        description: "Start a worker chat. It has no window.",
        parameters: &[
            ("provider!", Text, "Here:"),
            ("name!", Text, ""),
            ("node", Text, ""),
            ("cwd", Text, ""),
            ("model", Text, ""),
            ("access", Text, "read (default) or write"),
            ("allow", Texts, "Commands it may run, e.g. npm test"),
            ("role", Text, ""),
            ("workspace", Flag, "Own copy of your repo; results bring a patch"),
            ("body", Text, "A first message"),
        ],
        read_only: false,
        run: agents::create,
    },
    Tool {
        name: "axiowl_version",
        description: "Version, node and providers.",
        parameters: &[],
        read_only: true,
        run: agents::version,
    },
    Tool {
        name: "axiowl_inbox",
        description: "Your unread messages.",
        parameters: &[("all", Flag, "Read ones too"), ("reply_to", Text, "")],
        read_only: false,
        run: messages::inbox,
    },
    Tool {
        name: "axiowl_message_status",
        description: "A message's receipt.",
        parameters: &[("id!", Text, "")],
        read_only: true,
        run: messages::status,
    },
    Tool {
        name: "axiowl_set_name",
        description: "Set your name.",
        parameters: &[("name!", Text, "")],
        read_only: false,
        run: agents::set_name,
    },
    Tool {
        name: "axiowl_manage_agent",
        description: "For an agent that you created.",
        parameters: &[("agent!", Text, ""), ("action!", Text, "show, stop or remove")],
        read_only: false,
        run: agents::manage,
    },
];

pub(super) fn find(name: &str) -> Option<&'static Tool> {
    TOOLS.iter().find(|tool| tool.name == name)
}

impl Tool {
    /// Runs the tool. An unknown argument is an error, because it may be a misspelt restriction that must not be
    /// ignored.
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

impl Type {
    fn schema(self) -> Value {
        match self {
            Text => json!({"type": "string"}),
            Texts => json!({"type": "array", "items": Text.schema()}),
            TextOrTexts => json!({"anyOf": [Text.schema(), Texts.schema()]}),
            Number => json!({"type": "number"}),
            Flag => json!({"type": "boolean"}),
        }
    }
}

/// The providers that can create a chat on this node.
fn creators(node: &Node) -> String {
    let able = node.providers().all().filter(|it| it.can(Ability::Create) && it.about().launcher.is_some());
    let found: Vec<_> = able.filter(|it| it.locate(&node.providers().host(*it)).is_ok()).map(|it| it.id()).collect();
    if found.is_empty() { "mailbox".into() } else { text::excerpt(&found.join(", "), 160) }
}

/// The answer to `tools/list`.
pub(super) fn catalogue(node: &Node) -> Value {
    let property = |&(name, kind, description): &(&str, Type, &str)| {
        let mut schema = kind.schema();
        match (name, description) {
            (_, "") => {}
            ("provider!", _) => schema["description"] = format!("{description} {}", creators(node)).into(),
            _ => schema["description"] = description.into(),
        }
        (name.trim_end_matches('!').to_owned(), schema)
    };
    let entry = |tool: &Tool| {
        let properties: Map<String, Value> = tool.parameters.iter().map(property).collect();
        let mut schema = json!({"type": "object", "properties": properties});
        let required: Vec<&str> = tool.parameters.iter().filter_map(|(name, ..)| name.strip_suffix('!')).collect();
        if !required.is_empty() {
            schema["required"] = required.into();
        }
        // Some hosts ask their user about a tool only if it says that it may do harm.
        let needs_approval = tool.name == CREATE_TOOL;
        json!({
            "name": tool.name,
            "description": tool.description,
            "inputSchema": schema,
            "annotations": {"readOnlyHint": tool.read_only, "destructiveHint": needs_approval, "openWorldHint": false},
        })
    };
    TOOLS.iter().map(entry).collect()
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
