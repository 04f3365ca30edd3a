//! `codex exec resume`, for a Codex without the queue. It reaches only a closed thread.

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
    deliver::busy,
    errors::{self, UPDATE},
    follow::LOOK,
    home::Home,
    permissions::{Permissions, Sandbox},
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
        // It holds the thread until it exits.
        child.finish(delivery.finish_by.min(time::deadline(host.limits().acceptance)));
    }
    outcome
}

/// Such a Codex may take no lock, and would let us be a second writer.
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

/// Left alone, `exec resume` takes model and sandbox from the configuration. Such a Codex lets none of this stick.
fn keep_settings(command: &mut Command, chat: &Chat, thread: &Thread, config: &Value) -> Result<()> {
    let rollout = thread.path.as_deref();
    let last = rollout.map(rollout::last_settings).transpose()?.flatten().unwrap_or_default();
    command.args(last["model"].as_str().or(chat.model.as_deref()).map(|model| format!("--model={model}")));

    // A later turn of ours may have been narrower than its user wants the thread to be.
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

/// TOML spells strings and switches as JSON does.
fn as_toml(value: &Value) -> String {
    let Some(table) = value.as_object() else { return value.to_string() };
    let entries: Vec<String> = table.iter().map(|(key, value)| format!("{}={}", json!(key), as_toml(value))).collect();
    format!("{{{}}}", entries.join(","))
}

fn follow(child: &mut Child, delivery: &Delivery, id: &str, thread: &Thread) -> Result<(), Undelivered> {
    let is_in_history =
        || thread.path.as_deref().is_some_and(|path| rollout::has_message(path, delivery.id).unwrap_or(false));
    let mut is_recorded = false;
    let (mut resumed, mut started, mut trouble) = (false, false, None);
    loop {
        // `codex exec` cannot be steered, so its turn makes way.
        if let Some(urgent) = is_recorded.then(|| delivery.take_urgent()).flatten() {
            delivery.not_steered(urgent.id);
            let ended = Error::new(Reason::Interrupted, "its turn was ended by an urgent message");
            return Err(Undelivered::Rejected(ended.hint("send it again, if it is still wanted")));
        }
        let deadline = if started { delivery.finish_by } else { delivery.accept_by };
        let event: Value = match child.next(deadline.min(time::deadline(LOOK))) {
            Output::TimedOut if Instant::now() < deadline => {
                is_recorded = is_recorded || (started && is_in_history());
                continue;
            }
            Output::Line(line) => serde_json::from_str(&line).unwrap_or_default(),
            Output::TimedOut if started => return Err(Undelivered::Rejected(trouble.unwrap_or_else(errors::overran))),
            Output::TimedOut => {
                let late = Error::new(Reason::Interrupted, "`codex exec` did not start the turn in time");
                return Err(late.hint(format!("`codex resume {id}` shows whether the message is there")).into());
            }
            Output::Exited(status) if started => {
                return Err(Undelivered::Rejected(errors::exited(status, &child.stderr())));
            }
            Output::Exited(status) if resumed => return Err(errors::exited(status, &child.stderr()).into()),
            Output::Exited(_) => {
                return Err(Undelivered::Rejected(errors::explain(&errors::last_words(&child.stderr()))));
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
                return Err(Undelivered::Rejected(errors::explain(
                    event["error"]["message"].as_str().unwrap_or_default(),
                )));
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
