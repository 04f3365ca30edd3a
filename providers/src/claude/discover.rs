//! Lists sessions: those that have a transcript, and those that are open and have none yet.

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

use super::{
    home::{self, Home},
    open, transcript,
};
use crate::kit::{self, headless, lines, summaries};

/// Rows that give a title are never longer than this. Most other rows are, and need not be parsed.
const LONGEST_TITLE_ROW: usize = 1024;

/// What discovery caches about a transcript.
#[derive(Clone, Default, Serialize, Deserialize)]
struct Summary {
    /// The folder in which the session last ran.
    cwd: Option<PathBuf>,
    /// The session began with `/clear` or `/new`, and so took over the name of the session before it.
    continues: bool,
    chosen_title: Option<String>,
    generated_title: Option<String>,
    first_prompt: Option<String>,
}

impl summaries::Summary for Summary {
    fn add_line(&mut self, line: &str) {
        let is_short = line.len() <= LONGEST_TITLE_ROW;
        let may_be_title_or_folder = is_short && (line.contains("-title\"") || line.contains(r#""relocated""#));
        let may_be_prompt = line.contains(r#""type":"user""#) && !line.contains(r#""type":"tool_result""#);
        if !may_be_title_or_folder && !may_be_prompt {
            return;
        }
        let row: Value = serde_json::from_str(line).unwrap_or_default();
        let title = |field: &str| row[field].as_str().map(|title| text::excerpt(title, 80));
        match row["type"].as_str() {
            Some("custom-title") => self.chosen_title = title("customTitle"),
            Some("ai-title") => self.generated_title = title("aiTitle"),
            Some("relocated") => self.cwd = row["relocatedCwd"].as_str().map(Into::into).or(self.cwd.take()),
            Some("user") if row["isSidechain"] != true => {
                // A row's `cwd` also follows the shell's `cd` within the project, so a folder below the known one is
                // ignored.
                let cwd = row["cwd"].as_str().map(PathBuf::from);
                self.cwd =
                    self.cwd.take().filter(|known| cwd.as_ref().is_none_or(|cwd| cwd.starts_with(known))).or(cwd);
                if self.first_prompt.is_some() {
                    return;
                }
                let prompt = transcript::text_of(&row["message"]["content"]);
                self.continues |= prompt.starts_with("<command-name>/clear<");
                // A message from another agent would make a poor title, so the title stays empty. A slash command,
                // which is recorded as a prompt in tags, is skipped.
                if row["isMeta"] == true && row["origin"]["kind"] == "peer" || envelope::header_id(&prompt).is_some() {
                    self.first_prompt = Some(String::new());
                } else if row["isMeta"] != true && !prompt.starts_with('<') {
                    self.first_prompt = Some(text::excerpt(&prompt, 60));
                }
            }
            _ => {}
        }
    }

    /// A session can be renamed at any time, so its whole transcript has to be read.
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
    let mut found = with_transcripts(host)?;
    // Open sessions are read last, so that the transcript of a `/clear` is never seen without the window that explains
    // it.
    for session in open::all(host)? {
        // A created chat stays unstarted until it has a history, in case its first turn fails before that.
        if found.contains_key(&session.session_id) || !headless::is_hosted(host, &session.session_id) {
            add_open(&mut found, session);
        }
    }
    Ok(found.into_values().collect())
}

/// The sessions that have a transcript, by id, all listed as closed.
fn with_transcripts(host: &Host) -> Result<BTreeMap<String, Found>> {
    let cache = host.profile_folder().join("sessions.json");
    let mut transcripts = summaries::scan::<Summary>(&cache, Home::of(host).transcripts()?);
    // If a session has copies in two projects, the newer one counts.
    transcripts.sort_by_key(|transcript| transcript.modified);
    // `/clear` copies a session's name to the next session. Only the last of those sessions keeps the name.
    let name_of = |path: &Path, summary: &Summary| (path.parent().map(PathBuf::from), summary.chosen_title.clone());
    let continuing = transcripts.iter().filter(|it| it.summary.continues);
    let last_with_name: HashMap<_, _> =
        continuing.map(|it| (name_of(&it.path, &it.summary), it.path.clone())).collect();
    let mut found = BTreeMap::new();
    for summaries::Transcript { path, modified, mut summary } in transcripts.into_iter().rev() {
        if last_with_name.get(&name_of(&path, &summary)).is_some_and(|last| *last != path) {
            summary.chosen_title = None;
        }
        let id = path.file_stem().and_then(|stem| home::session_id(stem.to_str()?).ok());
        // A session that has no folder has had no prompt, so there is nothing to resume.
        if let (Some(id), Some(cwd)) = (id, summary.cwd.clone()) {
            let chat =
                Found { title: summary.title(), cwd: Some(cwd), updated_at: modified, ..kit::bare_chat(id.clone()) };
            found.entry(id).or_insert(chat);
        }
    }
    Ok(found)
}

/// Lists an open session, or marks it as open if it is listed already.
fn add_open(found: &mut BTreeMap<String, Found>, session: open::Session) {
    // The window's earlier sessions give up its name here, since the new session may have no transcript yet.
    for earlier in &session.earlier {
        if let Some(title) = found.get_mut(earlier).and_then(|chat| chat.title.as_mut())
            && let Some(name) = session.chosen_name()
            && *title == Title::Chosen(name.clone())
        {
            *title = Title::Private(name);
        }
    }
    let id = &session.session_id;
    let chat = found.entry(id.clone()).or_insert_with(|| kit::bare_chat(id.clone()));
    chat.presence = session.presence();
    chat.title = chat.title.take().or_else(|| session.chosen_name().map(Title::Chosen));
    chat.cwd = chat.cwd.take().or(session.cwd);
    chat.earlier_ids.extend(session.earlier);
}

/// Whether a discovery would change the chat's row: its window was cleared, or it is closed and has a new folder or its
/// first transcript.
pub(super) fn has_moved(host: &Host, chat: &Chat) -> Result<bool> {
    let id = &chat.session_id;
    let sessions = open::all(host)?;
    if sessions.iter().any(|session| session.earlier.contains(id)) {
        return Ok(true);
    }
    let is_open = sessions.iter().any(|session| session.session_id == *id);
    let Ok(id) = home::session_id(id) else { return Ok(false) };
    let Some(path) = Home::of(host).transcript(&id)?.filter(|_| !is_open) else { return Ok(false) };
    let mut summary = Summary::default();
    lines::forwards(&path, 0, |line| {
        summaries::Summary::add_line(&mut summary, line);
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
            summary.add_line(&row.to_string());
            assert_eq!(summary.clone().title(), title);
        }
        assert_eq!(summary.cwd, Some("/start".into()));
    }
}
