//! One attempt to hand one message to a provider.

use std::time::Instant;

use serde_json::json;

use super::{Delivery, Undelivered};
use crate::{
    Error, Node, Reason, Result, State, Status,
    evidence::Log,
    provider::{Chat, Provider},
    registry::AgentRow,
    spool::Stored,
};

impl AgentRow {
    pub(crate) fn chat(&self) -> Chat {
        Chat {
            session_id: self.provider_session_id.clone(),
            name: self.display_name.clone(),
            cwd: self.cwd.clone(),
            model: self.model.clone(),
            access: self.turn_access(),
            unstarted: self.unstarted,
        }
    }
}

impl Node {
    /// The row and provider that a stored message is bound to.
    pub(super) fn recipient(&self, stored: &Stored) -> Result<(AgentRow, &'static dyn Provider), Undelivered> {
        let to = &stored.envelope.to;
        // The chat may have changed its id since, and its old one must not be resumed.
        if let Some(provider) = to.provider.as_ref().and_then(|id| self.provider(id).ok()).filter(|it| it.can("follow"))
        {
            self.discover(Some(provider))
                .into_iter()
                .find_map(|found| found.error)
                .map_or(Ok(()), |error| Err(Undelivered::Retry(error)))?;
        }
        let rows = self.agent_rows_of(to).map_err(Undelivered::Retry)?;
        let Some(row) = rows.into_iter().find(|row| row.is_local() && Some(row.key()) == to.key) else {
            // Its row may be the one that someone is just now mistyping.
            return Err(match self.registry_problems().map_err(Undelivered::Retry)?.into_iter().next() {
                Some(problem) => Undelivered::Retry(Error::invalid(problem).hint("correct that line")),
                None => Undelivered::Rejected(self.removed(to)),
            });
        };
        if !row.enabled {
            let disabled = crate::resolve::Resolved { party: to.clone(), row: row.clone() };
            self.check_sendable(&disabled).map_err(Undelivered::Retry)?;
        }
        let provider = self.provider(&row.provider)?;
        Ok((row, provider))
    }

    /// Runs one attempt to its end. `on_handed` is told when the provider has the message, and whether we host its turn.
    /// Returns the message's status if it still waits.
    pub(super) fn attempt(&self, stored: &Stored, on_handed: &dyn Fn(bool)) -> Result<Option<Status>> {
        let started = Instant::now();
        let recipient = self.recipient(stored);
        let row = recipient.as_ref().map_or_else(|_| AgentRow::me(None), |(row, _)| row.clone());
        let delivery = Delivery::new(self, stored, &row, on_handed);
        let outcome = recipient.and_then(|(_, provider)| {
            let host = self.host(provider);
            match (stored.retry > 0).then(|| provider.confirm(&host, &delivery.chat, stored.id())) {
                Some(Ok(true)) => delivery.claim().map(|()| delivery.accepted("confirmed")),
                Some(Err(error)) if error.reason != Reason::Unsupported => Err(Undelivered::Retry(error)),
                _ => delivery.unless_stopped(provider.deliver(&host, &delivery)),
            }
        });
        let saw_its_end = outcome.is_ok() && Instant::now() < delivery.finish_by;
        let Some(mut status) = delivery.verdict(outcome) else { return Ok(None) };
        if delivery.is_claimed() {
            self.note_turn_end(&row.key());
            delivery.presence_changed();
        }
        if saw_its_end && status.state == State::AcceptedByProvider && stored.envelope.is_awaited() {
            let is_unanswered =
                self.known(stored.id()).and_then(|it| self.first_reply(&it)).is_ok_and(|it| it.is_none());
            status.captured = is_unanswered.then(|| self.capture(&row, stored.id(), delivery.is_hosted())).flatten();
        }
        let Some(mut file) = self.locked(stored.id())? else { return Ok(None) };
        if !delivery.is_claimed() && !file.stored.is_waiting() {
            return Ok(None);
        }
        if delivery.is_claimed() || status != file.stored.status {
            let millis = started.elapsed().as_millis() as u64;
            let fields = json!({"id": stored.id(), "provider": row.provider, "state": status.state, "reason": status.reason, "ms": millis});
            self.log(Log::Delivery, "attempt", fields);
        }
        self.settle(&mut file, status)?;
        if file.stored.is_waiting() {
            return Ok(Some(file.stored.status));
        }
        self.dequeue(&file.stored).map(|()| None)
    }
}
