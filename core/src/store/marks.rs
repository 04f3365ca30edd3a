//! Small facts about agents and peers. Each has a kind, an owner, a key, a value, and the time when it was set.

use std::{collections::HashMap, fmt};

use jiff::Timestamp;
use serde::{Serialize, de::DeserializeOwned};

use super::database::{json_at, time_at};
use super::{Db, Tx};
use crate::{model::Result, os::time};

#[derive(Clone, Copy, Debug, Serialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Mark {
    /// Of a node, by agent: whether its chat is open, and when it was last active.
    Presence,
    /// Of a peer: we heard from it.
    Seen,
    /// Of a peer: we wrote to it, so it may owe us an answer.
    Contact,
    /// Of a peer, by local agent: that agent wrote to it.
    PeerWriter,
    /// Of a peer: it was removed, and gets no new row by calling.
    Removed,
    /// Of a peer, by id and retry: it cancelled a message that has not come.
    Cancelled,
    /// Of a peer, by instance: a store that has called under its name.
    Instance,
    /// Of a chat, by agent: that agent wrote to it.
    ChatWriter,
    /// Of an agent: the chain of the message that it was last given.
    Given,
    /// Of what is counted: how often it happened in each of the last minutes.
    Count,
    /// Of a peer, by name: it looked for an agent of that name.
    Wanted,
    /// Of a peer: its version and features, as of its last `hello`.
    Hello,
    /// Of a peer, by its agent: the agent here that created that one.
    Lead,
    /// Of a vendor, by chat: its window was open before `install`, and so has none of our tools.
    LacksTools,
    /// By the id of its message: an approval that waits for `me`, and until when.
    Approval,
    /// The number of the last message whose words are in the index.
    Indexed,
    /// By what it is about: `me` has been notified of it. Under no key, the number of the last such message.
    Notified,
    /// Of a peer, by the id of its message: what the files that are on their way count against its quota.
    Incoming,
    /// By the id of a message: the folder with its reader's copies of its files.
    Unpacked,
    /// Of a chat: its workspace.
    Workspace,
    /// Of a handle: the key of the chat that had it, and is gone.
    Handle,
}

impl fmt::Display for Mark {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(f)
    }
}

impl Db<'_> {
    pub(crate) fn mark<T: DeserializeOwned>(
        &self,
        kind: Mark,
        owner: &str,
        key: &str,
    ) -> Result<Option<(T, Timestamp)>> {
        let query = "SELECT value, at FROM marks WHERE kind = ?1 AND owner = ?2 AND key = ?3";
        let read = |row: &rusqlite::Row| Ok(json_at(row, 0).zip(Some(time_at(row, 1)?)));
        Ok(self.rows(query, (kind.to_string(), owner, key), read)?.pop().flatten())
    }

    /// When a mark with no value was set.
    pub(crate) fn marked_at(&self, kind: Mark, owner: &str, key: &str) -> Result<Option<Timestamp>> {
        Ok(self.mark(kind, owner, key)?.map(|((), at)| at))
    }

    /// All of an owner's marks of one kind, by key.
    pub(crate) fn marks<T: DeserializeOwned>(
        &self,
        kind: Mark,
        owner: &str,
    ) -> Result<HashMap<String, (T, Timestamp)>> {
        let query = "SELECT key, value, at FROM marks WHERE kind = ?1 AND owner = ?2";
        let read = |row: &rusqlite::Row| Ok(Some(row.get(0)?).zip(json_at(row, 1).zip(Some(time_at(row, 2)?))));
        Ok(self.rows(query, (kind.to_string(), owner), read)?.into_iter().flatten().collect())
    }
}

impl Tx<'_> {
    pub(crate) fn set_mark(&self, kind: Mark, owner: &str, key: &str, value: impl Serialize) -> Result<()> {
        self.set_mark_at(kind, owner, key, value, time::now())
    }

    pub(crate) fn set_mark_at(
        &self,
        kind: Mark,
        owner: &str,
        key: &str,
        value: impl Serialize,
        at: Timestamp,
    ) -> Result<()> {
        let values = (kind.to_string(), owner, key, serde_json::to_string(&value)?, at.as_millisecond());
        self.execute("INSERT OR REPLACE INTO marks VALUES (?1, ?2, ?3, ?4, ?5)", values).map(drop)
    }

    /// Without a key, removes all of the owner's marks of that kind.
    pub(crate) fn unmark(&self, kind: Mark, owner: &str, key: Option<&str>) -> Result<()> {
        match key {
            Some(key) => self.execute(
                "DELETE FROM marks WHERE kind = ?1 AND owner = ?2 AND key = ?3",
                (kind.to_string(), owner, key),
            ),
            None => self.execute("DELETE FROM marks WHERE kind = ?1 AND owner = ?2", (kind.to_string(), owner)),
        }
        .map(drop)
    }
}
