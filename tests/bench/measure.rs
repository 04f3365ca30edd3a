//! Timing two things in turns, reading a process's cost, and printing a figure.

use std::{
    fs,
    process::{Command, Stdio},
    time::{Duration, Instant},
};

use nix::sys::{
    prctl::set_child_subreaper,
    resource::{UsageWho, getrusage},
    time::TimeValLike,
    wait::{WaitPidFlag, WaitStatus, waitpid},
};

use crate::harness::{Machine, Run, real_program};

pub(crate) fn time(work: impl FnOnce()) -> Duration {
    let began = Instant::now();
    work();
    began.elapsed()
}

/// From starting `copies` of a command to the exit of the last.
pub(crate) fn time_at_once(command: &mut Command, copies: usize) -> Duration {
    command.stdin(Stdio::null()).stdout(Stdio::null());
    time(|| {
        let children: Vec<_> = (0..copies).map(|_| command.spawn().unwrap()).collect();
        children.into_iter().for_each(|mut child| assert!(child.wait().unwrap().success(), "{command:?}"));
    })
}

pub(crate) fn time_one(command: &mut Command) -> Duration {
    time_at_once(command, 1)
}

pub(crate) fn median<T: Ord>(mut values: Vec<T>) -> T {
    values.sort();
    values.swap_remove(values.len() / 2)
}

/// Runs ours and the reference in turns, so that both meet the same machine, and prints the ratio of their medians.
pub(crate) fn compare(
    work: &str,
    rounds: usize,
    mut ours: impl FnMut() -> Duration,
    mut reference: impl FnMut() -> Duration,
) {
    let (ours, reference) = (0..rounds).map(|_| (ours(), reference())).unzip();
    let (ours, reference) = (median(ours), median(reference));
    report(work, format!("{ours:.2?} against {reference:.2?}: {:.2}x", ours.div_duration_f64(reference)));
}

#[expect(clippy::print_stdout, reason = "the figures are the benchmark's output")]
pub(crate) fn report(work: &str, figure: String) {
    println!("{work:<58} {figure}");
}

pub(crate) fn mebibytes(kibibytes: u64) -> String {
    format!("{:.1} MiB", kibibytes as f64 / 1024.0)
}

/// The peak memory of one run.
pub(crate) fn peak_kibibytes(machine: &Machine, command: &Command) -> u64 {
    let mut timed = machine.command(real_program("time"));
    timed.args(["-f", "%M"]).arg(command.get_program()).args(command.get_args());
    Run::of(&mut timed, b"").ok().stderr.lines().last().unwrap().parse().unwrap()
}

pub(crate) fn peak_memory(machine: &Machine, command: &Command) -> String {
    mebibytes(median((0..21).map(|_| peak_kibibytes(machine, command)).collect()))
}

/// The processes' sum, in KiB, of `Rss` (resident) or `Pss` (the same, with each shared page counted once).
pub(crate) fn memory(ids: &[String], field: &str) -> u64 {
    let of = |id: &String| {
        let summary = fs::read_to_string(format!("/proc/{id}/smaps_rollup")).unwrap();
        let line = summary.lines().find_map(|line| line.strip_prefix(field)?.strip_prefix(':')).unwrap();
        line.trim().trim_end_matches(" kB").parse::<u64>().unwrap()
    };
    ids.iter().map(of).sum()
}

/// The processor time of every process that `work` starts, detached ones too. All must have ended when it returns.
pub(crate) fn cpu_time_of_children(work: impl FnOnce()) -> Duration {
    let spent = || {
        let usage = getrusage(UsageWho::RUSAGE_CHILDREN).unwrap();
        Duration::from_micros((usage.user_time() + usage.system_time()).num_microseconds().unsigned_abs())
    };
    // A detached process then becomes our child, and its time is added to the count when it is reaped.
    set_child_subreaper(true).unwrap();
    let before = spent();
    work();
    while waitpid(None, Some(WaitPidFlag::WNOHANG)).is_ok_and(|status| status != WaitStatus::StillAlive) {}
    set_child_subreaper(false).unwrap();
    spent() - before
}
