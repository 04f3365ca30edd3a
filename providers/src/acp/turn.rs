//! Runs one turn: starts the agent, gives it the prompt, and follows it to its last words.

use std::time::Duration;

use axiowl_core::{
    Error, Reason, Result, os,
    provider::{Access, Delivery, Host, Undelivered},
    text, time,
};
use serde_json::{Value, json};

use super::{
    agent::Agent,
    connection::Connection,
    permissions::Permissions,
    record::Record,
    session::{self, chunk},
    token,
};
use crate::kit::{self, headless};

const METHOD: &str = "acp_prompt";
/// How long an agent gets to save its session and exit.
const EXIT_TIMEOUT: Duration = Duration::from_secs(3);
/// A turn's last words stop growing at about this many bytes.
const LONGEST_WORDS: usize = 1 << 20;

pub(super) fn run(agent: &Agent, host: &Host, delivery: &Delivery) -> Result<(), Undelivered> {
    let token = uuid::Uuid::new_v4().to_string();
    os::overwrite(&token::path(host, &token), delivery.chat.session_id.as_bytes())?;
    let outcome = prompt(agent, host, delivery, &token);
    fs_err::remove_file(token::path(host, &token)).ok();
    // A refusal does not say whether the agent kept the prompt, so its history is searched.
    let Err(Undelivered::Rejected(_)) = &outcome else { return outcome };
    if session::has_message(agent, host, &delivery.chat, delivery.id).unwrap_or(false) {
        delivery.accepted(METHOD);
    }
    outcome
}

fn prompt(agent: &Agent, host: &Host, delivery: &Delivery, token: &str) -> Result<(), Undelivered> {
    let chat = &delivery.chat;
    let name = agent.about.id;
    let mut record = Record::load(host, &chat.session_id)?;
    let folder = chat.cwd.as_ref().unwrap_or(&host.environment().home);
    kit::check_folder(folder)?;
    let mut hosted = headless::host_turn(host, delivery, agent.command(host, chat.access)?.current_dir(folder))?;
    let mut connection = Connection::new(&mut hosted.child, name, delivery.accept_by);
    session::initialize(&mut connection)?;
    let session = session::open(&mut connection, &record, folder, mcp_server(host, name, token))?;
    record.session = Some(session.clone());
    record.prompt = Some(delivery.text.clone());
    record.last_words = None;
    record.last_tool = None;
    record.save(host)?;

    delivery.claim()?;
    let mut permissions = Permissions::new(agent, folder, chat.access == Some(Access::Full), &chat.allow);
    permissions.received.clone_from(&chat.received);
    let mut output = ModelOutput::default();
    // A model may think for a long time before its first word, so the turn's deadline applies and not that for
    // acceptance.
    connection.deadline = delivery.finish_by;
    let params = json!({"sessionId": session, "prompt": [{"type": "text", "text": escape_mentions(&delivery.text)}]});
    let ended = connection.call("session/prompt", params, &mut |method, params| {
        output.take_update(host, delivery, &mut record, params);
        permissions.handle(method, params, |action| {
            // A request for permission also proves that the model has the prompt.
            delivery.accepted(METHOD);
            delivery.may(action, &mut || !time::left(delivery.finish_by).is_zero()).is_ok()
        })
    });
    if ended.is_err() {
        connection.send(json!({"method": "session/cancel", "params": {"sessionId": session}}));
    }
    hosted.child.finish(time::deadline(EXIT_TIMEOUT));
    let ModelOutput { has_spoken, last_words, .. } = output;
    record.has_history |= has_spoken;
    record.last_words = Some(last_words).filter(|it| !it.is_empty());
    record.save(host)?;
    match ended {
        Err(error) if !has_spoken => Err(Undelivered::Fault(error)),
        Err(error) | Ok(Err(error)) => Err(Undelivered::Rejected(error)),
        Ok(Ok(result)) => check_stop_reason(name, &result, has_spoken).map_err(Undelivered::Rejected),
    }
}

/// Our MCP server, as `session/new` and `session/load` take it.
fn mcp_server(host: &Host, provider: &str, token: &str) -> Value {
    let words = host.environment().command_line(&["mcp-server", "--provider", provider]);
    let variables = json!([{"name": token::VARIABLE, "value": token}]);
    json!({"name": "axiowl", "command": words.first(), "args": words.get(1..), "env": variables})
}

/// What the model has said so far in a turn.
#[derive(Default)]
struct ModelOutput {
    /// The model has spoken or called a tool, which proves that it has the prompt.
    has_spoken: bool,
    last_words: String,
    /// The model has called a tool since `last_words`, so its next words replace them.
    has_called_tool: bool,
}

impl ModelOutput {
    fn take_update(&mut self, host: &Host, delivery: &Delivery, record: &mut Record, params: &Value) {
        let kind = params["update"]["sessionUpdate"].as_str().unwrap_or_default();
        if (kind.starts_with("agent_") || kind == "tool_call") && !self.has_spoken {
            self.has_spoken = true;
            delivery.accepted(METHOD);
        }
        if kind == "tool_call" {
            self.has_called_tool = true;
            record.last_tool = params["update"]["title"].as_str().map(|title| text::excerpt(title, 300));
            record.last_words = Some(self.last_words.clone()).filter(|it| !it.is_empty());
            // This only lets a person watch the turn, so a failure to save must not end it.
            record.save(host).ok();
        }
        if let Some(words) = chunk(params, "agent_message_chunk") {
            if self.has_called_tool {
                self.has_called_tool = false;
                self.last_words.clear();
            }
            if self.last_words.len() < LONGEST_WORDS {
                self.last_words += words;
            }
        }
    }
}

/// Puts an invisible word joiner after each `@` that starts a mention. Some agents would otherwise read the file that
/// `@name` names into the prompt.
fn escape_mentions(text: &str) -> String {
    let mut escaped = String::with_capacity(text.len());
    for piece in text.split_inclusive('@') {
        escaped += piece;
        let is_mention = escaped.strip_suffix('@').is_some_and(|before| !before.ends_with(char::is_alphanumeric));
        escaped.extend(is_mention.then_some('\u{2060}'));
    }
    escaped
}

fn check_stop_reason(agent: &str, result: &Value, has_spoken: bool) -> Result<()> {
    let cause = match result["stopReason"].as_str().unwrap_or_default() {
        "end_turn" if has_spoken => return Ok(()),
        "end_turn" => format!("{agent} ended the turn without a word, as some agents do when their model fails"),
        other => format!("{agent} ended the turn as `{}`", text::excerpt(other, 40)),
    };
    Err(Error::new(Reason::ProviderRejected, cause).hint("start it in a terminal to see more"))
}
