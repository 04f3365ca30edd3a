//! When to try a message again that could not go.

use std::time::{Duration, Instant};

use crate::{
    model::{Limits, MessageId, Status},
    os::{Signs, Watch},
};

/// A chat that keeps changing is tried no more often than this. One that cannot be watched is tried this often.
pub(super) const RECHECK: Duration = Duration::from_secs(5);

/// Why the first waiting message could not go, and for how long it is left alone. The pause doubles while the cause stays
/// the same.
pub(super) struct Pause {
    pub id: MessageId,
    pub status: Status,
    failures: u32,
    since: Instant,
    length: Duration,
    watch: Option<Watch>,
    /// The chat has changed during this pause.
    had_sign: bool,
}

impl Pause {
    /// `earlier` is the same message's last pause.
    pub(super) fn new(id: MessageId, status: Status, earlier: Option<Self>, limits: &Limits) -> Self {
        let earlier = earlier.filter(|earlier| !status.awaits_chat() || earlier.status.is_like(&status));
        let failures = earlier.as_ref().map_or(1, |it| it.failures.saturating_add(1));
        // A chat that was changing just now may have gone on before we could watch it, so it gets one more look soon.
        let is_unsettled = status.awaits_chat() && earlier.is_none_or(|it| it.had_sign);
        let length = limits.retry_after(failures).min(if is_unsettled { RECHECK } else { Duration::MAX });
        Self { id, status, failures, since: Instant::now(), length, watch: None, had_sign: false }
    }

    /// If it is the chat that the message waits for, has `on_sign` called at its signs while this pause lasts.
    pub(super) fn watch(&mut self, signs: impl FnOnce() -> Signs, on_sign: impl Fn() + Send + Sync + 'static) {
        self.watch = self.status.awaits_chat().then(|| Watch::new(signs, on_sign));
        if self.watch.as_ref().is_some_and(|watch| !watch.is_complete) {
            self.chat_changed();
        }
    }

    pub(super) fn left(&self) -> Duration {
        self.length.saturating_sub(self.since.elapsed())
    }

    pub(super) fn chat_changed(&mut self) {
        if self.status.awaits_chat() {
            self.length = self.length.min(RECHECK);
            // The next attempt is now fixed, so further signs would only wake us for nothing.
            self.watch = None;
            self.had_sign = true;
        }
    }

    /// New mail shortens the pause. That early attempt is not counted as a failure, or a burst of sends would push the
    /// pause to its longest.
    pub(super) fn mail_came(&mut self, limits: &Limits) {
        if self.length > limits.retry_after(1) {
            self.length = limits.retry_after(1);
            self.failures = self.failures.saturating_sub(1);
        }
    }
}
