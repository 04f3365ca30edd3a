//! Chats, their access, and the fixed facts about their providers.

use std::path::PathBuf;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::AllowedCommand;

/// What a chat may do in a turn that AxiOwl starts. The variants are ordered from the least access to the most.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Access {
    /// Read and answer.
    Read,
    /// Also edit its folder, and run commands in the vendor's sandbox or by the user's own rule for each.
    Write,
    /// The vendor's unrestricted mode.
    Full,
}

/// What a chat may do for as long as we host its turn.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Bounds {
    pub access: Access,
    #[serde(default)]
    pub allow: Vec<AllowedCommand>,
    pub folder: Option<PathBuf>,
}

/// How many bytes of a chat's output are passed on.
pub(crate) const LONGEST_OUTPUT: usize = 64 << 10;

/// Used in place of a session id when a shell shows that it belongs to a chat, but not to which one.
pub const UNNAMED_CHAT: &str = "";

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Presence {
    Idle,
    Busy,
    /// The chat waits for its user to approve or answer something.
    Waiting,
    #[serde(other)]
    Closed,
}

/// A chat that a provider's own records prove to exist.
#[derive(Clone, Debug, PartialEq, Hash)]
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
#[derive(Clone, Debug, PartialEq, Hash)]
pub enum Title {
    /// Its user gave it this name, in the vendor's own program.
    Chosen(String),
    /// The title was, or may have been, made from a prompt. So only the person who owns the chat sees it.
    Private(String),
}

/// What a provider can do beside delivering.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Ability {
    Discover,
    Create,
    Install,
    /// A chat's name follows it to a new id.
    Follow,
}

/// The fixed facts about a provider.
#[derive(Debug)]
pub struct About {
    pub id: &'static str,
    pub title: &'static str,
    /// The prefix of this provider's chat handles, and its name in `mcp-server --host`.
    pub short: &'static str,
    /// The vendor's program, if it has one.
    pub launcher: Option<Launcher>,
    pub abilities: &'static [Ability],
    /// Variables that tie a process to one of its sessions. They are never handed on to another agent.
    pub session_variables: &'static [&'static str],
}

impl About {
    pub fn can(&self, ability: Ability) -> bool {
        self.abilities.contains(&ability)
    }
}

/// How a vendor's program is started.
#[derive(Debug)]
pub struct Launcher {
    pub program: &'static str,
    /// The vendor's usual folder under the home. An installer that cannot run AxiOwl yet detects the vendor by it.
    pub folder: &'static str,
    /// What comes between the program and a session id, in the command that opens that chat.
    pub resume: Option<&'static str>,
    /// Variables that move the vendor's files. `install` records them, because a worker under sshd would lack them.
    pub location_variables: &'static [&'static str],
}
