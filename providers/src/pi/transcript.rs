//! Pi's session files: one JSON entry a line, in `sessions/--FOLDER--/TIME_ID.jsonl`.

use std::{
    ops::ControlFlow,
    path::{Path, PathBuf},
};

use axiowl_core::{
    MessageId, Result, envelope,
    provider::{Found, Host, Reader, Said, Title},
    text,
};
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::setup::home;
use crate::kit::{self, files, lines, summaries};

/// The variable that names one folder for the sessions of all projects.
pub(super) const FOLDER_VARIABLE: &str = "PI_CODING_AGENT_SESSION_DIR";

/// A tool call is described by the first of these arguments that it has.
const MAIN_ARGUMENTS: [&str; 4] = ["command", "pattern", "path", "to"];

/// Where Pi keeps the sessions of a project.
pub(super) fn folder_for(host: &Host, project: &Path) -> PathBuf {
    let spelled = project.to_string_lossy().trim_start_matches(['/', '\\']).replace(['/', '\\', ':'], "-");
    host.location(FOLDER_VARIABLE).map_or_else(|| home(host).join(format!("sessions/--{spelled}--")), Into::into)
}

fn all(host: &Host) -> impl Iterator<Item = PathBuf> + use<> {
    let folders =
        files::children(&home(host).join("sessions")).into_iter().chain(host.location(FOLDER_VARIABLE).map(Into::into));
    Vec::from_iter(folders).into_iter().flat_map(|folder| files::children(&folder))
}

fn session_of(path: &Path) -> Option<&str> {
    Some(path.file_name()?.to_str()?.strip_suffix(".jsonl")?.split_once('_')?.1)
}

pub(super) fn find(host: &Host, session_id: &str) -> Option<PathBuf> {
    all(host).find(|path| session_of(path) == Some(session_id))
}

/// The message in a line, if it has that role.
fn message(line: &str, role: &str) -> Option<Value> {
    let mut entry: Value = line.contains(role).then(|| serde_json::from_str(line).ok())??;
    (entry["type"] == "message" && entry["message"]["role"] == role).then(|| entry["message"].take())
}

fn text_of(message: &Value) -> String {
    match &message["content"] {
        Value::Array(blocks) => blocks.iter().filter_map(|block| block["text"].as_str()).collect(),
        content => content.as_str().unwrap_or_default().into(),
    }
}

/// A tool's name and its main argument.
pub(super) fn describe_call(name: &Value, arguments: &Value) -> String {
    let name = name.as_str().unwrap_or("a tool");
    let main = MAIN_ARGUMENTS.iter().find_map(|key| arguments[key].as_str());
    main.map_or_else(|| name.into(), |main| format!("{name} {main}"))
}

pub(super) fn read_back(transcript: Option<PathBuf>, reader: Reader) -> Result<()> {
    kit::read_back_by_turn(transcript, said, is_turn_boundary, &mut |said| match said {
        Said::Answer(line) => answer_and_calls(&line).into_iter().rev().try_for_each(&mut *reader),
        prompt => reader(prompt),
    })
}

fn answer_and_calls(line: &str) -> Vec<Said> {
    let answer = message(line, "assistant").unwrap_or_default();
    let text = Some(text_of(&answer)).filter(|text| !text.trim().is_empty());
    let calls = answer["content"].as_array().into_iter().flatten().filter(|block| block["type"] == "toolCall");
    let calls = calls.map(|call| Said::Tool(describe_call(&call["name"], &call["arguments"])));
    text.map(Said::Answer).into_iter().chain(calls).collect()
}

/// One line of the model's can hold text and several tool calls, but this can return only one item. So the whole line
/// is returned as an `Answer`, and `read_back` takes it apart.
fn said(line: &str) -> Option<Said> {
    let prompt = message(line, "user").map(|prompt| {
        let at = prompt["timestamp"].as_i64().and_then(|millis| jiff::Timestamp::from_millisecond(millis).ok());
        Said::Prompt { text: text_of(&prompt), at, joined: false }
    });
    prompt.or_else(|| message(line, "assistant").map(|_| Said::Answer(line.into())))
}

fn is_turn_boundary(line: &str) -> bool {
    message(line, "assistant").is_some_and(|answer| answer["stopReason"] != "toolUse")
}

#[derive(Clone, Default, Serialize, Deserialize)]
struct Summary {
    cwd: Option<PathBuf>,
    name: Option<String>,
    first_prompt: Option<String>,
}

impl summaries::Summary for Summary {
    fn add_line(&mut self, line: &str) {
        let is_about_session = line.starts_with(r#"{"type":"session"#);
        let entry: Value = if is_about_session { serde_json::from_str(line).unwrap_or_default() } else { Value::Null };
        match entry["type"].as_str() {
            Some("session") => self.cwd = entry["cwd"].as_str().map(Into::into),
            Some("session_info") => self.name = entry["name"].as_str().map(|name| text::excerpt(name, 80)),
            _ if self.first_prompt.is_some() => {}
            // A message from another agent would make a poor title, so the title stays empty.
            _ => {
                self.first_prompt = message(line, "user")
                    .map(|it| text_of(&it))
                    .map(|it| if envelope::is_mail(&it) { String::new() } else { text::excerpt(&it, 60) })
            }
        }
    }

    /// A session can be renamed at any time, so its whole file has to be read.
    fn is_complete(&self) -> bool {
        false
    }
}

pub(super) fn chats(host: &Host) -> Vec<Found> {
    let paths = all(host).filter(|path| session_of(path).is_some()).collect();
    let found = |summaries::Transcript { path, modified, summary: Summary { cwd, name, first_prompt } }| {
        let has_text = |text: &String| !text.is_empty();
        let title = name.filter(has_text).map(Title::Chosen).or(first_prompt.filter(has_text).map(Title::Private));
        Some(Found { title, cwd: Some(cwd?), updated_at: modified, ..kit::bare_chat(session_of(&path)?.into()) })
    };
    summaries::scan(&host.profile_folder().join("sessions.jsonl"), paths).into_iter().filter_map(found).collect()
}

/// Follows one message through its session's file, which may not exist yet.
pub(super) struct Turn<'a> {
    host: &'a Host<'a>,
    session_id: &'a str,
    id: MessageId,
    path: Option<PathBuf>,
    read_to: u64,
    is_recorded: bool,
    /// The model's latest message in the turn. Pi retries after some errors, so only a successful end is sure to be the
    /// last.
    pub last_answer: Option<Value>,
}

impl<'a> Turn<'a> {
    /// Searches the whole file, for a message that may have been given at any time.
    pub(super) fn from_the_start(host: &'a Host<'a>, session_id: &'a str, id: MessageId) -> Self {
        Self { host, session_id, id, path: find(host, session_id), read_to: 0, is_recorded: false, last_answer: None }
    }

    /// Skips what the file holds now, for a message that is about to be given.
    pub(super) fn from_the_end(host: &'a Host<'a>, session_id: &'a str, id: MessageId) -> Self {
        let turn = Self::from_the_start(host, session_id, id);
        let read_to = turn.path.as_ref().and_then(|path| path.metadata().ok()).map_or(0, |file| file.len());
        Self { read_to, ..turn }
    }

    pub(super) fn has_ended_well(&self) -> bool {
        self.last_answer.as_ref().is_some_and(|answer| matches!(answer["stopReason"].as_str(), Some("stop" | "length")))
    }

    /// Reads the lines that the file has gained, and says whether it shows the message by now.
    pub(super) fn is_recorded(&mut self) -> bool {
        self.path = self.path.take().or_else(|| find(self.host, self.session_id));
        let read = lines::forwards(&self.path.clone().unwrap_or_default(), self.read_to, |line| {
            if !self.is_recorded {
                self.is_recorded =
                    message(line, "user").is_some_and(|prompt| envelope::carries(&text_of(&prompt), self.id));
            } else if !self.has_ended_well() {
                self.last_answer = message(line, "assistant").or(self.last_answer.take());
            }
            ControlFlow::Continue(())
        });
        self.read_to = read.unwrap_or(self.read_to);
        self.is_recorded
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn an_answer_is_followed_by_its_calls() {
        let call = json!({"type": "toolCall", "name": "bash", "arguments": {"command": "ls"}});
        let message = json!({"role": "assistant", "content": [{"type": "text", "text": "looking"}, call]});
        let line = json!({"type": "message", "message": message}).to_string();
        assert_eq!(answer_and_calls(&line), [Said::Answer("looking".into()), Said::Tool("bash ls".into())]);
    }
}
