//! Enforcing `limits.programs`. Whoever must start a program draws a numbered ticket, and the holders of the lowest
//! tickets may run. A ticket is a listening socket, so it stops counting if its holder is killed.

use std::sync::{
    Arc, Mutex, PoisonError,
    atomic::{AtomicBool, Ordering},
};

use crate::{
    model::{Error, Reason, Result},
    os::{Signal, Subscription},
    store::{Root, Topic},
};

/// One attempt's place in the line for starting a program.
pub(crate) struct Slot {
    root: Root,
    /// Called when the line has moved.
    on_change: Arc<dyn Fn() + Send + Sync>,
    ticket: Mutex<Option<(u64, Subscription)>>,
    is_waiting: Arc<AtomicBool>,
}

impl Slot {
    pub(super) fn new(root: &Root, on_change: impl Fn() + Send + Sync + 'static) -> Self {
        Self {
            root: root.clone(),
            on_change: Arc::new(on_change),
            ticket: Mutex::default(),
            is_waiting: Arc::default(),
        }
    }

    /// Joins the line, and fails for as long as the program may not start.
    pub(super) fn take(&self) -> Result<()> {
        let mut ticket = self.ticket.lock().unwrap_or_else(PoisonError::into_inner);
        let (number, _) = match &mut *ticket {
            Some(drawn) => drawn,
            none => none.insert(self.draw()?),
        };
        let most = self.root.limits().programs;
        let tickets = self.root.tickets();
        let ahead = tickets.range(..*number).map(|(_, holder)| holder);
        // This is set before counting, so that a notification which comes meanwhile is not ignored.
        self.is_waiting.store(true, Ordering::SeqCst);
        if ahead.clone().count() >= most && ahead.filter(|holder| holder.ring(Signal::Probe)).take(most).count() == most
        {
            let cause = format!("{most} programs already run on {}", self.root.name);
            return Err(
                Error::new(Reason::TargetBusy, cause).hint("it goes in its turn; the limit is `limits.programs`")
            );
        }
        self.is_waiting.store(false, Ordering::SeqCst);
        Ok(())
    }

    fn draw(&self) -> Result<(u64, Subscription)> {
        let _lock = self.root.lock("tickets")?;
        let number = self.root.tickets().keys().next_back().map_or(0, |last| last.saturating_add(1));
        let on_change = Arc::clone(&self.on_change);
        let is_waiting = Arc::clone(&self.is_waiting);
        let on_signal = move |_| {
            if is_waiting.load(Ordering::SeqCst) {
                on_change();
            }
        };
        Ok((number, self.root.listen(&Topic::Ticket(number))?.subscribe(on_signal)))
    }

    /// Whether the last `take` failed.
    pub(super) fn is_waiting(&self) -> bool {
        self.is_waiting.load(Ordering::SeqCst)
    }

    /// Gives up the ticket, and notifies the holders who may now run.
    pub(super) fn release(&self) {
        if self.ticket.lock().unwrap_or_else(PoisonError::into_inner).take().is_some() {
            self.root.tickets().values().take(self.root.limits().programs).for_each(|next| _ = next.ring(Signal::Wake));
        }
    }
}

impl Drop for Slot {
    fn drop(&mut self) {
        self.release();
    }
}
