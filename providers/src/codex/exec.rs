//! Delivers through `codex exec resume`, for a Codex too old to have a message queue. This reaches only a closed
//! thread.

use std::{process::Command, time::Instant};

use axiowl_core::{
    Error, Reason, Result,
    os::{Child, Output},
    provider::{Access, Approvals, Chat, Delivery, Host, Undelivered},
    time,
};
use serde_json::{Value, json};

use super::{
    access,
    errors::{self, UPDATE, busy},
    home::Home,
    permissions::{Permissions, Sandbox},
    progress::POLL_INTERVAL,
    rollout,
    server::Thread,
};

const METHOD: &str = "exec_resume";

pub(super) fn resume(
    host: &Host,
    delivery: &Delivery,
    id: &str,
    thread: &Thread,
    config: &Value,
    text: String,
) -> Result<(), Undelivered> {
    if delivery.chat.approvals == Approvals::Ask {
        let cause = "this Codex has no message queue, and cannot wait for an approval as `--approvals ask` needs";
        let hint = format!("{UPDATE}, or set `--approvals deny` with `axiowl agent set`");
        return Err(Undelivered::Rejected(Error::new(Reason::Unsupported, cause).hint(hint)));
    }
    check_closed(&Home::of(host), id)?;
    let mut command = host.command(&host.program()?);
    command.current_dir(&thread.cwd).args(["exec", "resume", id, "--json", "--skip-git-repo-check"]);
    keep_settings(&mut command, &delivery.chat, thread, config)?;

    delivery.host_turn();
    let mut child =
        Child::spawn(command.arg("-")).map_err(|error| Undelivered::Rejected(errors::not_started(error)))?;
    delivery.runs_in(&child)?;
    delivery.claim()?;
    child.write(text);
    child.close_input();
    let outcome = follow(&mut child, delivery, id, thread);
    let is_cut_short = matches!(&outcome, Err(Undelivered::Rejected(error)) if error.reason == Reason::Interrupted);
    if !is_cut_short && !matches!(&outcome, Err(Undelivered::Fault(_))) {
        // The program holds the thread until it exits, so its exit is awaited.
        child.finish(delivery.finish_by.min(time::deadline(host.limits().acceptance)));
    }
    outcome
}

/// Fails unless the thread is known to be closed. An old Codex may take no lock, and would let us become a second
/// writer.
fn check_closed(home: &Home, id: &str) -> Result<(), Undelivered> {
    let Some(open) = home.threads_with_open_rollouts() else {
        let cause = "this Codex has no message queue, and on this system we cannot tell whether the chat is open";
        return Err(Undelivered::Rejected(Error::new(Reason::Unsupported, cause).hint(UPDATE)));
    };
    if open.contains(id) || home.is_locked(id) {
        return Err(busy("the chat is open, and this Codex has no message queue", &format!("close it, or {UPDATE}")));
    }
    Ok(())
}

/// Passes the thread's model and the turn's sandbox, which `exec resume` would otherwise take from the configuration.
/// An old Codex keeps none of these options for the thread, so nothing needs restoring.
fn keep_settings(command: &mut Command, chat: &Chat, thread: &Thread, config: &Value) -> Result<()> {
    let rollout = thread.path.as_deref();
    let last = rollout.map(rollout::last_settings).transpose()?.flatten().unwrap_or_default();
    command.args(last["model"].as_str().or(chat.model.as_deref()).map(|model| format!("--model={model}")));

    // The thread's own sandbox is that of the user's last turn, since a later turn of ours may have had a narrower one.
    let own = rollout.map(Permissions::of_users_last_turn).transpose()?.flatten().map(|own| own.sandbox);
    let is_configured_wide = config["sandbox_mode"] == Sandbox::Unrestricted.mode();
    let mut overrides = access::overrides(config, &thread.cwd, chat.access);
    if chat.access.is_some() || own.is_some() || is_configured_wide {
        overrides.insert("sandbox_mode".into(), access::sandbox_for(chat.access, own, thread)?.mode().into());
    }
    overrides.insert("approvals_reviewer".into(), "user".into());
    command.args(overrides.iter().flat_map(|(key, value)| ["-c".into(), format!("{key}={}", as_toml(value))]));
    command.args((chat.access == Some(Access::Read)).then_some("--ignore-rules"));
    Ok(())
}

/// A value in TOML's inline syntax. Only tables need converting: strings and booleans are written as in JSON.
fn as_toml(value: &Value) -> String {
    let Some(table) = value.as_object() else { return value.to_string() };
    let entries: Vec<String> = table.iter().map(|(key, value)| format!("{}={}", json!(key), as_toml(value))).collect();
    format!("{{{}}}", entries.join(","))
}

/// Fails if an urgent message waits. `codex exec` cannot be steered, so its turn has to end for that message to go
/// next.
fn yield_to_urgent(delivery: &Delivery) -> Result<(), Undelivered> {
    let Some(urgent) = delivery.take_urgent() else { return Ok(()) };
    delivery.not_steered(urgent.id);
    let ended = Error::new(Reason::Interrupted, "its turn was ended by an urgent message");
    Err(Undelivered::Rejected(ended.hint("send it again, if it is still wanted")))
}

fn not_started_in_time(id: &str) -> Error {
    Error::new(Reason::Interrupted, "`codex exec` did not start the turn in time")
        .hint(format!("`codex resume {id}` shows whether the message is there"))
}

/// Reads the events that `codex exec` prints, and updates the receipt, until the turn ends.
fn follow(child: &mut Child, delivery: &Delivery, id: &str, thread: &Thread) -> Result<(), Undelivered> {
    let is_in_history =
        || thread.path.as_deref().is_some_and(|path| rollout::has_message(path, delivery.id).unwrap_or(false));
    let mut is_recorded = false;
    let mut resumed = false;
    let mut started = false;
    // The error that Codex is retrying, if any.
    let mut trouble = None;
    loop {
        if is_recorded {
            yield_to_urgent(delivery)?;
        }
        let deadline = if started { delivery.finish_by } else { delivery.accept_by };
        let event: Value = match child.next(deadline.min(time::deadline(POLL_INTERVAL))) {
            Output::TimedOut if Instant::now() < deadline => {
                is_recorded = is_recorded || (started && is_in_history());
                continue;
            }
            Output::Line(line) => serde_json::from_str(&line).unwrap_or_default(),
            Output::TimedOut if started => return Err(Undelivered::Rejected(trouble.unwrap_or_else(errors::overran))),
            Output::TimedOut => return Err(not_started_in_time(id).into()),
            Output::Exited(status) if started => {
                return Err(Undelivered::Rejected(errors::exited(status, &child.stderr())));
            }
            Output::Exited(status) if resumed => return Err(errors::exited(status, &child.stderr()).into()),
            Output::Exited(_) => {
                return Err(Undelivered::Rejected(errors::explain(&errors::fatal_error(&child.stderr()))));
            }
        };
        match event["type"].as_str().unwrap_or_default() {
            "thread.started" if event["thread_id"] != id => {
                return Err(Error::new(Reason::Interrupted, "`codex exec` opened another thread").hint(UPDATE).into());
            }
            "thread.started" => resumed = true,
            "turn.started" => {
                started = true;
                delivery.accepted(METHOD);
            }
            "error" if started && trouble.is_none() => {
                let cause = errors::explain(event["message"].as_str().unwrap_or_default());
                delivery.accepted_despite(METHOD, trouble.insert(cause));
            }
            "turn.failed" => {
                let message = event["error"]["message"].as_str().unwrap_or_default();
                return Err(Undelivered::Rejected(errors::explain(message)));
            }
            "turn.completed" => {
                delivery.accepted(METHOD);
                return Ok(());
            }
            "item.completed" if trouble.take().is_some() => delivery.accepted(METHOD),
            _ => {}
        }
    }
}
