//! Questions to a peer that want an answer now. They go over the link that is there, whoever holds it: the asker
//! leaves a file for the holder of the peer's outbox, and waits for one in return.

use std::{path::PathBuf, time::Duration};

use serde::{Deserialize, Serialize};

use super::{Caller, Directory, Listing, Outbox};
use crate::{
    AgentKey, Create, Destination, Error, Look, MessageId, Node, NodeName, NodeRow, Reason, Result,
    access::{Access, only_a_person_gives_full_access},
    create::Creator,
    discovery::in_parallel,
    os::{self, Signal},
    registry::AgentRow,
    time,
};

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(tag = "type", rename_all = "snake_case")]
#[non_exhaustive]
pub enum Request {
    /// Look for chats, then send the directory. With `beyond`, a hub first asks the nodes that the caller may reach.
    Discover {
        #[serde(default)]
        beyond: bool,
    },
    Create(Create),
    Show {
        key: AgentKey,
    },
    Stop {
        key: AgentKey,
    },
}

impl Request {
    /// The frame types that are requests.
    pub const TYPES: [&str; 4] = ["discover", "create", "show", "stop"];

    /// The feature without which a peer would do less than this asks, and what it would then leave out.
    pub fn needs(&self) -> Option<(&'static str, &'static str)> {
        match self {
            Self::Create(create) if create.by_agent || create.access.is_some() => {
                Some((ACCESS_FEATURE, "keep a chat within its access"))
            }
            _ => None,
        }
    }
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct Answer {
    #[serde(skip_serializing_if = "Option::is_none")]
    pub agent: Option<Listing>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub look: Option<Look>,
    /// These travel as frames of their own, just before the answer.
    #[serde(skip)]
    pub directories: Vec<Directory>,
}

/// In a `hello`: the speaker enforces `access`, and knows a model's names from a person's.
pub const ACCESS_FEATURE: &str = "access";

fn caller_topic(id: MessageId) -> String {
    format!("call-{id}")
}

impl Node {
    fn call_folder(&self, peer: &NodeName) -> PathBuf {
        self.root.join("runtime/calls").join(peer.as_str())
    }

    fn answer_path(&self, id: MessageId) -> PathBuf {
        self.root.join("runtime/answers").join(id.to_string())
    }

    pub(crate) fn call(&self, peer: &NodeRow, request: Request, patience: Duration) -> Result<Answer> {
        let (id, name, deadline) = (MessageId::fresh(), &peer.node_id, time::deadline(patience));
        if let Some(hub) = &peer.via {
            return Err(Error::new(
                Reason::NotAllowed,
                format!("{name} is behind the hub {hub}, which passes on only messages"),
            )
            .hint("join it directly with `axiowl node add`"));
        }
        if !peer.may_be_dialled() && !self.is_connected(name) {
            return Err(self.why_not_dialled(peer));
        }
        let bell = self.root.bells().listen(&caller_topic(id))?;
        let question = self.call_folder(name).join(id.to_string());
        os::overwrite(&question, &serde_json::to_vec(&request)?)?;
        self.wake(&Destination::Peer(name.clone()));
        loop {
            if let Some(answer) = os::optional(fs_err::read(self.answer_path(id)))? {
                fs_err::remove_file(self.answer_path(id))?;
                return serde_json::from_slice(&answer)?;
            }
            if time::left(deadline).is_zero() {
                let asked =
                    if fs_err::remove_file(&question).is_ok() { "could not be reached" } else { "did not answer" };
                return Err(Error::new(
                    Reason::NodeUnreachable,
                    format!("{name} {asked} within {}", time::span(patience)),
                )
                .hint(format!("`axiowl node verify {name}` names the step that fails")));
            }
            bell.wait(time::left(deadline));
        }
    }

    /// Why mail for a peer that we may not dial has to wait.
    pub fn why_not_dialled(&self, peer: &NodeRow) -> Error {
        let name = &peer.node_id;
        match (&peer.last_error, self.enabled_peer(name)) {
            (_, Err(disabled)) => disabled,
            (Some(refusal), _) if peer.blocked => Error::new(Reason::NodeUnreachable, refusal.clone())
                .hint(format!("AxiOwl will not dial again until `axiowl node verify {name}` succeeds")),
            _ => Error::new(
                Reason::NodeUnreachable,
                format!("{name} is not connected, and {} cannot dial it", self.name),
            )
            .hint(format!("mail leaves at its next call; `axiowl inbox` on {name} makes one")),
        }
    }

    pub(super) fn has_calls(&self, peer: &NodeName) -> bool {
        os::list(&self.call_folder(peer)).is_ok_and(|names| names.iter().any(|name| name.parse::<MessageId>().is_ok()))
    }

    /// Hands an answer to the process that waits for it, if it still does.
    pub fn finish_call(&self, id: MessageId, answer: &Result<Answer>) -> Result<()> {
        os::overwrite(&self.answer_path(id), &serde_json::to_vec(answer)?)?;
        if !self.root.bells().ring(&caller_topic(id), Signal::Wake) {
            os::optional(fs_err::remove_file(self.answer_path(id)))?;
        }
        Ok(())
    }

    /// Does what a peer asks, if its grants allow.
    pub fn answer(&self, caller: &Caller, request: &Request) -> Result<Answer> {
        let grants = self.grants(caller, None)?;
        let granted = |key: &AgentKey| {
            let rows = self.agent_rows()?.into_iter().filter(|row| grants.cover(row)).chain([AgentRow::me(None)]);
            rows.into_iter().find(|row| row.key() == *key).ok_or_else(|| {
                Error::new(Reason::NotAllowed, format!("{} may see no such agent on {}", caller.peer, self.name))
                    .hint(format!("`axiowl discover --node {}` brings the list up to date", self.name))
            })
        };
        match request {
            Request::Discover { beyond } => {
                let forward = grants.row.forward.iter().filter(|_| *beyond).filter_map(|node| self.peer(node).ok());
                in_parallel(forward, |node| self.discover_peer(&node, self.limits().discovery / 2));
                self.discover(None);
                Ok(Answer { directories: self.directories(caller)?, ..Answer::default() })
            }
            _ if !grants.may_create() => Err(Error::new(
                Reason::NotAllowed,
                format!("{} may not create agents on {}, or show or stop them", caller.peer, self.name),
            )
            .hint(format!("run `axiowl node allow {} --create` on {}", caller.peer, self.name))),
            Request::Show { key } => {
                self.discover(None);
                let row = granted(key)?;
                Ok(Answer {
                    agent: Some(self.listing(&row, &grants)),
                    look: Some(self.look(&row)),
                    ..Answer::default()
                })
            }
            Request::Stop { key } => self.stop_turn(&granted(key)?).map(|()| Answer::default()),
            Request::Create(create) if create.access == Some(Access::Full) => Err(only_a_person_gives_full_access()),
            Request::Create(create) => {
                let access = create.access.or(create.by_agent.then_some(Access::Read));
                let row =
                    self.create_here(&Create { access, ..create.clone() }, &Creator::Peer(&grants.row.node_id))?;
                Ok(Answer { agent: Some(self.listing(&row, &grants)), ..Answer::default() })
            }
        }
    }
}

impl Outbox {
    /// The questions whose askers still wait. Each is handed out once.
    pub fn take_calls(&self) -> Result<Vec<(MessageId, Request)>> {
        let (node, folder) = (&self.node, self.node.call_folder(&self.peer));
        let mut calls = vec![];
        for id in os::list(&folder)?.iter().filter_map(|name| name.parse::<MessageId>().ok()) {
            let path = folder.join(id.to_string());
            let question = os::optional(fs_err::read(&path))?.unwrap_or_default();
            if fs_err::remove_file(path).is_ok() && node.root.bells().ring(&caller_topic(id), Signal::Probe) {
                calls.extend(serde_json::from_slice(&question).ok().map(|request| (id, request)));
            }
        }
        Ok(calls)
    }
}
