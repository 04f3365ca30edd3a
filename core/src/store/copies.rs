//! Noticing that the store is a copy: a backup that was restored, a root that was moved, or a clone.

use std::path::Path;

use uuid::Uuid;

use super::{Db, Store, Tx, root::FORMAT_FILE};
use crate::{
    model::{Error, Event, Reason, Result},
    os,
};

impl Store {
    /// Checks whether the store is a copy. Every transaction begins with that check, so an empty one is enough, and it
    /// costs no sync if nothing changes.
    pub(crate) fn detect_copy(&self) -> Result<()> {
        self.write(|_| Ok(()))
    }

    /// An id that tells this store from every copy of it.
    pub fn instance(&self) -> Result<String> {
        self.write(|tx| tx.instance())
    }
}

impl Db<'_> {
    /// The instance id as last written. A copy still has its original's, until its first transaction.
    pub(crate) fn instance(&self) -> Result<String> {
        Ok(self.value("SELECT instance FROM store", [])?.unwrap_or_default())
    }
}

impl Tx<'_> {
    /// Refuses a clone whose original still exists. Any other copy gets a new instance id, and its open messages are
    /// marked as restored.
    ///
    /// `last_clock` is the clock that the last writer noted in the store's lock file. That file is not part of a
    /// backup, so a higher value there shows that the database has gone back in time.
    pub(super) fn detect_copy(&mut self, last_clock: Option<i64>) -> Result<()> {
        let root = &self.store.root;
        let stamp = os::change_stamp(&root.join(FORMAT_FILE))?;
        let path = root.path().to_string_lossy().into_owned();
        let read = |row: &rusqlite::Row| {
            Ok((row.get::<_, i64>(0)?, row.get::<_, Option<String>>(1)?.zip(row.get::<_, Option<String>>(2)?)))
        };
        let (clock, known) = self.rows("SELECT clock, stamp, path FROM store", [], read)?.pop().unwrap_or_default();
        let went_back = last_clock.filter(|last| *last > clock);
        // The format file is never rewritten once it is current, so another stamp means that it was copied.
        let copied_from = known.as_ref().filter(|(known, _)| *known != stamp);
        if let Some((original, folder)) = copied_from
            && os::change_stamp(&Path::new(folder).join(FORMAT_FILE)).is_ok_and(|found| found == *original)
        {
            // `IoError` marks this as a fault of this node, so a peer keeps the mail that it offers and tries again
            // later.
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
