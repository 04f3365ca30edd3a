//! Reads the records of a rollout that matter to us: turns, prompts, answers and settings.

use std::path::Path;

use axiowl_core::{MessageId, Result, envelope, provider::Said};
use jiff::Timestamp;
use serde_json::Value;

use super::home;
use crate::kit::{self, lines};

/// How a turn ended.
#[derive(Clone, Debug, PartialEq)]
pub(super) enum End {
    Completed,
    /// An interruption also pauses the thread's queue.
    Interrupted,
    Failed(String),
}

#[derive(Debug, PartialEq)]
pub(super) enum Turn {
    Started { by_exec: bool },
    Ended { end: End, at: Option<Timestamp> },
}

/// The line as JSON, if its type or its payload's type is one of `kinds`. Most lines are long, so one that contains
/// none of those words is not parsed.
pub(super) fn record(line: &str, kinds: &[&str]) -> Option<Value> {
    if !kinds.iter().any(|kind| line.contains(kind)) {
        return None;
    }
    let record: Value = serde_json::from_str(line).ok()?;
    let kind = if record["type"] == "event_msg" { &record["payload"]["type"] } else { &record["type"] };
    kinds.contains(&kind.as_str()?).then_some(record)
}

pub(super) fn turn(line: &str) -> Option<Turn> {
    let record = record(line, &["task_started", "task_complete", "turn_aborted"])?;
    let payload = &record["payload"];
    let end = match payload["type"].as_str()? {
        "task_started" => {
            return Some(Turn::Started { by_exec: payload["turn_attribution"]["turn_trigger"] == "exec" });
        }
        "turn_aborted" => End::Interrupted,
        _ => payload["error"]["message"].as_str().map_or(End::Completed, |message| End::Failed(message.into())),
    };
    Some(Turn::Ended { end, at: kit::timestamp(&record["timestamp"]) })
}

/// The text of a prompt that was typed or sent, as opposed to the context that Codex also records under the user's
/// role.
pub(super) fn prompt(line: &str) -> Option<String> {
    let record = record(line, &["user_message", "item_completed"])?;
    let payload = &record["payload"];
    let item = &payload["item"];
    match item["content"].as_array().filter(|_| item["type"] == "UserMessage") {
        // Pictures come before the text.
        Some(parts) => Some(parts.iter().filter_map(|part| part["text"].as_str()).collect()),
        None => payload["message"].as_str().filter(|_| payload["type"] == "user_message").map(Into::into),
    }
}

/// Describes a tool call: the tool's name, followed by its command or, if it has none, by all its arguments.
fn tool_call(line: &str) -> Option<String> {
    let is_call = [r#""function_call""#, r#""custom_tool_call""#].iter().any(|kind| line.contains(kind));
    let record: Value = is_call.then(|| serde_json::from_str(line).ok())??;
    let call = Some(&record["payload"]).filter(|_| record["type"] == "response_item")?;
    let arguments = call["arguments"].as_str().or(call["input"].as_str())?;
    let parsed: Value = serde_json::from_str(arguments).unwrap_or_default();
    let main = parsed["cmd"].as_str().or(parsed["command"].as_str()).unwrap_or(arguments);
    Some(format!("{} {main}", call["name"].as_str()?))
}

pub(super) fn said(line: &str) -> Option<Said> {
    if let Some(call) = tool_call(line) {
        return Some(Said::Tool(call));
    }
    let record = record(line, &["user_message", "agent_message", "item_completed"])?;
    let payload = &record["payload"];
    let item = &payload["item"];
    if item["type"] == "AgentMessage" {
        return Some(Said::Answer(item["content"].as_array()?.iter().filter_map(|it| it["text"].as_str()).collect()));
    }
    if payload["type"] == "agent_message" {
        return Some(Said::Answer(payload["message"].as_str()?.into()));
    }
    Some(Said::Prompt { text: prompt(line)?, at: kit::timestamp(&record["timestamp"]), joined: false })
}

/// Whether the line starts or ends a turn.
pub(super) fn is_turn_boundary(line: &str) -> bool {
    turn(line).is_some()
}

/// Whether the line records this very message, and does not just mention it.
pub(super) fn is_message(line: &str, id: MessageId) -> bool {
    // A mention inside a text cannot match the first pattern, because its quotes would be escaped there.
    line.contains(&format!(r#""client_id":"{id}""#))
        || (line.contains(&id.to_string())
            && prompt(line).is_some_and(|prompt| envelope::header_id(&prompt) == Some(id)))
}

pub(super) fn has_message(path: &Path, id: MessageId) -> Result<bool> {
    Ok(lines::latest(path, |line| is_message(line, id).then_some(()))?.is_some())
}

/// The latest start or end of a turn.
pub(super) fn last_turn(path: &Path) -> Result<Option<Turn>> {
    Ok(lines::latest(path, turn)?)
}

pub(super) struct RunningTurn {
    /// The rollout from this turn on names the tool with which a model starts a thread in its own window.
    pub creates_threads: bool,
}

/// The turn that was running `at` that time, if any.
pub(super) fn turn_at(path: &Path, at: Timestamp) -> Option<RunningTurn> {
    let mut creates_threads = false;
    let last = lines::latest(path, |line| {
        creates_threads |= line.contains("create_thread");
        let record = record(line, &["task_started", "task_complete", "turn_aborted"])?;
        (kit::timestamp(&record["timestamp"])? <= at).then(|| record["payload"]["type"] == "task_started")
    });
    last.ok()??.then_some(RunningTurn { creates_threads })
}

/// How a thread came to exist, according to its rollout's first record.
#[derive(Clone, Copy)]
pub(super) struct Origin {
    /// The thread is a chat of the user's: neither a subagent nor a side chat.
    pub is_users: bool,
    pub is_fork: bool,
}

pub(super) fn origin(path: &Path) -> Option<Origin> {
    let meta = lines::earliest(path, |line| record(line, &["session_meta"])).ok()??;
    let payload = &meta["payload"];
    Some(Origin { is_users: payload["thread_source"] == "user", is_fork: !payload["forked_from_id"].is_null() })
}

/// The id of the turn that has not ended.
pub(super) fn running_turn(path: &Path) -> Result<Option<Value>> {
    let last = lines::latest(path, |line| turn(line).map(|_| record(line, &["task_started"])))?;
    Ok(last.flatten().map(|start| start["payload"]["turn_id"].clone()))
}

/// The id of the turn that has not ended, if all its prompts are AxiOwl messages.
pub(super) fn running_turn_of_ours(path: &Path) -> Result<Option<Value>> {
    let mut prompts = vec![];
    let last = lines::latest(path, |line| {
        prompts.extend(prompt(line));
        turn(line).map(|_| record(line, &["task_started"]))
    })?;
    let is_ours = !prompts.is_empty() && prompts.iter().all(|prompt| envelope::is_mail(prompt));
    Ok(last.flatten().filter(|_| is_ours).map(|mut start| start["payload"]["turn_id"].take()))
}

pub(super) fn last_turn_was_by_exec(path: &Path) -> Result<bool> {
    let by_exec = |line: &str| if let Turn::Started { by_exec } = turn(line)? { Some(by_exec) } else { None };
    Ok(lines::latest(path, by_exec)? == Some(true))
}

/// The thread's current settings: those of its latest turn, or of a later update.
pub(super) fn last_settings(path: &Path) -> Result<Option<Value>> {
    let latest = lines::latest(path, |line| record(line, &["turn_context", "thread_settings_applied"]))?;
    let Some(mut record) = latest else { return Ok(None) };
    let mut payload = record["payload"].take();
    Ok(Some(payload.get_mut("thread_settings").map(Value::take).unwrap_or(payload)))
}

/// The settings of the latest turn whose prompt the user typed.
pub(super) fn settings_of_users_last_turn(path: &Path) -> Result<Option<Value>> {
    let mut is_users = false;
    // A turn's settings are written just before its prompt, so reading backwards meets the prompt first.
    Ok(lines::latest(path, |line| {
        is_users = prompt(line).map_or(is_users, |text| !envelope::is_mail(&text));
        record(line, &["turn_context"]).filter(|_| is_users).map(|mut record| record["payload"].take())
    })?)
}

/// Whether anyone has typed into the thread.
pub(super) fn has_users_prompt(path: &Path) -> Result<bool> {
    let typed = |line: &str| prompt(line).filter(|text| !envelope::is_mail(text));
    Ok(home::is_continuation(path) || lines::earliest(path, typed)?.is_some())
}

#[cfg(test)]
pub(super) mod tests {
    use serde_json::json;

    use super::*;

    pub(in crate::codex) fn event(payload: Value) -> String {
        json!({"type": "event_msg", "payload": payload}).to_string()
    }

    pub(in crate::codex) fn user(client_id: Option<MessageId>, text: &str) -> String {
        let item = json!({"type": "UserMessage", "client_id": client_id, "content": [{"type": "text", "text": text}]});
        event(json!({"type": "item_completed", "item": item}))
    }

    #[test]
    fn a_prompt_with_an_image_is_a_prompt() {
        let of = |content: Value| {
            let item = json!({"type": "item_completed", "item": {"type": "UserMessage", "content": content}});
            prompt(&json!({"type": "event_msg", "payload": item}).to_string())
        };
        let image = json!({"type": "local_image", "path": "a.png"});
        assert_eq!(of(json!([image, {"type": "text", "text": "why?"}])).unwrap(), "why?");
        assert_eq!(of(json!([image])).unwrap(), "");
    }

    #[test]
    fn a_mention_is_not_the_message() {
        let (id, other) = (MessageId::fresh(), MessageId::fresh());
        let header = format!("[AxiOwl message {id} from me@laptop]");
        assert!(is_message(&user(Some(id), "x"), id));
        assert!(is_message(&event(json!({"type": "user_message", "message": header})), id));
        let quoting = format!("[AxiOwl message {other} from me]\n{header} \"client_id\":\"{id}\" reply to {id}");
        assert!(!is_message(&user(Some(other), &quoting), id));
        assert!(!is_message(&event(json!({"type": "agent_message", "message": header})), id));
    }

    #[test]
    fn a_tool_call_is_shown_by_its_command_or_else_its_arguments() {
        let item = |payload: Value| said(&json!({"type": "response_item", "payload": payload}).to_string());
        let call = |name, arguments| item(json!({"type": "function_call", "name": name, "arguments": arguments}));
        let tool = |words: &str| Some(Said::Tool(words.into()));
        assert_eq!(call("exec_command", r#"{"cmd":"ls -l","tty":true}"#), tool("exec_command ls -l"));
        assert_eq!(call("view_image", r#"{"path":"a"}"#), tool(r#"view_image {"path":"a"}"#));
        assert_eq!(item(json!({"type": "custom_tool_call", "name": "exec", "input": "f()"})), tool("exec f()"));
        assert_eq!(item(json!({"type": "function_call_output", "output": "function_call"})), None);
    }

    #[test]
    fn turns_start_and_end() {
        let started = event(json!({"type": "task_started", "turn_attribution": {"turn_trigger": "exec"}}));
        assert_eq!(turn(&started), Some(Turn::Started { by_exec: true }));
        let failed = event(json!({"type": "task_complete", "error": {"message": "no"}}));
        assert_eq!(turn(&failed), Some(Turn::Ended { end: End::Failed("no".into()), at: None }));
        for line in [&user(None, "task_started"), "task_started", "[\"task_started\"]", ""] {
            assert_eq!(turn(line), None);
        }
    }
}
