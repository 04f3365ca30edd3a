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

/// A transcript up to the model's first answer.
#[derive(Clone, Default, Serialize, Deserialize)]
struct Opening {
    session_id: Option<String>,
    title: Option<String>,
    answered: bool,
}

impl Summary for Opening {
    fn take_in(&mut self, line: &str) {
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
    let cache = host.profile_folder().join("transcripts.json");
    let mut transcripts = summaries::scan::<Opening>(&cache, home::transcripts(host)?);
    // Of two for one chat, the later is kept.
    transcripts.sort_by_key(|it| it.modified);
    // After the scan: a chat that `/clear` made must not be listed before its window says which one it continues.
    let holders = Holders::now(host);
    let (mut chats, mut projects) = (BTreeMap::new(), HashMap::<Option<PathBuf>, _>::new());
    // Gemini cannot resume a chat that has had no turn, so such a one exists only while its window is open.
    for transcript in transcripts.into_iter().filter(|it| it.summary.answered) {
        let (path, Opening { session_id: Some(id), title, .. }) = (&transcript.path, transcript.summary) else {
            continue;
        };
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
        (chat.presence, chat.earlier_ids) = (window.presence, window.earlier.clone());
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
            opening.take_in(line);
        }
        assert!(opening.is_complete());
        assert_eq!((opening.session_id.as_deref(), opening.title.as_deref()), (Some("abc"), Some("fix the build")));
    }
}
