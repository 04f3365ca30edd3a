//! Holding mail for an open CLI chat, and running a turn in a closed one. Given an id or a workspace that it does not
//! know, the CLI starts another chat without a word, so both are checked first.

use std::path::{Path, PathBuf};

use axiowl_core::{
    Error, MessageId, Reason, Result,
    os::{self, processes},
    provider::{Access, Chat, Delivery, Host, Presence, Undelivered},
};
use serde_json::Value;

use super::{
    database, errors, home,
    seen::Seen,
    session_id,
    store::{self, Store},
    transcript,
};
use crate::kit::{
    self,
    headless::{self, Report, Sign},
    project,
};

const ASK_MODE: &str = "--mode=ask";
/// Ask mode refuses every tool that is not read-only. Unless told, a model would end its turn by saying just that.
const NO_REPLY_TOOL: &str =
    "\nIn ask mode that tool is refused, so do not call it. Put any answer, whole, in your last message of this turn.";

pub(super) fn deliver(host: &Host, delivery: &Delivery) -> Result<(), Undelivered> {
    let (chat, id) = (&delivery.chat, session_id(&delivery.chat.session_id)?);
    if headless::is_hosted(host, &id) {
        return Err(headless::busy());
    }
    if database::is_editors(host, &id) {
        let cause = Error::new(Reason::StaleTarget, "that chat is the Cursor editor's, and the CLI cannot continue it");
        return Err(cause.hint(format!("send to cursor:{id}")).into());
    }
    check_closed(host, &id)?;
    let (store, workspace) = place(host, chat, &id)?;
    kit::check_folder(&workspace)?;
    check_project(host, &workspace, chat.access)?;

    let mut command = host.command(&host.program()?);
    command.current_dir(&workspace).args(["--resume", &id, "--workspace"]).arg(&workspace);
    command.args(["--print", "--output-format", "stream-json"]);
    let (mode, last_model) = store.map(|it| (it.mode, it.last_used_model)).unwrap_or_default();
    let mode = mode_option(host, &id, chat.access, mode.as_deref())?;
    command.args(mode);
    let model = chat.model.clone().or(last_model.filter(|model| model != "default"));
    command.args(model.map(|model| format!("--model={model}")));

    let mut prompt = delivery.text.clone();
    if mode == Some(ASK_MODE) && names_reply_tool(&prompt) {
        prompt.push_str(NO_REPLY_TOOL);
    }
    let mut turn = Turn { host, id: &id, message: delivery.id, prompted: false, answered: false };
    headless::run_turn(host, delivery, (&mut command, prompt), "cursor_resume", &mut turn)
}

/// Whether the footer asks for a reply, as that of a notice does not.
fn names_reply_tool(text: &str) -> bool {
    text.lines().last().is_some_and(|footer| footer.contains("axiowl_send_message"))
}

/// A chat stays in the narrower mode that its user left it in. The store also keeps the `ask` mode of a turn of ours,
/// which must not count as theirs once the chat has more access.
fn mode_option(host: &Host, id: &str, access: Option<Access>, stored: Option<&str>) -> Result<Option<&'static str>> {
    let asked_by_us = home::notes(host, "asked").join(id);
    Ok(match (access, stored) {
        (_, Some("plan")) => Some("--mode=plan"),
        (_, Some("ask" | "search")) if !asked_by_us.exists() => Some(ASK_MODE),
        (Some(Access::Read), _) => os::overwrite(&asked_by_us, b"").map(|()| Some(ASK_MODE))?,
        (access, _) => {
            os::optional(fs_err::remove_file(asked_by_us))?;
            (access == Some(Access::Full)).then_some("--force")
        }
    })
}

/// The CLI has no switch for a project's hooks and servers.
pub(super) fn check_project(host: &Host, folder: &Path, access: Option<Access>) -> Result<()> {
    let names = [".cursor/hooks.json", ".cursor/mcp.json", ".claude/settings.json", ".claude/settings.local.json"];
    let runs_code =
        |file: &PathBuf| ["hooks", "mcpServers"].iter().any(|key| project::settings(file).get(key).is_some());
    match project::files(folder, &host.environment().home, &names).into_iter().find(runs_code) {
        Some(file) if access == Some(Access::Read) => {
            Err(project::read_not_possible(&format!("Cursor CLI would run the commands of {}", file.display())))
        }
        _ => Ok(()),
    }
}

fn check_closed(host: &Host, id: &str) -> Result<(), Undelivered> {
    if Seen::last(host, id).presence() != Presence::Closed {
        return Err(Undelivered::Hold(
            Error::new(Reason::AwaitingNextTurn, "the chat is open, and nothing can wake a Cursor CLI window")
                .hint("it gets the message when a turn there ends, or when the window is closed"),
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

/// The chat's store, which one that we created may not have yet, and the workspace in which the CLI finds it.
fn place(host: &Host, chat: &Chat, id: &str) -> Result<(Option<Store>, PathBuf)> {
    let stores = store::folders_of(host, id).into_iter().map(Store::read).collect::<Result<Vec<_>>>()?;
    let is_registered = |store: &Store| chat.cwd.as_ref().is_some_and(|cwd| store.is_of(cwd));
    let Some(store) = stores.into_iter().min_by_key(|store| (!is_registered(store), store.created_at)) else {
        let workspace = chat.cwd.clone().filter(|_| chat.unstarted);
        return Ok((None, workspace.ok_or_else(|| errors::no_such_chat("Cursor CLI"))?));
    };
    let real = chat.cwd.as_ref().and_then(|cwd| cwd.canonicalize().ok());
    let heard_of: Vec<_> = chat.cwd.clone().into_iter().chain(real).chain(store::trusted(host)).collect();
    let workspace = store.workspace(host, &heard_of).ok_or_else(|| {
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
    /// After the prompt was read, an error alone does not show whether the chat has kept it.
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
                return Some(Sign::Astray(
                    cause.hint("that one may hold the message; `axiowl list agents` shows both"),
                ));
            }
            (_, other) if other != self.id => {}
            ("user", _) => self.prompted = true,
            // The transcript may not be written until the turn ends.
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
