//! A turn of a closed chat, in a Copilot that we start.

use std::collections::HashMap;

use axiowl_core::{
    Error,
    provider::{Access, Action, Delivery, Host, Undelivered},
};

use super::{
    access, errors,
    events::{Event, Turn},
    home::Session,
    hooks,
};
use crate::kit::{
    self, approvals,
    headless::{Report, Sign},
};

pub(super) fn run(host: &Host, delivery: &Delivery, session: &Session) -> Result<(), Undelivered> {
    let chat = &delivery.chat;
    if !chat.unstarted && !session.folder.is_dir() {
        return Err(Undelivered::Rejected(errors::unknown_session()));
    }
    let mut command = host.command(&host.program()?);
    let folder = session.workspace().cwd.or(chat.cwd.clone()).unwrap_or_else(|| host.environment().home.clone());
    kit::check_folder(&folder)?;
    command.current_dir(&folder);
    // `--resume` fails for a session that has had no prompt. `--session-id` is used only then, since it would silently
    // make a new session in place of a missing one.
    let option = if session.transcript().exists() { "--resume" } else { "--session-id" };
    command.args([format!("{option}={}", session.id), "--output-format=json".into()]);
    let name = chat.name.as_str();
    if !session.folder.is_dir() && name.len() <= 100 && !name.contains('"') {
        command.arg(format!("--name={name}"));
    }
    command.args(chat.received.iter().map(|folder| format!("--add-dir={}", folder.display())));
    command.args(chat.model.iter().map(|model| format!("--model={model}")));
    access::limit(host, &mut command, &folder, chat)?;
    let mut output =
        Output { delivery, turn: Turn::upcoming(session, delivery.id), calls: HashMap::new(), error: None };
    approvals::run_turn(host, delivery, &mut command, delivery.text.clone(), "resume", &mut output)
}

struct Output<'a> {
    delivery: &'a Delivery<'a>,
    turn: Turn,
    /// The calls of tools that have no result yet, by their ids.
    calls: HashMap<String, Action>,
    /// The latest error. Only the exit code tells whether Copilot recovered from it.
    error: Option<Error>,
}

impl Output<'_> {
    fn note_denial(&mut self, event: &Event) {
        let call = event.text("/data/toolCallId");
        match event.kind() {
            "tool.execution_start" => drop(self.calls.insert(call.into(), event.action())),
            "tool.execution_complete" => {
                // In a `read` turn, a call of a tool that we withhold fails as if the tool did not exist.
                let is_withheld = self.delivery.chat.access == Some(Access::Read)
                    && event.text("/data/error/message").starts_with("Tool '");
                let is_denied = is_withheld || event.text("/data/error/code") == "denied";
                let is_noted = event.text("/data/error/message").contains(hooks::NOT_APPROVED);
                if let Some(action) = self.calls.remove(call).filter(|_| is_denied && !is_noted) {
                    self.delivery.denied(&action);
                }
            }
            _ => {}
        }
    }
}

impl Report for Output<'_> {
    fn read(&mut self, line: &str) -> Option<Sign> {
        self.note_denial(&Event::parse_any(line)?);
        let event = Event::parse(line)?;
        self.error = event.error().or(self.error.take());
        match event.kind() {
            "result" if event.at("/exitCode") == 0 => Some(Sign::Finished),
            "result" => self.error.clone().map(Sign::Failed),
            _ => event.is_message(self.delivery.id).then_some(Sign::Accepted),
        }
    }

    fn is_recorded(&mut self) -> bool {
        self.turn.is_recorded().unwrap_or(false)
    }

    fn explain(&self, _: Option<i32>, stderr: &str) -> Option<Error> {
        self.error.clone().or_else(|| errors::of_start(stderr))
    }
}
