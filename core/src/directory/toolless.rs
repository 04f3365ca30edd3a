//! Windows that were open before `install`. A vendor reads its MCP servers as it starts, so they have none of our tools.

use std::path::Path;

use super::{Agent, AgentRow, Directory};
use crate::{
    model::{About, Result},
    store::Mark,
};

impl Directory {
    /// Marks a provider's open chats as lacking our tools, and returns them. Call it after the provider's first set-up.
    pub fn note_open_windows(&self, provider: &'static About) -> Result<Vec<Agent>> {
        self.discover(Some(provider));
        let rows = self.agent_rows()?;
        let open = || rows.iter().filter(|row| row.is_local() && row.provider == provider.id && row.is_open());
        self.store.write(|tx| {
            open().try_for_each(|row| tx.set_mark(Mark::LacksTools, provider.short, row.key().as_str(), ()))
        })?;
        Ok(open().map(|row| self.agent(row, row.party_among(&rows))).collect())
    }

    pub(crate) fn lacks_tools(&self, row: &AgentRow) -> bool {
        let is_marked = || {
            let vendor = self.about(&row.provider).ok()?.short;
            self.store.read().ok()?.marked_at(Mark::LacksTools, vendor, row.key().as_str()).ok()?
        };
        row.is_local() && row.is_open() && is_marked().is_some()
    }

    /// A window of this vendor has started our server in `folder`, so the chats there have been opened again.
    pub fn note_server_started(&self, vendor: &About, folder: &Path) -> Result<()> {
        self.clear_lacks_tools(vendor, |row| row.cwd.as_deref() == Some(folder))
    }

    /// Removes the mark from the vendor's chats that have closed, and from those for which `has_tools` is true.
    pub(super) fn clear_lacks_tools(&self, vendor: &About, has_tools: impl Fn(&AgentRow) -> bool) -> Result<()> {
        for key in self.store.read()?.marks::<()>(Mark::LacksTools, vendor.short)?.into_keys() {
            let is_it = |row: &AgentRow| row.is_local() && row.key().as_str() == key;
            if !self.agent_rows_about(&[&key])?.iter().any(|row| is_it(row) && row.is_open() && !has_tools(row)) {
                self.store.write(|tx| tx.unmark(Mark::LacksTools, vendor.short, Some(&key)))?;
            }
        }
        Ok(())
    }
}
