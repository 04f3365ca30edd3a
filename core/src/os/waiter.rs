//! The pause in a loop that follows what another program does.

use std::{
    sync::mpsc,
    thread,
    time::{Duration, Instant},
};

use super::{Signs, Watch, time};

/// The least time between two looks grows with the wait, from the first of these to the second. That bounds the cost of
/// a program that writes all the time.
const SHORTEST_GAP: Duration = Duration::from_millis(20);
const LONGEST_GAP: Duration = Duration::from_millis(250);
/// One more look comes this long after the last sign, for what a program changes in memory just after it has written.
const SETTLING: Duration = Duration::from_secs(1);
/// How long a wait lasts with no sign at all, in case one was lost.
const LONGEST_QUIET: Duration = Duration::from_mins(5);

/// Waits for one sign after another.
pub struct Waiter<'a> {
    /// Called again whenever the signs have ceased, since the files and processes that matter may have changed.
    signs: Box<dyn Fn() -> Signs + 'a>,
    watch: Option<Watch>,
    sender: mpsc::SyncSender<()>,
    seen: mpsc::Receiver<()>,
    began: Instant,
    has_settled: bool,
}

impl<'a> Waiter<'a> {
    pub(crate) fn new(signs: impl Fn() -> Signs + 'a) -> Self {
        let (sender, seen) = mpsc::sync_channel(1);
        Self { signs: Box::new(signs), watch: None, sender, seen, began: Instant::now(), has_settled: false }
    }

    /// Returns once something may have changed since it last returned, or shortly after `deadline`.
    pub fn wait(&mut self, deadline: Instant) {
        thread::sleep((self.began.elapsed() / 2).clamp(SHORTEST_GAP, LONGEST_GAP));
        let Some(watch) = &self.watch else { return self.watch_afresh() };
        // What the system will not watch is looked at after every gap.
        let patience = match (watch.is_complete, self.has_settled) {
            (false, _) => return,
            (true, false) => SETTLING,
            (true, true) => LONGEST_QUIET,
        };
        let is_quiet = self.seen.recv_timeout(patience.min(time::left(deadline))).is_err();
        if is_quiet && !self.has_settled {
            self.watch_afresh();
        }
        self.has_settled = is_quiet;
    }

    fn watch_afresh(&mut self) {
        let sender = self.sender.clone();
        self.watch = Some(Watch::new(&self.signs, move || _ = sender.try_send(())));
    }
}
