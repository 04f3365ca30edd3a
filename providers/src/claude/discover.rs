//! Lists sessions: those that have a transcript, and those that are open and have none yet.

use std::{cmp::Reverse, collections::HashMap, ops::ControlFlow, path::PathBuf};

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
use crate::kit::{
    self, headless, lines,
    summaries::{self, Transcript},
};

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
        add_open(host, &mut found, session);
    }
    Ok(found)
}

/// The sessions that have a transcript, all listed as closed.
fn with_transcripts(host: &Host) -> Result<Vec<Found>> {
    let mut found = vec![];
    // The sessions that have the same name in the same project, each with its place in `found`.
    let mut namesakes: HashMap<_, Vec<_>> = HashMap::new();
    let cache = host.profile_folder().join("sessions.jsonl");
    summaries::scan_each::<Summary>(&cache, Home::of(host).transcripts()?, |Transcript { path, modified, summary }| {
        let id = path.file_stem().and_then(|stem| home::session_id(stem.to_str()?).ok());
        // A session that has no folder has had no prompt, so there is nothing to resume.
        let (Some(id), Some(cwd)) = (id, summary.cwd.clone()) else { return };
        if let Some(name) = summary.chosen_title.clone() {
            let in_project = (path.parent().map(PathBuf::from), name);
            namesakes.entry(in_project).or_default().push((found.len(), modified, summary.clone()));
        }
        found.push(Found { title: summary.title(), cwd: Some(cwd), updated_at: modified, ..kit::bare_chat(id) });
    });
    // `/clear` copies a session's name to the next session. Only the last of those sessions keeps the name.
    for sessions in namesakes.into_values() {
        let continuing = sessions.iter().filter(|(.., summary)| summary.continues);
        let Some(&(last, ..)) = continuing.max_by_key(|(_, modified, _)| *modified) else { continue };
        for (place, _, summary) in sessions.into_iter().filter(|(place, ..)| *place != last) {
            let title = Summary { chosen_title: None, ..summary }.title();
            found.get_mut(place).into_iter().for_each(|chat| chat.title.clone_from(&title));
        }
    }
    // If a session has copies in two projects, the newer one counts.
    found.sort_unstable_by(|a, b| (&a.session_id, Reverse(a.updated_at)).cmp(&(&b.session_id, Reverse(b.updated_at))));
    found.dedup_by(|later, first| later.session_id == first.session_id);
    Ok(found)
}

/// Lists an open session, or marks it as open if it is listed already.
fn add_open(host: &Host, found: &mut Vec<Found>, session: open::Session) {
    let id = &session.session_id;
    if found.iter().all(|chat| chat.session_id != *id) {
        // A created chat stays unstarted until it has a history, in case its first turn fails before that.
        if headless::is_hosted(host, id) {
            return;
        }
        found.push(kit::bare_chat(id.clone()));
    }
    let chosen = session.chosen_name().map(Title::Chosen);
    for chat in found {
        if chat.session_id == *id {
            chat.presence = session.presence();
            chat.title = chat.title.take().or(chosen.clone());
            chat.cwd = chat.cwd.take().or(session.cwd.clone());
            chat.earlier_ids.extend(session.earlier.iter().cloned());
        } else if session.earlier.contains(&chat.session_id) && chat.title == chosen {
            // The window's earlier sessions give up its name here, since the new one may have no transcript yet.
            chat.title = session.chosen_name().map(Title::Private);
        }
    }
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
