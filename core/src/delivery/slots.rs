//! Enforcing `limits.programs`. Whoever must start a program draws a numbered ticket, and the holders of the lowest
//! tickets may run. A ticket is a listening socket, so it stops counting if its holder is killed.

use std::sync::{
    Arc, Mutex, PoisonError,
    atomic::{AtomicBool, Ordering},
};

use crate::{
    model::{Error, Reason, Result},
    os::{Signal, Signs, Subscription, Watch},
    store::{Root, Topic},
};

/// One attempt's place in the line for starting a program.
pub(crate) struct Slot {
    root: Root,
    /// Called when the line has moved.
    on_change: Arc<dyn Fn() + Send + Sync>,
    ticket: Mutex<Option<(u64, Subscription)>>,
    is_waiting: Arc<AtomicBool>,
    /// Watches the holders ahead, since one that is killed notifies nobody.
    watch: Mutex<Option<Watch>>,
}

impl Slot {
    pub(super) fn new(root: &Root, on_change: impl Fn() + Send + Sync + 'static) -> Self {
        Self {
            root: root.clone(),
            on_change: Arc::new(on_change),
            ticket: Mutex::default(),
            is_waiting: Arc::default(),
            watch: Mutex::default(),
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
        // This is set before counting, so that a notification which comes meanwhile is not ignored.
        let has_waited = self.is_waiting.swap(true, Ordering::SeqCst);
        let ahead = tickets.range(..*number).rev().map(|(_, holder)| holder);
        let is_crowded = ahead.clone().count() >= most;
        let live: Vec<_> =
            ahead.filter(|holder| is_crowded && holder.ring(Signal::Probe)).take(most.saturating_add(1)).collect();
        let mut watch = self.watch.lock().unwrap_or_else(PoisonError::into_inner);
        if live.len() >= most {
            // The first in line watches all who run, and each other one only the holder just ahead.
            let watched = live.iter().take(if live.len() == most { most } else { 1 }).filter_map(|it| it.process);
            let on_change = Arc::clone(&self.on_change);
            *watch = Some(Watch::new(|| Signs::default().with_processes(watched), move || on_change()));
            let cause = format!("{most} programs already run on {}", self.root.name);
            return Err(
                Error::new(Reason::TargetBusy, cause).hint("it goes in its turn; the limit is `limits.programs`")
            );
        }
        *watch = None;
        self.is_waiting.store(false, Ordering::SeqCst);
        if has_waited {
            // The next holder is now the first in line.
            tickets.range(*number..).skip(1).any(|(_, next)| next.ring(Signal::Wake));
        }
        Ok(())
    }

    /// Whether the end of any holder ahead will be noticed.
    pub(super) fn is_watching(&self) -> bool {
        self.watch.lock().unwrap_or_else(PoisonError::into_inner).as_ref().is_some_and(|watch| watch.is_complete)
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

    /// Gives up the ticket, and notifies the holders who may now run, and the first who may not.
    pub(super) fn release(&self) {
        if self.ticket.lock().unwrap_or_else(PoisonError::into_inner).take().is_some() {
            let tickets = self.root.tickets();
            let woken = tickets.values().filter(|next| next.ring(Signal::Wake));
            woken.take(self.root.limits().programs.saturating_add(1)).for_each(drop);
        }
    }
}

impl Drop for Slot {
    fn drop(&mut self) {
        self.release();
    }
}
