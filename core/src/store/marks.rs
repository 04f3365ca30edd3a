//! Small facts about agents and peers. Each has a kind, an owner, a key, a value, and the time when it was set.

use std::{collections::HashMap, fmt};

use jiff::Timestamp;
use serde::{Serialize, de::DeserializeOwned};

use super::database::{json_at, time_at};
use super::{Db, Tx};
use crate::{model::Result, os::time};

/// The kinds of mark. Where a kind names no owner or no key, that is the empty string.
#[derive(Clone, Copy, Debug, Serialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Mark {
    /// Whether an agent's chat is open, and when it was last active. Owner: a node. Key: the agent.
    Presence,
    /// When we last heard from a peer. Owner: the peer.
    Seen,
    /// We wrote to a peer, so it may owe us an answer. Owner: the peer.
    Contact,
    /// A local agent wrote to a peer. Owner: the peer. Key: the agent.
    PeerWriter,
    /// A peer was removed, and is not registered again just because it calls. Owner: the peer.
    Removed,
    /// Of a peer: it has paired with this node, and got its first grants then.
    Paired,
    /// A peer cancelled a message that has not arrived yet. Owner: the peer. Key: `ID.RETRY`.
    Cancelled,
    /// A store that has called under a peer's name. Owner: the peer. Key: the store's instance id.
    Instance,
    /// An agent wrote to a chat. Owner: the chat. Key: the agent's label.
    ChatWriter,
    /// The chain of the message that an agent was last given. Owner: the agent.
    Given,
    /// How often something happened in each minute of the last hour. Owner: the name of what is counted.
    Count,
    /// A peer looked for an agent by name. Owner: the peer. Key: the name.
    Wanted,
    /// A peer's version and features, as of its last `hello`. Owner: the peer.
    Hello,
    /// The local agent that created an agent on a peer. Owner: the peer. Key: the created agent.
    Lead,
    /// A chat's window was open before `install`, and so has none of our tools. Owner: the vendor. Key: the chat.
    LacksTools,
    /// An approval that waits for `me`. Key: the id of the message that asks for it.
    Approval,
    /// The number of the last message whose words are in the index.
    Indexed,
    /// `me` has been notified of something. Key: what the notification was about. The mark with no key says how far
    /// `me` has been notified of new mail.
    Notified,
    /// How much the files that are being downloaded count against a peer's quota. Owner: the peer. Key: the message's
    /// id.
    Incoming,
    /// The folder with the reader's copies of a message's files. Key: the message's id.
    Unpacked,
    /// A chat's workspace. Owner: the chat.
    Workspace,
    /// Of a chat that a hosted turn created: the path that it was given, and the real folder that was approved.
    Confined,
    /// The key of the forgotten chat that once had a handle. Owner: the handle.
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

    /// Removes one mark or, without a key, all of the owner's marks of that kind.
    pub(crate) fn unmark(&self, kind: Mark, owner: &str, key: Option<&str>) -> Result<()> {
        let kind = kind.to_string();
        match key {
            Some(key) => {
                self.execute("DELETE FROM marks WHERE kind = ?1 AND owner = ?2 AND key = ?3", (kind, owner, key))?
            }
            None => self.execute("DELETE FROM marks WHERE kind = ?1 AND owner = ?2", (kind, owner))?,
        };
        Ok(())
    }
}
