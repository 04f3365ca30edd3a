//! One attempt to hand a provider a message, or a batch of notices, together with the notes and progress reports that
//! waited for the chat's next turn.

use std::{
    thread,
    time::{Duration, Instant},
};

use super::{Slot, Tracker, prompt::visible_body, results::Ending};
use crate::{
    directory::{AgentRow, Resolved},
    mail::Mail,
    model::{Error, Event, Phase, Reason, Result, State, Status, Turn},
    os::time,
    provider::{Provider, Undelivered},
    store::Stored,
};

const LOOK_FOR_SPACE_EVERY: Duration = Duration::from_secs(1);

/// The row and provider that a stored message is bound to.
pub(crate) fn recipient(mail: &Mail, stored: &Stored) -> Result<(AgentRow, &'static dyn Provider), Undelivered> {
    let directory = &mail.directory;
    let to = &stored.envelope.to;
    let mut row = directory.local_row(to).map_err(Undelivered::Retry)?;
    // The chat may have changed its id since, and its old one must not be resumed.
    if let Some(known) = &row
        && let Ok(provider) = mail.providers.get(&known.provider)
        && provider.has_moved(&mail.providers.host_of(provider, known), &known.chat()).map_err(Undelivered::Retry)?
    {
        let failure = directory.discover(Some(provider.about())).into_iter().find_map(|found| found.error);
        row = failure.map_or_else(|| directory.local_row(to), Err).map_err(Undelivered::Retry)?;
    }
    let Some(row) = row else {
        // If the registry has a bad line, that may be this agent's row. Retry then, so that a typo is not taken for a
        // removed agent.
        return Err(match directory.registry_problems().map_err(Undelivered::Retry)?.into_iter().next() {
            Some(problem) => Undelivered::Retry(Error::invalid(problem).hint("correct that line")),
            None => Undelivered::Rejected(directory.removed(to)),
        });
    };
    if !row.enabled {
        directory.check_sendable(&Resolved { party: to.clone(), row: row.clone() }).map_err(Undelivered::Retry)?;
    }
    mail.check_confined(&row.key())?;
    let provider = mail.providers.get(&row.provider)?;
    Ok((row, provider))
}

/// Runs one attempt to its end. `on_handed` is called once the provider has the message, with whether we host its turn.
/// Returns the message's status if it is still waiting in the queue.
pub(crate) fn attempt(mail: &Mail, batch: &[Stored], slot: &Slot, on_handed: &dyn Fn(bool)) -> Result<Option<Status>> {
    let Some(first) = batch.first() else { return Ok(None) };
    let id = first.id();
    let started = Instant::now();
    let _span = tracing::info_span!("attempt", %id, queue = %first.envelope.queue).entered();
    let recipient = recipient(mail, first);
    let row = recipient.as_ref().map_or_else(|_| AgentRow::me(None), |(row, _)| row.clone());
    let mut texts = vec![];
    for stored in batch {
        let Some(body) = mail.store.body_to_pass_on(stored)? else { return Ok(None) };
        match mail.unpack(stored) {
            Ok(true) => {}
            Ok(false) => return mail.store.write(|tx| tx.set_aside(stored.id())).map(|()| None),
            Err(error) => {
                return mail.store.apply(id, Event::Tried(Status::waiting(&error))).map(|it| Some(it.life.status));
            }
        }
        texts.push(visible_body(mail, &mail.store.read()?, stored, &body, &row)?);
    }
    let tracker = Tracker::new(mail, batch, &row, on_handed);
    let delivery = tracker.delivery(id, texts.join("\n\n"), mail.root.limits().turn);
    let claim = &tracker.claim;
    // A program that is started after the claim only finishes this attempt, so it needs no slot and must not fail for
    // lack of one.
    let admit = || if claim.get().is_some() { Ok(()) } else { slot.take() };
    let outcome = recipient.and_then(|(_, provider)| {
        let mut host = mail.providers.host_of(provider, &row);
        // After a retry or a restore the chat may have the message already, and must not get it twice.
        let found = first.life.may_have_gone.then(|| provider.confirm(&host, &delivery.chat, id));
        host.admission = Some(&admit);
        match found {
            Some(Ok(true)) => delivery.claim().map(|()| delivery.accepted("confirmed")),
            Some(Err(error)) if error.reason != Reason::Unsupported => Err(Undelivered::Retry(error)),
            _ => provider.deliver(&host, &delivery),
        }
    });
    tracing::debug!(?outcome, "the provider has returned");
    let saw_its_end = outcome.is_ok() && Instant::now() < delivery.finish_by;
    let Some(mut status) = tracker.verdict(outcome) else { return Ok(None) };
    if saw_its_end && status.state == State::AcceptedByProvider {
        status.turn = status.turn.map(|_| Turn::Ended);
    }
    if claim.get().is_some() || !status.is_like(&first.life.status) {
        let ms = started.elapsed().as_millis() as u64;
        let reason = status.reason.map(tracing::field::display);
        tracing::info!(target: "delivery", event = "attempt", %id, provider = row.provider, state = %status.state, reason, ms);
    }
    record_when_there_is_space(mail, &row, &tracker, &status)?;
    Ok(mail.store.message(id)?.filter(|it| it.life.phase == Phase::Waiting).map(|it| it.life.status))
}

/// Only this process knows how a claimed attempt has ended. If it gave up on a full disk, the message would be
/// `unknown`, even if its provider has asked to get it again.
fn record_when_there_is_space(mail: &Mail, row: &AgentRow, tracker: &Tracker, status: &Status) -> Result<()> {
    let deadline = time::deadline(mail.root.limits().turn);
    loop {
        let may_wait = tracker.claim.get().is_some() && Instant::now() < deadline;
        match record_outcome(mail, row, tracker, status.clone()) {
            Err(error) if error.is_disk_full && may_wait => thread::sleep(LOOK_FOR_SPACE_EVERY),
            recorded => return recorded,
        }
    }
}

/// Stores the status with which an attempt has ended, for every message that was in it.
fn record_outcome(mail: &Mail, row: &AgentRow, tracker: &Tracker, status: Status) -> Result<()> {
    let messages = tracker.messages();
    match tracker.claim.get() {
        None => mail.store.write(|tx| tracker.apply(tx, &Event::Tried(status))).map(drop)?,
        // The turn goes on, but the provider has stopped watching it. The worker will follow it again.
        Some(claim) if status.has_running_turn() && !status.is_open() => {
            mail.store.write(|tx| tracker.apply(tx, &Event::Handed(claim.clone(), status))).map(drop)?;
        }
        Some(claim) => {
            let ending = Ending::read(mail, row, &messages, claim.clone(), status, tracker.is_hosting.get());
            mail.store.write(|tx| mail.note_turn_end(tx, &row.key()).and_then(|()| ending.commit(tx)))?;
            tracker.turn_has_ended();
        }
    }
    Ok(())
}
