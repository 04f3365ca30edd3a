//! Counting what happened in the last hour, by the minute.

use std::{collections::BTreeMap, time::Duration};

use super::{Db, Mark, Tx};
use crate::{model::Result, os::time};

const HOUR_IN_MINUTES: i64 = 60;

/// The count for each minute, by the number of minutes since 1970.
type Counts = BTreeMap<i64, u32>;

impl Db<'_> {
    fn counts(&self, name: &str, now: i64) -> Result<Counts> {
        let mut counts: Counts = self.mark(Mark::Count, name, "")?.map(|(counts, _)| counts).unwrap_or_default();
        // Counts that lie in the future date from before the clock was set back, and are dropped too.
        counts.retain(|minute, _| (now / 60 - HOUR_IN_MINUTES..=now / 60).contains(minute));
        Ok(counts)
    }

    /// If `name` has been counted `most` times in the last hour, returns how long until its oldest count is dropped.
    pub(crate) fn wait_for_room(&self, name: &str, most: u32) -> Result<Option<Duration>> {
        let now = time::now().as_second();
        Ok(time_to_room(&self.counts(name, now)?, now, most))
    }
}

impl Tx<'_> {
    pub(crate) fn count_one(&self, name: &str) -> Result<()> {
        let now = time::now().as_second();
        let mut counts = self.counts(name, now)?;
        counts.entry(now / 60).and_modify(|count| *count = count.saturating_add(1)).or_insert(1);
        self.set_mark(Mark::Count, name, "", counts)
    }
}

fn time_to_room(counts: &Counts, now: i64, most: u32) -> Option<Duration> {
    let is_full = counts.values().map(|count| u64::from(*count)).sum::<u64>() >= u64::from(most);
    let oldest = counts.keys().next().copied().unwrap_or(now / 60);
    is_full.then(|| Duration::from_secs(((oldest + HOUR_IN_MINUTES + 1) * 60 - now).unsigned_abs()))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn room_comes_an_hour_after_the_oldest_minute_ends() {
        let counts = Counts::from([(10, 2), (30, 1)]);
        assert_eq!(time_to_room(&counts, 40 * 60, 4), None);
        assert_eq!(time_to_room(&counts, 40 * 60, 3), Some(Duration::from_mins(31)));
    }
}
