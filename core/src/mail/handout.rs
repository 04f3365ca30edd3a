//! What is being written out to its reader. It counts as seen only once that has worked.

use super::Mail;
use crate::{
    model::{Claim, Claimer, Destination, Event, MessageId, Phase, Result, Status, notice},
    os::{Bell, Process, Signal, time},
    store::{Store, Stored, Topic},
};

/// Until `shown`, no other reader gets its messages. Dropping it gives them back.
#[must_use]
pub struct Handout {
    store: Store,
    claim: Claim,
    /// How a chat that reads these has got them.
    method: &'static str,
    messages: Vec<MessageId>,
    /// The notice that showing an outcome makes needless.
    notice: Option<MessageId>,
    /// While it listens, what is reserved for the wait stays so. The queue is rung once it is gone.
    waited: Option<(Bell, Destination)>,
}

impl Handout {
    pub(super) fn new(mail: &Mail, method: &'static str) -> Self {
        let id = std::process::id();
        let reader = Process::with_id(id).unwrap_or(Process { id, started: 0 });
        let claim = Claim { by: Claimer::Reader(reader), at: time::now() };
        Self { store: mail.store.clone(), claim, method, messages: vec![], notice: None, waited: None }
    }

    /// For the sender of `stored`, who has waited at `bell` and is about to be shown how it stands.
    pub(super) fn of_outcome(mail: &Mail, stored: &Stored, bell: Option<Bell>) -> Self {
        let (mut handout, from) = (Self::new(mail, "ask"), &stored.envelope.from);
        let is_told = bell.is_some() && from.is_mailbox() && stored.life.status.leaves_no_answer();
        handout.notice = is_told.then(|| notice::id_for(stored.id(), stored.life.retry));
        handout.waited = bell.zip(from.key.clone().map(Destination::Chat));
        handout
    }

    /// For a wait that ends in something other than the failure.
    pub(super) fn keep_notice(&mut self) {
        self.notice = None;
    }

    /// Claims those of `wanted` that are still free, and returns their ids.
    pub(super) fn take(&mut self, mail: &Mail, wanted: &[MessageId]) -> Result<&[MessageId]> {
        if !wanted.is_empty() {
            self.messages = self.store.write(|tx| {
                let mut taken = vec![];
                for id in wanted {
                    let mut stored = tx.known(*id)?;
                    taken.extend(mail.claim(tx, &mut stored, &self.claim)?.then_some(*id));
                }
                Ok(taken)
            })?;
        }
        Ok(&self.messages)
    }

    /// Says that all of it has been written out.
    pub fn shown(self) -> Result<()> {
        self.shown_until(None)
    }

    /// Says that it has been written out, up to the message that could not be.
    pub(super) fn shown_until(mut self, failed: Option<MessageId>) -> Result<()> {
        let count = self.messages.iter().position(|id| Some(*id) == failed).unwrap_or(self.messages.len());
        let read = Event::Settled(Some(self.claim.clone()), Status::accepted(self.method));
        let notice = self.notice.take();
        self.finish(self.messages.get(..count).unwrap_or_default(), &read, notice)?;
        self.messages.drain(..count);
        Ok(())
    }

    fn finish(&self, messages: &[MessageId], event: &Event, notice: Option<MessageId>) -> Result<()> {
        if messages.is_empty() && notice.is_none() {
            return Ok(());
        }
        self.store.write(|tx| {
            for id in messages {
                let mut stored = tx.known(*id)?;
                tx.apply(&mut stored, event.clone())?;
                tx.ring(Topic::Queue(stored.envelope.queue));
            }
            let notice = notice.map(|id| tx.message(id)).transpose()?.flatten();
            notice
                .filter(|it| it.life.phase == Phase::Unread && it.life.claim.is_none())
                .map_or(Ok(()), |it| tx.delete(&it))
        })
    }
}

impl Drop for Handout {
    fn drop(&mut self) {
        // If this fails, the claims end with this process.
        self.finish(&self.messages, &Event::Released(self.claim.clone()), None).ok();
        if let Some((bell, queue)) = self.waited.take() {
            drop(bell);
            self.store.root.ring(&Topic::Queue(queue), Signal::Wake);
        }
    }
}
