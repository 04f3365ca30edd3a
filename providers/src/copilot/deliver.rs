//! Choosing a message's route, and following one that went into a window.

use std::time::{Duration, Instant};

use axiowl_core::{
    Error, MessageId, Reason, Result,
    provider::{Delivery, Fate, Host, Undelivered},
    time,
};

use super::{
    errors,
    events::{self, Turn},
    extension::Extension,
    holders::{Holder, Holders},
    home::{Home, Session},
    resume,
};
use crate::kit::{errors::busy, idle::IdleTimer};

const METHOD: &str = "extension";
/// How long after a session opens its extension may still be starting.
const STARTUP_GRACE: Duration = Duration::from_secs(10);
/// How long a message may be in neither an idle chat's queue nor its transcript, since Copilot writes that with a
/// delay.
const TRANSCRIPT_DELAY: Duration = Duration::from_secs(5);

pub(super) fn deliver(host: &Host, delivery: &Delivery) -> Result<(), Undelivered> {
    let home = Home::of(host);
    let session = home.session(&delivery.chat.session_id)?;
    let opened_at = match Holders::now(host).holder(&session) {
        Holder::Nobody => return resume::run(host, delivery, &session),
        Holder::Run => return Err(busy("the chat is working in a Copilot without a window")),
        Holder::Window { opened_at, .. } => opened_at,
    };
    if let Some(extension) = Extension::of(host, &session.id) {
        // Check before claiming: a claimed message that gets no answer would end as `unknown`.
        if extension.queue().is_none() {
            return Err(busy("the chat's window does not answer; it may be suspended"));
        }
        let turn = Turn::upcoming(&session, delivery.id);
        extension.send(host, delivery)?;
        return follow(host, delivery, &session, &extension, turn);
    }
    let held = if !home.extension().exists() {
        Error::new(Reason::IntegrationMissing, "the chat is open, and Copilot is not set up for AxiOwl")
            .hint("close the chat, or run `axiowl install --provider copilot_cli` and open it again")
    } else if time::since(opened_at) < STARTUP_GRACE {
        return Err(busy("the chat's window is starting"));
    } else {
        Error::new(Reason::AwaitingNextTurn, "the chat is open without AxiOwl's extension, so nothing can wake it")
            .hint(
                "the message goes in when its next turn ends, or when it is closed; `axiowl doctor` checks the set-up",
            )
    };
    Err(Undelivered::Hold(held))
}

/// Reads the window's queue and the transcript, and updates the receipt, until the message's turn has ended.
fn follow(
    host: &Host,
    delivery: &Delivery,
    session: &Session,
    extension: &Extension,
    mut turn: Turn,
) -> Result<(), Undelivered> {
    let mut is_taken = false;
    let mut idle = IdleTimer::new(TRANSCRIPT_DELAY);
    let mut waiter = host.waiter(&delivery.chat);
    let deadline = |is_taken| if is_taken { delivery.finish_by } else { delivery.accept_by };
    while Instant::now() < deadline(is_taken) {
        let queue = extension.queue();
        let is_closed = queue.is_none() && matches!(Holders::now(host).holder(session), Holder::Nobody);
        let is_queued = queue.as_ref().is_some_and(|queue| queue.has(delivery.id));
        // If the extension does not answer, the chat may still be working, so that does not count as idle time.
        idle.note(!is_queued && queue.is_some_and(|queue| !queue.working));
        let is_over = is_closed || idle.has_run_out();

        if turn.is_recorded()? {
            is_taken = true;
            delivery.accepted(METHOD);
            let unfinished = if is_closed { Err(errors::interrupted()) } else { Ok(()) };
            if let Some(ending) = turn.ending.take().or(is_over.then_some(unfinished)) {
                return ending.map_err(Undelivered::Rejected);
            }
        } else if is_queued {
            is_taken = true;
            delivery.queued(METHOD, events::awaits_approval(session).then(awaiting_approval).as_ref());
        } else if is_closed && is_taken {
            return Err(Undelivered::Unread);
        } else if is_over && is_taken {
            let cause = "its user took it out of Copilot's queue, unread";
            delivery.dropped(&Error::new(Reason::ProviderRejected, cause).hint("send it again"));
            return Ok(());
        } else if is_over {
            break;
        }
        waiter.wait(idle.deadline().unwrap_or(deadline(is_taken)));
    }
    let cause = "Copilot took the message, but neither its queue nor its transcript shows it";
    Err(Error::new(Reason::Interrupted, cause).hint("look for its id in the chat before you send it again").into())
}

fn awaiting_approval() -> Error {
    Error::new(Reason::AwaitingApproval, "the chat waits for its user to approve something")
        .hint("answer in its window; the message is in Copilot's queue")
}

/// What has become of a message that the chat was given at `since`.
pub(super) fn fate(host: &Host, session: &Session, id: MessageId, since: jiff::Timestamp) -> Result<Fate> {
    // A message moves from the queue to the transcript, so looking in this order cannot miss it.
    let is_queued =
        Extension::of(host, &session.id).and_then(|extension| extension.queue()).is_some_and(|queue| queue.has(id));
    let is_gone = match Holders::now(host).holder(session) {
        Holder::Nobody => true,
        Holder::Run => false,
        Holder::Window { opened_at, .. } => opened_at > since,
    };
    let mut turn = Turn::anywhere(session, id);
    Ok(match (turn.is_recorded()?, turn.ending) {
        _ if is_queued => Fate::Open,
        (_, Some(ending)) => Fate::Ended(ending),
        (true, None) if is_gone => Fate::Ended(Err(errors::interrupted())),
        (false, None) if is_gone => Fate::Unread,
        _ => Fate::Open,
    })
}
