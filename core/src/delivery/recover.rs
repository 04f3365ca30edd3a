//! Recovering a claim or a turn that was left open by a process that has ended. Nothing is sent again on a guess.

use std::{
    ops::ControlFlow,
    thread,
    time::{Duration, Instant},
};

use super::{Tracker, presence_of, recipient, requeued, results::Ending, signs_of, turn_failed};
use crate::{
    directory::AgentRow,
    mail::Mail,
    model::{Claim, Claimer, Error, Event, Phase, Presence, Reason, Result, State, Status, Turn, envelope},
    os::{Waiter, time},
    provider::{Fate, Provider, Said, Undelivered},
    store::Stored,
};

/// While a claim is being settled, the record is read at least this often, since a vendor may confirm by time alone.
const CONFIRM_EVERY: Duration = Duration::from_secs(1);
/// Each look at a turn may read its whole record, so the looks at a long turn are kept further apart, up to this.
const LONGEST_GAP: Duration = Duration::from_secs(30);

/// Settles a claim whose owner has gone, by whether the provider's record shows the message.
pub(crate) fn confirm_claim(mail: &Mail, stored: &Stored) -> Result<()> {
    let claim = stored.life.claim.clone();
    let acceptance = mail.root.limits().acceptance;
    let (method, patience, cause) = match &claim {
        // A hook has only just printed it, and the vendor needs a moment to write it down.
        Some(Claim { by: Claimer::Hook { method }, at }) => (
            method.as_str(),
            time::until(time::after(*at, acceptance)),
            "a hook gave it to the chat, and the chat's record does not show it",
        ),
        Some(Claim { by: Claimer::Reader(_), .. }) => {
            ("confirmed", Duration::ZERO, "the chat was reading it when that call ended")
        }
        Some(_) => ("confirmed", Duration::ZERO, "its worker ended while the provider was being given it"),
        None => (
            "confirmed",
            Duration::ZERO,
            "this node was restored from a backup, and it may have run after that was made",
        ),
    };
    let written_by = time::deadline(patience.min(acceptance));
    let latest = time::deadline(acceptance);
    let found = recipient(mail, stored);
    let turn = found.as_ref().is_ok_and(|(_, provider)| provider.has_turns()).then_some(Turn::Running);
    let is_confirmed = found.is_ok_and(|(row, provider)| {
        let mut waiter = Waiter::new(|| signs_of(mail, &stored.envelope.to));
        loop {
            // Wait longer while a program that outlived its worker still runs. It may yet take the message, and the
            // next message must not overtake this one.
            let deadline = if mail.directory.hosted_turn(&row.key()).is_some() { latest } else { written_by };
            match provider.confirm(&mail.providers.host_of(provider, &row), &row.chat(), stored.id()) {
                Ok(true) => break true,
                _ if time::left(deadline).is_zero() => break false,
                _ => waiter.wait(deadline.min(time::deadline(CONFIRM_EVERY))),
            }
        }
    });
    let cause = Error::new(Reason::Interrupted, cause).hint("look for its id in the chat before you send it again");
    let event = match (is_confirmed, claim.clone()) {
        (true, Some(claim @ Claim { by: Claimer::Worker { .. } | Claimer::Hook { .. }, .. })) => {
            Event::Handed(claim, Status { turn, ..Status::accepted(method) })
        }
        (true, claim) => Event::Settled(claim, Status::accepted(method)),
        (false, claim) => Event::Settled(claim, Status::because(State::Unknown, &cause)),
    };
    mail.store.apply(stored.id(), event).map(drop)
}

/// Puts a message back in its queue if only a window's memory had it, and that window has closed. Says whether it did.
pub(crate) fn requeue_if_unread(mail: &Mail, stored: &Stored) -> Result<bool> {
    let Some(claim) = stored.life.claim.as_ref().filter(|_| stored.life.phase == Phase::Queued) else {
        return Ok(false);
    };
    let Ok((row, provider)) = recipient(mail, stored) else { return Ok(false) };
    let is_unread = fate(mail, stored, &row, provider, claim).is_ok_and(|fate| fate == Fate::Unread);
    if is_unread {
        mail.store.apply(stored.id(), Event::Settled(Some(claim.clone()), requeued()))?;
    }
    Ok(is_unread)
}

/// Follows a message that the provider has, until its turn ends or `limits.turn` has passed.
pub(crate) fn follow_again(mail: &Mail, stored: &Stored) -> Result<()> {
    let _span = tracing::info_span!("follow", id = %stored.id()).entered();
    let overdue = Error::new(Reason::Expired, "the chat had not acted on it by `limits.turn`")
        .hint("open the chat to see how far it got");
    let Some(claim) = &stored.life.claim else {
        return mail.store.apply(stored.id(), Event::Abandoned(overdue)).map(drop);
    };
    let hosts = matches!(claim.by, Claimer::Worker { hosts: true, .. });
    let mut waiter = Waiter::new(|| signs_of(mail, &stored.envelope.to));
    let began = Instant::now();
    let deadline = time::after(claim.at, mail.root.limits().turn);
    let method = stored.life.status.method.clone();
    let mut denied = stored.life.status.denied.clone();
    let status = loop {
        let found = recipient(mail, stored);
        let turn = found.as_ref().ok().and_then(|(row, _)| Some(row.key()).zip(mail.directory.hosted_turn(&row.key())));
        let turn = turn.filter(|(_, turn)| hosts && turn.message.is_none_or(|id| id == stored.id()));
        let fate = match &found {
            _ if turn.is_some() => Fate::Open,
            Ok((row, provider)) => match follow_by_provider(mail, stored, row, *provider, time::until(deadline)) {
                None => fate(mail, stored, row, *provider, claim).unwrap_or(Fate::Open),
                Some(status) if status.is_failure() => break status,
                Some(status) if status.is_open() || time::now() >= deadline => Fate::Open,
                Some(status) => {
                    denied = status.denied;
                    Fate::Ended(Ok(()))
                }
            },
            Err(Undelivered::Rejected(error) | Undelivered::Fault(error)) => Fate::Ended(Err(error.clone())),
            Err(_) => Fate::Open,
        };
        match (fate, found) {
            (Fate::Unread, _) if stored.life.phase == Phase::Queued => break requeued(),
            (Fate::Unread, _) => {
                let cause = Error::new(Reason::Interrupted, "the chat had it, and its record no longer shows it");
                break Status::because(State::Unknown, &cause.hint("`axiowl retry` sends it again"));
            }
            // A failed turn counts only if the sender has had no answer. With one, it has what it asked for.
            (Fate::Ended(Err(error)), _) if mail.store.read()?.answer_to(&stored.envelope)?.is_none() => {
                break turn_failed(method, error);
            }
            (Fate::Ended(_), found) => {
                let turn = found.is_ok_and(|(_, provider)| provider.has_turns()).then_some(Turn::Ended);
                break Status { turn, ..Status::accepted(&method.unwrap_or_default()) };
            }
            _ if time::now() < deadline => {
                thread::sleep((began.elapsed() / 10).min(LONGEST_GAP).min(time::until(deadline)));
                waiter.wait(time::deadline(time::until(deadline)));
            }
            _ => {
                let Some((chat, turn)) = turn else {
                    return mail.store.apply(stored.id(), Event::Abandoned(overdue)).map(drop);
                };
                mail.directory.end_turn(&chat, &turn)?;
                break turn_failed(method, Error::new(Reason::Interrupted, "its turn was ended at `limits.turn`"));
            }
        }
    };
    let row = mail.directory.local_row(&stored.envelope.to)?.unwrap_or_else(|| AgentRow::me(None));
    let status = Status { denied, ..status };
    let began_turn = hosts && !stored.envelope.manner.urgent;
    let ending = Ending::read(mail, &row, std::slice::from_ref(stored), claim.clone(), status, began_turn);
    mail.store.write(|tx| ending.commit(tx))
}

/// Lets the provider follow the message, and returns the status that results. `None` if the provider does not follow
/// messages.
fn follow_by_provider(
    mail: &Mail,
    stored: &Stored,
    row: &AgentRow,
    provider: &'static dyn Provider,
    time_left: Duration,
) -> Option<Status> {
    let tracker = Tracker::resume(mail, stored, row);
    let outcome = provider
        .follow(&mail.providers.host_of(provider, row), &tracker.delivery(stored.id(), String::new(), time_left))?;
    tracker.verdict(outcome)
}

/// What has become of a message. If the provider cannot tell, it is judged from the chat's presence and record.
fn fate(mail: &Mail, stored: &Stored, row: &AgentRow, provider: &'static dyn Provider, claim: &Claim) -> Result<Fate> {
    let host = mail.providers.host_of(provider, row);
    let id = stored.id();
    let since = claim.at;
    let (session_id, was_hosted) = match &claim.by {
        Claimer::Worker { session_id, hosts } => (session_id.as_str(), *hosts),
        _ => (row.provider_session_id.as_str(), false),
    };
    let is_by_hook = matches!(claim.by, Claimer::Hook { .. });
    let row_at_claim = AgentRow { provider_session_id: session_id.into(), ..row.clone() };
    let fate = match provider.fate(&host, &row_at_claim.chat(), id, since)? {
        // When a chat changes its id, its window keeps its queue, so the message may be under the new id.
        Fate::Unread if row.provider_session_id != session_id => provider.fate(&host, &row.chat(), id, since)?,
        fate => fate,
    };
    if fate != Fate::Unknown {
        return Ok(fate);
    }
    let is_recorded = match provider.confirm(&host, &row_at_claim.chat(), id) {
        // A program that keeps no record has finished when it has taken the message.
        Err(error) if error.reason == Reason::Unsupported => return Ok(Fate::Ended(Ok(()))),
        is_recorded => is_recorded?,
    };
    let is_working = matches!(presence_of(mail, row), Presence::Busy | Presence::Waiting);
    let mut is_in_history = false;
    let mut is_answered = false;
    let mut is_latest = true;
    mail.providers.read_back(&row_at_claim, |said| {
        match said {
            Said::Prompt { text, .. } if envelope::carries(&text, id) => is_in_history = true,
            Said::Prompt { joined: false, .. } => {
                is_answered = false;
                is_latest = false;
            }
            Said::Prompt { .. } | Said::Tool(_) => {}
            Said::Answer(_) => is_answered = true,
        }
        if is_in_history { ControlFlow::Break(()) } else { ControlFlow::Continue(()) }
    });
    Ok(match is_in_history {
        _ if is_working && (is_latest || !is_in_history) => Fate::Open,
        _ if !is_recorded => Fate::Unread,
        // A hook has added it to a prompt of the user's.
        false if is_by_hook => Fate::Ended(Ok(())),
        // It is in a queue of the provider's.
        false if !was_hosted => Fate::Open,
        _ if (is_answered || is_by_hook) && !was_hosted => Fate::Ended(Ok(())),
        _ => {
            let cause =
                Error::new(Reason::Interrupted, "its worker or its machine stopped in mid-turn, and no reply came");
            Fate::Ended(Err(cause.hint("`axiowl agent show` says how far it got, and `axiowl retry` gives it again")))
        }
    })
}
