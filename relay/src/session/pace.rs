//! Congestion control for file chunks. Mail waits behind the chunks that are in flight, so there are only as many as
//! keep the line busy.

use std::{
    collections::VecDeque,
    time::{Duration, Instant},
};

use crate::wire::MOST_CHUNKS;

const FEWEST_CHUNKS: usize = 2;
/// The window shrinks when a chunk takes this much longer than the quickest one did, and grows otherwise.
const TOLERATED_DELAY: Duration = Duration::from_millis(40);

pub(super) struct Pace {
    sent_at: VecDeque<Instant>,
    window: usize,
    quickest: Duration,
}

impl Pace {
    pub(super) fn new() -> Self {
        Self { sent_at: VecDeque::new(), window: FEWEST_CHUNKS, quickest: Duration::MAX }
    }

    pub(super) fn has_room(&self) -> bool {
        self.sent_at.len() < self.window
    }

    pub(super) fn sent(&mut self) {
        self.sent_at.push_back(Instant::now());
    }

    pub(super) fn answered(&mut self) {
        let Some(took) = self.sent_at.pop_front().map(|at| at.elapsed()) else { return };
        self.quickest = self.quickest.min(took);
        let step = if took - self.quickest > TOLERATED_DELAY { -1 } else { 1 };
        self.window = self.window.saturating_add_signed(step).clamp(FEWEST_CHUNKS, MOST_CHUNKS);
    }
}
