//! How much a turn that AxiOwl starts may do, and what that means for the messages and chats that come from it.

use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use crate::{
    AgentKey, Create, Destination, Error, MessageId, Node, Party, Reason, Result, Sender,
    message::{Envelope, MAILBOX},
    names,
    os::{self, Process},
};

/// From the least to the most.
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
    pub folder: Option<PathBuf>,
}

/// The process that runs a turn of ours. A `command` program is its owner's own, and has no bounds.
#[derive(Serialize, Deserialize)]
pub(crate) struct HostedTurn {
    #[serde(flatten)]
    pub process: Process,
    #[serde(default)]
    pub bounds: Option<Bounds>,
}

impl Node {
    /// Holds the `HostedTurn`. Taking it away tells the worker that the turn was stopped.
    pub(crate) fn turn_marker(&self, chat: &AgentKey) -> PathBuf {
        self.root.join("runtime/turns").join(chat.as_str())
    }

    pub(crate) fn hosted_turn(&self, chat: &AgentKey) -> Option<HostedTurn> {
        let turn: HostedTurn = serde_json::from_slice(&fs_err::read(self.turn_marker(chat)).ok()?).ok()?;
        turn.process.is_running().then_some(turn)
    }

    /// The hosted turn that this process descends from. Unlike a variable, that is nothing a model can unset.
    pub(crate) fn turn_around_us(&self) -> Option<(AgentKey, HostedTurn)> {
        let chats = os::list(&self.root.join("runtime/turns")).ok().filter(|chats| !chats.is_empty())?;
        let ancestors: Vec<Process> =
            Process::with_id(std::process::id()).into_iter().chain(Process::ancestors()).collect();
        let mut turns =
            chats.iter().filter_map(|chat| chat.parse().ok()).filter_map(|chat| Some((self.hosted_turn(&chat)?, chat)));
        turns.find(|(turn, _)| ancestors.contains(&turn.process)).map(|(turn, chat)| (chat, turn))
    }

    /// A subagent, or an agent that a chat starts in its shell, has the bounds of the turn around it.
    pub(crate) fn bounds_of(&self, chat: &AgentKey) -> Option<Bounds> {
        let around = self.turn_around_us().and_then(|(_, turn)| turn.bounds);
        around.or_else(|| self.hosted_turn(chat)?.bounds)
    }

    fn writer_marker(&self, chat: &AgentKey, writer: &Party) -> PathBuf {
        let node = writer.node.as_ref().map_or("", |node| node.as_str());
        let agent = writer.key.as_ref().map_or_else(|| names::fold(writer.name.as_str()), ToString::to_string);
        self.queue(Destination::Chat(chat.clone())).path("writers").join(AgentKey::of(node, &agent).as_str())
    }

    /// Remembers that an agent has written to a chat, which may from now on write back whatever its access.
    pub(crate) fn note_writer(&self, envelope: &Envelope) -> Result<()> {
        let is_between_agents =
            !envelope.from.is_mailbox() && !envelope.to.is_mailbox() && envelope.notice_of.is_none();
        match &envelope.queue {
            Destination::Chat(chat) if is_between_agents => self.let_write_back(chat, &envelope.from),
            _ => Ok(()),
        }
    }

    pub(crate) fn let_write_back(&self, chat: &AgentKey, to: &Party) -> Result<()> {
        Ok(os::mark(&self.writer_marker(chat, to))?)
    }

    /// A chat that may only read must not get its writing done by another.
    pub(crate) fn check_may_write_to(&self, from: &Sender, to: &Party, reply_to: Option<MessageId>) -> Result<()> {
        if to.is_mailbox() || from.bounds.as_ref().is_none_or(|bounds| bounds.access > Access::Read) {
            return Ok(());
        }
        let parent = reply_to.map(|id| self.stored(id)).transpose()?.flatten();
        let answers = parent.is_some_and(|it| it.envelope.from.is_same(to) && it.envelope.to.is_same(&from.party));
        if answers || from.party.key.as_ref().is_some_and(|chat| self.writer_marker(chat, to).exists()) {
            return Ok(());
        }
        let (from, to) = (from.party.address(&self.name), to.address(&self.name));
        Err(Error::new(Reason::NotAllowed, format!("{from} has read access, and {to} has not written to it"))
            .hint("say in your answer what should be done; a person can give more with `axiowl agent set`"))
    }

    /// Refuses a chat that would have more than its creator may give. `folder` is `None` on another node.
    pub(crate) fn check_may_create(&self, by: &Sender, create: &Create, folder: Option<&Path>) -> Result<()> {
        let refusal = |cause: String, hint: &str| Err(Error::new(Reason::NotAllowed, cause).hint(hint));
        if create.access == Some(Access::Full) && !(by.party.is_person() && folder.is_some()) {
            return Err(only_a_person_gives_full_access());
        }
        let Some(bounds) = by.bounds.as_ref().filter(|_| !create.provider.eq_ignore_ascii_case(MAILBOX)) else {
            return Ok(());
        };
        let creator = by.party.address(&self.name);
        if create.access.is_none_or(|access| access > bounds.access) {
            let cause = format!("{creator} has {} access, and cannot create a chat with more", bounds.access);
            return refusal(cause, "leave out `access`, or ask your user to create it");
        }
        let real = |folder: Option<&Path>| fs_err::canonicalize(folder?).ok();
        match real(folder).zip(real(bounds.folder.as_deref())) {
            Some((asked, own)) if asked.starts_with(&own) => Ok(()),
            _ => refusal(
                format!("{creator} works with nobody watching, and can create chats only in its own folder"),
                "leave out `node` and `cwd`, or ask your user to create it",
            ),
        }
    }
}

pub(crate) fn only_a_person_gives_full_access() -> Error {
    Error::new(Reason::NotAllowed, "only a person gives full access, on the chat's own node")
        .hint("ask for `write`; that person can then run `axiowl agent set NAME --access full`")
}
