//! No message is left in limbo, lost under a good receipt, or doubled, and no one process or sender holds up the rest.

mod bounds;
mod copies;
mod damage;
mod limbo;
mod logs;
mod migration;
mod reading;
mod stuck;

use crate::{
    delivery::GATED,
    harness::{
        Machine, Run,
        sshd::{Sshd, join},
    },
};

/// A laptop that has joined a server with the agent `bot`. Both try again quickly.
fn joined(laptop: Machine, gpu: Machine, limits_of_gpu: &str) -> (Sshd, Machine, Machine) {
    laptop.limits("first_retry = '50ms'");
    gpu.limits(&format!("first_retry = '50ms'\n{limits_of_gpu}"));
    gpu.command_agent("bot", GATED);
    (join(&laptop, &gpu, "gpu"), laptop, gpu)
}

fn pair(limits_of_gpu: &str) -> (Sshd, Machine, Machine) {
    joined(Machine::named("laptop"), Machine::named("gpu"), limits_of_gpu)
}

/// Runs a line of shell in the home folder, with the root in `$root`.
#[track_caller]
fn shell(node: &Machine, line: &str) -> Run {
    Run::of(node.command("sh").args(["-ec", line]).env("root", node.home.join(".local/share/axiowl")), b"").ok()
}

/// Everything that `doctor` finds at fault.
fn faults(node: &Machine) -> String {
    crate::install::faults(node).join("\n")
}
