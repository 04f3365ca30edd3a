//! Delivery into a closed session, with `opencode run`.

use axiowl_core::{
    Error, MessageId, Reason, Result,
    provider::{Access, Delivery, Host, Undelivered},
    time,
};
use serde_json::Value;

use super::{
    access, checkup,
    database::{Database, Session},
    errors,
};
use crate::kit::headless::{self, Report, Sign};

const METHOD: &str = "run_resume";

pub(super) fn deliver(
    host: &Host,
    delivery: &Delivery,
    database: &Database,
    session: &Session,
) -> Result<(), Undelivered> {
    let access = delivery.chat.access;
    let mut command = access::command(host, &session.folder, access)?;
    // Without `--dir` it can wait for ever, listening to another folder's events.
    command.args(["run", "--format=json", &format!("--session={}", session.id), "--dir"]).arg(&session.folder);
    if let Some(agent) = &session.agent {
        check_agent(host, session, access, agent)?;
        command.arg(format!("--agent={agent}"));
    }
    if let Some(model) = &session.model {
        command.arg(format!("--model={}", model.name())).args(model.variant().map(|it| format!("--variant={it}")));
    }
    access::limit(host, &mut command, &session.folder, access, session.agent.as_deref().unwrap_or("build"))?;

    let mut run =
        Run { host, database, session, access, id: delivery.id, since: time::now().as_millisecond(), error: None };
    let outcome = headless::run_turn(host, delivery, (&mut command, delivery.text.clone()), METHOD, &mut run);
    // The exit code is 1 after an error that it recovered from, and 0 after a turn that it cut short.
    match (run.stored_at().map(|time| database.ending(&session.id, time)), outcome) {
        (Some(Ok(Some(Ok(())))), _) => Ok(()),
        (Some(Ok(None)), Ok(())) => Err(Undelivered::Rejected(errors::unanswered(
            &session.id,
            "OpenCode ended the turn, as it does when a tool needs approval and no window is open",
        ))),
        (_, outcome) => outcome,
    }
}

/// `run` replaces an agent that it cannot use with the default one, which may be allowed more than any but `build`.
fn check_agent(host: &Host, session: &Session, access: Option<Access>, agent: &str) -> Result<()> {
    if agent == "build" {
        return Ok(());
    }
    let said = checkup::ask_in(host, &session.folder, access, &["agent", "list"])?;
    if said.lines().any(|line| matches!(line.strip_prefix(agent), Some(" (primary)" | " (all)"))) {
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
    access: Option<Access>,
    id: MessageId,
    since: i64,
    /// The first that it printed: later ones are vaguer.
    error: Option<Value>,
}

impl Run<'_> {
    fn stored_at(&self) -> Option<i64> {
        self.database.stored_at(&self.session.id, self.id, self.since).ok().flatten()
    }

    /// OpenCode may say no more than "unexpected error" of a model whose provider has no login.
    fn missing_model(&self) -> Option<Error> {
        let name = self.session.model.as_ref()?.name();
        let offered = checkup::models(self.host, &self.session.folder, self.access).ok()?;
        (!offered.contains(&name)).then(|| errors::explain_text(&format!("Model not found: {name}")))
    }
}

impl Report for Run<'_> {
    /// No line says that the prompt is stored, and none that the turn is over: it may go on after an error.
    fn read(&mut self, line: &str) -> Option<Sign> {
        let event: Value = serde_json::from_str(line).ok()?;
        self.error = self.error.take().or_else(|| event.get("error").cloned());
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
