//! Runs one turn of a closed session, in `pi --mode json`.

use std::collections::HashMap;

use axiowl_core::{
    Error, Reason, Result,
    provider::{Access, Action, Delivery, Host, Undelivered},
};
use serde_json::Value;

use super::{
    errors::{busy, explain, outcome_of},
    holders,
    setup::ACCESS_FLAG,
    transcript::{self, Turn},
};
use crate::kit::{
    self, approvals,
    errors::PICK_ANOTHER,
    headless::{Report, Sign},
};

/// How the reason begins that our extension gives when it blocks a tool. It must match `refusal` in extension.mjs.
const BLOCKED_PREFIX: &str = "Nobody watches this turn";

pub(super) fn run(host: &Host, delivery: &Delivery, turn: Turn) -> Result<(), Undelivered> {
    let chat = &delivery.chat;
    let access = chat.access.unwrap_or(Access::Write);
    let path = transcript::find(host, &chat.session_id);
    let folder = chat.cwd.as_ref().unwrap_or(&host.environment().home);
    if path.is_none() && !chat.unstarted {
        return Err(Undelivered::Rejected(
            Error::new(Reason::StaleTarget, "Pi has no such session").hint(PICK_ANOTHER),
        ));
    }
    kit::check_folder(folder)?;
    if let Some(process) = holders::unannounced_in(host, folder).filter(|_| path.is_some()) {
        return Err(busy(&format!(
            "the chat may be open in a Pi (process {process}) without AxiOwl's extension; close it, or `/reload` there"
        )));
    }
    let mut command = host.command(&host.program()?);
    command.current_dir(folder).args(["--mode", "json", &format!("--{ACCESS_FLAG}"), &access.to_string()]);
    match path {
        Some(path) => command.arg("--session").arg(path),
        // The folder is given because a project's settings could otherwise put the new session anywhere.
        None => {
            command.args(["--session-id", &chat.session_id, "--session-dir"]).arg(transcript::folder_for(host, folder))
        }
    };
    command.args(chat.model.iter().flat_map(|model| ["--model", model]));
    match access {
        Access::Read => command.args(["--no-mcp", "--no-approve"]),
        Access::Write => command.arg("--no-mcp"),
        Access::Full => &mut command,
    };
    let mut output = Output { delivery, turn, calls: HashMap::new() };
    approvals::run_turn(host, delivery, &mut command, delivery.text.clone(), "print_resume", &mut output)
}

/// Reads the events that Pi prints during a turn.
struct Output<'a> {
    delivery: &'a Delivery<'a>,
    turn: Turn<'a>,
    /// The tool calls that have no result yet, by id.
    calls: HashMap<String, Action>,
}

impl Output<'_> {
    /// Tracks tool calls, and reports each one that our extension blocked.
    fn track_call(&mut self, event: &Value) {
        let call = event["toolCallId"].as_str().unwrap_or_default();
        if event["type"] == "tool_execution_start" {
            let action = match event["args"]["command"].as_str().filter(|_| event["toolName"] == "bash") {
                Some(line) => Action::Command(line.into()),
                None => Action::Tool(transcript::describe_call(&event["toolName"], &event["args"])),
            };
            self.calls.insert(call.into(), action);
        } else if event["type"] == "tool_execution_end"
            && let Some(action) = self.calls.remove(call)
            && event["isError"] == true
            && event["result"]["content"][0]["text"].as_str().is_some_and(|text| text.starts_with(BLOCKED_PREFIX))
        {
            self.delivery.denied(&action);
        }
    }
}

impl Report for Output<'_> {
    fn read(&mut self, line: &str) -> Option<Sign> {
        if line.starts_with(r#"{"type":"tool_execution_"#) {
            self.track_call(&serde_json::from_str(line).ok()?);
        }
        let is_over = line.starts_with(r#"{"type":"agent_settled""#) && self.is_recorded();
        is_over.then(|| outcome_of(&self.turn).map_or_else(Sign::Failed, |()| Sign::Finished))
    }

    fn is_recorded(&mut self) -> bool {
        self.turn.is_recorded()
    }

    fn explain(&self, _: Option<i32>, stderr: &str) -> Option<Error> {
        (!stderr.is_empty()).then(|| explain(stderr))
    }
}
