//! Holding mail for an open chat's hooks, and running a turn in a closed one.

use std::{collections::HashMap, path::Path};

use axiowl_core::{
    Error, Reason, Result,
    provider::{Action, Delivery, Host, Undelivered},
    time,
};
use serde_json::Value;

use super::{
    access, checked_id, errors,
    history::{self, PromptState},
    holders::{Holder, Holders},
    home, restarts, tools,
};
use crate::kit::{
    self,
    headless::{self, Report, Sign},
};

pub(super) fn deliver(host: &Host, delivery: &Delivery) -> Result<(), Undelivered> {
    let chat = &delivery.chat;
    let id = checked_id(&chat.session_id)?;
    headless::check_not_hosted(host, id)?;
    let transcripts = home::transcripts_of(host, id)?;
    let answered = transcripts.iter().find(|path| history::has_answer(path).unwrap_or(true));
    let transcript = answered.or(transcripts.first());
    let cwd = transcript.and_then(|path| home::project(path)).or_else(|| chat.cwd.clone());
    check_closed(host, id, cwd.as_deref(), transcript.map(|path| path.as_path()))?;

    let is_new = answered.is_none() && (chat.unstarted || restarts::is_pending(host, id));
    let cwd = cwd.filter(|_| is_new || transcript.is_some()).ok_or_else(errors::no_such_session)?;
    kit::check_folder(&cwd)?;
    let mut command = host.command(&host.program()?);
    command.current_dir(&cwd).args(["--output-format", "stream-json"]);
    access::limit(host, &mut command, &cwd, chat)?;
    // Gemini would read a comma as the start of a further folder.
    let received = chat.received.iter().map(|folder| folder.display().to_string()).filter(|path| !path.contains(','));
    command.args(received.map(|folder| format!("--include-directories={folder}")));
    let last_model = || history::last_model(answered?).ok()?;
    command.args(chat.model.clone().or_else(last_model).map(|model| format!("--model={model}")));
    let (method, option, session_id) = match is_new {
        true => ("gemini_start", "--session-id", restarts::begin(host, id, transcript.is_some())?),
        false => ("gemini_resume", "--resume", id.into()),
    };
    command.args([option, &session_id]);

    let mut turn = Turn {
        host,
        cwd: &cwd,
        session_id: &session_id,
        delivery,
        calls: HashMap::new(),
        prompted: false,
        answered: false,
        error: None,
    };
    let outcome = headless::run_turn(host, delivery, &mut command, escape(&delivery.text), method, &mut turn);
    if turn.answered {
        restarts::finish(host, id);
    } else if let (Err(Undelivered::Rejected(why)), Some(PromptState::Absent)) = (&outcome, turn.prompt_state()) {
        // Gemini has removed the prompt from the transcript, though the receipt may already say that the chat has it.
        delivery.dropped(why);
    }
    outcome
}

fn check_closed(host: &Host, id: &str, cwd: Option<&Path>, transcript: Option<&Path>) -> Result<(), Undelivered> {
    let holders = Holders::now(host);
    let known = holders.windows().any(|window| window.session_id == id).then_some(Holder::Window);
    let suspect = || {
        let transcript = transcript?;
        holders.suspect(id, cwd?, transcript, time::modified(transcript))
    };
    match known.or_else(suspect) {
        None => Ok(()),
        Some(Holder::Window) => Err(kit::errors::held(
            "the chat is open, and nothing can wake a Gemini CLI window",
            "it gets the message when a turn there begins or ends, or when the window is closed",
        )),
        Some(Holder::Unhooked(process)) => Err(Undelivered::Retry(
            Error::new(Reason::TargetBusy, format!("process {process} may have the chat open, without AxiOwl's hooks"))
                .hint("close that Gemini CLI; a window opened after `axiowl install --provider gemini_cli` gets mail"),
        )),
    }
}

/// Gemini reads the file that an `@` names, even in the middle of a word, unless a backslash comes first.
fn escape(text: &str) -> String {
    text.replace("\\@", "@").replace('@', "\\@")
}

struct Turn<'a> {
    host: &'a Host<'a>,
    cwd: &'a Path,
    session_id: &'a str,
    delivery: &'a Delivery<'a>,
    /// The calls that have no result yet, by their ids, each with its tool's name.
    calls: HashMap<String, (String, Action)>,
    prompted: bool,
    answered: bool,
    /// The latest error's text. It is explained only at exit, since only the exit code has the model server's HTTP
    /// status.
    error: Option<String>,
}

impl Turn<'_> {
    fn prompt_state(&self) -> Option<PromptState> {
        history::prompt_state(self.host, self.session_id, self.delivery.id).ok()
    }

    fn note_denial(&mut self, event: &Value) {
        let Some(call) = event["tool_id"].as_str() else { return };
        if event["type"] == "tool_use" {
            let name = event["tool_name"].as_str().unwrap_or_default();
            self.calls.insert(call.into(), (name.into(), tools::action(name, &event["parameters"])));
        } else if let Some((name, action)) = self.calls.remove(call)
            && tools::is_denial(&name, &event["error"])
        {
            self.delivery.denied(&action);
        }
    }
}

impl Report for Turn<'_> {
    fn read(&mut self, line: &str) -> Option<Sign> {
        let event = history::record(line);
        self.note_denial(&event);
        match (event["type"].as_str()?, event["role"].as_str()) {
            ("message", Some("user")) => self.prompted = true,
            ("message", Some("assistant")) | ("tool_use", _) if self.prompted && !self.answered => {
                self.answered = true;
                return Some(Sign::Accepted);
            }
            ("error", _) => self.error = event["message"].as_str().map(Into::into),
            ("result", _) if event["status"] == "success" => return Some(Sign::Finished),
            ("result", _) => match event["error"]["message"].as_str() {
                Some(message) => self.error = Some(message.into()),
                None => return Some(Sign::Failed(errors::failed_turn(None, self.error.get_or_insert_default()))),
            },
            _ => {}
        }
        None
    }

    fn is_recorded(&mut self) -> bool {
        // A prompt that is still in the transcript after an error will not be removed later.
        let stays =
            |state: PromptState| state.is_settled(self.host) || (self.error.is_some() && state != PromptState::Absent);
        self.prompted && self.prompt_state().is_some_and(stays)
    }

    fn explain(&self, code: Option<i32>, stderr: &str) -> Option<Error> {
        match &self.error {
            Some(message) => Some(errors::failed_turn(code, message)),
            // In an untrusted folder Gemini skips ~/.gemini/.env, and so reports a missing login when the cause is
            // trust.
            None if code == Some(errors::NO_LOGIN) && !home::trusts(self.host, self.cwd) => Some(errors::untrusted()),
            None => errors::failed_start(code, stderr),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_at_sign_gets_one_backslash() {
        assert_eq!(escape(r"@a b@c \@d \\@e @@"), r"\@a b\@c \@d \\@e \@\@");
    }
}
