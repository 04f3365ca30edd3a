//! Talks with `claude -p` while it runs a turn. The program's input stays open, for our answers to its requests and for
//! urgent messages.

use std::{
    collections::{HashMap, HashSet, VecDeque},
    process::Command,
    time::{Duration, Instant},
};

use axiowl_core::{
    Error, MessageId,
    os::{Child, Output},
    provider::{Action, Delivery, Host, Undelivered},
    text, time,
};
use serde_json::{Value, json};
use uuid::Uuid;

use super::{errors, home::Home, tools, transcript};
use crate::kit::headless::{self, Report, Sign};

/// How often we look for an urgent message.
const URGENT_POLL_INTERVAL: Duration = Duration::from_millis(250);
/// How long each read of the program's output waits while a person decides on an approval.
const READ_TIMEOUT: Duration = Duration::from_millis(10);
/// How many lines of output are buffered while a person decides. Beyond that, the program has to wait too.
const MOST_UNREAD: usize = 1000;

pub(super) fn run(
    host: &Host,
    delivery: &Delivery,
    command: &mut Command,
    session_id: &str,
) -> Result<(), Undelivered> {
    let mut hosted = headless::host_turn(host, delivery, command)?;
    delivery.claim()?;
    let mut turn = Turn {
        delivery,
        home: Home::of(host),
        session_id,
        uuid: write_prompt(&hosted.child, &delivery.text),
        urgent: HashMap::new(),
        unstarted: HashSet::new(),
        running_calls: HashMap::new(),
        denied_calls: HashSet::new(),
        question: None,
        unread: VecDeque::new(),
        failure: None,
        is_retrying: false,
        is_over: false,
    };
    headless::follow(&mut hosted.child, delivery, "print_resume", &mut turn)
}

/// Writes a user's message, and returns the id by which the output names it.
fn write_prompt(child: &Child, text: &str) -> String {
    let uuid = Uuid::new_v4().to_string();
    let message = json!({"role": "user", "content": text});
    // `client_composed` keeps `@file` and `/command` from being acted on.
    child.write(format!("{}\n", json!({"type": "user", "uuid": uuid, "client_composed": true, "message": message})));
    uuid
}

/// Parses a line of output, even one with half a surrogate pair, which a model can write. A line that we failed to
/// parse might be a request, and the program would wait for its answer for ever.
fn parse(line: &str) -> Option<Value> {
    serde_json::from_str(line).or_else(|_| serde_json::from_str(&text::hide_surrogates(line))).ok()
}

fn str_or_empty(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

struct Turn<'a> {
    delivery: &'a Delivery<'a>,
    home: Home,
    session_id: &'a str,
    /// The id under which the program echoes the message that began the turn.
    uuid: String,
    /// The urgent messages that the program has not echoed yet, by the id that we gave each.
    urgent: HashMap<String, MessageId>,
    /// The ids of the urgent messages that still wait in the program's queue. If the turn ends first, they get another
    /// turn in the same process.
    unstarted: HashSet<String>,
    /// The tool calls that have no result yet, by id. They are kept because a denial by a rule names only the call's
    /// id.
    running_calls: HashMap<String, Action>,
    /// The ids of the calls whose denial has been reported, so that none is reported twice.
    denied_calls: HashSet<String>,
    /// A request from the program that we have not answered yet.
    question: Option<Value>,
    /// The lines that the program wrote while a person decided on an approval.
    unread: VecDeque<String>,
    failure: Option<Error>,
    /// The program is retrying a request to its model.
    is_retrying: bool,
    is_over: bool,
}

impl Turn<'_> {
    fn steer(&mut self, child: &Child) {
        while let Some(urgent) = self.delivery.take_urgent() {
            let uuid = write_prompt(child, &urgent.text);
            self.unstarted.insert(uuid.clone());
            self.urgent.insert(uuid, urgent.id);
        }
    }

    fn answer(&mut self, child: &mut Child, question: &Value) -> Value {
        let id = &question["request_id"];
        let request = &question["request"];
        if request["subtype"] != "can_use_tool" {
            return json!({"subtype": "error", "request_id": id, "error": "AxiOwl cannot answer this"});
        }
        let delivery = self.delivery;
        // Our own tools can be asked about too: plan mode ignores allow rules, and `install` adds an `ask` rule for
        // creating. They are always allowed, since our MCP server keeps them within the chat's access.
        let verdict = if tools::is_ours(&request["tool_name"]) {
            Ok(())
        } else {
            let action = tools::action(&request["tool_name"], &request["input"]);
            delivery.may(&action, &mut || self.still_asks(child, id))
        };
        // The request also suggests rules, which Claude Code would save in the user's settings. We accept none of them.
        let decision = match verdict {
            Ok(()) => json!({"behavior": "allow", "updatedInput": request["input"]}),
            Err(why) => {
                self.denied_calls.insert(str_or_empty(&request["tool_use_id"]).into());
                json!({"behavior": "deny", "message": why})
            }
        };
        json!({"subtype": "success", "request_id": id, "response": decision})
    }

    /// Whether the program still waits for the answer to request `id`. It withdraws a request that one of the user's
    /// hooks has answered.
    fn still_asks(&mut self, child: &mut Child, id: &Value) -> bool {
        while self.unread.len() < MOST_UNREAD {
            match child.next(time::deadline(READ_TIMEOUT)) {
                Output::Line(line) => self.unread.push_back(line),
                Output::Exited(_) => return false,
                Output::TimedOut => break,
            }
        }
        let mut withdrawals = self.unread.iter().filter(|line| line.contains("control_cancel_request"));
        let is_withdrawn = withdrawals.any(|line| parse(line).is_some_and(|event| event["request_id"] == *id));
        !is_withdrawn && !time::left(self.delivery.finish_by).is_zero()
    }

    fn report_denial(&mut self, call: &Value, action: &Action) {
        if self.denied_calls.insert(str_or_empty(call).into()) {
            self.delivery.denied(action);
        }
    }

    fn on_echo(&mut self, uuid: &str) -> Option<Sign> {
        // An urgent message that runs after a failed turn must not share that failure. It is left unreported here, and
        // looked up in the transcript later.
        if let Some(id) = self.urgent.remove(uuid).filter(|_| self.failure.is_none()) {
            self.delivery.steered(id);
        }
        (uuid == self.uuid).then_some(Sign::Accepted)
    }

    fn on_result(&mut self, result: &Value) -> Option<Sign> {
        for denial in result["permission_denials"].as_array().into_iter().flatten() {
            self.report_denial(&denial["tool_use_id"], &tools::action(&denial["tool_name"], &denial["tool_input"]));
        }
        // `subtype` would not do: it says "success" even after the model's server has failed.
        if result["is_error"].as_bool()? {
            let message = result["result"].as_str().or(result["errors"][0].as_str()).or(result["subtype"].as_str());
            self.failure = Some(errors::explain(message.unwrap_or_default()));
        }
        self.is_over = self.unstarted.is_empty();
        self.is_over.then(|| self.failure.take().map_or(Sign::Finished, Sign::Failed))
    }
}

impl Report for Turn<'_> {
    fn next(&mut self, child: &mut Child, deadline: Instant) -> Output {
        loop {
            if self.is_over {
                child.close_input();
            } else {
                let answer = self.question.take().map(|question| self.answer(child, &question));
                // Urgent messages are written before the answer, so that those which came while a person decided reach
                // the model with the tool's result.
                self.steer(child);
                if let Some(answer) = answer {
                    let line = json!({"type": "control_response", "response": answer}).to_string();
                    child.write(text::show_surrogates(&line) + "\n");
                }
            }
            let unread = self.unread.pop_front().map(Output::Line);
            match unread.unwrap_or_else(|| child.next(deadline.min(time::deadline(URGENT_POLL_INTERVAL)))) {
                Output::TimedOut if Instant::now() < deadline => {}
                output => return output,
            }
        }
    }

    fn read(&mut self, line: &str) -> Option<Sign> {
        let event = parse(line)?;
        let content = &event["message"]["content"];
        match event["type"].as_str()? {
            "user" if event["isReplay"] == true => return self.on_echo(str_or_empty(&event["uuid"])),
            "user" => {
                for result in content.as_array()? {
                    self.running_calls.remove(str_or_empty(&result["tool_use_id"]));
                }
            }
            "command_lifecycle" if event["state"] != "queued" => {
                self.unstarted.remove(str_or_empty(&event["command_uuid"]));
            }
            "control_request" => self.question = Some(event),
            "system" if event["subtype"] == "permission_denied" => {
                let action = self.running_calls.remove(str_or_empty(&event["tool_use_id"]))?;
                self.report_denial(&event["tool_use_id"], &action);
            }
            "system" if event["subtype"] == "api_retry" => {
                self.is_retrying = true;
                return Some(Sign::Retrying(errors::retrying(event["error_status"].as_u64())));
            }
            "assistant" if event["error"].is_null() => {
                for call in tools::calls(content) {
                    self.running_calls
                        .insert(str_or_empty(&call["id"]).into(), tools::action(&call["name"], &call["input"]));
                }
                return std::mem::take(&mut self.is_retrying).then_some(Sign::Accepted);
            }
            "result" => return self.on_result(&event),
            _ => {}
        }
        None
    }

    fn is_recorded(&mut self) -> bool {
        let path = self.home.transcript(self.session_id).ok().flatten();
        path.is_some_and(|path| transcript::has_message(&path, self.delivery.id, false).unwrap_or(false))
    }

    fn explain(&self, _: Option<i32>, stderr: &str) -> Option<Error> {
        errors::known(stderr).or_else(|| stderr.to_lowercase().starts_with("error:").then(|| errors::explain(stderr)))
    }
}
