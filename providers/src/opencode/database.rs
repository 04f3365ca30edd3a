//! OpenCode's SQLite database, which we only read. Its times are milliseconds since 1970.

use std::path::PathBuf;

use axiowl_core::{
    Error, MessageId, Reason, Result, envelope,
    provider::{Host, Reader, Said},
};
use jiff::Timestamp;
use rusqlite::Row;
use serde::Deserialize;
use serde_json::Value;

use super::{
    generation::Generation,
    queries::{self, Queries},
    tools,
};
use crate::kit::sqlite::Sqlite;

pub(super) struct Session {
    pub id: String,
    pub title: Option<String>,
    pub folder: PathBuf,
    /// OpenCode's word for a mode with its permissions, such as `build` or `plan`.
    pub agent: Option<String>,
    pub model: Option<Model>,
    pub updated_at: Option<Timestamp>,
    pub is_empty: bool,
}

#[derive(Deserialize)]
pub(super) struct Model {
    #[serde(rename = "providerID")]
    pub provider: String,
    pub id: String,
    variant: Option<String>,
}

impl Model {
    pub(super) fn name(&self) -> String {
        format!("{}/{}", self.provider, self.id)
    }

    pub(super) fn variant(&self) -> Option<&str> {
        self.variant.as_deref().filter(|variant| *variant != "default")
    }
}

/// How a turn ended: with an answer, or with OpenCode's error object.
pub(super) type Ending = Result<(), Value>;

pub(super) struct Database {
    file: Sqlite,
    /// The generation whose tables we read.
    pub generation: Generation,
}

impl Database {
    pub(super) fn path(host: &Host) -> PathBuf {
        let file = host.location("OPENCODE_DB").unwrap_or("opencode.db".as_ref());
        host.folder("XDG_DATA_HOME", ".local/share").join("opencode").join(file)
    }

    /// `None` if OpenCode has never run.
    pub(super) fn open(host: &Host) -> Result<Option<Self>> {
        let Some(file) = Sqlite::open(&Self::path(host), unreadable)? else { return Ok(None) };
        let generation = match (file.has_table("session")?, file.has_table("session_v2")?) {
            // When OpenCode first starts, the file exists before its tables do.
            (false, false) => return Ok(None),
            (true, false) => Generation::One,
            (false, true) => Generation::Two,
            // OpenCode 2 copies the sessions of OpenCode 1 once, and the copies then diverge. The installed program
            // decides.
            (true, true) => Generation::of(host)?,
        };
        Ok(Some(Self { file, generation }))
    }

    fn queries(&self) -> &'static Queries {
        self.generation.pick(&queries::ONE, &queries::TWO)
    }

    /// Every session that is neither archived nor a subagent's.
    pub(super) fn chats(&self) -> Result<Vec<Session>> {
        self.file.rows(&format!("{} AND parent_id IS NULL", self.queries().sessions), [], read_session)
    }

    pub(super) fn session(&self, id: &str) -> Result<Option<Session>> {
        let mut session =
            self.file.rows(&format!("{} AND id = ?1", self.queries().sessions), [id], read_session)?.pop();
        // A session from an older OpenCode has its agent only in its messages.
        if let Some(session) = session.as_mut().filter(|session| session.agent.is_none()) {
            session.agent = self.file.rows(self.queries().last_agent, [id], |row| row.get(0))?.pop().flatten();
        }
        Ok(session)
    }

    /// When our message entered the session's history, if it did at `since` or later.
    pub(super) fn stored_at(&self, session_id: &str, id: MessageId, since: i64) -> Result<Option<i64>> {
        let prompts: Vec<(i64, Option<String>)> =
            self.file.rows(self.queries().prompts, (session_id, since), |row| Ok((row.get(0)?, row.get(1)?)))?;
        let ours = prompts.into_iter().find(|(_, start)| start.as_deref().and_then(envelope::header_id) == Some(id));
        Ok(ours.map(|(time, _)| time))
    }

    pub(super) fn read_back(&self, session_id: &str, reader: Reader) -> Result<()> {
        // Rows are read one at a time, so that reading can stop early: one turn may hold any number of calls.
        let mut read = || {
            let mut statement = self.file.connection.prepare(self.queries().latest_texts)?;
            let mut rows = statement.query([session_id])?;
            while let Some(row) = rows.next()?
                && reader(read_said(row)?).is_continue()
            {}
            Ok(())
        };
        read().map_err(unreadable)
    }

    /// How the turn for the prompt stored at `stored_at` ended. `None` while that turn runs.
    pub(super) fn ending(&self, session_id: &str, stored_at: i64) -> Result<Option<Ending>> {
        let error: Option<Option<String>> =
            self.file.rows(self.queries().first_ending, (session_id, stored_at), |row| row.get(0))?.pop();
        Ok(error.map(|error| error.map_or(Ok(()), |error| Err(serde_json::from_str(&error).unwrap_or_default()))))
    }
}

fn read_said(row: &Row) -> rusqlite::Result<Said> {
    let text: String = row.get(1)?;
    let at = Timestamp::from_millisecond(row.get(2)?).ok();
    Ok(match row.get::<_, Option<String>>(4)? {
        Some(tool) => Said::Tool(tools::describe(&tool, &serde_json::from_str(&text).unwrap_or_default())),
        None if row.get(0)? => Said::Prompt { text, at, joined: row.get(3)? },
        None => Said::Answer(text),
    })
}

fn read_session(row: &Row) -> rusqlite::Result<Session> {
    Ok(Session {
        id: row.get(0)?,
        // OpenCode uses this placeholder until a model has written a title.
        title: row.get(1).ok().filter(|title: &String| !title.starts_with("New session - ")),
        folder: row.get::<_, String>(2)?.into(),
        model: row.get(3).ok().and_then(|model: String| serde_json::from_str(&model).ok()),
        updated_at: row.get(4).ok().and_then(|time| Timestamp::from_millisecond(time).ok()),
        is_empty: row.get(5)?,
        agent: row.get(6)?,
    })
}

fn unreadable(error: rusqlite::Error) -> Error {
    Error::new(Reason::ProviderUnavailable, format!("OpenCode's database cannot be read: {error}"))
        .hint("run `opencode session list`, which brings it up to date; if that does not help, update AxiOwl")
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    /// One session, `s`, whose messages have their place in the list as id and time.
    fn history(messages: &[(Value, &str)]) -> Database {
        let connection = rusqlite::Connection::open_in_memory().unwrap();
        let tables = "
            CREATE TABLE session (id, title, directory, model, time_updated, agent, time_archived, parent_id);
            CREATE TABLE message (id TEXT, session_id, time_created, data);
            CREATE TABLE part (message_id TEXT, data);
            INSERT INTO session VALUES ('s', 'New session - 2026', '/p', 'not JSON', 1, NULL, NULL, NULL),
                ('archived', 'a', '/p', NULL, 1, NULL, 2, NULL), ('child', 'c', '/p', NULL, 1, NULL, NULL, 's');";
        connection.execute_batch(tables).unwrap();
        for (time, (message, text)) in (0i64..).zip(messages) {
            let part = json!({"type": "text", "text": text}).to_string();
            connection.execute("INSERT INTO message VALUES (?1, 's', ?1, ?2)", (time, message.to_string())).unwrap();
            connection.execute("INSERT INTO part VALUES (?1, ?2)", (time, part)).unwrap();
        }
        Database { file: Sqlite { connection, unreadable }, generation: Generation::One }
    }

    #[test]
    fn only_chats_are_listed_and_an_old_one_keeps_its_last_agent() {
        let database = history(&["build", "plan"].map(|agent| (json!({"role": "user", "agent": agent}), "")));
        let chats = database.chats().unwrap();
        assert!(matches!(&chats[..], [Session { title: None, model: None, is_empty: false, .. }]));
        assert_eq!(database.session("s").unwrap().unwrap().agent.unwrap(), "plan");
        assert!(database.session("archived").unwrap().is_none());
    }

    #[test]
    fn only_a_prompts_header_proves_a_message() {
        let id = MessageId::fresh();
        let (header, user) = (format!("[AxiOwl message {id} from me]"), json!({"role": "user"}));
        let quote = format!("see {header}");
        let database = history(&[(json!({"role": "assistant"}), &header), (user.clone(), &quote), (user, &header)]);
        assert_eq!([0, 3].map(|since| database.stored_at("s", id, since).unwrap()), [Some(2), None]);
    }

    #[test]
    fn a_turn_ends_with_the_first_full_answer_to_this_prompt_or_a_later_one() {
        let messages = [
            json!({"role": "user"}),
            json!({"role": "user"}),
            json!({"parentID": "0", "finish": "stop"}),
            json!({"parentID": "1", "finish": "tool-calls"}),
            json!({"parentID": "1", "finish": "stop", "summary": true}),
            json!({"role": "user"}),
            json!({"parentID": "5", "error": {"name": "APIError"}}),
            json!({"role": "user"}),
            json!({"parentID": "7"}),
        ];
        let database = history(&messages.map(|message| (message, "")));
        let endings = [0, 1, 7].map(|time| database.ending("s", time).unwrap());
        assert_eq!(endings, [Some(Ok(())), Some(Err(json!({"name": "APIError"}))), None]);
    }
}
