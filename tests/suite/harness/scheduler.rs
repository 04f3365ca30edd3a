//! What Linux's scheduler has counted for running processes.

use std::fs;

/// The sum of one of the scheduler's three figures over the processes' threads.
pub(crate) fn scheduler_sum(ids: &[String], figure: usize) -> u64 {
    let threads = ids.iter().flat_map(|id| fs::read_dir(format!("/proc/{id}/task"))).flatten();
    let statistics = threads.filter_map(|thread| fs::read_to_string(thread.ok()?.path().join("schedstat")).ok());
    statistics.map(|line| line.split_whitespace().nth(figure).unwrap().parse::<u64>().unwrap()).sum()
}

/// How often the processes' threads have been given a processor.
pub(crate) fn wake_ups(ids: &[String]) -> u64 {
    scheduler_sum(ids, 2)
}
