//! The `Provider` trait: what the pipeline asks of a provider. Whatever a provider cannot do is an explicit
//! `unsupported` error.

mod all;
mod handover;
mod hook;
mod host;
mod integration;
mod profiles;

use std::{ops::ControlFlow, path::PathBuf};

use jiff::Timestamp;
use serde_json::{Map, Value};

use crate::{
    directory::AgentRow,
    model::{AgentName, Error, MessageId, Reason, Result},
    os::Signs,
};

pub use all::Providers;
pub use handover::{Delivery, Undelivered, Urgent};
pub(crate) use handover::{Progress, Stage};
pub use hook::Hook;
pub use host::Host;
pub use integration::{CommandStep, Step};
pub use profiles::steps_for;

pub use crate::model::{
    Ability, About, Access, Action, AllowedCommand, Approvals, Found, Launcher, Presence, Title, UNNAMED_CHAT,
};

/// A chat as its registry row has it.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Chat {
    pub session_id: String,
    pub name: AgentName,
    pub cwd: Option<PathBuf>,
    /// The model that `create` was asked for. It must be used on every resume.
    pub model: Option<String>,
    /// What a turn that we start may do. `None` follows the vendor's configuration, up to `write`.
    pub access: Option<Access>,
    /// The first words of the commands that such a turn may run in addition. It is empty for `read`.
    pub allow: Vec<AllowedCommand>,
    /// With `Ask`, `Delivery::may` waits for a person.
    pub approvals: Approvals,
    /// Whether `create` made the chat and discovery has not seen it yet. The vendor may then first hear of it with this
    /// message.
    pub unstarted: bool,
    /// During a delivery, our folder with the files that the chat has been sent, if any. A turn that we host must be
    /// able to read it.
    pub received: Option<PathBuf>,
}

impl AgentRow {
    pub(crate) fn chat(&self) -> Chat {
        Chat {
            session_id: self.provider_session_id.clone(),
            name: self.display_name.clone(),
            cwd: self.cwd.clone(),
            model: self.model.clone(),
            access: self.turn_access(),
            allow: self.allowed(),
            approvals: self.approvals.unwrap_or_default(),
            unstarted: self.unstarted,
            received: None,
        }
    }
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
        /// Whether the prompt entered a turn that another prompt had begun.
        joined: bool,
    },
    Answer(String),
    /// A call of a tool: its name and its main argument, in any form that a person can read.
    Tool(String),
}

/// What has become of a message that an earlier worker gave to a chat.
#[derive(Debug, PartialEq)]
pub enum Fate {
    /// Its turn runs, or is still to come.
    Open,
    Ended(Result<()>),
    /// It is not in the history, and the process that had it has ended.
    Unread,
    /// The provider cannot tell. It is then judged by the chat's presence and record.
    Unknown,
}

/// Is given the items of a chat's record, newest first, and breaks when it has enough.
pub type Reader<'a> = &'a mut dyn FnMut(Said) -> ControlFlow<()>;

/// The argument in which a hook may vouch for the caller of a tool.
pub const TOKEN_ARGUMENT: &str = "_axiowl_token";

/// The tool that a window must ask its user about, since it can make a chat with more power than its own.
pub const CREATE_TOOL: &str = "axiowl_create_agent";
/// The tools that `install` approves in advance, because nobody may be there to approve a reply.
pub const APPROVED_TOOLS: [&str; 8] = [
    "axiowl_send_message",
    "axiowl_list_agents",
    "axiowl_whoami",
    "axiowl_version",
    "axiowl_inbox",
    "axiowl_message_status",
    "axiowl_set_name",
    "axiowl_manage_agent",
];

/// What an MCP client sent beside a tool's own arguments.
#[derive(Clone, Copy, Debug)]
pub struct ToolCall<'a> {
    pub meta: &'a Map<String, Value>,
    pub arguments: &'a Map<String, Value>,
}

/// One thing that `doctor` looked at: what it saw, or the fault with its fix.
#[derive(Debug)]
pub struct Check {
    pub what: &'static str,
    pub outcome: Result<String>,
}

pub const NOT_VERIFIED: &str = "not verified on the real program";

pub trait Provider: Sync {
    fn about(&self) -> &'static About;

    fn id(&self) -> &'static str {
        self.about().id
    }

    fn can(&self, ability: Ability) -> bool {
        self.about().can(ability)
    }

    /// The provider that serves the `acp` entry of `config.toml` with this id. Only one provider in a build implements
    /// this.
    fn for_entry(&self, _id: &str) -> Option<&'static dyn Provider> {
        None
    }

    /// A warning for users, if the provider has not been fully tested against the vendor's real program.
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

    /// Whether the chat's id or folder may have changed since its row was written. A delivery runs `discover` only if
    /// so. This is asked for every delivery, so it must not read the other chats.
    fn has_moved(&self, _host: &Host, _chat: &Chat) -> Result<bool> {
        Ok(false)
    }

    /// Where it shows that the chat has been written to, opened or closed, or has begun or ended a turn. Waiting mail is
    /// tried again, and a turn is looked at again, at each such sign.
    fn signs(&self, _host: &Host, _chat: &Chat) -> Signs {
        Signs::default()
    }

    /// What `discover` would say of this one chat, without reading the others. `None` if nothing has it open. It is not
    /// asked while we host a turn there.
    fn presence(&self, _host: &Host, _chat: &Chat) -> Option<Presence> {
        None
    }

    /// A folder of the vendor's that the chat reads with no approval, for a vendor that asks about files outside the
    /// project. The chat's attachments go there.
    fn readable_folder(&self, _host: &Host, _chat: &Chat) -> Option<PathBuf> {
        None
    }

    /// Whether a message starts a turn, which ends with the chat's last words. That is not so for a plain program,
    /// which may reply at any time.
    fn has_turns(&self) -> bool {
        true
    }

    /// Refuses a command for `--allow` unless the vendor's rules can allow just the commands that begin with these
    /// words.
    fn check_allowed(&self, _host: &Host, command: &AllowedCommand) -> Result<()> {
        Err(Error::new(Reason::Unsupported, format!("the provider {} cannot allow `{command}` by itself", self.id()))
            .hint("leave it out, or use another provider; docs/providers/README.md says which can"))
    }

    /// Whether a turn that it hosts calls `Delivery::may`, and waits, for what the chat's access does not cover.
    fn asks(&self) -> bool {
        false
    }

    /// Whether a turn that it hosts calls `Delivery::take_urgent`. If not, an urgent message stops that turn.
    fn steers(&self) -> bool {
        false
    }

    /// Ends the chat's turn if a message of ours began it in a process of the vendor's. Says whether it did.
    fn stop(&self, _host: &Host, _chat: &Chat) -> Result<bool> {
        Ok(false)
    }

    /// Hands one message to one chat, reporting each step to `delivery`, and returns when the turn has ended or can no
    /// longer be seen.
    fn deliver(&self, host: &Host, delivery: &Delivery) -> Result<(), Undelivered>;

    /// Whether the chat's own record or queue shows the message. `false` is no proof that it never arrived.
    fn confirm(&self, _host: &Host, _chat: &Chat, _id: MessageId) -> Result<bool> {
        Err(self.unsupported("look a message up"))
    }

    /// What has become of a message that the chat was given at `since`, by a worker that has ended.
    fn fate(&self, _host: &Host, _chat: &Chat, _id: MessageId, _since: Timestamp) -> Result<Fate> {
        Ok(Fate::Unknown)
    }

    /// Resumes following a message that an earlier worker put into the vendor's queue, and returns as `deliver` would.
    /// `None` for a vendor whose queue does not outlive its chat's process.
    fn follow(&self, _host: &Host, _delivery: &Delivery) -> Option<Result<(), Undelivered>> {
        None
    }

    /// Passes the chat's record to `reader`, newest item first.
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

    /// The session in whose shell this process runs, if any. `Host::shell_variable` reads that shell's variables.
    /// Returns `UNNAMED_CHAT` if the shell belongs to a chat but does not show which.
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
