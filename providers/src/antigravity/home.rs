//! Where Antigravity keeps its files. `~/.gemini` is shared with Gemini CLI, so it is no sign that Antigravity is
//! there.

use std::path::{Path, PathBuf};

use axiowl_core::{Result, os, provider::Host, time};
use uuid::Uuid;

use super::{Surface, errors};

pub(super) const APP: &str = ".gemini/antigravity";
const IDE: &str = ".gemini/antigravity-ide";
pub(super) const CLI: &str = ".gemini/antigravity-cli";

/// The extensions that a conversation's own file may have. We only check that it exists, and never read it.
const STORES: [&str; 2] = ["db", "pb"];

/// The settings that every surface reads.
pub(super) fn config(host: &Host) -> PathBuf {
    host.environment().home.join(".gemini/config")
}

pub(super) fn roots(host: &Host, surface: Surface) -> impl Iterator<Item = PathBuf> {
    let names: &[&str] = match surface {
        Surface::App => &[APP, IDE],
        Surface::Cli => &[CLI],
    };
    names.iter().map(|name| host.environment().home.join(name))
}

/// The id in its normal form, if it is a UUID. Nothing else is safe in a path or on a command line.
pub(super) fn checked_id(id: &str) -> Option<String> {
    Uuid::parse_str(id).ok().map(|id| id.to_string())
}

/// The ids of the conversations under a root.
pub(super) fn ids(root: &Path) -> Result<Vec<String>> {
    let folder = root.join("conversations");
    let names = os::list(&folder)?;
    let files =
        names.iter().filter_map(|name| name.split_once('.')).filter_map(|(id, end)| Some((checked_id(id)?, end)));
    let (known, others): (Vec<_>, Vec<_>) = files.partition(|(_, end)| STORES.contains(end));
    // Only unknown files mean that the layout has changed. SQLite's side files, such as `.db-wal`, do not count, since
    // they may outlast a deleted conversation.
    match others.iter().find(|(_, end)| !STORES.iter().any(|store| end.starts_with(store))) {
        Some((_, end)) if known.is_empty() => Err(errors::unknown_layout(&folder, format!("its files end in .{end}"))),
        _ => Ok(known.into_iter().map(|(id, _)| id).collect()),
    }
}

pub(super) struct Conversation {
    pub id: String,
    /// A conversation that exists on both surfaces counts as the app's, so that it is listed once and `agy` never forks
    /// it.
    pub surface: Surface,
    /// Each root that holds it.
    pub roots: Vec<PathBuf>,
}

impl Conversation {
    pub(super) fn find(host: &Host, id: &str) -> Option<Self> {
        let id = checked_id(id)?;
        let holds = |root: &PathBuf| STORES.iter().any(|end| root.join(format!("conversations/{id}.{end}")).is_file());
        let mut holders: Vec<_> = roots(host, Surface::App).filter(holds).collect();
        let surface = if holders.is_empty() { Surface::Cli } else { Surface::App };
        holders.extend(roots(host, Surface::Cli).filter(holds));
        (!holders.is_empty()).then_some(Self { id, surface, roots: holders })
    }

    pub(super) fn logs(&self, root: &Path) -> PathBuf {
        root.join("brain").join(&self.id).join(".system_generated/logs")
    }

    /// One transcript for each root, the newest last. The full one is preferred, as `transcript.jsonl` truncates long
    /// texts.
    pub(super) fn transcripts(&self) -> Vec<PathBuf> {
        let fullest = |root: &PathBuf| {
            let logs = self.logs(root);
            ["transcript_full.jsonl", "transcript.jsonl"]
                .map(|name| logs.join(name))
                .into_iter()
                .find(|it| it.is_file())
        };
        let mut paths: Vec<_> = self.roots.iter().filter_map(fullest).collect();
        paths.sort_by_cached_key(|path| time::modified(path));
        paths
    }

    /// The files that Antigravity locks while the conversation is open.
    pub(super) fn locks(&self) -> impl Iterator<Item = PathBuf> {
        self.roots.iter().map(|root| root.join(format!("presence/{}.lock", self.id)))
    }
}
