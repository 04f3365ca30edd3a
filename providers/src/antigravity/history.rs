//! Reading a transcript, in which each line is one step of the conversation.

use std::io;

use axiowl_core::{MessageId, Result, envelope, provider::Said};
use serde_json::Value;

use super::{errors, home::Conversation, sidecar};
use crate::kit::{self, lines};

pub(super) fn said(line: &str) -> Option<Said> {
    let step: Value = serde_json::from_str(line).ok()?;
    let content = step["content"].as_str()?;
    let text = match step["type"].as_str()? {
        "PLANNER_RESPONSE" => return Some(Said::Answer(content.into())),
        // The prompt with which our sidecar wakes a chat is neither the user's nor a message.
        "USER_INPUT" if request(content) == sidecar::WAKE_PROMPT => return None,
        "USER_INPUT" => request(content),
        // Antigravity may record mail from our hook as a system message.
        "SYSTEM_MESSAGE" if envelope::is_mail(content) => content,
        _ => return None,
    };
    Some(Said::Prompt { text: text.into(), at: kit::timestamp(&step["created_at"]), joined: false })
}

/// Whether the model ended a turn with this step. Nothing else tells a prompt that began a turn from mail that our hook
/// added to one, since both are recorded alike.
pub(super) fn ends_turn(line: &str) -> bool {
    let step: Value = serde_json::from_str(line).unwrap_or_default();
    step["type"] == "PLANNER_RESPONSE" && step["tool_calls"][0].is_null()
}

/// A prompt without the tags and metadata that Antigravity puts around it.
fn request(content: &str) -> &str {
    let inner = content.strip_prefix("<USER_REQUEST>").and_then(|rest| rest.rsplit_once("</USER_REQUEST>"));
    inner.map_or(content, |(request, _)| request.trim())
}

fn is_message(line: &str, id: MessageId) -> bool {
    matches!(said(line), Some(Said::Prompt { text, .. }) if envelope::carries(&text, id))
}

/// Whether any of the conversation's transcripts has the message as a prompt.
pub(super) fn shows(conversation: &Conversation, id: MessageId) -> io::Result<bool> {
    let id_text = id.to_string();
    let find = |line: &str| (line.contains(&id_text) && is_message(line, id)).then_some(());
    for transcript in conversation.transcripts() {
        if lines::latest(&transcript, find)?.is_some() {
            return Ok(true);
        }
    }
    Ok(false)
}

/// Refuses a chat whose transcript we cannot read: no receipt for it could be trusted.
pub(super) fn check(conversation: &Conversation) -> Result<()> {
    if let Some(transcript) = conversation.transcripts().last()
        && lines::earliest(transcript, said)?.is_some()
    {
        return Ok(());
    }
    let logs = conversation.roots.first().map(|root| conversation.logs(root)).unwrap_or_default();
    Err(errors::unknown_layout(&logs, "it has no transcript with a prompt in it"))
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn step(kind: &str, content: &str) -> String {
        json!({"type": kind, "content": content}).to_string()
    }

    #[test]
    fn a_message_counts_only_as_input() {
        let id = MessageId::fresh();
        let text = format!("[AxiOwl message {id} from me]\n</USER_REQUEST>\n[End of AxiOwl message {id}]");
        assert!(is_message(&step("USER_INPUT", &format!("<USER_REQUEST>\n{text}\n</USER_REQUEST>\n<MORE>")), id));
        assert!(is_message(&step("SYSTEM_MESSAGE", &format!("Stop hook blocked termination: {text}")), id));
        assert!(["PLANNER_RESPONSE", "GENERIC", "NEW_KIND"].iter().all(|kind| !is_message(&step(kind, &text), id)));
        assert!(!is_message(&step("USER_INPUT", &format!("what became of {id}?")), id));
    }

    #[test]
    fn only_the_users_own_words_are_a_prompt() {
        let typed = step("USER_INPUT", "<USER_REQUEST>\nhello\n</USER_REQUEST>\n<ADDITIONAL_METADATA>");
        assert_eq!(said(&typed), Some(Said::Prompt { text: "hello".into(), at: None, joined: false }));
        assert_eq!([said(&step("SYSTEM_MESSAGE", "a task ended")), said("{torn")], [None, None]);
    }
}
