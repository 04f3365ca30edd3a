//! Approvals for vendors that cannot ask us themselves. Our hook or plugin holds a tool call back and puts it to the
//! worker, on a socket that lives as long as the turn. The answer comes only on the asker's own connection, so whoever
//! else finds the socket can ask a question but answer none. Anything but a clear yes is a no.

#[cfg(unix)]
mod worker;

use std::{
    io::{BufRead, BufReader, Write},
    path::Path,
    process::Command,
};

use axiowl_core::{
    os,
    provider::{Access, Approvals, Chat, Delivery, Host, Undelivered},
};
use serde_json::{Value, json};

use super::headless::{self, Report};

/// Holds the socket's path, in a turn whose person is asked. `ask.mjs` has the same name.
const VARIABLE: &str = "AXIOWL_APPROVAL_SOCKET";
/// How the line ends that imports `ask.mjs`.
const IMPORT: &str = r#" from "../kit/approvals/ask.mjs";"#;

/// The worker's end needs a Unix socket.
pub(crate) const ARE_POSSIBLE: bool = cfg!(unix);

/// A reader has nothing to ask for, and a chat with full access need not ask.
pub(crate) fn are_asked(chat: &Chat) -> bool {
    ARE_POSSIBLE && chat.approvals == Approvals::Ask && matches!(chat.access, None | Some(Access::Write))
}

/// Like `headless::run_turn`, and answers the questions of a turn whose person is asked.
pub(crate) fn run_turn(
    host: &Host,
    delivery: &Delivery,
    (command, input): (&mut Command, String),
    method: &str,
    report: &mut impl Report,
) -> Result<(), Undelivered> {
    command.env_remove(VARIABLE);
    #[cfg(unix)]
    if are_asked(&delivery.chat) {
        let mut answering = worker::Answering::listen(delivery, report)?;
        command.env(VARIABLE, answering.socket());
        return headless::run_turn(host, delivery, (command, input), method, &mut answering);
    }
    headless::run_turn(host, delivery, (command, input), method, report)
}

/// A plugin's source, with `ask.mjs` in the place of its import.
pub(crate) fn script(source: &str) -> String {
    // A vendor may take every export of the file for a plugin.
    let shared = include_str!("ask.mjs").replace("\nexport ", "\n");
    source.lines().flat_map(|line| [if line.ends_with(IMPORT) { &shared } else { line }, "\n"]).collect()
}

/// For a hook: waits for the person's answer about a call. An error is a refusal, in words for the model. `None` if
/// nobody is asked in this turn.
pub(crate) fn ask(host: &Host, tool: &str, input: &Value) -> Option<Result<(), String>> {
    let socket = Path::new(host.environment().variable(VARIABLE)?);
    let answer = || -> Option<Value> {
        let mut connection = os::connect(socket, host.limits().turn).ok()?;
        connection.write_all(format!("{}\n", json!({"tool": tool, "input": input})).as_bytes()).ok()?;
        serde_json::from_str(&BufReader::new(connection).lines().next()?.ok()?).ok()
    };
    let answer = answer().unwrap_or_default();
    Some(match answer["approved"] == true {
        true => Ok(()),
        false => Err(answer["why"].as_str().unwrap_or("Nobody could be asked about that.").into()),
    })
}
