//! The state root, and the SQLite database in it that holds the authoritative record of every message. docs/store.md
//! describes both.

mod backlog;
mod calls;
mod config;
mod contents;
mod copies;
mod counts;
mod database;
mod installed;
mod marks;
mod messages;
mod meter;
pub(crate) mod migration;
mod queues;
mod received;
mod root;
mod search;
mod selection;
mod ssh_agent;
mod staging;
mod sweep;
mod topics;
mod transaction;

use std::{path::PathBuf, sync::Arc};

use crate::{
    model::{Error, MessageId, Reason, Result},
    os::{self, Environment, failpoint},
};

pub(crate) use backlog::Backlog;
pub use config::edit_toml;
pub(crate) use config::{CONFIG_FILE, Config, ProviderSettings};
pub(crate) use contents::{charge, copy_and_hash};
pub(crate) use database::{Db, Pool};
pub(crate) use installed::Installed;
pub(crate) use marks::Mark;
pub(crate) use messages::{Logged, Stored};
pub(crate) use meter::Meter;
pub(crate) use queues::{Due, SOON};
pub(crate) use root::Root;
pub(crate) use search::has_words;
pub(crate) use selection::Selection;
pub(crate) use staging::{Sealed, Staging};
pub(crate) use sweep::{INCOMING, PROJECTS};
pub(crate) use topics::Topic;
pub(crate) use transaction::Tx;

/// A handle on the root and its database. Clones share one pool of connections.
#[derive(Clone)]
pub struct Store {
    pub(crate) root: Root,
    pool: Arc<Pool>,
}

impl Store {
    /// Opens the root. One that is new, or of an earlier format, first gets a database.
    pub(crate) fn open(environment: Arc<Environment>) -> Result<Self> {
        let store = Self { root: Root::open(environment)?, pool: Arc::default() };
        if !store.root.is_current()? {
            let _lock = store.root.lock("format")?;
            if !store.root.is_current()? {
                database::create(&store.root)?;
                failpoint::step!("database made");
                store.root.mark_current()?;
                failpoint::step!("format written");
                store.detect_copy()?;
            }
        }
        Ok(store)
    }

    /// The same store, with the configuration read again.
    pub(crate) fn reopen(&self) -> Result<Self> {
        let root = Root::open(Arc::clone(&self.root.environment))?;
        if root.is_current()? { Ok(Self { root, pool: Arc::clone(&self.pool) }) } else { Self::open(root.environment) }
    }

    /// Checks the integrity of the whole database. Returns the number of messages if it is sound.
    pub fn check(&self) -> Result<i64> {
        let db = self.read()?;
        let verdict = db.value::<String>("PRAGMA integrity_check(1)", [])?;
        if let Some(fault) = verdict.filter(|verdict| verdict != "ok") {
            return Err(database::damaged(&self.root, &fault));
        }
        self.detect_copy()?;
        Ok(db.value("SELECT count(*) FROM messages", [])?.unwrap_or_default())
    }

    fn damaged_folder(&self) -> PathBuf {
        self.root.join("damaged")
    }

    /// The files that hold what is left of the messages that could not be read.
    pub fn damaged_messages(&self) -> Result<Vec<PathBuf>> {
        Ok(os::list(&self.damaged_folder())?.into_iter().map(|name| self.damaged_folder().join(name)).collect())
    }

    /// Refuses the id of a message that was set aside as damaged, because we can no longer tell a repeat from a first
    /// send.
    pub(crate) fn check_not_damaged(&self, id: MessageId) -> Result<()> {
        let path = self.damaged_folder().join(id.to_string());
        if path.exists() {
            return Err(Error::new(Reason::IdConflict, format!("message {id} was damaged on disk"))
                .hint(format!("what is left of it is in {}", path.display())));
        }
        Ok(())
    }
}
