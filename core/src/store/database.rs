//! Creating the database, pooling its connections, and turning SQLite's errors into ours.

use std::{
    io,
    path::Path,
    sync::{
        Mutex, PoisonError,
        atomic::{AtomicUsize, Ordering},
    },
    time::Duration,
};

use jiff::Timestamp;
use rusqlite::{Connection, ErrorCode, OpenFlags, Params, Row, config::DbConfig, types::FromSql};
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
const BUSY_TIMEOUT: Duration = Duration::from_secs(10);
/// The size at which the write-ahead log is checkpointed. A process that opens the database while no other has it open
/// must first read the whole log, so a long log slows every command.
const LONGEST_LOG: u64 = 256 << 10;
/// After this many commits a process leaves checkpoints to SQLite, which syncs less often. Such a process keeps the
/// database open, so others need not read the whole log.
const MANY_COMMITS: usize = 32;
const IDLE_CONNECTIONS: usize = 3;

#[derive(Default)]
pub(crate) struct Pool {
    /// The idle connections, each with the identity of the file that it has open.
    idle: Mutex<Vec<(u64, Connection)>>,
    commits: AtomicUsize,
}

/// A connection borrowed from the pool. Outside a transaction each query stands by itself, so a reader blocks nobody.
pub(crate) struct Db<'a> {
    pub(super) store: &'a Store,
    file: u64,
    connection: Option<Connection>,
}

/// Makes the database, unless there is one. It appears whole or not at all.
pub(super) fn create(root: &Root) -> Result<()> {
    let path = root.join(DATABASE_FILE);
    let draft = root.join("store.new");
    if path.try_exists()? {
        return Ok(());
    }
    os::optional(fs_err::remove_file(&draft))?;
    // SQLite's log needs shared memory, which network file systems may lack.
    let journal = if os::is_on_network(root.path()) { "DELETE" } else { "WAL" };
    let schema = include_str!("schema.sql");
    let instance = Uuid::new_v4();
    let script = format!(
        "PRAGMA page_size = 2048; PRAGMA journal_mode = OFF; BEGIN; {schema}
         INSERT INTO store (clock, instance) VALUES (0, '{instance}'); COMMIT; PRAGMA journal_mode = {journal};"
    );
    Connection::open(&draft).and_then(|new| new.execute_batch(&script)).map_err(|error| explain(root, &error))?;
    os::rename(&draft, &path)?;
    Ok(os::sync_folder(root.path())?)
}

fn connect(path: &Path) -> rusqlite::Result<Connection> {
    // `SQLITE_OPEN_CREATE` is left out, so that a lost database is never replaced by an empty one.
    let connection =
        Connection::open_with_flags(path, OpenFlags::SQLITE_OPEN_READ_WRITE | OpenFlags::SQLITE_OPEN_NO_MUTEX)?;
    connection.set_db_config(DbConfig::SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE, true)?;
    connection.busy_timeout(BUSY_TIMEOUT)?;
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

/// Turns an error of SQLite's into one with a next step. An error that we do not recognise counts as damage.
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
    /// Borrows a connection.
    pub(crate) fn read(&self) -> Result<Db<'_>> {
        let path = self.root.join(DATABASE_FILE);
        // SQLite would take an empty file for a new database, and delete its log.
        let file = os::optional(fs_err::metadata(&path))?.filter(|file| file.len() > 0);
        let file = os::file_identity(&file.ok_or_else(|| damaged(&self.root, "it is missing or empty"))?);
        let mut idle = self.pool.idle.lock().unwrap_or_else(PoisonError::into_inner);
        // Drop connections to a file that a restore has replaced, since their writes would go to the deleted file.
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

    /// Makes all queries see the same state, until this is dropped. Many small ones are also much quicker so.
    pub(crate) fn at_one_moment(self) -> Result<Self> {
        self.execute("BEGIN", []).map(|_| self)
    }

    /// The one value of a query with at most one row.
    pub(super) fn value<T: FromSql>(&self, query: &str, values: impl Params) -> Result<Option<T>> {
        Ok(self.rows(query, values, |row| row.get::<_, Option<T>>(0))?.pop().flatten())
    }

    /// Returns how many rows it changed.
    pub(super) fn execute(&self, statement: &str, values: impl Params) -> Result<usize> {
        self.with(|connection| connection.prepare_cached(statement)?.execute(values))
    }

    /// Syncs the write-ahead log. Closing a descriptor drops the process's POSIX locks on that file, but SQLite holds
    /// none on its log, so opening the log here is safe.
    pub(super) fn sync_log(&self) -> Result<()> {
        let log = os::optional(fs_err::File::options().write(true).open(self.store.root.join(LOG_FILE)))?;
        Ok(log.map_or(Ok(()), |log| log.sync_data())?)
    }

    /// Keeps the write-ahead log short. Call this after each commit.
    pub(super) fn checkpoint_if_long(&self) {
        let is_long = || self.store.root.join(LOG_FILE).metadata().is_ok_and(|log| log.len() > LONGEST_LOG);
        if self.store.pool.commits.fetch_add(1, Ordering::Relaxed) < MANY_COMMITS && is_long() {
            self.checkpoint();
        }
    }

    /// Moves the write-ahead log into the database, unless someone is reading it. A failure loses nothing, so it is
    /// ignored.
    pub(super) fn checkpoint(&self) {
        self.with(|connection| connection.busy_timeout(Duration::ZERO)).ok();
        self.value::<i64>("PRAGMA wal_checkpoint(TRUNCATE)", []).ok();
        self.with(|connection| connection.busy_timeout(BUSY_TIMEOUT)).ok();
    }
}

impl Drop for Db<'_> {
    /// Returns the connection to the pool, and rolls back any transaction that an error has left open.
    fn drop(&mut self) {
        let mut idle = self.store.pool.idle.lock().unwrap_or_else(PoisonError::into_inner);
        let Some(connection) = self.connection.take() else { return };
        let has_room = idle.len() < IDLE_CONNECTIONS;
        if has_room && (connection.is_autocommit() || connection.execute_batch("ROLLBACK").is_ok()) {
            idle.push((self.file, connection));
        }
    }
}

/// Reads a column that holds milliseconds since 1970.
pub(super) fn time_at(row: &Row, column: usize) -> rusqlite::Result<Timestamp> {
    Ok(Timestamp::from_millisecond(row.get(column)?).unwrap_or_default())
}

/// Reads a column that holds JSON. Returns `None` if it is damaged.
pub(super) fn json_at<T: DeserializeOwned>(row: &Row, column: usize) -> Option<T> {
    serde_json::from_slice(row.get_ref(column).ok()?.as_bytes().ok()?).ok()
}
