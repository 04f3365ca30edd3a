//! Telling peers which agents they may write to, and keeping what they tell us.

use std::{
    collections::{BTreeMap, HashMap},
    path::PathBuf,
    time::Duration,
};

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::{AgentRow, Caller, Directory, Discovered, Grants, Namer, NodeRow, Source, in_parallel};
use crate::{
    model::{
        Access, AgentKey, AgentName, AllowedCommand, Approvals, Error, MOST_ALLOWED, NodeName, Party, Presence,
        Request, Result, Role, names, text,
    },
    os,
    store::Mark,
};

/// The most agents that one node lists to another: those that it asked for, named and open ones, then the newest.
const MOST_AGENTS: usize = 5000;
const MOST_ALIASES: usize = 100;
/// A hub introduces no further nodes to a registry that has this many.
const MOST_NODES: usize = 1000;

/// One agent, as its node describes it to a peer.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Listing {
    name: AgentName,
    provider: String,
    session_id: String,
    #[serde(default)]
    key: Option<AgentKey>,
    /// The name is not one that a person gave through AxiOwl.
    #[serde(default)]
    titled: bool,
    /// Who gave such a name, unless it is the vendor's title.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    named_by: Option<Namer>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    access: Option<Access>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    allow: Vec<AllowedCommand>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    approvals: Option<Approvals>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    role: Option<Role>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    aliases: Vec<AgentName>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    handle: Option<AgentName>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    presence: Option<Presence>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    cwd: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    last_seen_at: Option<Timestamp>,
    /// Why it cannot be messaged, if it cannot.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    problem: Option<String>,
}

impl Listing {
    fn of(row: &AgentRow) -> Self {
        let problem = match (row.enabled, row.sendable) {
            (true, true) => None,
            (false, _) => Some("it is disabled on its node".into()),
            (_, false) => row.last_error.clone().or_else(|| Some("its row is not sendable".into())),
        };
        Self {
            name: row.display_name.clone(),
            provider: row.provider.clone(),
            session_id: row.provider_session_id.clone(),
            key: Some(row.key()),
            titled: row.namer() < Namer::Person,
            named_by: Some(row.namer()).filter(|namer| matches!(namer, Namer::Model | Namer::Window)),
            access: None,
            allow: row.allow.clone(),
            approvals: row.approvals,
            role: row.role.clone(),
            aliases: row.aliases.clone(),
            handle: row.handle.clone(),
            presence: row.presence,
            cwd: row.cwd.as_ref().map(|cwd| cwd.display().to_string()),
            last_seen_at: row.last_seen_at,
            problem,
        }
    }

    /// A message's sender, if it is more than a name and is not the built-in `me`. A message does not say who gave
    /// that name, so it has the weakest claim until the peer's directory tells.
    pub(crate) fn of_party(party: &Party) -> Option<Self> {
        let row = AgentRow::new(party.name.clone(), party.provider.as_ref()?, party.session_id.as_ref()?, Source::Peer);
        let listing = Self { titled: true, ..Self::of(&AgentRow { key: party.key.clone(), ..row }) };
        (!party.name.matches("me")).then_some(listing)
    }

    fn row(self, node: &NodeName) -> AgentRow {
        let provider = Some(text::slug(&self.provider, 40).replace('-', "_")).filter(|provider| !provider.is_empty());
        let mut named =
            AgentRow::new(self.name.clone(), provider.as_deref().unwrap_or("unknown"), &self.session_id, Source::Peer);
        named.give_name(self.name, if self.titled { self.named_by.unwrap_or(Namer::Title) } else { Namer::Person });
        AgentRow {
            node_id: Some(node.clone()),
            key: self.key,
            access: self.access,
            allow: self.allow.into_iter().take(MOST_ALLOWED).collect(),
            approvals: self.approvals,
            role: self.role,
            peer_aliases: self
                .aliases
                .into_iter()
                .filter(|alias| !alias.as_str().contains(','))
                .take(MOST_ALIASES)
                .collect(),
            handle: self.handle,
            presence: self.presence,
            cwd: self.cwd.filter(|cwd| !cwd.is_empty()).map(PathBuf::from),
            last_seen_at: self.last_seen_at,
            sendable: self.problem.is_none(),
            last_error: self.problem.map(|problem| text::excerpt(&problem, 500)),
            ..named
        }
    }
}

/// The content of a `directory` frame.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct AgentList {
    /// Whose agents these are, when the speaker is a hub and they are not its own.
    #[serde(skip_serializing_if = "Option::is_none")]
    node: Option<NodeName>,
    /// Whom they are listed for, when the listener is a hub and they are not for it.
    #[serde(rename = "for", skip_serializing_if = "Option::is_none")]
    reader: Option<NodeName>,
    agents: Vec<Listing>,
    /// The nodes that the speaker, as a hub, connects with the listener.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    routes: Vec<NodeName>,
    /// What the speaker is called now, if it has been renamed since the two joined.
    #[serde(skip_serializing_if = "Option::is_none")]
    name: Option<NodeName>,
    /// What those of the `routes` that have been renamed are called now.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    renamed: BTreeMap<NodeName, NodeName>,
}

impl AgentList {
    pub fn routes(&self) -> &[NodeName] {
        self.routes.get(..MOST_NODES).unwrap_or(&self.routes)
    }
}

/// Replaces our row of a peer's agent with what the peer says, but keeps what the user has set here.
fn overlay(ours: &mut AgentRow, theirs: AgentRow) {
    if ours.source == Source::Peer {
        let kept = std::mem::replace(ours, theirs);
        ours.aliases = kept.aliases;
        ours.enabled = kept.enabled;
        ours.removed = kept.removed;
        ours.first_seen_at = kept.first_seen_at;
        ours.foreign = kept.foreign;
    }
}

fn no_longer_listed(node: &NodeName) -> String {
    format!("{node} no longer lists it")
}

impl AgentRow {
    /// Whether it is a peer's agent that was in that peer's last directory.
    pub(crate) fn is_listed_by_its_node(&self) -> bool {
        self.source == Source::Peer && self.last_error != self.node_id.as_ref().map(no_longer_listed)
    }
}

impl Directory {
    pub(crate) fn listing(&self, row: &AgentRow, reader: &Grants) -> Listing {
        let name = if reader.show_titles() { &row.display_name } else { row.public_name() };
        Listing { name: name.clone(), access: self.access_of(row), ..Listing::of(row) }
    }

    /// The lists to send the caller: our agents for it, ours for each node behind it, and those that we pass on as a hub.
    pub fn agent_lists(&self, caller: &Caller, frame_bytes: usize) -> Result<Vec<AgentList>> {
        let nodes = self.node_rows()?;
        let mut rows = self.agent_rows()?;
        let wanted: HashMap<String, ((), _)> = self.store.read()?.marks(Mark::Wanted, caller.peer.as_str())?;
        let is_wanted = |row: &AgentRow| {
            let names =
                row.names().map(ToString::to_string).chain([format!("{}:{}", row.provider, row.provider_session_id)]);
            !wanted.is_empty() && names.into_iter().any(|name| wanted.contains_key(&names::fold(&name)))
        };
        rows.sort_by_cached_key(|row| {
            (!is_wanted(row), !row.has_given_name() && !row.is_open(), std::cmp::Reverse(row.last_seen_at))
        });
        let listed = |reader: Option<&NodeName>| {
            let grants = self.grants(caller, reader)?;
            let mut room = self.root.limits().frame_bytes.min(frame_bytes) / 2;
            let visible =
                rows.iter().filter(|row| grants.show(row)).take(MOST_AGENTS).map(|row| self.listing(row, &grants));
            let fitting = visible.take_while(|listing| {
                room = room.saturating_sub(serde_json::to_vec(listing).map_or(0, |json| json.len()));
                room > 0
            });
            Ok::<_, Error>(AgentList { reader: reader.cloned(), agents: fitting.collect(), ..AgentList::default() })
        };
        let NodeRow { forward, knows_us_as, .. } = self.peer(&caller.peer)?;
        let callers = nodes.iter().filter(|node| node.forward.contains(&caller.peer)).map(|node| node.node_id.clone());
        let routes: Vec<NodeName> = forward.iter().cloned().chain(callers).collect();
        let routed = nodes.iter().filter(|node| routes.contains(&node.node_id));
        let renamed = routed.filter_map(|node| Some((node.node_id.clone(), node.renamed_to.clone()?))).collect();
        let name = knows_us_as.map(|_| self.root.name.clone());
        let mut directories = vec![AgentList { routes, name, renamed, ..listed(None)? }];
        for behind in nodes.iter().filter(|node| node.via.as_ref() == Some(&caller.peer) && node.enabled) {
            directories.push(listed(Some(&behind.node_id))?);
        }
        for beyond in forward {
            let kept = fs_err::read(self.forwarded_list_path(&beyond, &caller.peer)).unwrap_or_default();
            let agents = serde_json::from_slice(&kept).unwrap_or_default();
            directories.push(AgentList { node: Some(beyond), agents, ..AgentList::default() });
        }
        Ok(directories)
    }

    /// Where a hub keeps what `owner` lists for `reader`.
    fn forwarded_list_path(&self, owner: &NodeName, reader: &NodeName) -> PathBuf {
        self.root.join("runtime/directories").join(format!("{owner}+{reader}"))
    }

    pub fn take_agent_list(&self, caller: &Caller, mut directory: AgentList) -> Result<()> {
        let grants = self.grants(caller, directory.node.as_ref())?;
        directory.agents.truncate(MOST_AGENTS);
        if let Some(reader) = &directory.reader {
            let path = self.forwarded_list_path(&caller.peer, reader);
            let listed = serde_json::to_vec(&directory.agents)?;
            let may_read = self.peer(reader).is_ok_and(|reader| reader.forward.contains(&caller.peer));
            if may_read && fs_err::read(&path).ok().as_ref() != Some(&listed) {
                os::overwrite(&path, &listed)?;
                self.root.registry_changed();
            }
            return Ok(());
        }
        self.take_routes(caller, directory.routes())?;
        if let (None, Some(name)) = (&directory.node, &directory.name) {
            self.note_name(&caller.peer, name)?;
        }
        if directory.node.is_none() && !directory.routes.is_empty() {
            for behind in self.node_rows()?.iter().filter(|node| node.via.as_ref() == Some(&caller.peer)) {
                let name = directory.renamed.get(&behind.node_id).unwrap_or(&behind.node_id);
                if name != behind.name() {
                    self.note_name(&behind.node_id, name)?;
                }
            }
        }
        self.replace_agents(&grants.row.node_id, directory.agents)
    }

    /// Only a peer that may write to everyone here is trusted to introduce other nodes.
    pub fn take_routes(&self, caller: &Caller, routes: &[NodeName]) -> Result<()> {
        if routes.is_empty() || !self.grants(caller, None)?.cover_everything() {
            return Ok(());
        }
        self.update_nodes(|nodes| {
            for route in routes.iter().filter(|route| **route != self.root.name) {
                let is_new = !nodes.iter().any(|node| node.is_called(route));
                if is_new && nodes.len() < MOST_NODES && self.check_not_mistyped::<NodeRow>(&[route.as_str()]).is_ok() {
                    nodes.push(NodeRow { via: Some(caller.peer.clone()), ..NodeRow::new(route.clone()) });
                }
            }
            Ok(())
        })
    }

    fn replace_agents(&self, node: &NodeName, listings: Vec<Listing>) -> Result<()> {
        let listed: Vec<AgentRow> = listings.into_iter().map(|listing| listing.row(node)).collect();
        let order: Vec<AgentKey> = listed.iter().map(AgentRow::key).collect();
        let mut listed: HashMap<AgentKey, AgentRow> = order.iter().cloned().zip(listed).collect();
        self.update_agents(|rows| {
            rows.retain_mut(|row| {
                if row.node_id.as_ref() != Some(node) {
                    return true;
                }
                if let Some(theirs) = listed.remove(&row.key()) {
                    overlay(row, theirs);
                    return true;
                }
                if row.source == Source::Peer {
                    row.sendable = false;
                    row.last_error = Some(no_longer_listed(node));
                    // Its names now have the weakest claim, so that they catch no mail for another agent.
                    row.peer_aliases = vec![];
                    row.title = Some(row.display_name.clone());
                }
                row.source != Source::Peer || row.removed || !row.enabled || !row.aliases.is_empty()
            });
            rows.extend(order.iter().filter_map(|key| listed.remove(key)));
            Ok(())
        })
    }

    /// Makes one agent of a peer addressable now, ahead of the peer's next directory. A listing that is not complete, such
    /// as a message's sender, never overwrites a row.
    pub(crate) fn remember_agent(&self, node: &NodeName, listing: Listing, is_complete: bool) -> Result<AgentRow> {
        let theirs = listing.row(node);
        let key = theirs.key();
        let remembered = theirs.clone();
        let is_it = |row: &AgentRow| row.node_id == remembered.node_id && row.key() == key;
        if !is_complete && self.agent_rows_about(&[key.as_str()])?.iter().any(is_it) {
            return Ok(remembered);
        }
        self.update_agents(|rows| {
            let count = rows.iter().filter(|row| row.node_id == theirs.node_id).count();
            match rows.iter_mut().find(|row| is_it(row)) {
                Some(ours) if is_complete => overlay(ours, theirs),
                None if count < 2 * MOST_AGENTS => rows.push(theirs),
                _ => {}
            }
            Ok(())
        })?;
        Ok(remembered)
    }

    /// Notes that an agent of this node has created one on a peer, which may from now on write to it.
    pub(crate) fn note_creator(&self, worker: &AgentRow, lead: &AgentKey) -> Result<()> {
        let Some(node) = &worker.node_id else { return Ok(()) };
        let key = worker.key();
        self.store.write(|tx| tx.set_mark(Mark::Lead, node.as_str(), key.as_str(), lead))?;
        self.root.registry_changed();
        Ok(())
    }

    /// Drops what is known of an agent that its node has removed.
    pub(crate) fn forget_agent(&self, node: &NodeName, key: &AgentKey) -> Result<()> {
        self.store.write(|tx| tx.unmark(Mark::Lead, node.as_str(), Some(key.as_str())))?;
        self.update_agents(|rows| {
            rows.retain(|row| row.node_id.as_ref() != Some(node) || row.key() != *key);
            Ok(())
        })
    }

    /// The agent that ran `create` for this one, if that is known here.
    pub(crate) fn creator_of(&self, row: &AgentRow) -> Result<Option<Party>> {
        let Some(node) = &row.node_id else { return Ok(row.creator()) };
        let lead = self.store.read()?.mark(Mark::Lead, node.as_str(), row.key().as_str())?;
        Ok(lead.map(|(key, _)| Party { key: Some(key), ..Party::named(row.display_name.clone()) }))
    }

    /// Has a peer look for chats now, and takes in its answer.
    pub(crate) fn discover_peer(&self, peer: &NodeRow, name: Option<AgentName>, patience: Duration) -> Discovered {
        let ask = || {
            let hop = self.enabled_peer(peer.next_hop())?;
            self.call::<serde::de::IgnoredAny>(
                &hop,
                &Request::Discover { beyond: peer.via.is_some(), name },
                patience,
            )?;
            Ok(self.agent_rows()?.iter().filter(|row| row.node_id.as_ref() == Some(&peer.node_id)).count())
        };
        Discovered::new(peer.name(), None, ask())
    }

    /// Asks peers, all at once.
    pub fn discover_peers(&self, peers: &[NodeRow]) -> Vec<Discovered> {
        in_parallel(peers, |peer| {
            self.discover_peer(peer, None, self.root.limits().connect.saturating_add(self.root.limits().discovery))
        })
    }
}
