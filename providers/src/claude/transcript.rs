//! Reads the rows of a transcript. Their format is private to Claude Code, so a row that we do not recognise is
//! ignored.

use std::{io, path::Path};

use axiowl_core::{MessageId, envelope, provider::Said};
use serde_json::Value;

use super::tools;
use crate::kit::{self, lines};

/// What a row says about one message, or about the turn that runs.
#[derive(Debug, PartialEq)]
pub(super) enum Row {
    /// The message is kept from the model until the user agrees, in a dialog or by changing a setting.
    Held {
        in_dialog: bool,
    },
    /// The inbox turned away a message of ours, with this notice. The notice does not say which message.
    TurnedAway(String),
    Queued,
    InHistory,
    TurnEnded,
    TurnFailed(String),
    TurnInterrupted,
}

/// The text of a `content` field. Tool results are left out, since they may quote a message.
pub(super) fn text_of(content: &Value) -> String {
    match content {
        Value::Array(blocks) => blocks.iter().filter_map(|block| block["text"].as_str()).collect(),
        content => content.as_str().unwrap_or_default().into(),
    }
}

pub(super) fn parse(line: &str, id: MessageId) -> Option<Row> {
    let row: Value = serde_json::from_str(line).ok()?;
    let said = text_of(&row["message"]["content"]);
    let content = text_of(&row["content"]);
    Some(match row["type"].as_str().filter(|_| row["isSidechain"] != true)? {
        "queue-operation" if row["operation"] == "enqueue" && envelope::carries(&content, id) => Row::Queued,
        "user" if envelope::carries(&said, id) => Row::InHistory,
        // The message joined a turn that was under way.
        "attachment"
            if row["attachment"]["type"] == "queued_command"
                && envelope::carries(&text_of(&row["attachment"]["prompt"]), id) =>
        {
            Row::InHistory
        }
        // The notice has a preview of the message: the start of its text, without the brackets.
        "system" if content.starts_with("Held peer message") => {
            let (_, preview) = content.split_once("«AxiOwl ")?;
            preview.split(' ').nth(1).filter(|word| *word == id.to_string())?;
            Row::Held { in_dialog: content.contains("Review it below") }
        }
        "system" if content.starts_with("Dropped a peer message from axiowl") => Row::TurnedAway(content),
        _ => return turn_end(&row),
    })
}

/// How the rows begin that Claude Code adds as if they were prompts. Any other row counts as the user's, even one that
/// begins with a tag, so that its turn stays private.
const ADDED_BY_CLAUDE: [&str; 5] =
    ["<task-notification>", "<local-command-", "<system-reminder>", "<tick>", "[Request interrupted"];

pub(super) fn said(line: &str) -> Option<Said> {
    let row: Value = serde_json::from_str(line).ok().filter(|row: &Value| row["isSidechain"] != true)?;
    let text = match row["type"].as_str()? {
        "assistant" => {
            // Each block of an answer has a row of its own.
            let content = &row["message"]["content"];
            let call = tools::calls(content).next().map(|call| Said::Tool(tools::summary(call)));
            return call.or_else(|| Some(Said::Answer(text_of(content))));
        }
        "user" => prompt_in(&row["message"]["content"])?,
        "attachment" if row["attachment"]["type"] == "queued_command" => prompt_in(&row["attachment"]["prompt"])?,
        _ => return None,
    };
    let is_added = ADDED_BY_CLAUDE.iter().any(|start| text.starts_with(start));
    let is_typed = row["isMeta"] != true && row["isCompactSummary"] != true && !is_added;
    (is_typed || envelope::is_mail(&text)).then(|| Said::Prompt {
        text,
        at: kit::timestamp(&row["timestamp"]),
        joined: row["type"] == "attachment",
    })
}

/// The text of a prompt, which is empty for a picture. A tool's result is no prompt.
fn prompt_in(content: &Value) -> Option<String> {
    let has_picture = content.as_array().is_some_and(|blocks| blocks.iter().any(|block| block["type"] == "image"));
    Some(text_of(content)).filter(|text| has_picture || !text.trim().is_empty())
}

/// Whether the row ends a turn, or is a slash command, which may have had none.
pub(super) fn is_turn_boundary(line: &str) -> bool {
    let row: Value = serde_json::from_str(line).unwrap_or_default();
    let is_command = row["type"] == "user" && text_of(&row["message"]["content"]).starts_with("<command-");
    is_command || turn_end(&row).is_some()
}

fn turn_end(row: &Value) -> Option<Row> {
    let said = || text_of(&row["message"]["content"]);
    Some(match row["type"].as_str().filter(|_| row["isSidechain"] != true)? {
        "user" if said().starts_with("[Request interrupted by user") => Row::TurnInterrupted,
        "assistant" if row["isApiErrorMessage"] == true => Row::TurnFailed(said()),
        "assistant" if row["message"]["stop_reason"] == "end_turn" => Row::TurnEnded,
        "system" if row["subtype"] == "turn_duration" => Row::TurnEnded,
        _ => return None,
    })
}

/// The last value that `pick` finds, looking only at the lines that contain `word`.
fn latest<T>(path: &Path, word: &str, pick: impl Fn(&str) -> Option<T>) -> io::Result<Option<T>> {
    lines::latest(path, |line| line.contains(word).then(|| pick(line))?)
}

/// Whether the message is in the history or, if `queue_counts`, was queued.
pub(super) fn has_message(path: &Path, id: MessageId, queue_counts: bool) -> io::Result<bool> {
    let counts = |row: &Row| *row == Row::InHistory || (queue_counts && *row == Row::Queued);
    Ok(latest(path, &id.to_string(), |line| parse(line, id).filter(counts))?.is_some())
}

/// Whether the model of this transcript made the call with this id.
pub(super) fn has_tool_call(path: &Path, call: &str) -> bool {
    let pick = |line: &str| {
        let row: Value = serde_json::from_str(line).ok().filter(|row: &Value| row["type"] == "assistant")?;
        tools::calls(&row["message"]["content"]).find(|it| it["id"] == call).map(drop)
    };
    latest(path, call, pick).is_ok_and(|found| found.is_some())
}

pub(super) fn permission_mode(path: &Path) -> io::Result<Option<String>> {
    latest(path, "\"permissionMode\"", |line| {
        serde_json::from_str::<Value>(line).ok()?["permissionMode"].as_str().map(Into::into)
    })
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_call_is_read_back_with_its_main_argument() {
        let said = |call: Value| super::said(&json!({"type": "assistant", "message": {"content": [call]}}).to_string());
        let call = json!({"type": "tool_use", "name": "Bash", "input": {"description": "Test", "command": "npm test"}});
        assert_eq!(said(call), Some(Said::Tool("Bash npm test".into())));
    }

    #[test]
    fn a_prompt_that_begins_with_a_tag_is_still_the_users() {
        let is_prompt = |text: &str| said(&json!({"type": "user", "message": {"content": text}}).to_string()).is_some();
        assert!(["<log>secret</log> what is this?", "<bash-input>ls", "<command-name>/x"].into_iter().all(is_prompt));
        assert!(!["<task-notification>\n<task-id>", "<local-command-stdout>"].into_iter().any(is_prompt));
        let with_block = |kind| said(&json!({"type": "user", "message": {"content": [{"type": kind}]}}).to_string());
        assert!(with_block("image").is_some() && with_block("tool_result").is_none());
    }

    #[test]
    fn a_row_counts_only_for_the_message_that_it_carries() {
        let (id, other) = (MessageId::fresh(), MessageId::fresh());
        let text = format!("[AxiOwl message {id} from me]\nabout {other}\n[End of AxiOwl message {id}]");
        let held = format!("Held peer message; preview: «AxiOwl message {id} from me {other}». Review it below");
        for (row, meaning) in [
            (json!({"type": "queue-operation", "operation": "enqueue", "content": text}), Some(Row::Queued)),
            (json!({"type": "queue-operation", "operation": "remove", "content": text}), None),
            (json!({"type": "user", "message": {"content": format!("A peer:\n{text}")}}), Some(Row::InHistory)),
            (json!({"type": "user", "message": {"content": [{"type": "tool_result", "content": text}]}}), None),
            (json!({"type": "user", "isSidechain": true, "message": {"content": text}}), None),
            (json!({"type": "system", "content": held}), Some(Row::Held { in_dialog: true })),
            (json!([text]), None),
        ] {
            assert_eq!((parse(&row.to_string(), id), parse(&row.to_string(), other)), (meaning, None), "{row}");
        }
    }
}
