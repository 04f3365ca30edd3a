//! What `status` and `list nodes` show.

use std::borrow::Borrow;
use std::{fmt, path::PathBuf};

use jiff::Timestamp;
use serde::Serialize;

use super::{Attention, Views};
use crate::{
    directory::{AgentRow, NodeRow},
    mail::Mail,
    model::{Destination, NodeName, Party, Phase, Result, Status},
    os::time,
    store::{CONFIG_FILE, Db, Topic},
};

#[derive(Debug, Serialize)]
#[non_exhaustive]
pub struct Overview {
    pub node: NodeName,
    pub root: PathBuf,
    pub needs_you: Attention,
    pub queues: Vec<QueueSummary>,
    pub links: Vec<NodeSummary>,
    /// How many queues are due and have no worker.
    pub overdue: usize,
    /// Unreadable registry rows and damaged messages.
    pub problems: Vec<String>,
}

#[derive(Debug, Serialize)]
#[non_exhaustive]
pub struct QueueSummary {
    pub destination: String,
    /// Messages that wait; for a mailbox, unread ones.
    pub waiting: usize,
    /// Messages that the peer has taken, and whose outcome it has not reported.
    pub at_peer: usize,
    pub mailbox: bool,
    pub worker: bool,
    pub overdue: bool,
    pub next_due: Option<Timestamp>,
    pub detail: Option<String>,
    /// The process id of the queue's worker, if a signal has stopped that process.
    #[serde(skip)]
    pub stopped: Option<u32>,
    /// The queue waits only because the chat is busy or asleep.
    #[serde(skip)]
    pub awaits_chat: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum LinkState {
    Up,
    Down,
    /// A login or host key was refused.
    Blocked,
    Disabled,
}

impl fmt::Display for LinkState {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(f)
    }
}

#[derive(Debug, Serialize)]
#[non_exhaustive]
pub struct NodeSummary {
    pub name: NodeName,
    pub aliases: Vec<NodeName>,
    /// The version of AxiOwl that the peer ran when it last connected.
    pub version: Option<String>,
    /// Where we dial it; `None` if it only calls us.
    pub destination: Option<String>,
    /// The command that reaches the peer in place of SSH.
    pub command: Option<String>,
    pub via: Option<NodeName>,
    pub link: LinkState,
    pub enabled: bool,
    pub allow: Vec<String>,
    pub allow_create: bool,
    pub forward: Vec<NodeName>,
    pub last_seen_at: Option<Timestamp>,
    pub last_error: Option<String>,
    /// The id of the process that runs the link, if a signal has stopped it.
    #[serde(skip)]
    pub stopped: Option<u32>,
}

fn stopped_words(id: u32) -> String {
    format!("process {id} is stopped; continue it with `kill -CONT {id}`, or end it")
}

impl Views<'_> {
    pub fn overview(&self) -> Result<Overview> {
        let Mail { root, store, directory, providers } = self.0;
        let db = store.read()?;
        let rows = directory.agent_rows()?;
        let mut queues =
            db.queues_in_use()?.iter().map(|queue| self.queue(&db, queue, &rows)).collect::<Result<Vec<_>>>()?;
        queues.sort_by(|a, b| a.destination.cmp(&b.destination));
        let mut problems = directory.registry_problems()?;
        let misspelt =
            root.config.providers.keys().map(Borrow::<str>::borrow).filter_map(|id| match providers.get(id) {
                Ok(provider) if provider.id() == id => None,
                Ok(provider) => Some(format!("write the provider `{id}` as `{}`", provider.id())),
                Err(error) => Some(error.to_string()),
            });
        problems.extend(misspelt.map(|error| format!("{}: {error}", root.join(CONFIG_FILE).display())));
        let damaged = store.damaged_messages()?.into_iter();
        problems.extend(damaged.map(|path| format!("{}: a damaged message was set aside", path.display())));
        Ok(Overview {
            node: root.name.clone(),
            root: root.path().into(),
            overdue: queues.iter().filter(|queue| queue.overdue).count(),
            needs_you: self.attention()?,
            queues,
            links: self.nodes()?,
            problems,
        })
    }

    fn queue(&self, db: &Db, queue: &Destination, rows: &[AgentRow]) -> Result<QueueSummary> {
        let root = &self.0.root;
        let topic = Topic::Queue(queue.clone());
        let due = db.due(queue)?;
        let party = match queue {
            Destination::Peer(_) => None,
            Destination::Chat(key) => match rows.iter().find(|row| row.is_local() && row.key() == *key) {
                Some(row) => Some(row.party_among(rows)),
                None => Some(Party::me()).filter(|me| me.key.as_ref() == Some(key)),
            },
        };
        let stopped = due.as_ref().and_then(|_| root.stopped_listener(&topic));
        let worker = due.is_some() && stopped.is_none() && root.has_listener(&topic);
        let why = due.as_ref().and_then(|due| due.why.as_ref());
        Ok(QueueSummary {
            destination: party.as_ref().map_or_else(|| queue.to_string(), |it| it.address(&root.names)),
            waiting: db.size(queue)?.0 as usize,
            at_peer: db.count(queue, Phase::AtPeer)?,
            mailbox: party.is_some_and(|party| party.is_mailbox()),
            worker,
            overdue: !worker && due.as_ref().is_some_and(|due| due.at <= time::now()),
            next_due: due.as_ref().map(|due| due.at),
            detail: stopped.map(stopped_words).or_else(|| why?.detail.clone()),
            stopped,
            awaits_chat: why.is_some_and(Status::awaits_chat),
        })
    }

    pub fn nodes(&self) -> Result<Vec<NodeSummary>> {
        Ok(self.0.directory.node_rows()?.into_iter().map(|row| self.summarise(row)).collect())
    }

    pub fn summarise(&self, row: NodeRow) -> NodeSummary {
        let stopped = self.0.root.stopped_listener(&Topic::Queue(Destination::Peer(row.next_hop().clone())));
        let last_seen_at = self.0.directory.seen_at(&row).unwrap_or_default();
        let link = if !row.enabled {
            LinkState::Disabled
        } else if stopped.is_none() && self.0.directory.is_connected(row.next_hop()) {
            LinkState::Up
        } else if row.blocked {
            LinkState::Blocked
        } else {
            LinkState::Down
        };
        let version = self.0.directory.release_of(&row.node_id).unwrap_or_default().map(|release| release.version);
        let name = row.name().clone();
        let shown = |node: &NodeName| self.0.root.names.of(Some(node)).clone();
        let others = row.aliases.into_iter().chain([row.node_id]);
        let user = row.ssh_user.map(|user| format!("{user}@")).unwrap_or_default();
        let port = row.port.map(|port| format!(":{port}")).unwrap_or_default();
        NodeSummary {
            aliases: others.filter(|alias| *alias != name).collect(),
            name,
            version,
            command: row.command,
            destination: row.host.map(|host| format!("ssh://{user}{host}{port}")),
            via: row.via.as_ref().map(shown),
            link,
            enabled: row.enabled,
            allow: row.allow,
            allow_create: row.allow_create,
            forward: row.forward.iter().map(shown).collect(),
            last_seen_at,
            last_error: stopped.map(stopped_words).or(row.last_error),
            stopped,
        }
    }
}
