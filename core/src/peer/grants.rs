//! What a peer may see and do here. Grants are read again for every frame, so a change holds on open links.

use std::{
    cell::OnceCell,
    collections::HashSet,
    path::{Path, PathBuf},
    time::Duration,
};

use jiff::Timestamp;
use serde::Serialize;
use wildmatch::WildMatch;

use crate::{
    Destination, Error, Node, NodeName, NodeRow, Reason, Result,
    message::Envelope,
    names,
    os::{self, Signal},
    registry::{AgentRow, Namer},
    spool::PEER_PREFIX,
    text, time,
};

/// How long a peer may write to an agent after that agent last wrote to it.
const RIGHT_LASTS: Duration = time::DAY;
/// A time on disk is renewed no more often, so that a stream of messages does not write it for each.
const RENEW_AFTER: Duration = Duration::from_mins(1);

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

pub(super) struct Grants {
    pub row: NodeRow,
    is_owner: bool,
    patterns: Vec<WildMatch>,
    /// Has a file for each agent that has written to it, dated when it last did.
    writers: PathBuf,
    recent_writers: OnceCell<HashSet<String>>,
}

impl Grants {
    pub(super) fn cover_everything(&self) -> bool {
        self.is_owner || self.row.allow.iter().any(|pattern| pattern == "*")
    }

    pub(super) fn cover(&self, agent: &AgentRow) -> bool {
        let has_written = || {
            let recent = || {
                os::list(&self.writers)
                    .unwrap_or_default()
                    .into_iter()
                    .filter(|it| lasts_until(&self.writers.join(it)).is_some())
            };
            self.recent_writers.get_or_init(|| recent().collect()).contains(agent.key().as_str())
        };
        let is_its_own = self.row.allow_create && agent.created_from.as_ref() == Some(&self.row.node_id);
        agent.is_local() && (self.cover_everything() || is_its_own || matches(&self.patterns, agent) || has_written())
    }

    /// Titles are for the person who owns the chats, and so only for a node that joined this one with their own access.
    pub(super) fn show_titles(&self) -> bool {
        self.is_owner || (self.cover_everything() && self.row.host.is_none() && self.row.via.is_none())
    }

    pub(super) fn may_create(&self) -> bool {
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

/// When the right that a writer's file stands for lapses, unless it has.
fn lasts_until(marker: &Path) -> Option<Timestamp> {
    Some(time::after(time::modified(marker)?, RIGHT_LASTS)).filter(|until| *until > time::now())
}

/// Makes a file, or brings its date up to now. Says whether it did either.
fn renew(marker: &Path) -> Result<bool> {
    let is_due = time::modified(marker).is_none_or(|at| time::since(at) > RENEW_AFTER);
    if is_due {
        os::mark(marker)?;
        os::touch(marker)?;
    }
    Ok(is_due)
}

/// Grants to add, or with `revoke` to remove.
#[derive(Clone, Debug, Default)]
pub struct GrantChange {
    pub patterns: Vec<String>,
    pub create: bool,
    pub forward: Vec<NodeName>,
    /// Believe this peer when it speaks for the node.
    pub via: Option<NodeName>,
    pub revoke: bool,
    /// With `revoke`: also end its right to write to any agent that has written to it.
    pub writers: bool,
}

impl Node {
    /// The grants of the caller, or of the node that it speaks for.
    pub(super) fn grants(&self, caller: &Caller, on_behalf_of: Option<&NodeName>) -> Result<Grants> {
        let refusal = |error: Error| match error.reason {
            Reason::UnknownTarget => {
                Error::new(Reason::NotAllowed, format!("{} is not a peer of {}", caller.peer, self.name))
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
                        caller.peer, self.name
                    ))
                })?;
        }
        Ok(Grants {
            is_owner: caller.is_owner && origin.is_none(),
            patterns: compile(&row.allow),
            writers: self.writers_folder(&row.node_id),
            recent_writers: OnceCell::new(),
            row,
        })
    }

    pub fn change_grants(&self, name: &NodeName, change: &GrantChange) -> Result<NodeRow> {
        if !change.revoke && (change.create || change.via.is_some() || change.patterns.len() + change.forward.len() > 0)
        {
            self.require_person("give a peer more rights")?;
        }
        if let Some(bad) = change.patterns.iter().find(|it| it.trim().is_empty() || it.contains(',')) {
            return Err(Error::invalid(format!("`{}` is not a pattern", text::excerpt(bad, 60)))
                .hint("give each pattern as its own argument; `*` stands for any text and `?` for one character"));
        }
        let forward = change.forward.iter().map(|node| self.direct_peer(node)).collect::<Result<Vec<_>>>()?;
        if let Some(hub) = change.via.as_ref().map(|hub| self.direct_peer(hub)).transpose()? {
            self.upsert_peer(name, |row| {
                if row.host.is_some() || row.public_key.is_some() || row.node_id == hub {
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

    fn writers_folder(&self, peer: &NodeName) -> PathBuf {
        self.queue(Destination::Peer(peer.clone())).path("writers")
    }

    /// The agents to which a peer may write for now, because they wrote to it.
    pub fn writers(&self, peer: &NodeName) -> Result<Vec<Writer>> {
        let (rows, folder) = (self.agent_rows()?, self.writers_folder(peer));
        let keys = os::list(&folder)?;
        let wrote = rows.iter().filter(|row| row.is_local() && keys.iter().any(|key| key == row.key().as_str()));
        let writer = |row: &AgentRow| {
            let until = lasts_until(&folder.join(row.key().as_str()))?;
            Some(Writer { agent: row.party_among(&rows).address(&self.name), until })
        };
        Ok(wrote.filter_map(writer).collect())
    }

    fn revoke_writers(&self, peer: &NodeName, change: &GrantChange) -> Result<()> {
        let (folder, patterns) = (self.writers_folder(peer), compile(&change.patterns));
        // To take away, any of an agent's names will do.
        let is_named =
            |row: &AgentRow| row.names().any(|name| patterns.iter().any(|it| it.matches(&names::fold(name.as_str()))));
        let named: HashSet<String> = self
            .agent_rows()?
            .iter()
            .filter(|row| row.is_local() && is_named(row))
            .map(|row| row.key().to_string())
            .collect();
        for key in os::list(&folder)?.iter().filter(|key| change.writers || named.contains(*key)) {
            fs_err::remove_file(folder.join(key))?;
            os::sync_folder(&folder)?;
        }
        self.root.bells().ring_prefixed(PEER_PREFIX, Signal::Registry);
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
    pub(crate) fn note_contact(&self, envelope: &Envelope) -> Result<()> {
        let (Some(node), None) = (&envelope.to.node, envelope.notice_of) else { return Ok(()) };
        renew(&self.queue(envelope.queue.clone()).path("contact"))?;
        if let Some(agent) = envelope.from.key.as_ref().filter(|_| envelope.from.node.is_none()) {
            let marker = self.writers_folder(node).join(agent.as_str());
            let is_new = lasts_until(&marker).is_none();
            if renew(&marker)? && is_new {
                self.root.bells().ring_prefixed(PEER_PREFIX, Signal::Registry);
            }
        }
        Ok(())
    }

    /// Dials, in the background, each peer that may owe us a result or a reply, since it may be unable to dial us.
    pub fn bring_up_links(&self) -> Result<()> {
        let peers = self.node_rows()?;
        for peer in peers.iter().filter(|peer| peer.may_be_dialled()) {
            let queue = self.queue(Destination::Peer(peer.node_id.clone()));
            let wrote =
                time::modified(&queue.path("contact")).is_some_and(|at| time::since(at) < self.limits().history);
            if wrote || !peer.forward.is_empty() {
                self.wake(&queue.destination);
            }
        }
        Ok(())
    }
}
