//! What Linux's scheduler has counted for running processes.

use std::fs;

/// The sum of one of the scheduler's figures over the processes' threads. `None` if there is no process, or one has gone,
/// since a process that does not run must not pass for one that is idle.
fn sum(ids: &[String], column: usize) -> Option<u64> {
    let of_process = |id: &String| {
        let state = fs::read_to_string(format!("/proc/{id}/status")).ok()?;
        let threads = fs::read_dir(format!("/proc/{id}/task")).ok().filter(|_| !state.contains("(zombie)"))?;
        let lines = threads.filter_map(|thread| fs::read_to_string(thread.ok()?.path().join("schedstat")).ok());
        Some(lines.map(|line| line.split_whitespace().nth(column).unwrap().parse::<u64>().unwrap()).sum::<u64>())
    };
    if ids.is_empty() { None } else { ids.iter().map(of_process).sum() }
}

/// How long the processes' threads have run.
#[track_caller]
#[cfg(target_os = "linux")]
pub(crate) fn cpu_time(ids: &[String]) -> std::time::Duration {
    std::time::Duration::from_nanos(sum(ids, 0).expect("the processes that are measured must be running"))
}

/// How often the processes' threads have been given a processor.
pub(crate) fn wake_ups(ids: &[String]) -> Option<u64> {
    sum(ids, 2)
}

#[test]
#[cfg(target_os = "linux")]
fn a_process_that_has_ended_is_not_taken_for_an_idle_one() {
    let mut child =
        std::process::Command::new("/bin/cat").env_clear().stdin(std::process::Stdio::piped()).spawn().unwrap();
    let ids = [child.id().to_string()];
    super::until("it has run", || !cpu_time(&ids).is_zero());
    child.kill().unwrap();
    super::until("it has ended, though nobody has reaped it", || wake_ups(&ids).is_none());
    child.wait().unwrap();
    assert_eq!([wake_ups(&ids), wake_ups(&[])], [None, None]);
}
