//! The editor's SQLite database. It can hold tens of gigabytes and the user's login, so we read only the keys that we
//! need.

use std::path::PathBuf;

use axiowl_core::{
    Error, MessageId, Reason, Result, envelope,
    provider::{Host, Reader, Said},
};
use jiff::Timestamp;
use rusqlite::Row;
use serde_json::Value;

use super::home;
use crate::kit::{self, sqlite::Sqlite};

/// Cursor's word for a chat.
pub(super) struct Composer {
    pub id: String,
    pub name: Option<String>,
    pub folder: Option<PathBuf>,
    pub updated_at: Option<Timestamp>,
    pub is_empty: bool,
}

const HEADERS: &str = "
    SELECT composerId AS id, lastUpdatedAt AS updated, CAST(value AS TEXT) AS data FROM composerHeaders
    WHERE isArchived IS NOT 1 AND isSubagent IS NOT 1";

/// For versions without `composerHeaders`. `;` sorts just after `:`, so the bounds select a prefix by the key's index.
const DOCUMENTS: &str = "
    SELECT substr(key, 14) AS id, NULL AS updated, CAST(value AS TEXT) AS data FROM cursorDiskKV
    WHERE key > 'composerData:' AND key < 'composerData;'";

/// The messages of chat `?1` that contain the text `?2`.
const BUBBLES_WITH: &str = "
    SELECT CAST(value AS TEXT) FROM cursorDiskKV
    WHERE key > 'bubbleId:' || ?1 || ':' AND key < 'bubbleId:' || ?1 || ';' AND instr(CAST(value AS TEXT), ?2)";

const VALUE: &str = "SELECT CAST(value AS TEXT) FROM cursorDiskKV WHERE key = ?1";

fn composers_in(source: &str) -> String {
    format!(
        "SELECT id, data ->> 'name', data ->> '$.workspaceIdentifier.uri.fsPath', ifnull(updated, data ->> 'lastUpdatedAt'),
            NOT EXISTS (SELECT 1 FROM cursorDiskKV WHERE key > 'bubbleId:' || id || ':' AND key < 'bubbleId:' || id || ';')
        FROM ({source})
        WHERE CASE WHEN json_valid(data) THEN data ->> 'isArchived' IS NOT 1 AND data ->> 'subagentInfo' IS NULL END"
    )
}

pub(super) struct Database(Sqlite);

impl Database {
    pub(super) fn path(host: &Host) -> PathBuf {
        home::editor(host).join("User/globalStorage/state.vscdb")
    }

    /// `None` if the editor has never run.
    pub(super) fn open(host: &Host) -> Result<Option<Self>> {
        Ok(Sqlite::open(&Self::path(host), unreadable)?.map(Self))
    }

    fn source(&self) -> Result<&'static str> {
        Ok(if self.0.has_table("composerHeaders")? { HEADERS } else { DOCUMENTS })
    }

    /// Every chat that is neither archived nor a subagent's.
    pub(super) fn composers(&self) -> Result<Vec<Composer>> {
        self.0.rows(&composers_in(self.source()?), [], |row| {
            Ok(Composer {
                id: row.get(0)?,
                name: row.get(1).ok().filter(|name: &String| !name.is_empty()),
                folder: row.get::<_, String>(2).ok().map(Into::into),
                updated_at: row.get(3).ok().and_then(|time| Timestamp::from_millisecond(time).ok()),
                is_empty: row.get(4)?,
            })
        })
    }

    /// Whether the chat is there, and is neither archived nor a subagent's.
    pub(super) fn lists(&self, id: &str) -> Result<bool> {
        let source = self.source()?;
        let key = if source == HEADERS { "composerId = ?1" } else { "key = 'composerData:' || ?1" };
        self.0.has_row(&composers_in(&format!("{source} AND {key}")), [id])
    }

    /// Whether the chat is there at all.
    pub(super) fn has(&self, id: &str) -> bool {
        let has_document = self.0.has_row("SELECT 1 FROM cursorDiskKV WHERE key = 'composerData:' || ?1", [id]);
        has_document.unwrap_or(false) || self.lists(id).unwrap_or(false)
    }

    pub(super) fn has_message(&self, id: &str, message: MessageId) -> Result<bool> {
        let bubbles = self.0.rows(BUBBLES_WITH, [id, &message.to_string()], json)?;
        Ok(bubbles
            .iter()
            .filter_map(said)
            .any(|it| matches!(it, Said::Prompt { text, .. } if envelope::carries(&text, message))))
    }

    pub(super) fn read_back(&self, id: &str, reader: Reader) -> Result<()> {
        let value = |key: String| Ok::<_, Error>(self.0.rows(VALUE, [&*key], json)?.pop().unwrap_or_default());
        let document = value(format!("composerData:{id}"))?;
        for header in document["fullConversationHeadersOnly"].as_array().into_iter().flatten().rev() {
            let bubble = value(format!("bubbleId:{id}:{}", header["bubbleId"].as_str().unwrap_or_default()))?;
            if said(&bubble).is_some_and(|said| reader(said).is_break()) {
                break;
            }
        }
        Ok(())
    }
}

/// Whether the chat belongs to the editor, and not to the CLI.
pub(super) fn is_editors(host: &Host, id: &str) -> bool {
    Database::open(host).ok().flatten().is_some_and(|database| database.has(id))
}

fn json(row: &Row) -> rusqlite::Result<Value> {
    Ok(row.get::<_, Option<String>>(0)?.and_then(|text| serde_json::from_str(&text).ok()).unwrap_or_default())
}

/// Reads a bubble, which is Cursor's word for one message of a chat.
fn said(bubble: &Value) -> Option<Said> {
    let text = bubble["text"].as_str().filter(|text| !text.trim().is_empty())?.into();
    match bubble["type"].as_u64()? {
        1 => Some(Said::Prompt { text, at: kit::timestamp(&bubble["createdAt"]), joined: false }),
        2 => Some(Said::Answer(text)),
        _ => None,
    }
}

fn unreadable(error: rusqlite::Error) -> Error {
    Error::new(Reason::ProviderUnavailable, format!("Cursor's database, state.vscdb, cannot be read: {error}"))
        .hint("start Cursor, which brings it up to date; if that does not help, update AxiOwl")
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    const HEADER_TABLE: &str = "
        CREATE TABLE composerHeaders (composerId TEXT PRIMARY KEY, lastUpdatedAt, isArchived, isSubagent, value);
        INSERT INTO composerHeaders VALUES ('a', 5, 0, 0, '{\"name\": \"header\"}'), ('archived', 5, 1, 0, '{}'),
            ('child', 5, 0, 1, '{}'), ('torn', 5, 0, 0, '{');";

    fn database(more: &str) -> Database {
        let connection = rusqlite::Connection::open_in_memory().unwrap();
        let tables = r#"
            CREATE TABLE cursorDiskKV (key TEXT UNIQUE ON CONFLICT REPLACE, value BLOB);
            INSERT INTO cursorDiskKV VALUES ('composerData:a', CAST('{"name": "document"}' AS BLOB)), ('bubbleId:a:1', NULL),
                ('composerData:archived', '{"isArchived": true}'), ('composerData:child', '{"subagentInfo": {}}'),
                ('composerData:torn', '{'), ('composerData:deleted', NULL);"#;
        connection.execute_batch(&format!("{tables}{more}")).unwrap();
        Database(Sqlite { connection, unreadable })
    }

    #[test]
    fn both_layouts_list_only_live_chats() {
        for (more, name) in [("", "document"), (HEADER_TABLE, "header")] {
            let database = database(more);
            let listed: Vec<_> = database.composers().unwrap().into_iter().map(|it| (it.name, it.is_empty)).collect();
            assert_eq!(listed, [(Some(name.into()), false)]);
            assert_eq!(["a", "archived", "child"].map(|id| database.lists(id).unwrap()), [true, false, false]);
            assert!(database.has("archived") && !database.has("b"));
        }
    }

    #[test]
    fn no_query_scans_the_big_table() {
        let database = database(HEADER_TABLE);
        for query in [&composers_in(HEADERS), &composers_in(DOCUMENTS), BUBBLES_WITH, VALUE] {
            let query = format!("EXPLAIN QUERY PLAN {}", query.replace("?1", "'a'").replace("?2", "'b'"));
            let plan = database.0.rows(&query, [], |row| row.get::<_, String>(3)).unwrap().join("\n");
            assert!(plan.contains("SEARCH cursorDiskKV") && !plan.contains("SCAN cursorDiskKV"), "{plan}");
        }
    }

    #[test]
    fn only_a_prompt_of_that_chat_proves_a_message() {
        let id = MessageId::fresh();
        let text = format!("[AxiOwl message {id} from me]\n[End of AxiOwl message {id}]");
        let [prompt, answer] = [1, 2].map(|kind| json!({"type": kind, "text": text}));
        let database = database(&format!(
            "INSERT INTO cursorDiskKV VALUES ('bubbleId:a:2', '{answer}'), ('bubbleId:b:1', '{prompt}')"
        ));
        assert_eq!(["a", "b"].map(|chat| database.has_message(chat, id).unwrap()), [false, true]);
    }
}
