//! Holding mail for an open CLI chat, and running a turn in a closed one. Given an id or a workspace that it does not
//! know, the CLI silently starts a new chat, so both are checked first.

use std::path::PathBuf;

use axiowl_core::{
    Error, MessageId, Reason, Result,
    os::processes,
    provider::{Chat, Delivery, Host, Presence, Undelivered},
};
use serde_json::Value;

use super::{
    access::{self, ASK_MODE},
    database, errors,
    seen::Seen,
    session_id,
    store::{self, Store},
    transcript,
};
use crate::kit::{
    self,
    headless::{self, Report, Sign},
};

/// Added to the prompt in ask mode, which refuses every tool that is not read-only. Without it, a model would try our
/// reply tool and end its turn by reporting the refusal, not with its answer.
const NO_REPLY_TOOL: &str =
    "\nIn ask mode that tool is refused, so do not call it. Put any answer, whole, in your last message of this turn.";

pub(super) fn deliver(host: &Host, delivery: &Delivery) -> Result<(), Undelivered> {
    let chat = &delivery.chat;
    let id = session_id(&chat.session_id)?;
    headless::check_not_hosted(host, &id)?;
    if database::is_editors(host, &id) {
        let cause = Error::new(Reason::StaleTarget, "that chat is the Cursor editor's, and the CLI cannot continue it");
        return Err(cause.hint(format!("send to cursor:{id}")).into());
    }
    check_closed(host, &id)?;
    let (store, workspace) = locate(host, chat, &id)?;
    kit::check_folder(&workspace)?;
    access::check_project(host, &workspace, chat.access)?;

    let mut command = host.command(&host.program()?);
    command.current_dir(&workspace).args(["--resume", &id, "--workspace"]).arg(&workspace);
    command.args(["--print", "--output-format", "stream-json"]);
    let (mode, last_model) = store.map(|it| (it.mode, it.last_used_model)).unwrap_or_default();
    let mode = access::mode_option(host, &id, chat.access, mode.as_deref())?;
    command.args(mode);
    let model = chat.model.clone().or(last_model.filter(|model| model != "default"));
    command.args(model.map(|model| format!("--model={model}")));

    let mut prompt = delivery.text.clone();
    if mode == Some(ASK_MODE) && names_reply_tool(&prompt) {
        prompt.push_str(NO_REPLY_TOOL);
    }
    let mut turn = Turn { host, id: &id, message: delivery.id, prompted: false, answered: false };
    headless::run_turn(host, delivery, &mut command, prompt, "cursor_resume", &mut turn)
}

/// Whether the message's footer tells the model to reply with our tool. The footer of a notice does not.
fn names_reply_tool(text: &str) -> bool {
    text.lines().last().is_some_and(|footer| footer.contains("axiowl_send_message"))
}

fn check_closed(host: &Host, id: &str) -> Result<(), Undelivered> {
    if Seen::load(host, id).presence() != Presence::Closed {
        return Err(kit::errors::held(
            "the chat is open, and nothing can wake a Cursor CLI window",
            "it gets the message when a turn there ends, or when the window is closed",
        ));
    }
    if store::folders_of(host, id)
        .iter()
        .any(|folder| processes::open_files(folder).is_some_and(|open| !open.is_empty()))
    {
        return Err(Undelivered::Retry(
            Error::new(Reason::TargetBusy, "a process has the chat open, and has run none of AxiOwl's hooks")
                .hint("finish a turn there, or close it"),
        ));
    }
    Ok(())
}

/// The chat's store, and the workspace in which the CLI finds it. A chat that we created may have no store yet.
fn locate(host: &Host, chat: &Chat, id: &str) -> Result<(Option<Store>, PathBuf)> {
    let stores = store::folders_of(host, id).into_iter().map(Store::read).collect::<Result<Vec<_>>>()?;
    let is_registered = |store: &Store| chat.cwd.as_ref().is_some_and(|cwd| store.is_of(cwd));
    let Some(store) = stores.into_iter().min_by_key(|store| (!is_registered(store), store.created_at)) else {
        let workspace = chat.cwd.clone().filter(|_| chat.unstarted);
        return Ok((None, workspace.ok_or_else(|| errors::no_such_chat("Cursor CLI"))?));
    };
    let real = chat.cwd.as_ref().and_then(|cwd| cwd.canonicalize().ok());
    let candidates: Vec<_> = chat.cwd.clone().into_iter().chain(real).chain(store::trusted(host)).collect();
    let workspace = store.workspace(host, &candidates).ok_or_else(|| {
        Error::new(
            Reason::StaleTarget,
            "the chat's folder is not known, and in any other Cursor CLI would start afresh",
        )
        .hint(format!("run `cursor-agent --resume {id}` in that folder for one turn, then send again"))
    })?;
    Ok((Some(store), workspace))
}

struct Turn<'a> {
    host: &'a Host<'a>,
    id: &'a str,
    message: MessageId,
    prompted: bool,
    answered: bool,
}

impl Turn<'_> {
    /// Whether we know if the chat has the message. Once the CLI has read the prompt, an error alone does not tell.
    fn is_fate_known(&self) -> bool {
        !self.prompted || self.answered || self.is_in_transcript()
    }

    fn is_in_transcript(&self) -> bool {
        transcript::has_message(self.host, self.id, self.message).unwrap_or(false)
    }
}

impl Report for Turn<'_> {
    fn read(&mut self, line: &str) -> Option<Sign> {
        let Ok(event) = serde_json::from_str::<Value>(line) else {
            return errors::known(line)
                .filter(|_| !self.prompted && line.contains(errors::UNTRUSTED))
                .map(Sign::Failed);
        };
        match (event["type"].as_str()?, event["session_id"].as_str()?) {
            ("system", other) if other != self.id && event["subtype"] == "init" => {
                let cause = Error::new(Reason::StaleTarget, "Cursor CLI did not load the chat, and began another");
                return Some(Sign::WrongChat(
                    cause.hint("that one may hold the message; `axiowl list agents` shows both"),
                ));
            }
            (_, other) if other != self.id => {}
            ("user", _) => self.prompted = true,
            // The model's first output counts as acceptance, since the transcript may not be written until the turn
            // ends.
            ("assistant" | "thinking" | "tool_call", _) if self.prompted && !self.answered => {
                self.answered = true;
                return Some(Sign::Accepted);
            }
            ("result", _) if event["is_error"] == false => return Some(Sign::Finished),
            ("result", _) if event["is_error"] == true && self.is_fate_known() => {
                return Some(Sign::Failed(errors::failed_turn(event["result"].as_str().unwrap_or_default())));
            }
            _ => {}
        }
        None
    }

    fn is_recorded(&mut self) -> bool {
        self.is_in_transcript()
    }

    fn explain(&self, _: Option<i32>, stderr: &str) -> Option<Error> {
        errors::known(stderr).filter(|_| self.is_fate_known())
    }
}
