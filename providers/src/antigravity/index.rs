//! Antigravity's index, `conversation_summaries.db`, with each chat's title, folder and parent. It may be out of date
//! or missing.

use std::{
    collections::HashMap,
    path::{Path, PathBuf},
};

use axiowl_core::{Result, provider::Host};
use rusqlite::{Connection, Row};

use super::{errors, home::Conversation};
use crate::kit::{files, sqlite};

/// How far a chain of subagents is followed upwards. In a damaged index the chain could be a cycle.
const DEEPEST: usize = 16;

#[derive(Clone, Default)]
pub(super) struct Entry {
    pub title: Option<String>,
    pub cwd: Option<PathBuf>,
    /// Set for a subagent.
    pub parent: Option<String>,
}

pub(super) fn read(root: &Path) -> Result<HashMap<String, Entry>> {
    let path = root.join("conversation_summaries.db");
    // When Antigravity first starts, the file is empty until its tables are made.
    if !path.metadata().is_ok_and(|file| file.len() > 0) {
        return Ok(HashMap::new());
    }
    sqlite::connect(&path).and_then(|it| entries(&it)).map_err(|error| errors::unknown_layout(&path, error))
}

fn entries(connection: &Connection) -> rusqlite::Result<HashMap<String, Entry>> {
    let entry = |row: &Row| {
        // Versions differ in their columns, so any but the id may be missing.
        let text = |column: &str| row.get::<_, String>(column).ok().filter(|text| !text.trim().is_empty());
        let folders = text("workspace_uris").and_then(|list| serde_json::from_str::<Vec<String>>(&list).ok());
        let cwd = folders.unwrap_or_default().first().and_then(|uri| files::path_of_uri(uri));
        let entry =
            Entry { title: text("title").or_else(|| text("preview")), cwd, parent: text("parent_conversation_id") };
        Ok((row.get("conversation_id")?, entry))
    };
    connection.prepare("SELECT * FROM conversation_summaries")?.query_map([], entry)?.collect()
}

pub(super) fn entry(conversation: &Conversation) -> Entry {
    conversation.roots.iter().find_map(|root| read(root).ok()?.remove(&conversation.id)).unwrap_or_default()
}

/// The id of the top-level chat that a subagent works for, or `id` itself if that is no subagent.
pub(super) fn main_chat(host: &Host, id: String) -> String {
    let parent = |id: &String| entry(&Conversation::find(host, id)?).parent;
    std::iter::successors(parent(&id), parent).take(DEEPEST).last().unwrap_or(id)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn after(statements: &str) -> rusqlite::Result<HashMap<String, Entry>> {
        let connection = Connection::open_in_memory().unwrap();
        connection.execute_batch(statements).unwrap();
        entries(&connection)
    }

    #[test]
    fn only_the_id_column_is_needed() {
        let index = after(
            "CREATE TABLE conversation_summaries (conversation_id, title, preview, workspace_uris);
             INSERT INTO conversation_summaries VALUES ('a', '', 'first words', 'not JSON'), ('b', 'Named', 5, NULL);",
        );
        let titles = ["a", "b"].map(|id| index.as_ref().unwrap()[id].title.clone().unwrap());
        assert_eq!(titles, ["first words", "Named"]);
        assert!(
            after("CREATE TABLE conversation_summaries (id); INSERT INTO conversation_summaries VALUES (1)").is_err()
        );
        assert!(after("CREATE TABLE chats (id)").is_err());
    }
}
