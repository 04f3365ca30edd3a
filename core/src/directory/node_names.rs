//! Naming this node, and learning what its peers have come to be called.
//!
//! Two nodes go on filing each other's mail under the names with which they joined. A new name only changes what people
//! see and may type, so mail that is on its way is not touched.

use super::{Directory, NodeRow};
use crate::{
    model::{Error, Feature, NodeName, Result},
    store::Mark,
};

impl Directory {
    /// Whether the name is settled: someone chose it, or a peer knows it.
    pub fn is_named(&self) -> bool {
        self.root.config.name.is_some()
    }

    /// Names this node. A `Node` that is already open keeps the old name until it is reopened.
    pub(crate) fn set_name(&self, name: &NodeName) -> Result<()> {
        if self.node_rows()?.iter().any(|peer| peer.is_called(name)) {
            return Err(Error::invalid(format!("`{name}` is a peer's name")).hint("choose another"));
        }
        // Rows that spell out the old name would otherwise be taken for a peer's agents.
        self.rewrite_agents()?;
        let is_renamed = self.is_named() && *name != self.root.name;
        if is_renamed {
            self.update_nodes(|rows| {
                rows.iter_mut().for_each(|row| _ = row.knows_us_as.get_or_insert_with(|| self.root.name.clone()));
                Ok(())
            })?;
        }
        self.root.configure(&[(vec!["name"], Some(name.to_string()))])?;
        if is_renamed {
            self.root.registry_changed();
        }
        Ok(())
    }

    /// Tells the peers of this node's new name, and returns why some of them do not know it yet.
    pub fn announce_name(&self) -> Result<Vec<Error>> {
        let mut peers = self.node_rows()?;
        peers.retain(|row| row.via.is_none() && row.knows_us_as.is_some());
        let mut problems = vec![];
        for (peer, asked) in peers.iter().zip(self.discover_peers(&peers)) {
            if let Some(error) = asked.error {
                problems.push(error.hint(format!("{} learns the new name when its link is next up", peer.name())));
            } else if !self.is_known_to_have(&peer.node_id, Feature::Rename)? {
                problems.push(Feature::too_old(peer.name(), "learn a new name, so there the old one goes on working"));
            }
        }
        Ok(problems)
    }

    /// Notes a peer's new name, unless that means, or once meant, another node here.
    pub fn note_name(&self, peer: &NodeName, name: &NodeName) -> Result<()> {
        let was_anothers = self.store.read()?.marked_at(Mark::Removed, name.as_str(), "")?.is_some();
        self.update_nodes(|rows| {
            let is_anothers = |row: &NodeRow| row.node_id != *peer && row.is_called(name);
            if *name == self.root.name || was_anothers || rows.iter().any(is_anothers) {
                tracing::warn!(target: "events", event = "name_taken", %peer, %name);
            } else if let Some(row) = rows.iter_mut().find(|row| row.node_id == *peer) {
                row.renamed_to = Some(name.clone()).filter(|name| name != peer);
            }
            Ok(())
        })
    }
}
