//! The two registries, `agents.tsv` and `nodes.tsv`.

mod agents;
mod cell;
#[cfg(any(test, feature = "fuzz"))]
pub(crate) mod fuzz;
mod index;
mod nodes;
mod table;

pub(crate) use agents::{AgentRow, Namer, Source};
pub use nodes::NodeRow;
pub(crate) use table::Row;
use table::Table;

use crate::{AgentKey, Node, Party, Result, message::MAILBOX, os::Signal, spool::PEER_PREFIX};

impl Node {
    fn registry_path<R: Row>(&self) -> std::path::PathBuf {
        self.root.join("registry").join(R::FILE)
    }

    fn table<R: Row>(&self) -> Result<Table<R>> {
        Table::load(&self.registry_path::<R>())
    }

    /// Changes rows under the registry's lock. The file is rewritten only if a row differs afterwards.
    fn update<R: Row, T>(
        &self,
        load: impl FnOnce() -> Result<Table<R>>,
        change: impl FnOnce(&mut Vec<R>) -> Result<T>,
    ) -> Result<T> {
        let _lock = self.root.lock(R::FILE)?;
        let mut table = load()?;
        let before = table.rows.clone();
        let outcome = change(&mut table.rows)?;
        if table.rows != before {
            table.save()?;
            self.root.bells().ring_prefixed(PEER_PREFIX, Signal::Registry);
            self.tell_watchers();
        }
        Ok(outcome)
    }

    fn agent_table(&self) -> Result<Table<AgentRow>> {
        let mut table = self.table::<AgentRow>()?;
        for row in &mut table.rows {
            row.provider.make_ascii_lowercase();
            row.node_id.take_if(|node| *node == self.name);
            if row.provider == MAILBOX && row.provider_session_id.is_empty() {
                row.provider_session_id = row.display_name.to_string();
            }
        }
        Ok(table)
    }

    /// Every agent that has not been removed, without the built-in `me`.
    pub(crate) fn agent_rows(&self) -> Result<Vec<AgentRow>> {
        let mut rows = self.agent_table()?.rows;
        rows.retain(|row| !row.removed);
        Ok(rows)
    }

    /// At least the row of a party to a message, if it still has one, and its namesakes.
    pub(crate) fn agent_rows_of(&self, party: &Party) -> Result<Vec<AgentRow>> {
        self.agent_rows_about(party.key.as_ref().map(AgentKey::as_str).as_slice())
    }

    /// `change` also sees removed rows.
    pub(crate) fn update_agents<T>(&self, change: impl FnOnce(&mut Vec<AgentRow>) -> Result<T>) -> Result<T> {
        self.update(|| self.agent_table(), change)
    }

    /// Saves the rows as they are understood, with this node's own name left out.
    pub(crate) fn rewrite_agents(&self) -> Result<()> {
        let _lock = self.root.lock(AgentRow::FILE)?;
        let table = self.agent_table()?;
        if table.rows.is_empty() { Ok(()) } else { table.save() }
    }

    pub fn node_rows(&self) -> Result<Vec<NodeRow>> {
        Ok(self.table()?.rows)
    }

    pub(crate) fn update_nodes<T>(&self, change: impl FnOnce(&mut Vec<NodeRow>) -> Result<T>) -> Result<T> {
        self.update(|| self.table(), change)
    }

    /// Like `update_nodes`, for a change that no link needs to hear of. On a hub each would make its directory anew.
    pub(crate) fn update_nodes_quietly(&self, change: impl FnOnce(&mut [NodeRow]) -> bool) -> Result<()> {
        let _lock = self.root.lock(NodeRow::FILE)?;
        let mut table = self.table()?;
        if change(&mut table.rows) { table.save() } else { Ok(()) }
    }

    /// Fails if the row with one of these names or ids may be one that cannot be read. A typo is no verdict on it.
    pub(crate) fn check_not_mistyped<R: Row>(&self, words: &[&str]) -> Result<()> {
        self.table::<R>()?.check_none_unreadable(words)
    }

    /// The registry rows that cannot be read, each by file and line.
    pub fn registry_problems(&self) -> Result<Vec<String>> {
        Ok(self.table::<AgentRow>()?.problems().chain(self.table::<NodeRow>()?.problems()).collect())
    }
}
