//! Picking several agents at once, by their names or by their folder.

use std::path::{Path, PathBuf};

use wildmatch::WildMatch;

use super::{Agent, AgentRow, Directory, Namer, Place, Sender};
use crate::{
    model::{Error, Reason, Result, names},
    os::git,
};

/// A message goes to no more agents than this.
pub(crate) const MOST_TARGETS: usize = 20;

/// An agent must meet every criterion that is given.
#[derive(Clone, Debug, Default)]
pub struct Criteria {
    /// Matches a name that was set. It may end in `@NODE`.
    pub pattern: Option<String>,
    /// Picks the open chats in this folder, or in another working tree of its repository.
    pub folder: Option<PathBuf>,
}

impl Criteria {
    pub fn is_empty(&self) -> bool {
        self.pattern.is_none() && self.folder.is_none()
    }
}

impl Directory {
    pub fn agents_by(&self, criteria: &Criteria) -> Result<Vec<Agent>> {
        let rows = self.agent_rows()?;
        Ok(self.select(&rows, criteria)?.into_iter().map(|row| self.agent(row, row.party_among(&rows))).collect())
    }

    /// Fails unless each address means exactly one agent.
    pub fn check_all_known(&self, addresses: &[String]) -> Result<()> {
        addresses.iter().try_for_each(|address| self.resolve(address).map(drop))
    }

    /// The addresses of the other agents that meet the criteria and can be messaged.
    pub fn targets_by(&self, criteria: &Criteria, sender: &Sender) -> Result<Vec<String>> {
        self.discover(None);
        let rows = self.agent_rows()?;
        let able = self.select(&rows, criteria)?.into_iter().filter(|row| row.enabled && row.sendable);
        let others = able.filter(|row| !row.party(|_| false).is_same(&sender.party));
        let addresses: Vec<String> = others.map(|row| self.exact_address(row, &rows)).collect();
        if addresses.is_empty() {
            return Err(Error::new(Reason::UnknownTarget, "that picks no agent")
                .hint("a pattern matches only names that were set, and a folder only open chats; `axiowl list agents` shows them"));
        }
        Ok(addresses)
    }

    fn select<'a>(&self, rows: &'a [AgentRow], criteria: &Criteria) -> Result<Vec<&'a AgentRow>> {
        let mut picked: Vec<&AgentRow> = rows.iter().collect();
        if let Some(pattern) = &criteria.pattern {
            let query = self.query(pattern, &self.node_rows()?);
            let glob = WildMatch::new(&names::fold(query.name));
            picked.retain(|row| match &query.place {
                Place::Anywhere => true,
                Place::Here => row.is_local(),
                Place::Peer(peer) => row.node_id.as_ref() == Some(peer),
            });
            picked.retain(|row| {
                let mut set = row.names_from(Namer::Model).filter(|name| Some(*name) != row.handle.as_ref());
                set.any(|name| glob.matches(&names::fold(name.as_str())))
            });
        }
        if let Some(folder) = &criteria.folder {
            let folders = self.with_other_trees(&fs_err::canonicalize(folder)?);
            let real = |row: &AgentRow| fs_err::canonicalize(row.cwd.as_ref()?).ok();
            let is_inside = |cwd: PathBuf| folders.iter().any(|folder| cwd.starts_with(folder));
            picked.retain(|row| row.is_local() && row.is_open() && real(row).is_some_and(is_inside));
        }
        Ok(picked)
    }

    /// The folder, and the same place in each of its repository's working trees.
    fn with_other_trees(&self, folder: &Path) -> Vec<PathBuf> {
        let ask =
            |arguments: &[&str]| git::Git::new(&self.root.environment, folder).text(arguments).unwrap_or_default();
        let inner = ask(&["rev-parse", "--show-prefix"]);
        let list = ask(&["worktree", "list", "--porcelain"]);
        let trees = list.lines().filter_map(|line| line.strip_prefix("worktree "));
        let places = trees.filter_map(|tree| fs_err::canonicalize(Path::new(tree).join(&inner)).ok());
        places.chain([folder.into()]).collect()
    }
}
