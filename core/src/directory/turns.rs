//! The turns that we host, each known by its process.

use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use super::Directory;
use crate::{
    model::{AgentKey, Bounds, MessageId, Result},
    os::{self, Process},
};

/// The process that runs a turn of ours. A `command` agent's program was chosen by the user, and has no `bounds`.
#[derive(Serialize, Deserialize)]
pub(crate) struct HostedTurn {
    #[serde(flatten)]
    pub process: Process,
    #[serde(default)]
    pub bounds: Option<Bounds>,
    #[serde(default)]
    pub message: Option<MessageId>,
}

impl Directory {
    /// The file that holds a chat's `HostedTurn`. Deleting it tells the worker that the turn was stopped.
    pub(crate) fn turn_marker(&self, chat: &AgentKey) -> PathBuf {
        self.root.join("runtime/turns").join(chat.as_str())
    }

    pub(crate) fn hosted_turn(&self, chat: &AgentKey) -> Option<HostedTurn> {
        let turn: HostedTurn = serde_json::from_slice(&fs_err::read(self.turn_marker(chat)).ok()?).ok()?;
        turn.process.is_running().then_some(turn)
    }

    /// The hosted turn that this process descends from. A model can unset a variable, but cannot change its ancestors.
    pub(crate) fn turn_around_us(&self) -> Option<(AgentKey, HostedTurn)> {
        let turns = Some(self.hosted_turns()).filter(|turns| !turns.is_empty())?;
        let ancestors: Vec<Process> =
            Process::with_id(std::process::id()).into_iter().chain(Process::ancestors()).collect();
        turns.into_iter().find(|(_, turn)| ancestors.contains(&turn.process))
    }

    /// A subagent, or an agent that a chat starts in its shell, has the bounds of the turn around it.
    pub(crate) fn bounds_of(&self, chat: &AgentKey) -> Option<Bounds> {
        let around = self.turn_around_us().and_then(|(_, turn)| turn.bounds);
        around.or_else(|| self.hosted_turn(chat)?.bounds)
    }

    pub(crate) fn hosted_turns(&self) -> Vec<(AgentKey, HostedTurn)> {
        let chats = os::list(&self.root.join("runtime/turns")).unwrap_or_default();
        chats
            .iter()
            .filter_map(|chat| chat.parse().ok())
            .filter_map(|chat| self.hosted_turn(&chat).map(|turn| (chat, turn)))
            .collect()
    }

    pub(crate) fn end_turn(&self, chat: &AgentKey, turn: &HostedTurn) -> Result<()> {
        os::optional(fs_err::remove_file(self.turn_marker(chat)))?;
        turn.process.end_group();
        Ok(())
    }
}
