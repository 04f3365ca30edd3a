//! Telling a chat that has stopped from one that is idle for a moment, between two steps of its work.

use std::time::{Duration, Instant};

use axiowl_core::time;

/// Runs out once a chat has been idle for `length` without a break.
pub(crate) struct IdleTimer {
    length: Duration,
    deadline: Option<Instant>,
}

impl IdleTimer {
    pub(crate) fn new(length: Duration) -> Self {
        Self { length, deadline: None }
    }

    pub(crate) fn note(&mut self, is_idle: bool) {
        self.deadline = is_idle.then(|| self.deadline.unwrap_or_else(|| time::deadline(self.length)));
    }

    /// When it runs out. `None` while the chat is not idle.
    pub(crate) fn deadline(&self) -> Option<Instant> {
        self.deadline
    }

    pub(crate) fn has_run_out(&self) -> bool {
        self.deadline.is_some_and(|deadline| Instant::now() >= deadline)
    }
}
