//! Giving a message to a window, or running a turn in a closed session.

use std::{
    collections::HashMap,
    thread,
    time::{Duration, Instant},
};

use axiowl_core::{
    Error, Reason, Result,
    provider::{Access, Action, Delivery, Host, Presence, Undelivered},
    text, time,
};
use serde_json::{Value, json};

use super::{
    ACCESS_FLAG,
    holders::{self, Holder},
    transcript::{self, Turn},
};
use crate::kit::{
    self, approvals,
    errors::{self, Meaning, PICK_ANOTHER},
    headless::{Report, Sign},
};

const METHOD: &str = "extension";
/// How often the session's file is read. It sends no event.
const LOOK: Duration = Duration::from_millis(100);
/// How long an idle chat may take to begin a turn for a message that came as its last one ended.
const IN_TRANSIT: Duration = Duration::from_secs(5);
/// How long a window may take to show that it is not suspended.
const GREETING: Duration = Duration::from_secs(10);

/// How our extension begins the reason for which it blocks a tool.
const BLOCKED: &str = "Nobody watches this turn";

const MEANINGS: [Meaning; 2] = [
    Meaning {
        words: &["401", "no api key", "/login"],
        reason: Reason::AuthBlocked,
        cause: "Pi has no login that works",
        hint: "run `/login` in `pi` on that node",
    },
    Meaning {
        words: &[ACCESS_FLAG],
        reason: Reason::IntegrationMissing,
        cause: "Pi does not load AxiOwl's extension",
        hint: "run `axiowl install --provider pi_cli`",
    },
];

fn explain(message: &str) -> Error {
    errors::look_up(&MEANINGS, message).unwrap_or_else(|| {
        Error::new(Reason::ProviderRejected, format!("Pi reported an error ({})", text::excerpt(message, 300)))
            .hint("open the chat to see more")
    })
}

/// How a turn went that is over.
fn ending(turn: &Turn) -> Result<()> {
    match turn.last_answer.as_ref().filter(|answer| answer["stopReason"] == "error") {
        _ if turn.has_ended_well() => Ok(()),
        Some(failure) => Err(explain(failure["errorMessage"].as_str().unwrap_or_default())),
        None => Err(errors::cut_short("open the chat to see how far it got")),
    }
}

fn busy(cause: &str) -> Undelivered {
    Undelivered::Retry(Error::new(Reason::TargetBusy, cause))
}

pub(super) fn deliver(host: &Host, delivery: &Delivery) -> Result<(), Undelivered> {
    let turn = Turn::upcoming(host, &delivery.chat.session_id, delivery.id);
    match holders::of(host, &delivery.chat.session_id) {
        None => resume(host, delivery, turn),
        Some(holder) if holder.state.one_turn => Err(busy("the chat is working in a Pi without a window")),
        Some(holder) => post(host, delivery, &holder, turn),
    }
}

fn post(host: &Host, delivery: &Delivery, holder: &Holder, mut turn: Turn) -> Result<(), Undelivered> {
    let (session, in_a_turn) = (&delivery.chat.session_id, "the chat is in a turn, and gets the message after it");
    let silent = |_| busy("the chat's window does not answer; it may be suspended");
    let mut request = json!({"session": session, "urgent": delivery.is_urgent});
    let greeting = holder.bridge.ask(&request, time::deadline(GREETING)).map_err(silent)?;
    if greeting["idle"] != true && greeting["steers"] != true {
        return Err(busy(in_a_turn));
    }
    let connection = holder.bridge.connect(delivery.accept_by).map_err(silent)?;
    delivery.claim()?;
    request["prompt"] = delivery.text.as_str().into();
    let answer = connection.ask(&request)?;
    let steers = answer["steers"] == true;
    if answer["idle"] == false && !steers {
        return Err(busy(in_a_turn));
    }
    let mut worked_at = Instant::now();
    while Instant::now() < delivery.finish_by {
        // Before the file, so that all that the turn wrote is read before we act on its end.
        let presence = holders::of(host, session).map(|holder| holder.state.presence);
        match (turn.is_recorded(), presence) {
            (false, None) if steers => return Err(Undelivered::Unread),
            (false, Some(Presence::Idle)) if steers && worked_at.elapsed() > IN_TRANSIT => {
                let cause = "its user stopped the turn, which put it into Pi's editor unread";
                delivery.dropped(&Error::new(Reason::ProviderRejected, cause).hint("send it again"));
                return Ok(());
            }
            (false, Some(presence)) if steers => {
                worked_at = if presence == Presence::Idle { worked_at } else { Instant::now() };
                delivery.queued(METHOD, None);
            }
            (false, Some(_)) if Instant::now() < delivery.accept_by => {}
            (false, _) => {
                let cause =
                    Error::new(Reason::Interrupted, "Pi was given the message, and its session does not show it");
                return Err(cause.hint("look for its id in the chat before you send it again").into());
            }
            (true, Some(Presence::Waiting)) if !turn.has_ended_well() => {
                let why = Error::new(Reason::AwaitingApproval, "the chat waits for its user's answer");
                delivery.parked(METHOD, &why.hint("give it in the chat's window"));
            }
            (true, presence) => {
                delivery.accepted(METHOD);
                if turn.has_ended_well() || presence != Some(Presence::Busy) {
                    return ending(&turn).map_err(Undelivered::Rejected);
                }
            }
        }
        thread::sleep(LOOK);
    }
    Ok(())
}

fn resume(host: &Host, delivery: &Delivery, turn: Turn) -> Result<(), Undelivered> {
    let (chat, access) = (&delivery.chat, delivery.chat.access.unwrap_or(Access::Write));
    let (path, folder) =
        (transcript::find(host, &chat.session_id), chat.cwd.as_ref().unwrap_or(&host.environment().home));
    if path.is_none() && !chat.unstarted {
        return Err(Undelivered::Rejected(
            Error::new(Reason::StaleTarget, "Pi has no such session").hint(PICK_ANOTHER),
        ));
    }
    kit::check_folder(folder)?;
    if let Some(process) = holders::stranger(host, folder).filter(|_| path.is_some()) {
        return Err(busy(&format!(
            "the chat may be open in a Pi (process {process}) without AxiOwl's extension; close it, or `/reload` there"
        )));
    }
    let mut command = host.command(&host.program()?);
    command.current_dir(folder).args(["--mode", "json", &format!("--{ACCESS_FLAG}"), &access.to_string()]);
    match path {
        Some(path) => command.arg("--session").arg(path),
        // A project could otherwise name any folder for it.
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
    approvals::run_turn(host, delivery, (&mut command, delivery.text.clone()), "print_resume", &mut output)
}

struct Output<'a> {
    delivery: &'a Delivery<'a>,
    turn: Turn<'a>,
    /// The calls of tools that have no result yet, by their ids.
    calls: HashMap<String, Action>,
}

impl Output<'_> {
    fn note_denial(&mut self, event: &Value) {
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
            && event["result"]["content"][0]["text"].as_str().is_some_and(|text| text.starts_with(BLOCKED))
        {
            self.delivery.denied(&action);
        }
    }
}

impl Report for Output<'_> {
    fn read(&mut self, line: &str) -> Option<Sign> {
        if line.starts_with(r#"{"type":"tool_execution_"#) {
            self.note_denial(&serde_json::from_str(line).ok()?);
        }
        let is_over = line.starts_with(r#"{"type":"agent_settled""#) && self.is_recorded();
        is_over.then(|| ending(&self.turn).map_or_else(Sign::Failed, |()| Sign::Finished))
    }

    fn is_recorded(&mut self) -> bool {
        self.turn.is_recorded()
    }

    fn explain(&self, _: Option<i32>, stderr: &str) -> Option<Error> {
        (!stderr.is_empty()).then(|| explain(stderr))
    }
}
