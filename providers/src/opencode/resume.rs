//! Delivery into a closed session, with `opencode run`.

use axiowl_core::{
    Error, Reason, Result,
    provider::{Access, Delivery, Host, Undelivered},
    time,
};
use serde_json::Value;

use super::{
    access, checkup,
    database::{Database, Session},
    errors,
    generation::Generation,
    setup, tools,
};
use crate::kit::{
    approvals,
    headless::{Report, Sign},
};

const METHOD: &str = "run_resume";

pub(super) fn deliver(
    host: &Host,
    delivery: &Delivery,
    database: &Database,
    session: &Session,
) -> Result<(), Undelivered> {
    let access = delivery.chat.access;
    let mut command = access::command(host, &session.folder, access)?;
    let generation = database.generation;
    check_program(host, generation)?;
    command.args(["run", "--format=json", &format!("--session={}", session.id)]).args(generation.own_server());
    if let Some(agent) = &session.agent {
        check_agent(host, session, access, agent)?;
    }
    // OpenCode 2 takes the folder, agent and model from the session, but OpenCode 1 must be told.
    if generation == Generation::One {
        // Without `--dir`, `run` can wait for ever, listening to another folder's events.
        command.arg("--dir").arg(&session.folder).args(session.agent.iter().map(|agent| format!("--agent={agent}")));
        if let Some(model) = &session.model {
            command.arg(format!("--model={}", model.name())).args(model.variant().map(|it| format!("--variant={it}")));
        }
    }
    access::limit(host, &mut command, &session.folder, &delivery.chat, session.agent.as_deref().unwrap_or("build"))?;

    let mut run = Run { host, database, session, delivery, since: time::now().as_millisecond(), error: None };
    let outcome = approvals::run_turn(host, delivery, &mut command, delivery.text.clone(), METHOD, &mut run);
    // The database decides, since `run` exits with 1 after an error that it recovered from, and with 0 after a turn
    // that it cut short.
    match (run.stored_at().map(|time| database.ending(&session.id, time)), outcome) {
        (Some(Ok(Some(Ok(())))), _) => Ok(()),
        (Some(Ok(None)), Ok(())) => Err(Undelivered::Rejected(errors::unanswered(
            &session.id,
            "OpenCode ended the turn, as it does when a tool needs approval and no window is open",
        ))),
        (_, outcome) => outcome,
    }
}

/// Checks that the installed program is of the same generation as the session's tables. Given an id that its own tables
/// lack, OpenCode 2 would make a new session.
fn check_program(host: &Host, tables: Generation) -> Result<()> {
    if Generation::of(host)? != tables {
        let (has, runs) = tables.pick((1, 2), (2, 1));
        let cause = format!("the chat is one of OpenCode {has}, and the program is OpenCode {runs}");
        let hint =
            tables.pick("start `opencode` once, so that it takes the old chats over", "install OpenCode 2 again");
        return Err(Error::new(Reason::ProviderUnavailable, cause).hint(hint));
    }
    // Without that plugin, the background service could later resume our turn without its limits.
    if tables == Generation::Two && !setup::has_server_plugin(host) {
        return Err(checkup::plugin_missing());
    }
    Ok(())
}

/// Refuses a session whose agent no longer exists. OpenCode 1 would use the default agent instead, and in OpenCode 2
/// our configuration would define a new one by that name. Either could be allowed more than the original, unless that
/// was `build`.
fn check_agent(host: &Host, session: &Session, access: Option<Access>, agent: &str) -> Result<()> {
    if agent == "build" {
        return Ok(());
    }
    let ask = |arguments| checkup::ask_in(host, &session.folder, access, arguments);
    let is_offered = if Generation::of(host)? == Generation::One {
        ask(&["agent", "list"])?.lines().any(|line| matches!(line.strip_prefix(agent), Some(" (primary)" | " (all)")))
    } else {
        let agents: Value = serde_json::from_str(&ask(&["api", "get", "/api/agent"])?).unwrap_or_default();
        agents["data"].as_array().into_iter().flatten().any(|it| it["id"] == agent)
    };
    if is_offered {
        return Ok(());
    }
    let of_project = if access == Some(Access::Read) { "; a project's own agent needs `--access write`" } else { "" };
    Err(Error::new(Reason::ProviderRejected, format!("OpenCode no longer offers the chat's agent, `{agent}`"))
        .hint(format!("restore it, or prompt once with another in `opencode -s {}`{of_project}", session.id)))
}

struct Run<'a> {
    host: &'a Host<'a>,
    database: &'a Database,
    session: &'a Session,
    delivery: &'a Delivery<'a>,
    since: i64,
    /// The first error that `run` printed. Later ones are less specific.
    error: Option<Value>,
}

impl Run<'_> {
    fn stored_at(&self) -> Option<i64> {
        self.database.stored_at(&self.session.id, self.delivery.id, self.since).ok().flatten()
    }

    /// The error for a model that OpenCode does not offer. If its provider has no login, OpenCode may say only
    /// "unexpected error".
    fn missing_model(&self) -> Option<Error> {
        let name = self.session.model.as_ref()?.name();
        let offered = checkup::models(self.host, &self.session.folder, self.delivery.chat.access).ok()?;
        (!offered.contains(&name)).then(|| errors::explain_text(&format!("Model not found: {name}")))
    }
}

impl Report for Run<'_> {
    /// Only collects errors and denials. No line says that the prompt is stored or that the turn is over, as a turn may
    /// go on after an error.
    fn read(&mut self, line: &str) -> Option<Sign> {
        let event: Value = serde_json::from_str(line).ok()?;
        self.error = self.error.take().or_else(|| event.get("error").cloned());
        tools::refused(&event["part"]).iter().for_each(|action| self.delivery.denied(action));
        None
    }

    fn is_recorded(&mut self) -> bool {
        self.stored_at().is_some()
    }

    fn explain(&self, code: Option<i32>, stderr: &str) -> Option<Error> {
        match &self.error {
            Some(error) if error["name"] == "UnknownError" => self.missing_model().or(Some(errors::explain(error))),
            Some(error) => Some(errors::explain(error)),
            None => (code == Some(1) && stderr.contains("Error")).then(|| errors::explain_text(stderr)),
        }
    }
}
