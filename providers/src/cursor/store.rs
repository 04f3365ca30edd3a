//! The CLI's chats: `chats/<MD5 of the workspace's path>/<id>/store.db`.

use std::{
    collections::BTreeSet,
    path::{Path, PathBuf},
};

use axiowl_core::{Error, Reason, Result, provider::Host, time};
use jiff::Timestamp;
use serde::Deserialize;
use serde_json::Value;

use super::{home, seen::Seen};
use crate::kit::{files, sqlite};

const FILE: &str = "store.db";

/// The fields that we use of the store's first row. The row also holds an encryption key, so no error may quote it.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Store {
    pub agent_id: String,
    pub name: Option<String>,
    pub created_at: Option<i64>,
    pub mode: Option<String>,
    pub last_used_model: Option<String>,
    pub subagent_info: Option<Value>,
    #[serde(skip)]
    pub folder: PathBuf,
}

fn workspaces(host: &Host) -> impl Iterator<Item = PathBuf> {
    BTreeSet::from([home::cli(host), home::shared(host)])
        .into_iter()
        .flat_map(|root| files::children(&root.join("chats")))
}

pub(super) fn folders(host: &Host) -> Vec<PathBuf> {
    workspaces(host).flat_map(|it| files::children(&it)).filter(|folder| folder.join(FILE).is_file()).collect()
}

/// The folders with a store of this chat. There are several if it was ever resumed in a wrong workspace.
pub(super) fn folders_of(host: &Host, id: &str) -> Vec<PathBuf> {
    workspaces(host).map(|it| it.join(id)).filter(|folder| folder.join(FILE).is_file()).collect()
}

/// The workspaces that the user has told Cursor to trust.
pub(super) fn trusted(host: &Host) -> Vec<PathBuf> {
    let path = |project: &PathBuf| path_in(&project.join(".workspace-trusted"), "workspacePath");
    home::projects(host).iter().filter_map(path).collect()
}

fn path_in(file: &Path, field: &str) -> Option<PathBuf> {
    files::read_json::<Value>(file)?[field].as_str().map(Into::into)
}

impl Store {
    pub(super) fn read(folder: PathBuf) -> Result<Self> {
        let path = folder.join(FILE);
        let row = sqlite::connect(&path).and_then(|database| {
            database.query_row("SELECT unhex(value) FROM meta WHERE key = '0'", [], |row| row.get::<_, Vec<u8>>(0))
        });
        let is_sound = |store: &Self| folder.ends_with(&store.agent_id) && super::session_id(&store.agent_id).is_ok();
        match row.ok().and_then(|bytes| serde_json::from_slice(&bytes).ok()).filter(is_sound) {
            Some(store) => Ok(Self { folder, ..store }),
            None => Err(Error::new(
                Reason::ProviderUnavailable,
                format!("{} is not in a form that we know", path.display()),
            )
            .hint("if Cursor CLI still opens that chat, update AxiOwl")),
        }
    }

    pub(super) fn is_of(&self, workspace: &Path) -> bool {
        let digest = format!("{:x}", md5::compute(workspace.to_string_lossy().as_bytes()));
        self.folder.parent().is_some_and(|parent| parent.ends_with(digest))
    }

    /// The chat's workspace. The store's path has only its digest, so each candidate is hashed and compared with that.
    pub(super) fn workspace(&self, host: &Host, others: &[PathBuf]) -> Option<PathBuf> {
        let own = [Seen::load(host, &self.agent_id).cwd, path_in(&self.folder.join("meta.json"), "cwd")];
        own.iter().flatten().chain(others).find(|path| self.is_of(path)).cloned()
    }

    pub(super) fn updated_at(&self) -> Option<Timestamp> {
        // Merely reading the store may create an empty write-ahead log, whose time says nothing of the chat.
        let log = Some(self.folder.join("store.db-wal")).filter(|log| log.metadata().is_ok_and(|it| it.len() > 0));
        log.and_then(|log| time::modified(&log)).max(time::modified(&self.folder.join(FILE)))
    }
}
