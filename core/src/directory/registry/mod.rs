//! The two registries, `agents.tsv` and `nodes.tsv`.

mod agents;
mod cell;
#[cfg(any(test, feature = "fuzz"))]
pub(crate) mod fuzz;
mod index;
mod nodes;
mod presence;
mod splice;
mod table;

use std::path::PathBuf;

pub(crate) use agents::{AgentRow, Namer, Source};
pub(crate) use index::{WordHash, hash};
pub use nodes::NodeRow;
pub(crate) use splice::FEW_WORDS;
pub(crate) use table::Row;
use table::Table;

use super::Directory;
use crate::{
    model::{AgentKey, MAILBOX, NodeNames, Party, Result},
    store::Root,
};

fn registry_path<R: Row>(root: &Root) -> PathBuf {
    root.join("registry").join(R::FILE)
}

impl Directory {
    fn table<R: Row>(&self) -> Result<Table<R>> {
        Table::load(&registry_path::<R>(&self.root))
    }

    pub(crate) fn agents_file(&self) -> PathBuf {
        registry_path::<AgentRow>(&self.root)
    }

    /// Rewrites a registry if `before` differs from it in any cell, and says whether it did.
    fn save<R: Row>(table: &Table<R>, before: &[R]) -> Result<bool> {
        if table.differs_from(before) { table.save().map(|()| true) } else { Ok(false) }
    }

    fn agent_table(&self) -> Result<Table<AgentRow>> {
        let mut table = self.table::<AgentRow>()?;
        for row in &mut table.rows {
            row.provider.make_ascii_lowercase();
            row.node_id.take_if(|node| *node == self.root.name);
            if row.provider == MAILBOX && row.provider_session_id.is_empty() {
                row.provider_session_id = row.display_name.to_string();
            }
        }
        self.add_presence(&mut table.rows)?;
        Ok(table)
    }

    /// Every agent that has not been removed, without the built-in `me`.
    pub(crate) fn agent_rows(&self) -> Result<Vec<AgentRow>> {
        let mut rows = self.agent_table()?.rows;
        rows.retain(|row| !row.removed);
        Ok(rows)
    }

    /// The row of a party to a message, if it still has one, and the rows that share its name. Others may come too.
    pub(crate) fn agent_rows_of(&self, party: &Party) -> Result<Vec<AgentRow>> {
        self.agent_rows_about(party.key.as_ref().map(AgentKey::as_str).as_slice())
    }

    /// A local agent's row, if it still has one.
    pub(crate) fn local_row(&self, party: &Party) -> Result<Option<AgentRow>> {
        Ok(self.agent_rows_of(party)?.into_iter().find(|row| row.is_local() && Some(row.key()) == party.key))
    }

    /// Changes the agents under their lock. `change` also sees the removed rows.
    pub(crate) fn update_agents<T>(&self, change: impl FnOnce(&mut Vec<AgentRow>) -> Result<T>) -> Result<T> {
        let _lock = self.root.lock(AgentRow::FILE)?;
        let mut table = self.agent_table()?;
        let before = table.rows.clone();
        let outcome = change(&mut table.rows)?;
        let presence_changed = self.save_presence(&before, &table.rows)?;
        let file_changed = Self::save(&table, &before)?;
        if presence_changed || file_changed {
            self.root.registry_changed();
        }
        Ok(outcome)
    }

    /// Writes the file again, with an empty `node_id` wherever a row spells out this node's name.
    pub(crate) fn rewrite_agents(&self) -> Result<()> {
        let _lock = self.root.lock(AgentRow::FILE)?;
        let table = self.agent_table()?;
        if table.rows.is_empty() { Ok(()) } else { table.save() }
    }

    /// What this node and its peers are called now. An unreadable registry is left for whatever needs its rows to report.
    pub(crate) fn node_names(root: &Root) -> NodeNames {
        let rows = Table::<NodeRow>::load(&registry_path::<NodeRow>(root)).map(|table| table.rows);
        let renamed = rows.into_iter().flatten().filter_map(|row| Some((row.node_id, row.renamed_to?)));
        NodeNames::new(root.name.clone(), renamed.collect())
    }

    pub fn node_rows(&self) -> Result<Vec<NodeRow>> {
        Ok(self.table()?.rows)
    }

    pub(crate) fn update_nodes<T>(&self, change: impl FnOnce(&mut Vec<NodeRow>) -> Result<T>) -> Result<T> {
        let _lock = self.root.lock(NodeRow::FILE)?;
        let mut table = self.table()?;
        let before = table.rows.clone();
        let outcome = change(&mut table.rows)?;
        if Self::save(&table, &before)? {
            self.root.registry_changed();
        }
        Ok(outcome)
    }

    /// Fails if the row with one of these names or ids may be one that cannot be read, so that a typo in the file is
    /// not taken for a removed agent.
    pub(crate) fn check_not_mistyped<R: Row>(&self, words: &[&str]) -> Result<()> {
        self.table::<R>()?.check_none_unreadable(words)
    }

    /// The registry rows that cannot be read, each by file and line.
    pub fn registry_problems(&self) -> Result<Vec<String>> {
        let agents = if self.has_sound_index()? { None } else { Some(self.table::<AgentRow>()?) };
        Ok(agents.iter().flat_map(Table::problems).chain(self.table::<NodeRow>()?.problems()).collect())
    }
}
