//! Approvals for vendors whose program has no way to pass a question to AxiOwl. Our hook or plugin pauses the tool call
//! and asks the worker, over a socket that exists for the length of the turn.
//!
//! The answer is sent only on the connection that asked, so another process that finds the socket can ask a question
//! but cannot answer one. Any answer other than an explicit approval is a refusal.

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

use super::{
    headless::{self, Report},
    scripts,
};

/// Holds the socket's path, and is set only in a turn that asks a person. `ask.mjs` reads the same variable.
const VARIABLE: &str = "AXIOWL_APPROVAL_SOCKET";
/// The end of the line with which a plugin imports `ask.mjs`.
const IMPORT: &str = r#" from "../kit/approvals/ask.mjs";"#;

/// Whether this platform can ask a person. The worker listens on a Unix socket, which Windows lacks.
pub(crate) const ARE_POSSIBLE: bool = cfg!(unix);

/// Whether a turn of this chat asks a person about calls beyond its access. With `read` access such calls are always
/// refused, and with `full` access there are none.
pub(crate) fn are_asked(chat: &Chat) -> bool {
    ARE_POSSIBLE && chat.approvals == Approvals::Ask && matches!(chat.access, None | Some(Access::Write))
}

/// Like `headless::run_turn`, but also serves the approval socket if the chat's turns ask a person.
pub(crate) fn run_turn(
    host: &Host,
    delivery: &Delivery,
    command: &mut Command,
    input: String,
    method: &str,
    report: &mut impl Report,
) -> Result<(), Undelivered> {
    command.env_remove(VARIABLE);
    #[cfg(unix)]
    if are_asked(&delivery.chat) {
        let mut answering = worker::Answering::listen(delivery, report)?;
        command.env(VARIABLE, answering.socket());
        return headless::run_turn(host, delivery, command, input, method, &mut answering);
    }
    headless::run_turn(host, delivery, command, input, method, report)
}

/// A plugin's source, with `ask.mjs` in the place of its import.
pub(crate) fn script(source: &str) -> String {
    scripts::inline(source, IMPORT, include_str!("ask.mjs"))
}

/// Called from a hook: waits for the person's answer about a tool call. An error holds the refusal to show the model.
/// Returns `None` if this turn does not ask a person.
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
