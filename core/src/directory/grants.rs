//! What a peer may see and do here. Grants are read again for every frame, so a change holds on open links.

use std::{collections::HashMap, time::Duration};

use jiff::Timestamp;
use serde::Serialize;
use wildmatch::WildMatch;

use super::{AgentRow, Directory, Namer, NodeRow};
use crate::{
    model::{AgentKey, Destination, Envelope, Error, Kind, NodeName, Party, Reason, Result, names, text},
    os::time,
    store::{Mark, Tx},
};

/// How long a peer may write to an agent after that agent last wrote to it.
const WRITE_BACK_PERIOD: Duration = time::DAY;

/// An agent to which a peer may write because it has written to that peer.
#[derive(Debug, Serialize)]
#[non_exhaustive]
pub struct Writer {
    pub agent: String,
    pub until: Timestamp,
}

/// The other end of a session.
#[derive(Clone, Debug)]
pub struct Caller {
    pub peer: NodeName,
    /// It logged in with the account's own credentials, and so could do anything here anyway.
    pub is_owner: bool,
}

pub(crate) struct Grants {
    pub row: NodeRow,
    is_owner: bool,
    patterns: Vec<WildMatch>,
    /// The agents that have written to it, by key, each with the time when that right lapses.
    writers: HashMap<String, Timestamp>,
    /// From the key of each of its agents that one of ours has created, to the key of that creator.
    leads: HashMap<String, (AgentKey, Timestamp)>,
}

impl Grants {
    pub(crate) fn cover_everything(&self) -> bool {
        self.is_owner || self.row.allow.iter().any(|pattern| pattern == "*")
    }

    /// Whether every agent of the peer may write to this one.
    pub(crate) fn cover(&self, agent: &AgentRow) -> bool {
        let has_written = || self.writers.contains_key(agent.key().as_str());
        let is_its_own = self.row.allow_create && agent.created_from.as_ref() == Some(&self.row.node_id);
        agent.is_local() && (self.cover_everything() || is_its_own || matches(&self.patterns, agent) || has_written())
    }

    /// Whether one of the peer's agents may write to this one.
    pub(crate) fn let_write(&self, from: &Party, agent: &AgentRow) -> bool {
        let lead = from.key.as_ref().and_then(|worker| self.leads.get(worker.as_str()));
        self.cover(agent) || lead.is_some_and(|(lead, _)| agent.is_local() && *lead == agent.key())
    }

    /// Whether the agent is listed to the peer, because some agent there may write to it.
    pub(crate) fn show(&self, agent: &AgentRow) -> bool {
        self.cover(agent) || self.leads.values().any(|(lead, _)| agent.is_local() && *lead == agent.key())
    }

    /// Titles are private to the chats' owner, so they go only to a node that joined this one with the owner's own access.
    pub(crate) fn show_titles(&self) -> bool {
        self.is_owner || (self.cover_everything() && !self.row.has_address() && self.row.via.is_none())
    }

    pub(crate) fn may_create(&self) -> bool {
        self.is_owner || self.row.allow_create
    }
}

fn compile(patterns: &[String]) -> Vec<WildMatch> {
    patterns.iter().map(|pattern| WildMatch::new(&names::fold(pattern))).collect()
}

/// Only a person's names and handles count, or a model could name itself into a grant.
fn matches(patterns: &[WildMatch], agent: &AgentRow) -> bool {
    agent.names_from(Namer::Person).any(|name| patterns.iter().any(|it| it.matches(&names::fold(name.as_str()))))
}

/// Grants to add, or with `revoke` to remove.
#[derive(Clone, Debug, Default)]
pub struct GrantChange {
    pub patterns: Vec<String>,
    pub create: bool,
    pub forward: Vec<NodeName>,
    /// The hub that may speak for the node.
    pub via: Option<NodeName>,
    pub revoke: bool,
    /// With `revoke`: also end its right to write to any agent that has written to it.
    pub writers: bool,
}

impl Directory {
    /// The grants of the caller, or of the node that it speaks for.
    pub(crate) fn grants(&self, caller: &Caller, on_behalf_of: Option<&NodeName>) -> Result<Grants> {
        let refusal = |error: Error| match error.reason {
            Reason::UnknownTarget => {
                Error::new(Reason::NotAllowed, format!("{} is not a peer of {}", caller.peer, self.root.name))
                    .hint("join them with `axiowl node add`")
            }
            _ => error,
        };
        let mut row = self.enabled_peer(&caller.peer).map_err(refusal)?;
        let origin = on_behalf_of.filter(|node| !row.is_called(node));
        if let Some(origin) = origin {
            row =
                self.enabled_peer(origin).ok().filter(|it| it.via.as_ref() == Some(&row.node_id)).ok_or_else(|| {
                    Error::new(Reason::NotAllowed, format!("{} may not speak for {origin}", caller.peer)).hint(format!(
                        "if it is the hub between them, run `axiowl node allow {origin} --via {}` on {}",
                        caller.peer, self.root.name
                    ))
                })?;
        }
        Ok(Grants {
            is_owner: caller.is_owner && origin.is_none(),
            patterns: compile(&row.allow),
            writers: self.recent_writers(&row.node_id)?,
            leads: self.store.read()?.marks(Mark::Lead, row.node_id.as_str())?,
            row,
        })
    }

    pub fn change_grants(&self, name: &NodeName, change: &GrantChange) -> Result<NodeRow> {
        let names_a_right =
            change.create || change.via.is_some() || !change.patterns.is_empty() || !change.forward.is_empty();
        if names_a_right && !change.revoke {
            self.require_person("give a peer more rights")?;
        }
        if let Some(bad) = change.patterns.iter().find(|it| it.trim().is_empty() || it.contains(',')) {
            return Err(Error::invalid(format!("`{}` is not a pattern", text::excerpt(bad, 60)))
                .hint("give each pattern as its own argument; `*` stands for any text and `?` for one character"));
        }
        let forward = change.forward.iter().map(|node| self.direct_peer(node)).collect::<Result<Vec<_>>>()?;
        if let Some(hub) = change.via.as_ref().map(|hub| self.direct_peer(hub)).transpose()? {
            self.upsert_peer(name, |row| {
                if row.has_address() || row.public_key.is_some() || row.node_id == hub {
                    return Err(Error::invalid(format!("{name} is a direct peer"))
                        .hint(format!("run `axiowl node remove {name}` first")));
                }
                row.via = Some(hub);
                Ok(())
            })?;
        }
        if change.revoke {
            self.revoke_writers(&self.peer(name)?.node_id, change)?;
        }
        self.change_peer(name, |row| {
            if row.via.is_some() && !change.revoke && (change.create || !forward.is_empty()) {
                return Err(Error::new(
                    Reason::NotAllowed,
                    format!("{name} is behind a hub, which passes on only messages"),
                )
                .hint("join it directly with `axiowl node add`"));
            }
            row.allow.retain(|pattern| !change.patterns.contains(pattern));
            row.forward.retain(|node| !forward.contains(node));
            row.allow_create = if change.create { !change.revoke } else { row.allow_create };
            if !change.revoke {
                row.allow.extend(change.patterns.iter().cloned());
                row.forward.extend(forward.iter().filter(|node| **node != row.node_id).cloned());
            }
            Ok(())
        })
    }

    fn recent_writers(&self, peer: &NodeName) -> Result<HashMap<String, Timestamp>> {
        let marks = self.store.read()?.marks(Mark::PeerWriter, peer.as_str())?.into_iter();
        Ok(marks
            .map(|(key, ((), at))| (key, time::after(at, WRITE_BACK_PERIOD)))
            .filter(|(_, until)| *until > time::now())
            .collect())
    }

    /// The agents to which a peer may write for now, because they wrote to it.
    pub fn writers(&self, peer: &NodeName) -> Result<Vec<Writer>> {
        let rows = self.agent_rows()?;
        let rights = self.recent_writers(peer)?;
        let writer = |row: &AgentRow| {
            let until = *rights.get(row.key().as_str())?;
            Some(Writer { agent: row.party_among(&rows).address(&self.root.names), until })
        };
        Ok(rows.iter().filter(|row| row.is_local()).filter_map(writer).collect())
    }

    /// The agents to which a peer may write because they have created an agent there.
    pub fn leads(&self, peer: &NodeName) -> Result<Vec<String>> {
        let marks = self.store.read()?.marks::<AgentKey>(Mark::Lead, peer.as_str())?;
        let rows = self.agent_rows()?;
        let is_lead = |row: &&AgentRow| row.is_local() && marks.values().any(|(lead, _)| *lead == row.key());
        Ok(rows.iter().filter(is_lead).map(|row| row.party_among(&rows).address(&self.root.names)).collect())
    }

    /// Ends the rights that a peer has because an agent wrote to it, or created an agent there.
    fn revoke_writers(&self, peer: &NodeName, change: &GrantChange) -> Result<()> {
        let rows = self.agent_rows()?;
        let patterns = compile(&change.patterns);
        // Revoking is safe, so here a pattern may match any of an agent's names.
        let is_named =
            |row: &&AgentRow| row.names().any(|name| patterns.iter().any(|it| it.matches(&names::fold(name.as_str()))));
        let named = Vec::from_iter(rows.iter().filter(|row| row.is_local()).filter(is_named).map(AgentRow::key));
        let peer = peer.as_str();
        self.store.write(|tx| {
            if change.writers {
                return [Mark::PeerWriter, Mark::Lead].into_iter().try_for_each(|kind| tx.unmark(kind, peer, None));
            }
            for (worker, (lead, _)) in tx.marks::<AgentKey>(Mark::Lead, peer)? {
                if named.contains(&lead) {
                    tx.unmark(Mark::Lead, peer, Some(&worker))?;
                }
            }
            named.iter().try_for_each(|agent| tx.unmark(Mark::PeerWriter, peer, Some(agent.as_str())))
        })?;
        self.root.registry_changed();
        Ok(())
    }

    fn direct_peer(&self, name: &NodeName) -> Result<NodeName> {
        let row = self.peer(name)?;
        match row.via {
            None => Ok(row.node_id),
            Some(hub) => Err(Error::invalid(format!("{name} is behind the hub {hub}, and a message crosses only one"))
                .hint("join it directly with `axiowl node add`")),
        }
    }

    /// Remembers that mail is leaving for a peer: the peer may now owe us an answer, and may write to its sender.
    /// Says whether that right is new.
    pub(crate) fn note_contact(&self, tx: &Tx, envelope: &Envelope) -> Result<bool> {
        let (Some(node), Destination::Peer(hop), None) = (&envelope.to.node, &envelope.queue, envelope.notice_of)
        else {
            return Ok(false);
        };
        tx.set_mark(Mark::Contact, hop.as_str(), "", ())?;
        // An answer gives no right. A peer could otherwise renew one that was revoked, by asking again in an old thread.
        let is_answer = envelope.reply_to.is_some() && envelope.manner.kind != Kind::Request;
        let agent = envelope.from.key.as_ref().filter(|_| envelope.from.node.is_none() && !is_answer);
        let Some(agent) = agent else { return Ok(false) };
        let last = tx.marked_at(Mark::PeerWriter, node.as_str(), agent.as_str())?;
        tx.set_mark(Mark::PeerWriter, node.as_str(), agent.as_str(), ())?;
        Ok(last.is_none_or(|at| time::since(at) >= WRITE_BACK_PERIOD))
    }

    /// Dials, in the background, each peer that may owe us a result or a reply, since it may be unable to dial us.
    pub fn bring_up_links(&self) -> Result<()> {
        for peer in self.node_rows()?.into_iter().filter(NodeRow::may_be_dialled) {
            let wrote_at = self.store.read()?.marked_at(Mark::Contact, peer.node_id.as_str(), "")?;
            if wrote_at.is_some_and(|at| time::since(at) < self.root.limits().history) || !peer.forward.is_empty() {
                self.root.wake(&Destination::Peer(peer.node_id));
            }
        }
        Ok(())
    }
}
