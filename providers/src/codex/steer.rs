//! Puts an urgent message into a running turn. Codex keeps it only in memory until the model's next step.

use std::{thread, time::Instant};

use axiowl_core::{
    MessageId, Result,
    provider::{Delivery, Host, Undelivered},
};
use serde_json::{Value, json};

use super::{
    home::Home,
    progress::{METHOD, Progress, WRITE_LAG},
    server::{Failure, Server},
    skills,
};

/// Offers a message to `turn`. Codex refuses if that turn has ended, or is of a kind that takes no input, such as a
/// review.
pub(super) fn offer(server: &mut Server, thread: &str, turn: &Value, id: MessageId, text: &str) -> Result<(), Failure> {
    let input = json!([{"type": "text", "text": text}]);
    let params = json!({"threadId": thread, "expectedTurnId": turn, "clientUserMessageId": id, "input": input});
    server.call("turn/steer", params).map(drop)
}

/// Passes the next urgent message, if there is one, to the turn that we host. Returns whether Codex refused it.
pub(super) fn offer_next_urgent(delivery: &Delivery, server: &mut Server, progress: &Progress) -> Result<bool> {
    let Some(urgent) = delivery.take_urgent() else { return Ok(false) };
    let text =
        server.thread(&progress.thread).and_then(|thread| skills::escape_mentions(server, &thread.cwd, &urgent.text));
    let offered = match (progress.running_turn(), text) {
        (Some(turn), Ok(text)) => offer(server, &progress.thread, &turn, urgent.id, &text),
        _ => Err(Failure::Refused(String::new())),
    };
    match offered {
        Ok(()) => delivery.steered(urgent.id),
        Err(Failure::Refused(_)) => delivery.not_steered(urgent.id),
        Err(Failure::Broken(error)) => return Err(error),
    }
    Ok(offered.is_err())
}

/// Waits until a window's turn has recorded the message that it was offered. The message is `Unread` if the turn ends
/// first, as when the user presses Esc.
pub(super) fn await_record(
    host: &Host,
    delivery: &Delivery,
    progress: &mut Progress,
    turn: &Value,
) -> Result<(), Undelivered> {
    delivery.queued(METHOD, None);
    let mut waiter = host.waiter(&delivery.chat);
    while !progress.in_history && Instant::now() < delivery.finish_by {
        let has_ended = progress.has_seen_a_turn_end() && progress.running_turn().as_ref() != Some(turn);
        let is_over = has_ended || !Home::of(host).is_locked(&progress.thread);
        if is_over {
            thread::sleep(WRITE_LAG)
        } else {
            waiter.wait(delivery.finish_by)
        }
        progress.catch_up();
        if is_over && !progress.in_history {
            return Err(Undelivered::Unread);
        }
    }
    Ok(())
}
