//! Clock arithmetic that saturates, since durations come from users and peers.

use std::time::{Duration, Instant};

use jiff::Timestamp;

pub const DAY: Duration = Duration::from_secs(24 * 60 * 60);

/// Longer than anyone waits, and short enough to add to any clock.
const FOREVER: Duration = Duration::from_secs(100 * 365 * DAY.as_secs());

/// The current time, truncated to the millisecond, which is the precision that the store keeps.
pub fn now() -> Timestamp {
    Timestamp::from_millisecond(Timestamp::now().as_millisecond()).unwrap_or_default()
}

pub fn after(start: Timestamp, duration: Duration) -> Timestamp {
    start.checked_add(duration.min(FOREVER)).unwrap_or(Timestamp::MAX)
}

pub(crate) fn ago(duration: Duration) -> Timestamp {
    now().checked_sub(duration).unwrap_or(Timestamp::UNIX_EPOCH)
}

pub fn until(end: Timestamp) -> Duration {
    end.duration_since(Timestamp::now()).try_into().unwrap_or_default()
}

pub fn since(start: Timestamp) -> Duration {
    Timestamp::now().duration_since(start).try_into().unwrap_or_default()
}

pub fn deadline(duration: Duration) -> Instant {
    Instant::now() + duration.min(FOREVER)
}

pub fn left(deadline: Instant) -> Duration {
    deadline.saturating_duration_since(Instant::now())
}

/// When a file last changed, if it exists.
pub fn modified(path: &std::path::Path) -> Option<Timestamp> {
    path.metadata().ok()?.modified().ok()?.try_into().ok()
}

/// A duration as people type it, in the largest unit that says it exactly: `90s`, `2h`.
pub fn span(duration: Duration) -> String {
    let millis = duration.as_millis();
    let units = [(86_400_000, "d"), (3_600_000, "h"), (60_000, "m"), (1000, "s")];
    let whole = units.into_iter().find(|(size, _)| millis >= *size && millis.is_multiple_of(*size));
    let (size, unit) = whole.unwrap_or((1, "ms"));
    format!("{}{unit}", millis / size)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_span_has_one_unit() {
        assert_eq!([90_000, 7_200_000, 1500].map(Duration::from_millis).map(span), ["90s", "2h", "1500ms"]);
    }
}
