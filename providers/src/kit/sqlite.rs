//! A vendor's SQLite database, which we only read.

use std::path::{Path, PathBuf};

use axiowl_core::{Error, Result};
use rusqlite::{Connection, OpenFlags, Params, Row};

pub(crate) fn connect(path: &Path) -> rusqlite::Result<Connection> {
    Connection::open_with_flags(path, OpenFlags::SQLITE_OPEN_READ_ONLY)
}

/// The files that a commit writes to: the database, or its write-ahead log.
pub(crate) fn files(database: PathBuf) -> [PathBuf; 2] {
    let mut log = database.clone();
    log.as_mut_os_string().push("-wal");
    [database, log]
}

pub(crate) struct Sqlite {
    pub connection: Connection,
    /// Turns a failed query into an error that names the vendor and the next step.
    pub unreadable: fn(rusqlite::Error) -> Error,
}

impl Sqlite {
    /// `None` if there is no such file.
    pub(crate) fn open(path: &Path, unreadable: fn(rusqlite::Error) -> Error) -> Result<Option<Self>> {
        if !path.try_exists()? {
            return Ok(None);
        }
        Ok(Some(Self { connection: connect(path).map_err(unreadable)?, unreadable }))
    }

    pub(crate) fn rows<T>(
        &self,
        query: &str,
        values: impl Params,
        read: fn(&Row) -> rusqlite::Result<T>,
    ) -> Result<Vec<T>> {
        let rows =
            self.connection.prepare(query).and_then(|mut statement| statement.query_map(values, read)?.collect());
        rows.map_err(self.unreadable)
    }

    pub(crate) fn has_row(&self, query: &str, values: impl Params) -> Result<bool> {
        Ok(!self.rows(query, values, |_| Ok(()))?.is_empty())
    }

    pub(crate) fn has_table(&self, name: &str) -> Result<bool> {
        self.has_row("SELECT 1 FROM sqlite_master WHERE name = ?1", [name])
    }
}
