//! Telling the messages that cannot go yet why they wait.

use std::time::Duration;

use jiff::Timestamp;

use super::{Due, Store};
use crate::model::{Destination, Event, Phase, Result, Status};

/// How far a due time may be off before it is written again.
const LEEWAY: Duration = Duration::from_secs(5);

/// Remembers how far down the queue a cause has been told, so that a long queue is not read again for each new message.
#[derive(Default)]
pub(crate) struct Backlog {
    told: Option<(Status, i64)>,
}

impl Backlog {
    /// Gives `why` to each message that waits after the position `after`, and notes when the queue is next looked at.
    pub(crate) fn hold(
        &mut self,
        store: &Store,
        queue: &Destination,
        after: i64,
        why: &Status,
        until: Timestamp,
    ) -> Result<()> {
        let mut told_to = self.told.take().filter(|(told, _)| told.is_like(why)).map_or(after, |(_, to)| to.max(after));
        let db = store.read()?;
        let mut untold = vec![];
        for stored in db.queue(queue, Phase::Waiting, told_to) {
            let stored = stored?;
            told_to = stored.position;
            untold.extend((!stored.life.status.is_like(why)).then_some(stored.number));
        }
        let is_noted = |due: Due| {
            due.why.is_some_and(|noted| noted.is_like(why)) && due.at.duration_since(until).unsigned_abs() < LEEWAY
        };
        if !untold.is_empty() || !db.due(queue)?.is_none_or(is_noted) {
            store.write(|tx| {
                for number in untold {
                    tx.numbered(number)?
                        .iter_mut()
                        .try_for_each(|stored| tx.apply(stored, Event::Tried(why.clone())))?;
                }
                tx.set_due(queue, Some(&Due::new(until, Some(why.clone()))))
            })?;
        }
        self.told = Some((why.clone(), told_to));
        Ok(())
    }
}
