//! Reaching into a node's database, to stage what only time or a bad disk could do.

use rusqlite::{Connection, types::FromSql};

use super::{Machine, PATIENCE};

impl Machine {
    pub(crate) fn store(&self) -> Connection {
        let store = Connection::open(self.state("store.sqlite3")).unwrap();
        store.busy_timeout(PATIENCE).unwrap();
        store
    }

    /// Runs a statement that must change something.
    #[track_caller]
    pub(crate) fn alter(&self, statement: &str) {
        assert_ne!(self.store().execute(statement, []).unwrap(), 0, "{statement}");
    }

    #[track_caller]
    pub(crate) fn query<T: FromSql>(&self, query: &str) -> T {
        self.store().query_row(query, [], |row| row.get(0)).unwrap()
    }

    pub(crate) fn has_message(&self, id: &str) -> bool {
        self.query(&format!("SELECT count(*) FROM messages WHERE id = '{id}'"))
    }

    /// As if it had expired, and last changed, long ago.
    pub(crate) fn make_ancient(&self, id: &str) {
        self.alter(&format!("UPDATE messages SET expires_at = 0, touched_at = 0 WHERE id = '{id}'"));
    }
}
