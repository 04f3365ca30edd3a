//! Gives a message to an open window through our extension, and follows its turn in the session's file.

use std::time::{Duration, Instant};

use axiowl_core::{
    Error, Reason, Result,
    provider::{Delivery, Host, Presence, Undelivered},
    time,
};
use serde_json::json;

use super::{
    errors::{busy, outcome_of},
    holders::{self, Holder},
    transcript::Turn,
};
use crate::kit::idle::IdleTimer;

const METHOD: &str = "extension";
/// How long an idle chat may take to begin a turn for an urgent message that came just as its last turn ended.
const TURN_START_TIMEOUT: Duration = Duration::from_secs(5);
/// How long a window gets to answer our first request. One that does not may be suspended.
const GREETING_TIMEOUT: Duration = Duration::from_secs(10);

pub(super) fn post(host: &Host, delivery: &Delivery, holder: &Holder, turn: Turn) -> Result<(), Undelivered> {
    let in_a_turn = "the chat is in a turn, and gets the message after it";
    let silent = |_| busy("the chat's window does not answer; it may be suspended");
    // A request without a prompt only asks whether the window could take the message, so a failure is safe to retry.
    let mut request = json!({"session": delivery.chat.session_id, "urgent": delivery.is_urgent});
    let greeting = holder.bridge.ask(&request, time::deadline(GREETING_TIMEOUT)).map_err(silent)?;
    if greeting["idle"] != true && greeting["steers"] != true {
        return Err(busy(in_a_turn));
    }
    let connection = holder.bridge.connect(delivery.accept_by).map_err(silent)?;
    delivery.claim()?;
    request["prompt"] = delivery.text.as_str().into();
    let answer = connection.ask(&request)?;
    let steers = answer["steers"] == true;
    if answer["idle"] == false && !steers {
        return Err(busy(in_a_turn));
    }
    follow(host, delivery, turn, steers)
}

/// Follows the message until its turn ends. `steers` says that the message was given to a running turn, which keeps it in
/// memory until its next tool call.
fn follow(host: &Host, delivery: &Delivery, mut turn: Turn, steers: bool) -> Result<(), Undelivered> {
    let session = &delivery.chat.session_id;
    let mut idle = IdleTimer::new(TURN_START_TIMEOUT);
    let mut waiter = host.waiter(&delivery.chat);
    while Instant::now() < delivery.finish_by {
        // Presence is read before the file, so that all that the turn wrote has been read before we act on its end.
        let presence = holders::of(host, session).map(|holder| holder.state.presence);
        idle.note(presence == Some(Presence::Idle));
        let is_recorded = turn.is_recorded();
        match (is_recorded, presence) {
            (false, None) if steers => return Err(Undelivered::Unread),
            (false, _) if steers && idle.has_run_out() => {
                let cause = "its user stopped the turn, which put it into Pi's editor unread";
                delivery.dropped(&Error::new(Reason::ProviderRejected, cause).hint("send it again"));
                return Ok(());
            }
            (false, _) if steers => delivery.queued(METHOD, None),
            (false, Some(_)) if Instant::now() < delivery.accept_by => {}
            (false, _) => {
                let cause =
                    Error::new(Reason::Interrupted, "Pi was given the message, and its session does not show it");
                return Err(cause.hint("look for its id in the chat before you send it again").into());
            }
            (true, Some(Presence::Waiting)) if !turn.has_ended_well() => {
                let why = Error::new(Reason::AwaitingApproval, "the chat waits for its user's answer");
                delivery.parked(METHOD, &why.hint("give it in the chat's window"));
            }
            (true, presence) => {
                delivery.accepted(METHOD);
                if turn.has_ended_well() || presence != Some(Presence::Busy) {
                    return outcome_of(&turn).map_err(Undelivered::Rejected);
                }
            }
        }
        let is_taken = is_recorded || steers;
        waiter.wait(if is_taken { idle.deadline().unwrap_or(delivery.finish_by) } else { delivery.accept_by });
    }
    Ok(())
}
