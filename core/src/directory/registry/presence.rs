//! Presence and last-seen times. They change with every turn, so they are kept in the store and not in the files.

use std::{
    collections::{HashMap, HashSet},
    hash::Hash,
};

use jiff::Timestamp;

use super::{AgentRow, NodeRow, Row, cell::Cell};
use crate::{
    directory::Directory,
    model::{AgentKey, NodeName, Party, Presence, Result},
    os::time,
    store::{Mark, Tx},
};

/// Up to this many rows are looked up one by one. For more, one query for each node is quicker.
pub(super) const FEW_ROWS: usize = 64;

/// A chat's presence, and when it was last active.
type Seen = (Option<Presence>, Option<Timestamp>);

fn node_of(row: &AgentRow) -> &str {
    row.node_id.as_ref().map_or("", NodeName::as_str)
}

fn seen_by_agent(rows: &[AgentRow]) -> HashMap<(&str, AgentKey), Seen> {
    let seen = rows.iter().filter(|row| row.presence.is_some() || row.last_seen_at.is_some());
    seen.map(|row| ((node_of(row), row.key()), (row.presence, row.last_seen_at))).collect()
}

fn waiting<K: Eq + Hash>(seen: &HashMap<K, Seen>) -> HashSet<&K> {
    seen.iter().filter(|(_, (presence, _))| *presence == Some(Presence::Waiting)).map(|(agent, _)| agent).collect()
}

impl Directory {
    pub(super) fn add_presence(&self, rows: &mut [AgentRow]) -> Result<()> {
        let db = self.store.read()?.at_one_moment()?;
        let mut by_node = HashMap::new();
        if rows.len() > FEW_ROWS {
            for node in rows.iter().map(node_of).collect::<HashSet<_>>() {
                by_node.insert(node.to_owned(), db.marks::<Seen>(Mark::Presence, node)?);
            }
        }
        for row in rows.iter_mut().filter(|row| !row.is_mailbox()) {
            let key = row.key();
            let mark = match by_node.get(node_of(row)) {
                Some(marks) => marks.get(key.as_str()).copied(),
                None => db.mark(Mark::Presence, node_of(row), key.as_str())?,
            };
            (row.presence, row.last_seen_at) = mark.map(|(seen, _)| seen).unwrap_or_default();
        }
        Ok(())
    }

    /// Stores what differs between two states of the rows. Says whether a chat has opened, closed, or begun or ended a turn.
    pub(super) fn save_presence(&self, before: &[AgentRow], after: &[AgentRow]) -> Result<bool> {
        if before == after {
            return Ok(false);
        }
        let before = seen_by_agent(before);
        let after = seen_by_agent(after);
        let save = |tx: &mut Tx| {
            let mut gone = before.keys().filter(|agent| !after.contains_key(agent));
            gone.try_for_each(|(node, key)| tx.unmark(Mark::Presence, node, Some(key.as_str())))?;
            let mut changed = after.iter().filter(|(agent, seen)| before.get(agent) != Some(seen));
            changed.try_for_each(|((node, key), seen)| tx.set_mark(Mark::Presence, node, key.as_str(), seen))
        };
        if before != after {
            self.store.write(save)?;
        }
        if waiting(&before) != waiting(&after) {
            self.root.wake_notifier();
        }
        Ok(after.iter().any(|(agent, (presence, _))| before.get(agent).and_then(|seen| seen.0) != *presence))
    }

    /// Records what a local chat is doing at this moment.
    pub(crate) fn note_presence(&self, chat: &Party, presence: Presence) -> Result<()> {
        let Some(before) = self.local_row(chat)? else { return Ok(()) };
        let after = AgentRow { presence: Some(presence), last_seen_at: Some(time::now()), ..before.clone() };
        if self.save_presence(&[before], &[after])? {
            self.root.registry_changed();
        }
        Ok(())
    }

    /// Moves the columns `presence` and `last_seen_at` of format 1 into the store. An unreadable registry keeps them, unused.
    pub(crate) fn take_presence_columns(&self) -> Result<()> {
        let _locks = (self.root.lock(AgentRow::FILE)?, self.root.lock(NodeRow::FILE)?);
        if let Ok(mut agents) = self.agent_table() {
            let [presences, times] = ["presence", "last_seen_at"].map(|column| agents.take_column(column));
            for (row, cell) in agents.rows.iter_mut().zip(&presences).filter(|(_, cell)| !cell.is_empty()) {
                row.presence = Cell::read(cell).ok();
            }
            agents.rows.iter_mut().zip(&times).for_each(|(row, cell)| row.last_seen_at = Cell::read(cell).ok());
            if !presences.is_empty() || !times.is_empty() {
                self.save_presence(&[], &agents.rows).and_then(|_| agents.save())?;
            }
        }
        let Ok(mut nodes) = self.table::<NodeRow>() else { return Ok(()) };
        let times = nodes.take_column("last_seen_at");
        let seen = nodes
            .rows
            .iter()
            .zip(&times)
            .filter_map(|(row, cell)| Some((row.node_id.as_str(), Cell::read(cell).ok()?)));
        self.store
            .write(|tx| seen.into_iter().try_for_each(|(peer, at)| tx.set_mark_at(Mark::Seen, peer, "", (), at)))?;
        if times.is_empty() { Ok(()) } else { nodes.save() }
    }
}
