//! Recording why a queue's messages cannot be delivered yet.

use std::time::Duration;

use jiff::Timestamp;

use super::{Due, Store};
use crate::model::{Destination, Event, Phase, Result, Status};

/// How far a due time may be off before it is written again.
const LEEWAY: Duration = Duration::from_secs(5);

/// Remembers which messages already have the current cause, so that a long queue is not read again for each new
/// message.
#[derive(Default)]
pub(crate) struct Backlog {
    /// The cause, and the position in the queue up to which the messages have it.
    recorded: Option<(Status, i64)>,
}

impl Backlog {
    /// Sets `why` as the status of each message that waits after the position `after`, and makes the queue due at
    /// `until`.
    pub(crate) fn hold(
        &mut self,
        store: &Store,
        queue: &Destination,
        after: i64,
        why: &Status,
        until: Timestamp,
    ) -> Result<()> {
        let same_cause = self.recorded.take().filter(|(cause, _)| cause.is_like(why));
        let mut last_position = same_cause.map_or(after, |(_, position)| position.max(after));
        let db = store.read()?;
        let mut outdated = vec![];
        for stored in db.queue(queue, Phase::Waiting, last_position) {
            let stored = stored?;
            last_position = stored.position;
            if !stored.life.status.is_like(why) {
                outdated.push(stored.number);
            }
        }
        let is_noted = |due: Due| {
            due.why.is_some_and(|noted| noted.is_like(why)) && due.at.duration_since(until).unsigned_abs() < LEEWAY
        };
        if !outdated.is_empty() || !db.due(queue)?.is_none_or(is_noted) {
            store.write(|tx| {
                for number in outdated {
                    if let Some(mut stored) = tx.numbered(number)? {
                        tx.apply(&mut stored, Event::Tried(why.clone()))?;
                    }
                }
                tx.set_due(queue, Some(&Due::new(until, Some(why.clone()))))
            })?;
        }
        self.recorded = Some((why.clone(), last_position));
        Ok(())
    }
}
