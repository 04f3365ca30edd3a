//! Delivery into a running OpenCode, through our plugin.

use std::time::{Duration, Instant};

use axiowl_core::{
    Error, Reason,
    provider::{Delivery, Host, Presence, Undelivered},
    text, time,
};
use serde_json::{Value, json};

use super::{
    database::{Database, Session},
    errors,
    holders::{self, Holder},
};
use crate::kit::idle::IdleTimer;

const METHOD: &str = "plugin_prompt";
/// How long a process may take to show that it is not suspended.
const PING_TIMEOUT: Duration = Duration::from_secs(10);
/// How long a session may be idle before its turn counts as stopped. It is briefly idle between storing a prompt and
/// starting on it.
const IDLE_TIMEOUT: Duration = Duration::from_secs(10);

pub(super) fn deliver(
    host: &Host,
    delivery: &Delivery,
    database: &Database,
    session: &Session,
    holder: &Holder,
) -> Result<(), Undelivered> {
    let silent = |error| {
        let cause = format!("the chat's OpenCode (process {}) does not answer: {error}", holder.bridge.process_id);
        Error::new(Reason::TargetBusy, cause).hint("if it is suspended, continue it with `fg`")
    };
    let pinged = holder.bridge.ask(&json!({}), delivery.accept_by.min(time::deadline(PING_TIMEOUT)));
    let connection = pinged.and_then(|_| holder.bridge.connect(delivery.accept_by));
    let connection = connection.map_err(|error| Undelivered::Retry(silent(error)))?;

    let since = time::now().as_millisecond();
    delivery.claim()?;
    let answer = connection.ask(&request(delivery, session)).unwrap_or_else(|error| error.to_string().into());
    match answer.get("status").and_then(Value::as_u64) {
        Some(404) => return Err(Undelivered::Rejected(errors::no_such_session())),
        Some(400..500) => return Err(Undelivered::Rejected(errors::explain_text(&answer.to_string()))),
        // Only the database can confirm the message: OpenCode answers before it stores the prompt, and an answer may be
        // lost.
        _ => {}
    }
    let mut waiter = host.waiter(&delivery.chat);
    let stored_at = loop {
        let activity = holder.activity(&session.id);
        if let Ok(Some(time)) = database.stored_at(&session.id, delivery.id, since) {
            break time;
        }
        if activity.is_none() || Instant::now() >= delivery.accept_by {
            let said = activity.and_then(|activity| activity.trouble).unwrap_or_else(|| answer.to_string());
            let cause = format!("OpenCode was given the message and has not stored it ({})", text::excerpt(&said, 300));
            return Err(Error::new(Reason::Interrupted, cause).hint(errors::inspect_hint(&session.id)).into());
        }
        waiter.wait(delivery.accept_by);
    };
    delivery.accepted(METHOD);
    follow(host, delivery, database, holder, stored_at).map_err(Undelivered::Rejected)
}

/// The request for our plugin. It names the session's agent, since OpenCode would otherwise use the default one, which
/// may be allowed more.
fn request(delivery: &Delivery, session: &Session) -> Value {
    let mut prompt = json!({"parts": [{"type": "text", "text": delivery.text}]});
    if let Some(agent) = &session.agent {
        prompt["agent"] = json!(agent);
    }
    if let Some(model) = &session.model {
        prompt["model"] = json!({"providerID": model.provider, "modelID": model.id});
        if let Some(variant) = model.variant() {
            prompt["variant"] = json!(variant);
        }
    }
    let toast = format!("AxiOwl: a message for {}", delivery.chat.name);
    json!({"session": session.id, "folder": session.folder.to_string_lossy(), "prompt": prompt, "toast": toast})
}

/// Updates the receipt until the turn ends. An error means that the turn failed, not that following it did.
fn follow(host: &Host, delivery: &Delivery, database: &Database, holder: &Holder, stored_at: i64) -> Result<(), Error> {
    let session_id = &delivery.chat.session_id;
    let mut reported = None;
    let mut idle = IdleTimer::new(IDLE_TIMEOUT);
    let mut waiter = host.waiter(&delivery.chat);
    while Instant::now() < delivery.finish_by {
        // The activity is read before the database, so that a turn which ends in between is not taken for an
        // interrupted one.
        let activity = holder.activity(session_id).or_else(|| holders::turn_in(host, session_id));
        idle.note(activity.as_ref().is_some_and(|it| it.presence == Presence::Idle));
        let ending = match (database.ending(session_id, stored_at), &activity) {
            (Ok(Some(ending)), _) => Some(ending.map_err(|error| errors::explain(&error))),
            (_, None) => Some(Err(errors::unanswered(session_id, "OpenCode was closed"))),
            (Ok(None), Some(it)) if idle.has_run_out() => {
                let stopped = || errors::unanswered(session_id, "the turn was stopped");
                Some(Err(it.trouble.as_deref().map_or_else(stopped, errors::explain_text)))
            }
            _ => None,
        };
        let (None, Some(activity)) = (&ending, activity) else {
            delivery.accepted(METHOD);
            return ending.unwrap_or(Ok(()));
        };
        let obstacle = match activity.presence {
            Presence::Waiting => Some(errors::awaiting_approval()),
            _ => activity.trouble.as_deref().map(errors::explain_text),
        };
        match &obstacle {
            _ if obstacle == reported => {}
            Some(why) if activity.presence == Presence::Waiting => delivery.parked(METHOD, why),
            Some(trouble) => delivery.accepted_despite(METHOD, trouble),
            None => delivery.accepted(METHOD),
        }
        reported = obstacle;
        waiter.wait(idle.deadline().unwrap_or(delivery.finish_by));
    }
    Ok(())
}
