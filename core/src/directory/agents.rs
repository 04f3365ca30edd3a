//! Listing agents, and the changes that a user makes to them.

use std::{collections::HashMap, path::PathBuf};

use jiff::Timestamp;
use serde::Serialize;

use super::{AgentRow, Directory, Namer, Sender, Source, registry::hash};
use crate::{
    model::{
        Ability, Access, AgentChange, AgentKey, AgentName, AllowedCommand, Approvals, Destination, Error, NodeName,
        Party, Presence, Result, Role, envelope, names, text,
    },
    os::Signal,
    store::Topic,
};

#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Agent {
    pub address: String,
    pub name: AgentName,
    pub node: NodeName,
    pub provider: String,
    pub session_id: String,
    pub sendable: bool,
    pub presence: Option<Presence>,
    pub enabled: bool,
    pub aliases: Vec<AgentName>,
    pub handle: Option<AgentName>,
    pub cwd: Option<PathBuf>,
    /// The most that a turn may do which AxiOwl starts in it. Only a chat has one.
    pub access: Option<Access>,
    /// Such a turn may also run the commands that begin with one of these.
    pub allow: Vec<AllowedCommand>,
    pub approvals: Option<Approvals>,
    pub role: Option<Role>,
    /// Its window was open before `install`, so it cannot send until it is opened again.
    pub lacks_tools: bool,
    /// When the chat was last active.
    pub last_seen_at: Option<Timestamp>,
    /// For a peer's agent, when we last heard from its node.
    pub node_seen_at: Option<Timestamp>,
    pub last_error: Option<String>,
}

#[derive(Clone, Debug)]
pub struct NewAgent {
    pub name: AgentName,
    pub provider: String,
    pub session_id: Option<String>,
    pub cwd: Option<PathBuf>,
}

/// How many closed chats that nobody named are listed for each node, newest first.
const RECENT_CHATS: usize = 10;

/// Sorts by node, and within a node puts the named and open agents first and then the newest. Without `all`, only
/// `RECENT_CHATS` of a node's others are kept.
fn sort_and_trim(rows: &mut Vec<AgentRow>, all: bool) {
    let is_prominent = |row: &AgentRow| row.has_given_name() || row.is_open() || !row.aliases.is_empty();
    rows.sort_by_cached_key(|row| (row.node_id.clone(), !is_prominent(row), std::cmp::Reverse(row.last_seen_at)));
    let mut recent: HashMap<Option<NodeName>, usize> = HashMap::new();
    rows.retain(|row| {
        let count = recent.entry(row.node_id.clone()).or_default();
        *count += usize::from(!is_prominent(row) && row.sendable);
        all || is_prominent(row) || (row.sendable && *count <= RECENT_CHATS)
    });
}

impl Directory {
    pub(crate) fn agent(&self, row: &AgentRow, party: Party) -> Agent {
        Agent {
            address: party.address(&self.root.names),
            name: if self.is_run_by_person() { &row.display_name } else { row.public_name() }.clone(),
            node: self.root.names.of(row.node_id.as_ref()).clone(),
            provider: row.provider.clone(),
            session_id: row.provider_session_id.clone(),
            sendable: row.sendable && row.enabled,
            presence: row.presence,
            enabled: row.enabled,
            aliases: [row.aliases.as_slice(), &row.peer_aliases].concat(),
            handle: row.handle.clone(),
            cwd: row.cwd.clone(),
            access: self.access_of(row),
            allow: row.allow.clone(),
            approvals: self.access_of(row).map(|_| row.approvals.unwrap_or_default()),
            role: row.role.clone(),
            lacks_tools: self.lacks_tools(row),
            last_seen_at: row.last_seen_at,
            node_seen_at: None,
            last_error: row.last_error.clone(),
        }
    }

    pub(crate) fn access_of(&self, row: &AgentRow) -> Option<Access> {
        match row.is_local() {
            true => self.has_chats(&row.provider).then(|| row.turn_access().unwrap_or(Access::Write)),
            false => row.access,
        }
    }

    /// Who counts as the giver of a name that this process sets.
    pub(crate) fn namer(&self) -> Namer {
        if self.is_run_by_person() { Namer::Person } else { Namer::Model }
    }

    /// Every node's agents, from the registry. Without `all`, old chats that nobody named are left out, and
    /// only counted.
    pub fn agents(&self, all: bool) -> Result<(Vec<Agent>, usize)> {
        let nodes = self.node_rows()?;
        let name_on_node = |row: &AgentRow, name: &AgentName| hash((&row.node_id, names::fold(name.as_str())));
        let mut names = vec![];
        let mut rows = vec![];
        let mut count = 0;
        let mut trim_at = 0;
        let mut take = |more: Vec<AgentRow>| {
            names.extend(more.iter().flat_map(|row| row.names_from(Namer::Model).map(|name| name_on_node(row, name))));
            count += more.len();
            rows.extend(more);
            if rows.len() > trim_at {
                sort_and_trim(&mut rows, all);
                trim_at = 2 * rows.len();
            }
        };
        self.visit_agent_rows(&mut take)?;
        take([None].into_iter().chain(nodes.iter().map(|node| Some(node.node_id.clone()))).map(AgentRow::me).collect());
        sort_and_trim(&mut rows, all);

        names.sort_unstable();
        let is_shared = |name: u64| names.get(names.partition_point(|it| *it < name) + 1) == Some(&name);
        let seen =
            nodes.iter().map(|node| Ok((&node.node_id, self.seen_at(node)?))).collect::<Result<HashMap<_, _>>>()?;
        let agents = rows.iter().map(|row| {
            let party = row.party(|name| is_shared(name_on_node(row, name)));
            Agent { node_seen_at: row.node_id.as_ref().and_then(|node| *seen.get(node)?), ..self.agent(row, party) }
        });
        Ok((agents.collect(), count - rows.len()))
    }

    /// Makes a mailbox or a `command` agent, or gives a name to a provider's chat.
    pub fn add_agent(&self, new: &NewAgent) -> Result<Agent> {
        self.require_watched("add an agent")?;
        self.add_named(new, self.namer())
    }

    pub(crate) fn add_named(&self, new: &NewAgent, by: Namer) -> Result<Agent> {
        let provider = self.about(&new.provider)?;
        let session_id = self.vendors.adopt(provider, &new.name, new.session_id.as_deref())?;
        let mut row = AgentRow::new(new.name.clone(), provider.id, &session_id, Source::User);
        row.give_name(new.name.clone(), by);
        row.cwd.clone_from(&new.cwd);
        if provider.can(Ability::Discover) {
            self.discover_among(self.same_vendor(provider));
        }
        self.insert_named(row, provider.can(Ability::Discover)).map(|row| self.agent(&row, row.party(|_| false)))
    }

    /// Adds a row that the user asked for. A chat that has a row already takes the name instead.
    pub(crate) fn insert_named(&self, mut new: AgentRow, is_chat: bool) -> Result<AgentRow> {
        let vendors: Vec<&str> = self.same_vendor(self.about(&new.provider)?).iter().map(|it| it.id).collect();
        self.update_agents(|rows| {
            let is_same = |row: &AgentRow| {
                row.provider_session_id == new.provider_session_id && vendors.contains(&&*row.provider)
            };
            let same = rows.iter().position(|row| row.is_local() && is_same(row));
            let same = same.filter(|_| is_chat);
            self.check_name_is_free(rows, &new.display_name, new.namer(), None, same)?;
            if let Some(row) = same.and_then(|index| rows.get_mut(index)) {
                rename(row, new.display_name.clone(), new.namer());
                row.removed = false;
                row.source = Source::User;
                row.sendable = true;
                row.last_error = None;
                row.cwd = new.cwd.or(row.cwd.take());
                row.model = new.model.or(row.model.take());
                row.access = new.access.or(row.access);
                row.allow.extend(new.allow);
                row.approvals = new.approvals.or(row.approvals);
                row.role = new.role.or(row.role.take());
                row.created_by = new.created_by.or(row.created_by.take());
                row.created_from = new.created_from.or(row.created_from.take());
                return Ok(row.clone());
            }
            // The derived key may be taken: two agents may run one program, and a new mailbox may have a renamed one's old name.
            if new.key() == AgentRow::me(None).key() || rows.iter().any(|row| row.is_local() && row.key() == new.key())
            {
                new.key = Some(AgentKey::fresh());
            }
            rows.push(new.clone());
            Ok(new)
        })
    }

    /// Refuses a name that is taken. `except` is the index of the row that is to get it. A person may take a name that a
    /// model has given.
    pub(crate) fn check_name_is_free(
        &self,
        rows: &[AgentRow],
        name: &AgentName,
        by: Namer,
        node: Option<&NodeName>,
        except: Option<usize>,
    ) -> Result<()> {
        // Such a name could catch the mail that is meant for that session.
        if name
            .as_str()
            .split_once(':')
            .is_some_and(|(provider, _)| self.about(provider).is_ok_and(|it| it.id.eq_ignore_ascii_case(provider)))
        {
            return Err(Error::invalid(format!(
                "the name `{name}` is taken, as an address of the form PROVIDER:SESSION-ID"
            ))
            .hint("choose another"));
        }
        if by == Namer::Model && name.as_str().contains(envelope::HEADER_MARKS) {
            return Err(Error::invalid(format!("`{name}` could pass for another's address"))
                .hint("choose a name without @, quotes or brackets"));
        }
        let has_the_name = |row: &AgentRow| match row.removed {
            true => row.handle.as_ref().is_some_and(|handle| handle.matches(name.as_str())),
            false => row.names_from(by).any(|firm| firm.matches(name.as_str())),
        };
        let mut others =
            rows.iter().enumerate().filter(|(index, row)| Some(*index) != except && row.node_id.as_ref() == node);
        if name.matches("me") || others.any(|(_, row)| has_the_name(row)) {
            let word = text::shell_word(name.as_str());
            return Err(Error::invalid(format!("the name `{name}` is taken on {}", node.unwrap_or(&self.root.name)))
                .hint(format!("choose another, or free it with `axiowl agent rename {word} NEW_NAME`")));
        }
        Ok(())
    }

    pub fn set_own_name(&self, sender: &Sender, name: AgentName) -> Result<Agent> {
        self.change_row(&sender.party, &AgentChange::Rename(name), Namer::Model)
    }

    /// Changes this node's own row of an agent, wherever that agent is.
    pub(crate) fn change_row(&self, party: &Party, change: &AgentChange, by: Namer) -> Result<Agent> {
        let (row, party) = self.update_agents(|rows| {
            let is_it = |row: &AgentRow| !row.removed && row.party(|_| false).is_same(party);
            let index = rows.iter().position(is_it);
            if let AgentChange::Rename(name) | AgentChange::AddAlias(name) = change {
                self.check_name_is_free(rows, name, by, party.node.as_ref(), index)?;
            }
            let row = index.and_then(|index| rows.get_mut(index)).ok_or_else(|| match party.name.matches("me") {
                true => Error::invalid("`me` is built in, and cannot be changed")
                    .hint("make another with `axiowl agent add NAME --provider mailbox`"),
                false => self.removed(party),
            })?;
            apply(row, change, by)?;
            let changed = row.clone();
            // Only what discovery or a peer could bring back needs its removal remembered.
            let party = changed.party_among(rows);
            let may_return = |row: &AgentRow| row.source == Source::Peer || self.has_chats(&row.provider);
            rows.retain(|row| !row.removed || row.handle.is_some() || may_return(row));
            Ok((changed, party))
        })?;
        if row.is_local() {
            self.root.ring(&Topic::Queue(Destination::Chat(row.key())), Signal::Wake);
        }
        Ok(self.agent(&row, party))
    }
}

/// A model cannot take away the name that a person gave, so that name stays as an alias.
fn rename(row: &mut AgentRow, name: AgentName, by: Namer) {
    let old = row.display_name.clone();
    if by == Namer::Model && row.namer() == Namer::Person {
        if old.matches(name.as_str()) {
            return;
        }
        row.aliases.extend(Some(old).filter(|old| !old.as_str().contains(',')));
    }
    row.give_name(name, by);
}

fn apply(row: &mut AgentRow, change: &AgentChange, by: Namer) -> Result<()> {
    match change {
        AgentChange::Rename(name) => rename(row, name.clone(), by),
        AgentChange::Set(settings) => row.apply(settings),
        AgentChange::AddAlias(alias) if alias.as_str().contains(',') => {
            return Err(Error::invalid("an alias cannot hold a comma").hint("add each alias by itself"));
        }
        AgentChange::AddAlias(alias) | AgentChange::RemoveAlias(alias) => {
            row.aliases.retain(|old| !old.matches(alias.as_str()));
            row.aliases.extend(matches!(change, AgentChange::AddAlias(_)).then(|| alias.clone()));
        }
        AgentChange::Enable(enabled) => row.enabled = *enabled,
        AgentChange::Remove => row.removed = true,
    }
    Ok(())
}
