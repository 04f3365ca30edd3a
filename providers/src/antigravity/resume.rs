//! Running `agy` without a window: a turn of a closed chat, or the first turn of a new one.

use std::{path::Path, process::Command};

use axiowl_core::{
    Error, Reason, Result,
    provider::{Access, Action, Delivery, Host, NewChat, Presence, Undelivered},
};
use serde_json::{Value, json};

use super::{
    errors, history,
    holders::{self, Seen},
    home::{self, Conversation},
    index,
};
use crate::kit::{
    self,
    headless::{self, Report, Sign},
    program, project,
};

/// The prompt that creates a chat. `agy` chooses the id itself, and only a chat that has had a turn is known to be
/// resumable.
const FIRST_PROMPT: &str = "AxiOwl made this chat, and messages will follow. Use no tool now, and answer only: ready";

fn command(host: &Host, cwd: &Path, model: Option<&str>, access: Option<Access>) -> Result<Command> {
    if access == Some(Access::Read) {
        // Even `agy`'s plan mode enforces nothing: it only adds an instruction to the prompt.
        return Err(project::read_not_possible("Antigravity CLI has no mode that forbids writing"));
    }
    kit::check_folder(cwd)?;
    let mut command = host.command(&host.program()?);
    command.current_dir(cwd).arg("--add-dir").arg(cwd).args(["--output-format", "stream-json"]);
    command.args(model.iter().flat_map(|model| ["--model", model]));
    command.args(
        access.map(|it| if it == Access::Full { "--dangerously-skip-permissions" } else { "--mode=accept-edits" }),
    );
    Ok(command)
}

fn event(line: &str) -> Value {
    serde_json::from_str(line).unwrap_or_default()
}

pub(super) fn create(host: &Host, chat: &NewChat) -> Result<String> {
    let mut command = command(host, &chat.cwd, chat.model.as_deref(), chat.access)?;
    let said = program::run(host, command.args(["-p", FIRST_PROMPT]))?;
    let named = |name: &str| said.stdout.lines().map(event).find(|event| event["event"] == name).unwrap_or_default();
    let init = named("init");
    let result = &named("result")["result"];
    if result["status"] != "SUCCESS" && (result.is_object() || !said.success) {
        return Err(errors::failed(result["error"].as_str().unwrap_or(&said.stderr)));
    }
    let made = init["conversation_id"].as_str().and_then(|id| Conversation::find(host, id));
    made.filter(|it| !it.transcripts().is_empty()).map(|it| it.id).ok_or_else(|| {
        errors::unknown_layout(&host.environment().home.join(home::CLI), "it lacks the chat that `agy` was to make")
    })
}

pub(super) fn run(host: &Host, delivery: &Delivery, conversation: &Conversation) -> Result<(), Undelivered> {
    headless::check_not_hosted(host, &conversation.id)?;
    let chat = &delivery.chat;
    let seen = Seen::load(host, conversation);
    if seen.presence(conversation) != Presence::Closed || holders::has_lock_open(conversation) {
        return Err(kit::errors::held(
            "the chat is open, and nothing can wake an Antigravity CLI window",
            "it gets the message in its next turn there, or when the window is closed",
        ));
    }
    history::check(conversation)?;
    // There is no default folder, since in a different one the turn could write where the chat never could.
    let cwd = chat.cwd.clone().or(seen.cwd).or_else(|| index::entry(conversation).cwd).ok_or_else(|| {
        Error::new(Reason::StaleTarget, "Antigravity CLI has not recorded the chat's folder")
            .hint(format!("type a prompt in `agy --conversation {}` there, then send again", conversation.id))
    })?;
    let model = chat.model.clone().or_else(|| seen.model.filter(|model| is_offered(host, model)));
    let mut command = command(host, &cwd, model.as_deref(), chat.access)?;
    command.args(["--input-format", "stream-json", "--conversation", &conversation.id]);
    // Without this option, `agy` gives up after five minutes.
    command.args(["--print-timeout", &format!("{}s", host.limits().turn.as_secs())]);

    let input = json!({"event": "user", "message": {"content": delivery.text}});
    let mut turn = Turn { conversation, delivery, is_accepted: false, denied_tool: None };
    headless::run_turn(host, delivery, &mut command, format!("{input}\n"), "antigravity_resume", &mut turn)
}

/// Whether `agy` lists this model. Passing `--model` a name that it does not know would fail the turn.
fn is_offered(host: &Host, model: &str) -> bool {
    let offered = program::ask(host, &["models"]);
    offered.is_ok_and(|said| said.stdout.lines().any(|line| line.split_whitespace().next() == Some(model)))
}

struct Turn<'a> {
    conversation: &'a Conversation,
    delivery: &'a Delivery<'a>,
    is_accepted: bool,
    denied_tool: Option<String>,
}

impl Turn<'_> {
    fn read_step(&mut self, step: &Value) -> Option<Sign> {
        if step["state"] == "ERROR" && step["tool_info"]["error"].to_string().contains("permission") {
            let tool = step["tool_name"].as_str().unwrap_or("a tool");
            self.delivery.denied(&Action::Tool(tool.into()));
            self.denied_tool = Some(tool.into());
        }
        (!self.is_accepted && step["state"] == "DONE" && self.is_recorded()).then_some(Sign::Accepted)
    }

    fn read_result(&self, result: &Value) -> Option<Sign> {
        let text = |name: &str| result[name].as_str().unwrap_or_default();
        // `denied_actions` covers earlier turns too, so a denial that we saw in this turn is preferred.
        let listed = || result["denied_actions"].as_array()?.last()?["display_name"].as_str();
        Some(match (result["status"].as_str()?, self.denied_tool.as_deref().or_else(listed)) {
            // `agy` also reports success for a turn that a denial cut short, but then gives no response.
            ("SUCCESS", Some(tool)) if text("response").trim().is_empty() => {
                self.delivery.denied(&Action::Tool(tool.into()));
                Sign::Failed(errors::denied(tool))
            }
            ("SUCCESS", _) => Sign::Finished,
            (status, _) => Sign::Failed(errors::failed(&format!("{status} {}", text("error")))),
        })
    }
}

impl Report for Turn<'_> {
    fn read(&mut self, line: &str) -> Option<Sign> {
        let event = event(line);
        match event["event"].as_str()? {
            "init" => {
                let other = event["conversation_id"].as_str().filter(|id| *id != self.conversation.id)?;
                Some(Sign::WrongChat(errors::other_chat(other)))
            }
            "step_update" => self.read_step(&event["step_update"]),
            "result" => self.read_result(&event["result"]),
            _ => None,
        }
    }

    fn is_recorded(&mut self) -> bool {
        self.is_accepted = self.is_accepted || history::shows(self.conversation, self.delivery.id).unwrap_or(false);
        self.is_accepted
    }

    fn explain(&self, _: Option<i32>, stderr: &str) -> Option<Error> {
        errors::known(stderr)
    }
}
