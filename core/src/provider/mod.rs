//! What the pipeline asks of a provider. What one cannot do is an explicit `unsupported`.

mod hook;
mod host;
mod integration;

use std::{ops::ControlFlow, path::PathBuf};

pub use hook::Hook;
pub use host::Host;
pub use integration::{CommandStep, Launcher, Step};
use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use crate::{AgentName, Error, MessageId, Reason, Result};
pub use crate::{
    access::Access,
    delivery::{Delivery, Undelivered},
};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Presence {
    Idle,
    Busy,
    /// For its user to approve or answer something.
    Waiting,
    #[serde(other)]
    Closed,
}

/// A chat that a provider's own records prove to exist.
#[derive(Clone, Debug, PartialEq)]
pub struct Found {
    pub session_id: String,
    pub title: Option<Title>,
    pub cwd: Option<PathBuf>,
    pub presence: Presence,
    pub updated_at: Option<Timestamp>,
    /// The ids that this chat had before `/clear` or `/new`, newest first. Its name, grants and mail follow it.
    pub earlier_ids: Vec<String>,
}

/// What a vendor calls a chat.
#[derive(Clone, Debug, PartialEq)]
pub enum Title {
    /// Its user gave it this name, in the vendor's own program.
    Chosen(String),
    /// Made from a prompt, or perhaps so. Only the person who owns the chat sees it.
    Private(String),
}

/// A chat as its registry row has it.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Chat {
    pub session_id: String,
    pub name: AgentName,
    pub cwd: Option<PathBuf>,
    /// What `create` was asked for, which must hold on every resume.
    pub model: Option<String>,
    /// What a turn that we start may do. `None` follows the vendor's configuration, up to `write`.
    pub access: Option<Access>,
    /// `create` made it, and discovery has not seen it yet: the vendor may first hear of it with this message.
    pub unstarted: bool,
}

#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct NewChat {
    pub name: AgentName,
    pub cwd: PathBuf,
    pub model: Option<String>,
    pub access: Option<Access>,
}

/// One item of a chat's record.
#[derive(Debug, PartialEq)]
pub enum Said {
    /// What its user typed, or a message of ours. Never what the vendor adds under the user's role.
    Prompt {
        text: String,
        at: Option<Timestamp>,
        /// It entered a turn that another prompt had begun.
        joined: bool,
    },
    Answer(String),
}

/// Takes a chat's record, newest first, until it has enough.
pub type Reader<'a> = &'a mut dyn FnMut(Said) -> ControlFlow<()>;

/// The argument in which a hook may vouch for the caller of a tool.
pub const TOKEN_ARGUMENT: &str = "_axiowl_token";

/// The tool that a window must ask its user about, since it can make a chat with more power than its own.
pub const CREATE_TOOL: &str = "axiowl_create_agent";
/// The tools that `install` approves in advance, because nobody may be there to approve a reply.
pub const APPROVED_TOOLS: [&str; 7] = [
    "axiowl_send_message",
    "axiowl_list_agents",
    "axiowl_whoami",
    "axiowl_version",
    "axiowl_inbox",
    "axiowl_message_status",
    "axiowl_set_name",
];

/// What an MCP client sent beside a tool's own arguments.
#[derive(Clone, Copy, Debug)]
pub struct ToolCall<'a> {
    pub meta: &'a Map<String, Value>,
    pub arguments: &'a Map<String, Value>,
}

/// The fixed facts about a provider.
#[derive(Debug)]
pub struct About {
    pub id: &'static str,
    pub title: &'static str,
    /// Starts its chats' handles, and is its name in `mcp-server --host`.
    pub short: &'static str,
    /// The vendor's program, if it has one.
    pub launcher: Option<Launcher>,
    /// Which of `discover`, `create` and `install` it can do, and `follow` if its chats can change their ids. Discovery
    /// then runs before each delivery.
    pub abilities: &'static [&'static str],
    /// Variables that tie a process to one of its sessions. They are never handed on to another agent.
    pub session_variables: &'static [&'static str],
}

/// One thing that `doctor` looked at: what it saw, or the fault with its fix.
#[derive(Debug)]
pub struct Check {
    pub what: &'static str,
    pub outcome: Result<String>,
}

pub const UNNAMED_CHAT: &str = "";

pub const NOT_VERIFIED: &str = "not verified on the real program";

pub trait Provider: Sync {
    fn about(&self) -> &'static About;

    fn id(&self) -> &'static str {
        self.about().id
    }

    fn can(&self, ability: &str) -> bool {
        self.about().abilities.contains(&ability)
    }

    /// What users should know of how far it has been tested, if that is less than on the vendor's own program.
    fn caveat(&self) -> Option<&'static str> {
        None
    }

    /// Where it is on this machine: its program or, for an application that has none on the PATH, its folder.
    fn locate(&self, host: &Host) -> Result<PathBuf> {
        host.locate()
    }

    fn unsupported(&self, what: &str) -> Error {
        Error::new(Reason::Unsupported, format!("the provider {} cannot {what}", self.id()))
            .hint("`axiowl list providers` shows what each can do")
    }

    /// Every chat that can be messaged. It changes nothing of the vendor's. An error leaves the registry as it is.
    fn discover(&self, _host: &Host) -> Result<Vec<Found>> {
        Err(self.unsupported("discover chats"))
    }

    /// Hands one message to one chat, reporting each step to `delivery`, and returns when the turn has ended or can no
    /// longer be seen.
    fn deliver(&self, host: &Host, delivery: &Delivery) -> Result<(), Undelivered>;

    /// Whether the chat's own record or queue shows the message. `false` is no proof that it never arrived.
    fn confirm(&self, _host: &Host, _chat: &Chat, _id: MessageId) -> Result<bool> {
        Err(self.unsupported("look a message up"))
    }

    fn read_back(&self, _host: &Host, _chat: &Chat, _reader: Reader) -> Result<()> {
        Err(self.unsupported("read a chat"))
    }

    /// Makes a chat that can be messaged at once, and returns its session id.
    fn create(&self, _host: &Host, _chat: &NewChat) -> Result<String> {
        Err(self.unsupported("create chats"))
    }

    /// Checks and normalises the session id that a user gives to `agent add`.
    fn adopt(&self, _host: &Host, _name: &AgentName, session_id: Option<&str>) -> Result<String> {
        session_id.map(Into::into).ok_or_else(|| {
            Error::invalid(format!("a {} agent needs a session id", self.id()))
                .hint("pass --session ID; `axiowl list agents --all --json` shows the ids")
        })
    }

    /// The session that makes an MCP call, from data that the provider owns and the model cannot write.
    fn identify(&self, _host: &Host, _call: ToolCall) -> Result<String> {
        Err(self.unsupported("identify MCP callers"))
    }

    /// The arguments that the vendor itself adds to a model's call of any tool.
    fn added_arguments(&self) -> &'static [&'static str] {
        &[]
    }

    /// The session whose shell this process runs in, if any. `Host::shell_variable` gives what that shell has.
    /// A shell that shows only that it is some chat's gives `UNNAMED_CHAT`.
    fn shell_session(&self, _host: &Host) -> Option<String> {
        None
    }

    /// Runs as `axiowl hook PROVIDER EVENT`. What it returns is printed as JSON. It must be quick when it has nothing to do.
    fn hook(&self, _host: &Host, _hook: &Hook) -> Result<Option<Value>> {
        Err(self.unsupported("answer hooks"))
    }

    /// Runs when one of its chats starts our MCP server.
    fn mcp_started(&self, _host: &Host) {}

    /// The version, login and integration, as the vendor's program itself reports them.
    fn checkup(&self, _host: &Host) -> Vec<Check> {
        vec![]
    }

    /// The file of the vendor's, if there is one, that lets a window use `CREATE_TOOL` without asking its user.
    fn approves_creating(&self, _host: &Host) -> Option<PathBuf> {
        None
    }

    /// What `install` must put in place.
    fn integration(&self, _host: &Host) -> Result<Vec<Step>> {
        Err(self.unsupported("be installed, and needs no set-up"))
    }
}
