//! One turn, from starting the agent to its last words.

use std::time::Duration;

use axiowl_core::{
    Error, Reason, Result, os,
    provider::{Access, Delivery, Host, Undelivered},
    text, time,
};
use serde_json::{Value, json};

use super::{
    Agent, TOKEN_VARIABLE,
    connection::Connection,
    permissions::Permissions,
    record::Record,
    session::{self, chunk},
    token_path,
};
use crate::kit::{self, headless};

const METHOD: &str = "acp_prompt";
/// How long an agent gets to save its session and leave.
const LINGER: Duration = Duration::from_secs(3);
const LONGEST_WORDS: usize = 1 << 20;

pub(super) fn run(agent: &Agent, host: &Host, delivery: &Delivery) -> Result<(), Undelivered> {
    let token = uuid::Uuid::new_v4().to_string();
    os::overwrite(&token_path(host, &token), delivery.chat.session_id.as_bytes())?;
    let outcome = prompt(agent, host, delivery, &token);
    fs_err::remove_file(token_path(host, &token)).ok();
    // Its refusal does not say whether it kept the prompt.
    let Err(Undelivered::Rejected(_)) = &outcome else { return outcome };
    if session::has_message(agent, host, &delivery.chat, delivery.id).unwrap_or(false) {
        delivery.accepted(METHOD);
    }
    outcome
}

fn prompt(agent: &Agent, host: &Host, delivery: &Delivery, token: &str) -> Result<(), Undelivered> {
    let (chat, name) = (&delivery.chat, agent.about.id);
    let (mut record, folder) =
        (Record::load(host, &chat.session_id)?, chat.cwd.as_ref().unwrap_or(&host.environment().home));
    kit::check_folder(folder)?;
    let mut hosted = headless::host_turn(host, delivery, agent.command(host, chat.access)?.current_dir(folder))?;
    let mut connection = Connection::new(&mut hosted.child, name, delivery.accept_by);
    session::initialize(&mut connection)?;
    let words = host.environment().command_line(&["mcp-server", "--provider", name]);
    let variables = json!([{"name": TOKEN_VARIABLE, "value": token}]);
    let server = json!({"name": "axiowl", "command": words.first(), "args": words.get(1..), "env": variables});
    let session = session::open(&mut connection, &record, folder, server)?;
    record.session = Some(session.clone());
    (record.prompt, record.last_words, record.last_tool) = (Some(delivery.text.clone()), None, None);
    record.save(host)?;

    delivery.claim()?;
    let mut permissions = Permissions::new(agent, folder, chat.access == Some(Access::Full), &chat.allow);
    permissions.received.clone_from(&chat.received);
    let (mut has_spoken, mut last_words, mut is_interrupted) = (false, String::new(), false);
    // A model may think for long before its first word, so only the turn's limit holds.
    connection.deadline = delivery.finish_by;
    let params = json!({"sessionId": session, "prompt": [{"type": "text", "text": defuse(&delivery.text)}]});
    let ended = connection.call("session/prompt", params, &mut |method, params| {
        let kind = params["update"]["sessionUpdate"].as_str().unwrap_or_default();
        // Only a model that has the prompt speaks or calls a tool.
        if (kind.starts_with("agent_") || kind == "tool_call") && !std::mem::replace(&mut has_spoken, true) {
            delivery.accepted(METHOD);
        }
        if kind == "tool_call" {
            is_interrupted = true;
            // For whoever looks on, so a failure here must not end the turn.
            record.last_tool = params["update"]["title"].as_str().map(|title| text::excerpt(title, 300));
            record.last_words = Some(last_words.clone()).filter(|it| !it.is_empty());
            record.save(host).ok();
        }
        if let Some(words) = chunk(params, "agent_message_chunk") {
            std::mem::take(&mut is_interrupted).then(|| last_words.clear());
            last_words += if last_words.len() < LONGEST_WORDS { words } else { "" };
        }
        permissions.hear(method, params, |action| {
            // Only a model that has the prompt asks.
            delivery.accepted(METHOD);
            delivery.may(action, &mut || !time::left(delivery.finish_by).is_zero()).is_ok()
        })
    });
    if ended.is_err() {
        connection.send(json!({"method": "session/cancel", "params": {"sessionId": session}}));
    }
    hosted.child.finish(time::deadline(LINGER));
    record.has_history |= has_spoken;
    record.last_words = Some(last_words).filter(|it| !it.is_empty());
    record.save(host)?;
    match ended {
        Err(error) if !has_spoken => Err(Undelivered::Fault(error)),
        Err(error) | Ok(Err(error)) => Err(Undelivered::Rejected(error)),
        Ok(Ok(result)) => stop_reason(name, &result, has_spoken).map_err(Undelivered::Rejected),
    }
}

/// Some agents read the file that `@name` names into the prompt. A word joiner, which does not show, keeps them from it.
fn defuse(text: &str) -> String {
    let mut defused = String::with_capacity(text.len());
    for piece in text.split_inclusive('@') {
        defused += piece;
        let is_mention = defused.strip_suffix('@').is_some_and(|before| !before.ends_with(char::is_alphanumeric));
        defused.extend(is_mention.then_some('\u{2060}'));
    }
    defused
}

fn stop_reason(agent: &str, result: &Value, has_spoken: bool) -> Result<()> {
    let cause = match result["stopReason"].as_str().unwrap_or_default() {
        "end_turn" if has_spoken => return Ok(()),
        "end_turn" => format!("{agent} ended the turn without a word, as some agents do when their model fails"),
        other => format!("{agent} ended the turn as `{}`", text::excerpt(other, 40)),
    };
    Err(Error::new(Reason::ProviderRejected, cause).hint("start it in a terminal to see more"))
}
