//! Answering a peer's requests to discover, show, create, change or stop agents, or to read mail.

use super::Peers;
use crate::{
    delivery::{Chats, Creator, PeerAnswer},
    directory::{AgentRow, Caller, Grants, Namer, in_parallel},
    mail::{Mail, only_a_person_gives_full_access},
    model::{Access, AgentChange, AgentKey, Create, Error, Query, QueryPage, Reason, Request, Result, names},
    store::Mark,
};

impl Peers<'_> {
    /// Does what a peer asks, if its grants allow. `read` answers a query about this node's mail.
    pub fn answer(
        &self,
        caller: &Caller,
        request: &Request,
        read: impl Fn(&Query) -> Result<QueryPage>,
    ) -> Result<PeerAnswer> {
        let grants = self.0.directory.grants(caller, None)?;
        let granted = |key| self.granted_agent(caller, &grants, key);
        match request {
            Request::Discover { beyond, name } => {
                let Mail { directory, store, root, .. } = self.0;
                let wanted = name.as_ref().map(|name| names::fold(name.as_str()));
                store.write(|tx| match wanted {
                    Some(name) => tx.set_mark(Mark::Wanted, caller.peer.as_str(), &name, ()),
                    None => Ok(()),
                })?;
                let forward =
                    grants.row.forward.iter().filter(|_| *beyond).filter_map(|node| directory.peer(node).ok());
                in_parallel(forward, |node| directory.discover_peer(&node, name.clone(), root.limits().discovery / 2));
                directory.discover(None);
                Ok(PeerAnswer::default())
            }
            _ if !grants.may_create() => Err(Error::new(
                Reason::NotAllowed,
                format!("{} may not create agents on {}, manage them or read its mail", caller.peer, self.0.root.name),
            )
            .hint(format!("run `axiowl node allow {} --create` on {}", caller.peer, self.0.root.name))),
            Request::Show { key } => {
                self.0.directory.discover(None);
                let row = granted(key)?;
                Ok(PeerAnswer {
                    agent: Some(self.0.directory.listing(&row, &grants)),
                    look: Some(Chats(self.0).look(&row)),
                    ..PeerAnswer::default()
                })
            }
            Request::Read { query } => Ok(PeerAnswer { sheet: Some(read(query)?), ..PeerAnswer::default() }),
            Request::Commits { project } => {
                Ok(PeerAnswer { commits: Chats(self.0).commits_from(&caller.peer, project), ..PeerAnswer::default() })
            }
            Request::Stop { key } => Chats(self.0).stop_turn(&granted(key)?).map(|()| PeerAnswer::default()),
            Request::Change { key, change, by_agent } => {
                let row = granted(key)?;
                check_change(caller, &row, change, *by_agent)?;
                Chats(self.0).change_here(&row, change, if *by_agent { Namer::Model } else { Namer::Person })?;
                let changed = self.0.directory.local_row(&row.party(|_| false))?;
                Ok(PeerAnswer {
                    agent: changed.map(|row| self.0.directory.listing(&row, &grants)),
                    ..PeerAnswer::default()
                })
            }
            Request::Create(create) if create.access == Some(Access::Full) => Err(only_a_person_gives_full_access()),
            Request::Create(create) => {
                let access = create.access.or(create.by_agent.then_some(Access::Read));
                let workspace = create.seed.as_ref().map(|seed| Chats(self.0).workspace_from(&caller.peer, seed));
                let row = Chats(self.0).create_here(
                    &Create { access, ..create.clone() },
                    &Creator::Peer(&grants.row.node_id),
                    workspace.transpose()?,
                )?;
                Ok(PeerAnswer { agent: Some(self.0.directory.listing(&row, &grants)), ..PeerAnswer::default() })
            }
        }
    }

    /// The agent with this key, if it is `me` or the peer's grants cover it.
    fn granted_agent(&self, caller: &Caller, grants: &Grants, key: &AgentKey) -> Result<AgentRow> {
        let covered = self.0.directory.agent_rows()?.into_iter().filter(|row| grants.cover(row));
        covered.chain([AgentRow::me(None)]).find(|row| row.key() == *key).ok_or_else(|| {
            Error::new(Reason::NotAllowed, format!("{} may see no such agent on {}", caller.peer, self.0.root.name))
                .hint(format!("`axiowl discover --node {}` brings the list up to date", self.0.root.name))
        })
    }
}

/// Refuses a change that a peer may not make. A peer cannot give an agent more than it could give a new chat, and the
/// peer's agents can change only the agents that were created from that peer.
fn check_change(caller: &Caller, row: &AgentRow, change: &AgentChange, by_agent: bool) -> Result<()> {
    let refusal =
        |cause: &str| Err(Error::new(Reason::NotAllowed, cause).hint("a person can do it on the agent's own node"));
    match change {
        AgentChange::Set(settings) if settings.access == Some(Access::Full) => Err(only_a_person_gives_full_access()),
        AgentChange::Set(_) if by_agent => refusal("only a person changes an agent's settings"),
        _ if by_agent && row.created_from.as_ref() != Some(&caller.peer) => {
            refusal("an agent can change only what its node has created")
        }
        AgentChange::Set(_) | AgentChange::Rename(_) | AgentChange::Remove => Ok(()),
        _ => refusal("another node can only set, rename or remove an agent"),
    }
}
