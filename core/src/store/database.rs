//! Connections to the database, and its errors in our words.

use std::sync::atomic::AtomicUsize;
use std::{
    io,
    path::Path,
    sync::{Mutex, PoisonError, atomic::Ordering},
    time::Duration,
};

use jiff::Timestamp;
use rusqlite::{Connection, ErrorCode, OpenFlags, Params};
use rusqlite::{Row, config::DbConfig, types::FromSql};
use serde::de::DeserializeOwned;
use uuid::Uuid;

use super::{Root, Store};
use crate::{
    model::{Error, Reason, Result, text},
    os,
};

const DATABASE_FILE: &str = "store.sqlite3";
const LOG_FILE: &str = "store.sqlite3-wal";
/// Writers queue on a lock of ours, so SQLite is busy only while another process recovers or resets its log.
const BUSY_PATIENCE: Duration = Duration::from_secs(10);
/// A process that finds the database unused reads the whole log first, so it is kept short.
const LONGEST_LOG: u64 = 512 << 10;
/// A process with this many commits keeps the database in use. It leaves the log to SQLite, which syncs less.
const MANY_COMMITS: usize = 32;
const IDLE_CONNECTIONS: usize = 3;

#[derive(Default)]
pub(crate) struct Pool {
    /// Each with the identity of the file that it has open.
    idle: Mutex<Vec<(u64, Connection)>>,
    commits: AtomicUsize,
}

/// A connection, on loan. Outside a transaction each query stands by itself, so a reader holds up nobody.
pub(crate) struct Db<'a> {
    pub(super) store: &'a Store,
    file: u64,
    connection: Option<Connection>,
}

/// Makes the database, unless there is one. It appears whole or not at all.
pub(super) fn create(root: &Root) -> Result<()> {
    let (path, draft) = (root.join(DATABASE_FILE), root.join("store.new"));
    if path.try_exists()? {
        return Ok(());
    }
    os::optional(fs_err::remove_file(&draft))?;
    // SQLite's log needs shared memory, which network file systems may lack.
    let journal = if os::is_on_network(root.path()) { "DELETE" } else { "WAL" };
    let (schema, instance) = (include_str!("schema.sql"), Uuid::new_v4());
    let script = format!(
        "PRAGMA page_size = 2048; PRAGMA journal_mode = OFF; BEGIN; {schema}
         INSERT INTO store (clock, instance) VALUES (0, '{instance}'); COMMIT; PRAGMA journal_mode = {journal};"
    );
    Connection::open(&draft).and_then(|new| new.execute_batch(&script)).map_err(|error| explain(root, &error))?;
    os::rename(&draft, &path)?;
    Ok(os::sync_folder(root.path())?)
}

fn connect(path: &Path) -> rusqlite::Result<Connection> {
    // Without the flag that creates it, so that a lost database is never replaced by an empty one.
    let connection =
        Connection::open_with_flags(path, OpenFlags::SQLITE_OPEN_READ_WRITE | OpenFlags::SQLITE_OPEN_NO_MUTEX)?;
    connection.set_db_config(DbConfig::SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE, true)?;
    connection.busy_timeout(BUSY_PATIENCE)?;
    connection.set_prepared_statement_cache_capacity(48);
    connection.execute_batch("PRAGMA synchronous = EXTRA; PRAGMA fullfsync = ON")?;
    Ok(connection)
}

pub(super) fn damaged(root: &Root, cause: &str) -> Error {
    let path = root.join(DATABASE_FILE);
    Error::new(Reason::IoError, format!("{} is damaged: {}", path.display(), text::excerpt(cause, 200))).hint(
        "it was left as it is; restore a backup, or salvage it with the `.recover` command of sqlite3, as docs/store.md describes",
    )
}

fn explain(root: &Root, error: &rusqlite::Error) -> Error {
    let kind = match error.sqlite_error_code() {
        Some(ErrorCode::DiskFull) => io::ErrorKind::StorageFull,
        Some(ErrorCode::ReadOnly | ErrorCode::CannotOpen | ErrorCode::PermissionDenied) => {
            io::ErrorKind::PermissionDenied
        }
        Some(
            ErrorCode::SystemIoFailure
            | ErrorCode::DatabaseBusy
            | ErrorCode::OutOfMemory
            | ErrorCode::FileLockingProtocolFailed,
        ) => {
            let cause = format!("{}: {error}", root.join(DATABASE_FILE).display());
            return Error::new(Reason::IoError, cause)
                .hint("check that its disk has space and that no AxiOwl is stopped, then try again");
        }
        _ => return damaged(root, &error.to_string()),
    };
    io::Error::new(kind, format!("{}: {error}", root.join(DATABASE_FILE).display())).into()
}

impl Store {
    pub(crate) fn read(&self) -> Result<Db<'_>> {
        let path = self.root.join(DATABASE_FILE);
        // SQLite would take an empty file for a new database, and delete its log.
        let file = os::optional(fs_err::metadata(&path))?.filter(|file| file.len() > 0);
        let file = os::file_identity(&file.ok_or_else(|| damaged(&self.root, "it is missing or empty"))?);
        let mut idle = self.pool.idle.lock().unwrap_or_else(PoisonError::into_inner);
        // After a restore, what an old connection wrote would go to a deleted file.
        idle.retain(|(open, _)| *open == file);
        let connection = idle.pop().map_or_else(|| connect(&path), |(_, connection)| Ok(connection));
        Ok(Db { store: self, file, connection: Some(connection.map_err(|error| explain(&self.root, &error))?) })
    }
}

impl Db<'_> {
    fn with<T>(&self, act: impl FnOnce(&Connection) -> rusqlite::Result<T>) -> Result<T> {
        let connection = self.connection.as_ref().ok_or(rusqlite::Error::InvalidQuery);
        connection.and_then(act).map_err(|error| explain(&self.store.root, &error))
    }

    pub(super) fn rows<T>(
        &self,
        query: &str,
        values: impl Params,
        read: impl FnMut(&Row) -> rusqlite::Result<T>,
    ) -> Result<Vec<T>> {
        self.with(|connection| connection.prepare_cached(query)?.query_map(values, read)?.collect())
    }

    /// The one value of a query with at most one row.
    pub(super) fn value<T: FromSql>(&self, query: &str, values: impl Params) -> Result<Option<T>> {
        Ok(self.rows(query, values, |row| row.get::<_, Option<T>>(0))?.pop().flatten())
    }

    /// Returns how many rows it changed.
    pub(super) fn execute(&self, statement: &str, values: impl Params) -> Result<usize> {
        self.with(|connection| connection.prepare_cached(statement)?.execute(values))
    }

    /// SQLite holds no lock on its log, so closing another descriptor of that file is safe.
    pub(super) fn sync_log(&self) -> Result<()> {
        let log = os::optional(fs_err::File::options().write(true).open(self.store.root.join(LOG_FILE)))?;
        Ok(log.map_or(Ok(()), |log| log.sync_data())?)
    }

    /// To be called after each commit.
    pub(super) fn keep_log_short(&self) {
        let is_long = || self.store.root.join(LOG_FILE).metadata().is_ok_and(|log| log.len() > LONGEST_LOG);
        if self.store.pool.commits.fetch_add(1, Ordering::Relaxed) < MANY_COMMITS && is_long() {
            self.empty_log();
        }
    }

    /// Moves the log into the database, unless someone is reading it. Failing loses nothing.
    pub(super) fn empty_log(&self) {
        self.with(|connection| connection.busy_timeout(Duration::ZERO)).ok();
        self.value::<i64>("PRAGMA wal_checkpoint(TRUNCATE)", []).ok();
        self.with(|connection| connection.busy_timeout(BUSY_PATIENCE)).ok();
    }
}

impl Drop for Db<'_> {
    /// A transaction that an error has left open is rolled back.
    fn drop(&mut self) {
        let mut idle = self.store.pool.idle.lock().unwrap_or_else(PoisonError::into_inner);
        let is_clean = |it: &Connection| it.is_autocommit() || it.execute_batch("ROLLBACK").is_ok();
        let has_room = idle.len() < IDLE_CONNECTIONS;
        idle.extend(self.connection.take().filter(|it| has_room && is_clean(it)).map(|it| (self.file, it)));
    }
}

/// A time as the database holds it.
pub(super) fn time_at(row: &Row, column: usize) -> rusqlite::Result<Timestamp> {
    Ok(Timestamp::from_millisecond(row.get(column)?).unwrap_or_default())
}

/// A column of JSON; `None` if it is damaged.
pub(super) fn json_at<T: DeserializeOwned>(row: &Row, column: usize) -> Option<T> {
    serde_json::from_slice(row.get_ref(column).ok()?.as_bytes().ok()?).ok()
}
