//! Reading a transcript. Gemini writes a prompt down before it asks the model, and takes it back if the model fails.

use std::{collections::HashSet, io, ops::ControlFlow, path::Path};

use axiowl_core::{
    MessageId, envelope,
    provider::{Host, Reader, Said},
    time,
};
use jiff::Timestamp;
use serde_json::Value;

use super::{home, tools};
use crate::kit::{self, lines};

pub(super) fn record(line: &str) -> Value {
    serde_json::from_str(line).unwrap_or_default()
}

/// The texts of a user's record: what was typed, then what hooks added. A tool's result has none.
pub(super) fn prompt_parts(record: &Value) -> Vec<&str> {
    match &record["content"] {
        _ if record["type"] != "user" => vec![],
        Value::Array(parts) => parts.iter().filter_map(|part| part["text"].as_str()).collect(),
        content => content.as_str().into_iter().collect(),
    }
}

pub(super) fn read_back(transcript: &Path, reader: Reader) -> io::Result<()> {
    let mut seen = HashSet::new();
    let stopped = lines::latest(transcript, |line| {
        let record = record(line);
        // Gemini appends a whole record again each time that it changes, so only its latest copy is read.
        if record["id"].as_str().is_some_and(|id| !seen.insert(id.to_owned())) {
            return None;
        }
        said(&record).into_iter().rev().try_for_each(&mut *reader).break_value()
    });
    stopped.map(drop)
}

/// What a record holds, in order. Mail that a hook added to a prompt is left out, since that turn is the user's.
fn said(record: &Value) -> Vec<Said> {
    let has_words = |text: &&str| !text.trim().is_empty();
    if record["type"] == "gemini" {
        let answer = record["content"].as_str().filter(has_words).map(|text| Said::Answer(text.into()));
        let calls = record["toolCalls"].as_array().into_iter().flatten();
        let calls = calls.filter_map(|call| Some(Said::Tool(tools::describe(call["name"].as_str()?, &call["args"]))));
        return answer.into_iter().chain(calls).collect();
    }
    let typed = prompt_parts(record).first().copied().filter(has_words);
    let has_picture = || record["type"] == "user" && record["content"][0].get("inlineData").is_some();
    let typed = typed.or_else(|| has_picture().then_some(kit::NO_TEXT));
    let typed = typed.filter(|text| !text.starts_with("<session_context>"));
    let at = kit::timestamp(&record["timestamp"]);
    typed.map(|text| Said::Prompt { text: text.into(), at, joined: false }).into_iter().collect()
}

/// What a transcript shows of one message.
#[derive(Debug, PartialEq)]
pub(super) enum PromptState {
    Absent,
    Unanswered { record_id: Value, since: Option<Timestamp> },
    Answered,
}

impl PromptState {
    fn add_line(&mut self, line: &str, id: MessageId, id_text: &str) {
        if *self == Self::Answered || (*self == Self::Absent && !line.contains(id_text)) {
            return;
        }
        let record = record(line);
        if prompt_parts(&record).iter().any(|part| envelope::carries(part, id)) {
            let since = kit::timestamp(&record["timestamp"]);
            *self = Self::Unanswered { record_id: record["id"].clone(), since };
        } else if let Self::Unanswered { record_id, .. } = self {
            let is_removed = record["$patch"]["removeIds"].as_array().is_some_and(|ids| ids.contains(record_id));
            if is_removed || record["$rewindTo"].is_string() {
                *self = Self::Absent;
            } else if record["type"] == "gemini" {
                *self = Self::Answered;
            }
        }
    }

    /// Whether a receipt may say that the chat has the message. An unanswered prompt counts once it has stayed a while:
    /// a refusal would have removed it by then, and a slow model must not make the delivery time out.
    pub(super) fn is_settled(&self, host: &Host) -> bool {
        match self {
            Self::Absent => false,
            Self::Unanswered { since, .. } => since.is_some_and(|it| time::since(it) > host.limits().acceptance / 4),
            Self::Answered => true,
        }
    }
}

pub(super) fn prompt_state(host: &Host, session_id: &str, id: MessageId) -> io::Result<PromptState> {
    let mut state = PromptState::Absent;
    let id_text = id.to_string();
    for path in home::transcripts_of(host, session_id)? {
        lines::forwards(&path, 0, |line| {
            state.add_line(line, id, &id_text);
            if state == PromptState::Answered { ControlFlow::Break(()) } else { ControlFlow::Continue(()) }
        })?;
        if state != PromptState::Absent {
            break;
        }
    }
    Ok(state)
}

/// The first value that `pick` returns, going through the records from the end.
fn latest<T>(transcript: &Path, pick: impl Fn(&Value) -> Option<T>) -> io::Result<Option<T>> {
    lines::latest(transcript, |line| pick(&record(line)))
}

pub(super) fn last_model(transcript: &Path) -> io::Result<Option<String>> {
    latest(transcript, |record| record["model"].as_str().filter(|_| record["type"] == "gemini").map(Into::into))
}

pub(super) fn has_answer(transcript: &Path) -> io::Result<bool> {
    Ok(latest(transcript, |record| (record["type"] == "gemini").then_some(()))?.is_some())
}

/// Whether the chat was resumed or had a turn after `start`. The file's time cannot tell, since a new window also
/// writes a title into the previous chat's transcript.
pub(super) fn was_used_since(transcript: &Path, start: Timestamp) -> bool {
    let verdict = latest(transcript, |record| match record["timestamp"].as_str() {
        Some(time) => time.parse().ok().map(|time: Timestamp| time > start),
        None => record["$set"]["sessionId"].is_string().then_some(true),
    });
    !matches!(verdict, Ok(Some(false)))
}

/// Whether the chat was resumed and has had no prompt since.
pub(super) fn was_just_resumed(transcript: &Path) -> bool {
    let verdict = latest(transcript, |record| {
        let is_prompt = prompt_parts(record).iter().any(|part| !part.starts_with("<session_context>"));
        if is_prompt { Some(false) } else { record["$set"]["sessionId"].is_string().then_some(true) }
    });
    matches!(verdict, Ok(Some(true)))
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_record_that_was_written_again_is_read_once_with_its_calls() {
        let file = tempfile::NamedTempFile::new().unwrap();
        let first = json!({"id": "a", "type": "gemini", "content": "looking"});
        let mut again = first.clone();
        again["toolCalls"] = json!([{"name": "read_file", "args": {"file_path": "x"}}, {"name": "other"}]);
        fs_err::write(&file, format!("{first}\n{again}\n")).unwrap();
        let mut read = vec![];
        read_back(file.path(), &mut |said| {
            read.push(said);
            ControlFlow::Continue(())
        })
        .unwrap();
        assert_eq!(
            read,
            [Said::Tool("other".into()), Said::Tool("read_file x".into()), Said::Answer("looking".into())]
        );
    }

    #[test]
    fn a_message_counts_only_in_a_prompt_that_was_not_taken_back() {
        let id = MessageId::fresh();
        let text = format!("[AxiOwl message {id} from me]\nhello\n[End of AxiOwl message {id}]");
        let prompt = json!({"id": "p", "type": "user", "content": [{"text": "typed"}, {"text": text}]});
        let shown = json!({"id": "i", "type": "info", "content": text});
        let quoted = json!({"id": "t", "type": "user", "content": [{"functionResponse": {"response": text}}]});
        let answer = json!({"id": "a", "type": "gemini", "content": "yes"});
        let (rewind, removal) = (json!({"$rewindTo": "p"}), json!({"$patch": {"removeIds": ["i", "p"]}}));
        let after = |records: &[&Value]| {
            let mut state = PromptState::Absent;
            records.iter().for_each(|record| state.add_line(&record.to_string(), id, &id.to_string()));
            state
        };
        assert_eq!(after(&[&shown, &quoted, &answer]), PromptState::Absent);
        assert_eq!(after(&[&prompt, &rewind, &answer]), PromptState::Absent);
        assert_eq!(after(&[&prompt, &removal, &answer]), PromptState::Absent);
        assert!(matches!(after(&[&prompt, &json!([]), &shown]), PromptState::Unanswered { .. }));
        assert_eq!(after(&[&prompt, &answer, &removal]), PromptState::Answered);
    }
}
