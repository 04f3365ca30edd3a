//! Noticing that the store is a copy: a backup that was restored, a root that was moved, or a clone.

use std::path::Path;

use uuid::Uuid;

use super::root::FORMAT_FILE;
use super::{Store, Tx};
use crate::{
    model::{Error, Event, Reason, Result},
    os,
};

impl Store {
    /// Every transaction does this first. One that changes nothing costs no sync.
    pub(crate) fn notice_copy(&self) -> Result<()> {
        self.write(|_| Ok(()))
    }

    /// Tells this store from every copy of it.
    pub fn instance(&self) -> Result<String> {
        self.write(|tx| Ok(tx.value("SELECT instance FROM store", [])?.unwrap_or_default()))
    }
}

impl Tx<'_> {
    /// `last_clock` is what the last writer left beside the store's lock, which is no part of a backup.
    pub(super) fn notice_copy(&mut self, last_clock: Option<i64>) -> Result<()> {
        let root = &self.store.root;
        let (stamp, path) = (os::change_stamp(&root.join(FORMAT_FILE))?, root.path().to_string_lossy().into_owned());
        let read = |row: &rusqlite::Row| {
            Ok((row.get::<_, i64>(0)?, row.get::<_, Option<String>>(1)?.zip(row.get::<_, Option<String>>(2)?)))
        };
        let (clock, known) = self.rows("SELECT clock, stamp, path FROM store", [], read)?.pop().unwrap_or_default();
        let went_back = last_clock.filter(|last| *last > clock);
        let copied_from = known.as_ref().filter(|(known, _)| *known != stamp);
        if let Some((original, folder)) = copied_from
            && os::change_stamp(&Path::new(folder).join(FORMAT_FILE)).is_ok_and(|found| found == *original)
        {
            // It is this node's own fault, so that a peer keeps the mail that it offers.
            let cause =
                format!("{path} is a clone of {folder}, and two nodes cannot share a name, a key and their mail");
            return Err(Error::new(Reason::IoError, cause).hint(format!(
                "for a second node, start from an empty folder and run `axiowl node add`; if the root has moved, delete {folder}"
            )));
        }
        let is_copy = copied_from.is_some() || went_back.is_some();
        if known.as_ref().is_none_or(|known| (&known.0, &known.1) != (&stamp, &path)) {
            self.execute("UPDATE store SET stamp = ?1, path = ?2", (stamp, path))?;
        }
        if is_copy {
            tracing::warn!(target: "events", event = "restored", went_back = went_back.is_some());
            self.advance_to(went_back.unwrap_or_default());
            self.execute("UPDATE store SET instance = ?1", [Uuid::new_v4().to_string()])?;
            for mut stored in self.select("position > 0 AND phase != 'unread' ORDER BY position", [])? {
                self.apply(&mut stored, Event::Restored { went_back: went_back.is_some() })?;
            }
        }
        Ok(())
    }
}
