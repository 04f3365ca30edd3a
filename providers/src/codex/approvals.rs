//! Answers Codex's requests for approval in a turn that we host. Each answer holds for one request only, so Codex saves
//! no rule from it.

use std::{collections::HashMap, path::Path, time::Instant};

use axiowl_core::{
    Error, Reason, Result,
    provider::{Action, AllowedCommand, Delivery, Host},
    text, time,
};
use serde_json::{Value, json};

use super::{
    errors::UPDATE,
    permissions::{Permissions, Sandbox},
    server::{Server, Thread},
    shell,
};
use crate::kit::program;

/// The oldest Codex that is known to ask before it types into a command that runs outside the sandbox.
const OLDEST_TO_ALLOW: &str = "0.160.0";

/// Refuses `--allow` where it cannot be enforced: on Windows, and with an older Codex.
pub(super) fn check_allowed(host: &Host, command: &AllowedCommand) -> Result<()> {
    let refusal = |why: &str| Error::new(Reason::Unsupported, format!("Codex cannot be allowed `{command}`: {why}"));
    if cfg!(windows) {
        return Err(refusal("AxiOwl cannot judge a PowerShell line").hint("use `--approvals ask` instead"));
    }
    host.program()?;
    program::version_since(host, OLDEST_TO_ALLOW).map(drop).map_err(|error| refusal(&error.detail).hint(UPDATE))
}

/// Tells the model which commands are allowed. Codex runs a command in the sandbox unless the model asks to leave it,
/// so the model has to know the list.
pub(super) fn announce(server: &mut Server, thread: &str, allowed: &[AllowedCommand]) {
    if !allowed.is_empty() {
        let list: Vec<String> = allowed.iter().map(|command| format!("`{command}`")).collect();
        let words = format!(
            "For the next AxiOwl message only, commands that begin with {} are approved to run outside the sandbox. \
             Where one needs that, set sandbox_permissions to require_escalated. Run it in the working directory itself, \
             on one line, with no other command and none of the characters `$()<>\\%^;&|, not even in quotes.",
            list.join(" or ")
        );
        server.tell_model(thread, &words);
    }
}

#[derive(Default)]
pub(super) struct Approver {
    /// The changes of each edit under way, by item id. A request for approval does not repeat them.
    edits: HashMap<String, Value>,
}

impl Approver {
    /// Handles a message from the private server that holds `thread`, and answers it if it is a request.
    pub(super) fn handle(
        &mut self,
        host: &Host,
        delivery: &Delivery,
        server: &mut Server,
        thread: &str,
        message: &Value,
    ) -> Result<()> {
        let method = message["method"].as_str().unwrap_or_default();
        let params = &message["params"];
        let Some(id) = message.get("id") else {
            self.track_edits(method, &params["item"]);
            return Ok(());
        };
        let is_approved = |server: &mut Server, action: Action| {
            let verdict = delivery.may(&action, &mut || Instant::now() < delivery.finish_by && server.still_asks(id));
            server.answer_by = time::deadline(host.limits().acceptance);
            // An answer has no field for a reason, so the model is told separately.
            if let (Err(why), Some(asker)) = (&verdict, params["threadId"].as_str()) {
                server.tell_model(asker, &format!("AxiOwl declined that request for approval. {why}"));
            }
            verdict.is_ok()
        };
        let decision = |is_granted| if is_granted { "accept" } else { "decline" };
        let result = match method {
            "item/commandExecution/requestApproval" => {
                let thread = server.thread(thread)?;
                let is_listed = is_listed(host, &delivery.chat.allow, &thread, params);
                json!({"decision": decision(is_listed || is_approved(server, command_action(host, &thread, params)))})
            }
            "item/fileChange/requestApproval" => {
                let changes = self.edits.get(params["itemId"].as_str().unwrap_or_default());
                // Nobody can approve an edit unseen, and a `grantRoot` would cover later edits too.
                let is_granted = match changes.filter(|_| params["grantRoot"].is_null()) {
                    Some(changes) => is_approved(server, edit_action(changes)),
                    None => {
                        delivery.denied(&Action::Tool("apply_patch".into()));
                        false
                    }
                };
                json!({"decision": decision(is_granted)})
            }
            "mcpServer/elicitation/request" if params["_meta"]["codex_approval_kind"] == "mcp_tool_call" => {
                let question = params["message"].as_str().unwrap_or_default();
                let call = Action::Tool(format!("{question} {}", params["_meta"]["tool_params"]));
                json!({"action": decision(is_approved(server, call))})
            }
            "mcpServer/elicitation/request" => json!({"action": "decline"}),
            // This request is always denied, because what it grants would last for the whole turn.
            "item/permissions/requestApproval" => {
                delivery.denied(&Action::Tool(format!("request_permissions {}", params["permissions"])));
                json!({"permissions": {}})
            }
            _ => {
                let error = json!({"code": -32601, "message": "no user is attached to this turn"});
                return server.send(&json!({"id": id, "error": error}));
            }
        };
        server.send(&json!({"id": id, "result": result}))
    }

    fn track_edits(&mut self, method: &str, item: &Value) {
        match (method, item["id"].as_str().filter(|_| item["type"] == "fileChange")) {
            ("item/started", Some(id)) => drop(self.edits.insert(id.into(), item["changes"].clone())),
            ("item/completed", Some(id)) => drop(self.edits.remove(id)),
            _ => {}
        }
    }
}

/// The shell line that a request asks to run. `None` for any other request, such as one for input to a running command.
fn shell_line(host: &Host, request: &Value) -> Option<String> {
    let is_command =
        request.get("kind").is_none_or(|kind| kind == "command") && request["networkApprovalContext"].is_null();
    shell::line_of(request["command"].as_str().filter(|_| is_command)?, host.variable("SHELL").as_deref())
}

fn runs_in_threads_folder(thread: &Thread, request: &Value) -> bool {
    request["cwd"].as_str().is_some_and(|cwd| Path::new(cwd) == thread.cwd)
}

/// Whether the chat's allow list covers the requested command. The list holds only in the thread's own folder: in any
/// other, the model could have made a repository whose hooks `git` would run.
fn is_listed(host: &Host, allowed: &[AllowedCommand], thread: &Thread, request: &Value) -> bool {
    // The list does not apply to a thread that its user keeps read-only.
    let may_write = || {
        let permissions = thread.path.as_deref().and_then(|path| Permissions::recorded(path).ok()?);
        permissions.is_some_and(|it| it.sandbox != Sandbox::ReadOnly)
    };
    shell_line(host, request).is_some_and(|line| AllowedCommand::all_allow(allowed, &line))
        && runs_in_threads_folder(thread, request)
        && may_write()
}

fn command_action(host: &Host, thread: &Thread, request: &Value) -> Action {
    let folder = text::shell_word(request["cwd"].as_str().unwrap_or_default());
    match (shell_line(host, request), &request["networkApprovalContext"]) {
        (Some(line), _) if runs_in_threads_folder(thread, request) => Action::Command(line),
        (Some(line), _) => Action::Command(format!("cd {folder} && {line}")),
        (None, Value::Null) => Action::Tool(format!("{} (in {folder})", request["command"].as_str().unwrap_or("?"))),
        (None, destination) => Action::Tool(format!("network access {destination}")),
    }
}

fn edit_action(changes: &Value) -> Action {
    let describe = |change: &Value| {
        let [kind, path, diff] =
            [&change["kind"]["type"], &change["path"], &change["diff"]].map(|it| it.as_str().unwrap_or_default());
        let moved = change["kind"]["move_path"].as_str().map(|to| format!(", moved to {to}")).unwrap_or_default();
        format!("{kind} {path}{moved}\n{diff}")
    };
    let changes: Vec<String> = changes.as_array().into_iter().flatten().map(describe).collect();
    Action::Tool(format!("apply_patch: {}", changes.join("\n")))
}
