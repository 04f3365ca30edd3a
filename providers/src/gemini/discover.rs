//! Finding chats in Gemini's files. Its own `--list-sessions` knows one folder only, and calls the model.

use std::{
    collections::{BTreeMap, HashMap},
    path::PathBuf,
};

use axiowl_core::{
    Result, envelope,
    provider::{Found, Host, Presence, Title},
    text,
};
use serde::{Deserialize, Serialize};

use super::{checked_id, history, holders::Holders, home, restarts};
use crate::kit::{
    self,
    summaries::{self, Summary},
};

/// What discovery gathers from a transcript, which it reads only as far as the model's first answer.
#[derive(Clone, Default, Serialize, Deserialize)]
struct Opening {
    session_id: Option<String>,
    title: Option<String>,
    answered: bool,
}

impl Summary for Opening {
    fn add_line(&mut self, line: &str) {
        let record = history::record(line);
        if self.session_id.is_none() {
            self.session_id = record["sessionId"].as_str().and_then(|id| checked_id(id).ok()).map(Into::into);
        }
        self.answered |= record["type"] == "gemini";
        if let Some(prompt) = history::prompt_parts(&record).first().filter(|it| !it.starts_with("<session_context>")) {
            let mut lines = prompt.lines().skip(usize::from(envelope::header_id(prompt).is_some()));
            self.title = lines.find(|line| !line.trim().is_empty()).map(|line| text::excerpt(line, 60));
        }
    }

    fn is_complete(&self) -> bool {
        self.answered
    }
}

pub(super) fn chats(host: &Host) -> Result<Vec<Found>> {
    let cache = host.profile_folder().join("transcripts.jsonl");
    let mut transcripts = summaries::scan::<Opening>(&cache, home::transcripts(host)?);
    // Oldest first, so that the newer of a chat's two transcripts replaces the older one below.
    transcripts.sort_by_key(|it| it.modified);
    // The windows are read after the scan, so that a chat made by `/clear` is never listed without its earlier id.
    let holders = Holders::now(host);
    let mut chats = BTreeMap::new();
    let mut projects = HashMap::<Option<PathBuf>, _>::new();
    // Gemini cannot resume a chat that has had no answer, so such a chat is listed only while a window shows it.
    for transcript in transcripts.into_iter().filter(|it| it.summary.answered) {
        let Opening { session_id: Some(id), title, .. } = transcript.summary else { continue };
        let path = &transcript.path;
        let cwd = projects.entry(path.parent().map(Into::into)).or_insert_with(|| home::project(path)).clone();
        let holder = cwd.as_ref().and_then(|cwd| holders.suspect(&id, cwd, path, transcript.modified));
        let presence = if holder.is_some() { Presence::Idle } else { Presence::Closed };
        chats.insert(
            id.clone(),
            Found {
                title: title.map(Title::Private),
                cwd,
                presence,
                updated_at: transcript.modified,
                ..kit::bare_chat(id)
            },
        );
    }
    for window in holders.windows() {
        let chat = chats.entry(window.session_id.clone()).or_insert_with(|| kit::bare_chat(window.session_id.clone()));
        chat.cwd = chat.cwd.take().or_else(|| window.cwd.clone());
        chat.presence = window.presence;
        chat.earlier_ids = window.earlier.clone();
    }
    for (id, earlier) in restarts::all(host) {
        chats.entry(id).and_modify(|chat| chat.earlier_ids.push(earlier));
    }
    Ok(chats.into_values().collect())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_title_is_the_first_prompt_that_was_answered() {
        let mut opening = Opening::default();
        for line in [
            r#"{"sessionId":"abc","kind":"main"}"#,
            r#"{"type":"user","content":[{"text":"refused"}]}"#,
            "{torn",
            r#"{"type":"user","content":[{"text":"\nfix the build\nplease"}]}"#,
            r#"{"type":"user","content":[{"text":"<session_context>\n"}]}"#,
            r#"{"type":"gemini","content":"done"}"#,
        ] {
            assert!(!opening.is_complete());
            opening.add_line(line);
        }
        assert!(opening.is_complete());
        assert_eq!((opening.session_id.as_deref(), opening.title.as_deref()), (Some("abc"), Some("fix the build")));
    }
}
