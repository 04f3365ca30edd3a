//! Copilot's events, which are the lines of a transcript and of `--output-format json`.

use std::{ops::ControlFlow, path::PathBuf};

use axiowl_core::{
    MessageId, Result, envelope,
    provider::{Action, Presence, Said},
};
use serde_json::Value;

use super::{errors, home::Session, shell};
use crate::kit::{self, lines};

const MAIN_ARGUMENTS: [&str; 6] = ["command", "pattern", "path", "url", "query", "to"];

pub(super) struct Event(Value);

impl Event {
    /// Parses an event of the chat itself. Events of its subagents, which are in the same stream, give `None`.
    pub(super) fn parse(line: &str) -> Option<Self> {
        serde_json::from_str::<Value>(line).ok().filter(|event| event.get("agentId").is_none()).map(Self)
    }

    /// An event of the chat or of one of its subagents.
    pub(super) fn parse_any(line: &str) -> Option<Self> {
        serde_json::from_str(line).ok().map(Self)
    }

    /// The value at a JSON pointer.
    pub(super) fn at(&self, pointer: &str) -> &Value {
        self.0.pointer(pointer).unwrap_or(&Value::Null)
    }

    pub(super) fn text(&self, pointer: &str) -> &str {
        self.at(pointer).as_str().unwrap_or_default()
    }

    pub(super) fn kind(&self) -> &str {
        self.text("/type")
    }

    pub(super) fn is_message(&self, id: MessageId) -> bool {
        self.kind() == "user.message" && envelope::carries(self.text("/data/content"), id)
    }

    pub(super) fn error(&self) -> Option<axiowl_core::Error> {
        (self.kind() == "session.error").then(|| {
            errors::of_turn(
                self.text("/data/errorType"),
                self.at("/data/statusCode").as_u64(),
                self.text("/data/message"),
            )
        })
    }

    /// The tool that a `tool.execution_start` calls, with its main argument.
    fn call(&self) -> String {
        let name = self.text("/data/toolName");
        match self.at("/data/arguments") {
            Value::String(only_argument) => format!("{name} {only_argument}"),
            arguments => kit::tools::describe(name, arguments, &MAIN_ARGUMENTS),
        }
    }

    /// What a `tool.execution_start` is about to do.
    pub(super) fn action(&self) -> Action {
        match shell::TOOLS.contains(&self.text("/data/toolName")) {
            true => Action::Command(self.text("/data/arguments/command").into()),
            false => Action::Tool(self.call()),
        }
    }

    /// How the running turn ended, if this event ends it. A new prompt does so unless it steers that turn.
    fn ending(&self) -> Option<Result<()>> {
        match self.kind() {
            "assistant.message" if self.at("/data/toolRequests/0").is_null() => Some(Ok(())),
            "user.message" if self.text("/data/delivery") != "steering" => Some(Ok(())),
            "abort" | "session.shutdown" => Some(Err(errors::interrupted())),
            _ => self.error().map(Err),
        }
    }
}

pub(super) fn said(line: &str) -> Option<Said> {
    let event = Event::parse(line)?;
    let text = event.text("/data/content").to_owned();
    match event.kind() {
        "assistant.message" => Some(Said::Answer(text)),
        "tool.execution_start" => Some(Said::Tool(event.call())),
        // A message with a `source` was added by Copilot, not typed by the user, and is left out unless it is our mail.
        "user.message" if event.at("/data/source").is_null() || envelope::is_mail(&text) => Some(Said::Prompt {
            text,
            at: kit::timestamp(event.at("/timestamp")),
            joined: event.at("/data/delivery") == "steering",
        }),
        _ => None,
    }
}

/// Follows one message and its turn in the transcript, reading only the lines that are new.
pub(crate) struct Turn {
    transcript: PathBuf,
    id: MessageId,
    read_to: u64,
    recorded: bool,
    pub ending: Option<Result<()>>,
}

impl Turn {
    /// For a message that may be anywhere in the transcript.
    pub(super) fn anywhere(session: &Session, id: MessageId) -> Self {
        Self { transcript: session.transcript(), id, read_to: 0, recorded: false, ending: None }
    }

    /// For a message that is about to be sent, so that only lines from now on are read.
    pub(super) fn upcoming(session: &Session, id: MessageId) -> Self {
        Self { read_to: session.transcript().metadata().map_or(0, |it| it.len()), ..Self::anywhere(session, id) }
    }

    /// Reads the new lines, and says whether the transcript has the message by now. It also updates `ending`.
    pub(crate) fn is_recorded(&mut self) -> Result<bool> {
        let id = self.id.to_string();
        // A rewind shortens the transcript.
        let rewound = self.transcript.metadata().is_ok_and(|it| it.len() < self.read_to);
        self.read_to = lines::forwards(&self.transcript, if rewound { 0 } else { self.read_to }, |line| {
            if !self.recorded {
                self.recorded = line.contains(&id) && Event::parse(line).is_some_and(|it| it.is_message(self.id));
            } else if self.ending.is_none() {
                self.ending = Event::parse(line).and_then(|event| event.ending());
            }
            if self.ending.is_some() { ControlFlow::Break(()) } else { ControlFlow::Continue(()) }
        })?;
        Ok(self.recorded)
    }
}

/// What an open session is doing, judged by the end of its transcript.
pub(super) fn presence(session: &Session) -> Presence {
    let is_working = lines::latest(&session.transcript(), |line| {
        let event = Event::parse(line)?;
        if event.kind() == "user.message" { Some(true) } else { event.ending().map(|_| false) }
    });
    match matches!(is_working, Ok(Some(true)) | Err(_)) {
        true if awaits_approval(session) => Presence::Waiting,
        true => Presence::Busy,
        false => Presence::Idle,
    }
}

/// Whether the turn that runs has asked its user for a permission, and has no answer yet.
pub(super) fn awaits_approval(session: &Session) -> bool {
    let waits = lines::latest(&session.transcript(), |line| match Event::parse_any(line)?.kind() {
        "permission.requested" => Some(true),
        "permission.completed" | "assistant.turn_start" | "assistant.turn_end" => Some(false),
        _ => None,
    });
    matches!(waits, Ok(Some(true)))
}

#[cfg(test)]
mod tests {
    use axiowl_core::Reason;
    use serde_json::json;

    use super::*;

    #[test]
    fn a_call_is_read_with_its_main_argument() {
        let data = json!({"toolName": "create", "arguments": {"file_text": "long", "path": "x"}});
        let line = json!({"type": "tool.execution_start", "data": data}).to_string();
        assert_eq!(said(&line), Some(Said::Tool("create x".into())));
    }

    #[test]
    fn only_the_chats_own_prompt_records_a_message_and_only_its_own_turn_ends_it() {
        let folder = tempfile::tempdir().unwrap();
        let (session, id) = (Session { id: String::new(), folder: folder.path().into() }, MessageId::fresh());
        let data = json!({"content": format!("[AxiOwl message {id} from me]\nhello\n[End of AxiOwl message {id}]")});
        let (mut turn, mut transcript) = (Turn::upcoming(&session, id), "not JSON\n".to_owned());
        let mut after = |event: Value| {
            transcript += &format!("{event}\n");
            fs_err::write(session.transcript(), &transcript).unwrap();
            (turn.is_recorded().unwrap(), turn.ending.clone().map(|ending| ending.map_err(|error| error.reason)))
        };
        assert_eq!(after(json!({"type": "assistant.message", "data": data})), (false, None));
        assert_eq!(after(json!({"type": "user.message", "data": data, "agentId": "sub"})), (false, None));
        assert_eq!(after(json!({"type": "user.message", "data": data})), (true, None));
        assert_eq!(after(json!({"type": "assistant.message", "data": {"toolRequests": [{}]}})), (true, None));
        assert_eq!(after(json!({"type": "assistant.message", "agentId": "sub"})), (true, None));
        assert_eq!(after(json!({"type": "abort"})), (true, Some(Err(Reason::Interrupted))));
    }
}
