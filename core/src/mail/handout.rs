//! Mail that is being written out to its reader. It counts as read only once the writing has succeeded.

use super::Mail;
use crate::{
    model::{Claim, Claimer, Destination, Event, MessageId, Phase, Result, Status, notice},
    os::{Bell, Process, Signal, time},
    store::{Store, Stored, Topic},
};

/// A claim on messages, which keeps them from other readers. [`Handout::shown`] marks them as read, and dropping the
/// handout releases them unread.
#[must_use]
pub struct Handout {
    store: Store,
    claim: Claim,
    /// The delivery method that the receipts of these messages will name.
    method: &'static str,
    messages: Vec<MessageId>,
    /// The failure notice to delete once the sender has been shown the failure directly.
    notice: Option<MessageId>,
    /// The bell of the wait that has ended, and the waiter's queue. The bell keeps the waiter's mail reserved until the
    /// handout is dropped, and the queue is woken then.
    waited: Option<(Bell, Destination)>,
}

impl Handout {
    pub(super) fn new(mail: &Mail, method: &'static str) -> Self {
        let id = std::process::id();
        let reader = Process::with_id(id).unwrap_or(Process { id, started: 0 });
        let claim = Claim { by: Claimer::Reader(reader), at: time::now() };
        Self { store: mail.store.clone(), claim, method, messages: vec![], notice: None, waited: None }
    }

    /// An empty handout for the sender of `stored`, who has waited at `bell` and is about to be shown the outcome.
    pub(super) fn of_outcome(mail: &Mail, stored: &Stored, bell: Option<Bell>) -> Self {
        let mut handout = Self::new(mail, "ask");
        let from = &stored.envelope.from;
        let is_told = bell.is_some() && from.is_mailbox() && stored.life.status.leaves_no_answer();
        handout.notice = is_told.then(|| notice::id_for(stored.id(), stored.life.retry));
        handout.waited = bell.zip(from.key.clone().map(Destination::Chat));
        handout
    }

    /// Leaves the failure notice in the inbox, because the sender is about to be shown something other than the
    /// failure.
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

    /// Marks all the messages as read. Call it once they have been written out.
    pub fn shown(self) -> Result<()> {
        self.shown_until(None)
    }

    /// Marks the messages before `failed` as read. That one could not be written out, so it and the rest are released.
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
            match notice {
                Some(notice) if notice.life.phase == Phase::Unread && notice.life.claim.is_none() => tx.delete(&notice),
                _ => Ok(()),
            }
        })
    }
}

impl Drop for Handout {
    fn drop(&mut self) {
        // An error can be ignored, because the claims lapse when this process ends.
        self.finish(&self.messages, &Event::Released(self.claim.clone()), None).ok();
        if let Some((bell, queue)) = self.waited.take() {
            drop(bell);
            self.store.root.ring(&Topic::Queue(queue), Signal::Wake);
        }
    }
}
