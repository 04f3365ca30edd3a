//! Several nodes, with real SSH servers between them.

mod bad_peers;
mod containers;
mod differential;
mod grants;
mod host_keys;
mod hub;
mod installing;
mod joining;
mod listener;
mod logins;
mod network;
mod renaming;
mod upgrading;

use serde_json::Value;

use crate::harness::{
    Machine, Run, real_program,
    sshd::{Sshd, give_access},
    until,
};

/// Replies with the body that it was given.
const ECHO: &str = "sed '1d;/^.End of AxiOwl/,$d' | head -c -1 | axiowl send --reply-to \"$AXIOWL_MESSAGE_ID\" --stdin";

fn ssh_keygen(machine: &Machine, arguments: &[&str], input: &str) -> Run {
    Run::of(machine.command(real_program("ssh-keygen")).args(arguments), input.as_bytes())
}

fn fingerprint(machine: &Machine, key: &str) -> String {
    ssh_keygen(machine, &["-lf", "-"], key).ok().stdout.split(' ').nth(1).unwrap().into()
}

fn mailboxes(machine: &Machine, names: &[&str]) {
    names.iter().for_each(|name| drop(machine.axiowl(&["agent", "add", name, "--provider", "mailbox"]).ok()));
}

fn lists(machine: &Machine, address: &str) -> bool {
    machine.json(&["list", "agents", "--all"]).ok().lines().iter().any(|agent| agent["address"] == address)
}

fn link_state(machine: &Machine, peer: &str) -> Value {
    machine.json(&["list", "nodes"]).ok().lines().into_iter().find(|node| node["name"] == peer).unwrap()["link"].clone()
}

#[track_caller]
fn link_becomes(machine: &Machine, peer: &str, state: &str) {
    until(&format!("the link to {peer} is {state}"), || link_state(machine, peer) == state);
}

/// A laptop, and a server that it could `ssh` to. They are not joined yet.
struct Pair {
    // Dropped first.
    sshd: Sshd,
    laptop: Machine,
    gpu: Machine,
}

impl Pair {
    fn new() -> Self {
        Self::with(Machine::named("gpu"), "", &[])
    }

    fn with(gpu: Machine, settings: &str, env: &[(&str, &str)]) -> Self {
        let (laptop, sshd) = (Machine::named("laptop"), Sshd::start_with(&gpu, settings, env));
        laptop.limits("first_retry = \"50ms\"");
        give_access(&laptop, &gpu, &sshd);
        Self { sshd, laptop, gpu }
    }

    fn add(&self, options: &[&str]) -> Run {
        self.laptop.json(&[&["node", "add", &self.sshd.destination()], options].concat())
    }

    /// Asserts that a worker, with nobody to ask, gets a message across.
    #[track_caller]
    fn works(&self) {
        self.laptop.kill("delivery-worker");
        self.laptop.send_and_wait("me@gpu", "it works").ok();
    }
}
