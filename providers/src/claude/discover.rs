//! Listing sessions: each that has a transcript, and each that is open and has none yet.

use std::{
    collections::{BTreeMap, HashMap},
    ops::ControlFlow,
    path::{Path, PathBuf},
};

use axiowl_core::{
    Result, envelope,
    provider::{Chat, Found, Host, Title},
    text,
};
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::{home::Home, open, transcript};
use crate::kit::{self, headless, lines, summaries};

/// A row that gives a title is never longer, and most other rows are.
const LONGEST_TITLE_ROW: usize = 1024;

#[derive(Clone, Default, Serialize, Deserialize)]
struct Summary {
    /// Where it last ran.
    cwd: Option<PathBuf>,
    /// It began with `/clear` or `/new`, and so took over the name of the session before it.
    continues: bool,
    chosen_title: Option<String>,
    generated_title: Option<String>,
    first_prompt: Option<String>,
}

impl summaries::Summary for Summary {
    fn take_in(&mut self, line: &str) {
        let is_short = line.len() <= LONGEST_TITLE_ROW;
        let may_be_news = is_short && (line.contains("-title\"") || line.contains(r#""relocated""#));
        let may_be_prompt = line.contains(r#""type":"user""#) && !line.contains(r#""type":"tool_result""#);
        if !may_be_news && !may_be_prompt {
            return;
        }
        let row: Value = serde_json::from_str(line).unwrap_or_default();
        let title = |field: &str| row[field].as_str().map(|title| text::excerpt(title, 80));
        match row["type"].as_str() {
            Some("custom-title") => self.chosen_title = title("customTitle"),
            Some("ai-title") => self.generated_title = title("aiTitle"),
            Some("relocated") => self.cwd = row["relocatedCwd"].as_str().map(Into::into).or(self.cwd.take()),
            Some("user") if row["isSidechain"] != true => {
                // A row's folder also follows the shell's `cd` within the project.
                let cwd = row["cwd"].as_str().map(PathBuf::from);
                self.cwd =
                    self.cwd.take().filter(|known| cwd.as_ref().is_none_or(|cwd| cwd.starts_with(known))).or(cwd);
                if self.first_prompt.is_some() {
                    return;
                }
                let prompt = transcript::words(&row["message"]["content"]);
                self.continues |= prompt.starts_with("<command-name>/clear<");
                // A slash command is recorded as a prompt, in tags. Another's message would make a poor title.
                if row["isMeta"] == true && row["origin"]["kind"] == "peer" || envelope::header_id(&prompt).is_some() {
                    self.first_prompt = Some(String::new());
                } else if row["isMeta"] != true && !prompt.starts_with('<') {
                    self.first_prompt = Some(text::excerpt(&prompt, 60));
                }
            }
            _ => {}
        }
    }

    /// It can be renamed at any time.
    fn is_complete(&self) -> bool {
        false
    }
}

impl Summary {
    fn title(self) -> Option<Title> {
        let private = [self.generated_title, self.first_prompt].into_iter().flatten().find(|it| !it.is_empty());
        self.chosen_title.filter(|it| !it.is_empty()).map(Title::Chosen).or(private.map(Title::Private))
    }
}

pub(super) fn sessions(host: &Host) -> Result<Vec<Found>> {
    let cache = host.profile_folder().join("sessions.json");
    let mut transcripts = summaries::scan::<Summary>(&cache, Home::of(host).transcripts()?);
    // Of one session's copies in two projects, the newer counts.
    transcripts.sort_by_key(|transcript| transcript.modified);
    // A name belongs to the last of the sessions that have borne it in one window.
    let name_of = |path: &Path, summary: &Summary| (path.parent().map(PathBuf::from), summary.chosen_title.clone());
    let continuing = transcripts.iter().filter(|it| it.summary.continues);
    let heirs: HashMap<_, _> = continuing.map(|it| (name_of(&it.path, &it.summary), it.path.clone())).collect();
    let mut found = BTreeMap::new();
    for summaries::Transcript { path, modified, mut summary } in transcripts.into_iter().rev() {
        if heirs.get(&name_of(&path, &summary)).is_some_and(|heir| *heir != path) {
            summary.chosen_title = None;
        }
        let id = path.file_stem().and_then(|stem| super::session_id(stem.to_str()?).ok());
        // Without a prompt there is nothing to resume.
        if let (Some(id), Some(cwd)) = (id, summary.cwd.clone()) {
            let chat =
                Found { title: summary.title(), cwd: Some(cwd), updated_at: modified, ..kit::bare_chat(id.clone()) };
            found.entry(id).or_insert(chat);
        }
    }
    // Last, so that the transcript of a `/clear` is never seen without the window that explains it.
    for session in open::all(host)? {
        let id = &session.session_id;
        // A created chat stays unstarted until it has a history, in case its first turn fails before that.
        if !found.contains_key(id) && headless::is_hosted(host, id) {
            continue;
        }
        // The new session may have no transcript yet that would say so.
        for earlier in &session.earlier {
            let title = found.get_mut(earlier).and_then(|chat| chat.title.as_mut());
            if let Some((title, name)) =
                title.zip(session.chosen_name()).filter(|(title, name)| **title == Title::Chosen(name.clone()))
            {
                *title = Title::Private(name);
            }
        }
        let chat = found.entry(id.clone()).or_insert_with(|| kit::bare_chat(id.clone()));
        (chat.presence, chat.title) =
            (session.presence(), chat.title.take().or_else(|| session.chosen_name().map(Title::Chosen)));
        chat.cwd = chat.cwd.take().or(session.cwd);
        chat.earlier_ids.extend(session.earlier);
    }
    Ok(found.into_values().collect())
}

pub(super) fn has_moved(host: &Host, chat: &Chat) -> Result<bool> {
    let (id, sessions) = (&chat.session_id, open::all(host)?);
    if sessions.iter().any(|session| session.earlier.contains(id)) {
        return Ok(true);
    }
    let is_open = sessions.iter().any(|session| session.session_id == *id);
    let Ok(id) = super::session_id(id) else { return Ok(false) };
    let Some(path) = Home::of(host).transcript(&id)?.filter(|_| !is_open) else { return Ok(false) };
    let mut summary = Summary::default();
    lines::forwards(&path, 0, |line| {
        summaries::Summary::take_in(&mut summary, line);
        ControlFlow::Continue(())
    })?;
    Ok(summary.cwd != chat.cwd || chat.unstarted)
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::{summaries::Summary as _, *};

    #[test]
    fn a_chosen_title_beats_a_generated_one_which_beats_the_first_prompt() {
        let mut summary = Summary::default();
        let private = |title: &str| Some(Title::Private(title.into()));
        let prompt = |text: &str, cwd: &str| json!({"type": "user", "message": {"content": text}, "cwd": cwd});
        for (row, title) in [
            (prompt("<command-name>/clear</command-name>", "/start"), None),
            (prompt("fix\nit", "/start/below"), private("fix it")),
            (prompt("and more", "/start/below"), private("fix it")),
            (json!({"type": "ai-title", "aiTitle": "A fix"}), private("A fix")),
            (json!({"type": "custom-title", "customTitle": "mine"}), Some(Title::Chosen("mine".into()))),
            (json!({"type": "ai-title", "aiTitle": "Another"}), Some(Title::Chosen("mine".into()))),
        ] {
            summary.take_in(&row.to_string());
            assert_eq!(summary.clone().title(), title);
        }
        assert_eq!(summary.cwd, Some("/start".into()));
    }
}
