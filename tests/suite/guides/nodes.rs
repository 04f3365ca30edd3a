//! The guides about links between nodes.

use super::{Reader, bare_machine, serve_as, short};
use crate::harness::{
    Machine,
    sshd::{self, Sshd},
    until,
};

#[track_caller]
fn comes_to_list(machine: &Machine, address: &str) {
    let agents = || machine.json(&["list", "agents", "--all"]).ok().lines();
    until(&format!("{address} is listed"), || agents().iter().any(|agent| agent["address"] == address));
}

#[test]
#[ignore = "needs OpenSSH"]
fn joining_two_servers() {
    join_two_servers(&Machine::named("laptop"), |_, _, _| ());
}

/// `adapt` gets each server's name and sshd, in case the laptop cannot reach it by that name.
pub(super) fn join_two_servers(laptop: &Machine, adapt: fn(&mut Reader, &str, &Sshd)) {
    let (gpu, ci) = (Machine::unnamed(), Machine::unnamed());
    let servers = [("gpu", &gpu), ("ci", &ci)].map(|(name, server)| (name, serve_as(name, laptop, server)));
    let mut reader = Reader::new(&[("laptop", laptop), ("gpu", &gpu), ("ci", &ci)]);
    servers.iter().for_each(|(name, sshd)| adapt(&mut reader, name, sshd));
    reader.follow("Join your servers");

    reader.begin("Let a server write first").step().ok();
    comes_to_list(&gpu, "results@laptop");
    reader.step().ok();
    assert_eq!(laptop.bodies("results"), ["Training has finished"]);

    reader.begin("Connect two servers through the laptop").step().ok();
    comes_to_list(&ci, "me@gpu");
    reader.step().ok();
    comes_to_list(&gpu, "tester@ci");
    reader.step().ok();
    assert_eq!(ci.bodies("tester"), ["Run the suite"]);

    reader.follow("Upgrade or remove a node");
    assert_eq!(laptop.json(&["list", "nodes"]).ok().one()["name"], "gpu");
    assert!(!ci.read(".ssh/authorized_keys").contains("axiowl"));
}

/// Docker itself is not run. Its stand-in runs the command in another scratch home, and `mesh::containers` uses real namespaces.
#[test]
fn joining_a_container_through_a_stand_in_for_docker() {
    let (laptop, container) = (Machine::named("laptop"), bare_machine());
    let enter = format!("exec env -i HOME='{}' PATH=/usr/bin:/bin \"$@\"", container.home.display());
    laptop.script("docker", &format!("[ \"$1 $2 $3\" = 'exec -i box' ] || exit 9\nshift 3\n{enter}"));
    Reader::new(&[("laptop", &laptop)]).follow("Join a container");
    assert!(container.home.join(".local/bin/axiowl").exists());
    laptop.send_and_wait("me@box", "it works").ok();
}

#[test]
#[ignore = "needs OpenSSH"]
fn when_something_is_stuck() {
    get_mail_moving(&Machine::named("laptop"));
}

pub(super) fn get_mail_moving(laptop: &Machine) {
    let gpu = Machine::named("gpu");
    gpu.command_agent("trainer", "[ -e mended ] || { echo 'the data set is missing' >&2; exit 1; }; sed -n 2p >> ran");
    let mut server = sshd::join(laptop, &gpu, "gpu");
    server.stop();
    laptop.axiowl(&["shutdown"]).ok();
    let [wanted, unwanted] =
        ["Train the small model", "Train the large model"].map(|body| laptop.send("trainer", body));
    laptop.receipt_with(&wanted, "reason", "node_unreachable");
    let mut reader = Reader::new(&[("laptop", laptop), ("gpu", &gpu)]);
    reader.replace("7f0c1f62", short(&wanted)).replace("da152c28", short(&unwanted));

    reader.follow("Find the message");
    reader.begin("Check the link").step().exits(1);
    reader.begin("Withdraw a message, or send it again").step().ok();
    assert_eq!(laptop.trace(&unwanted)["reason"], "cancelled");

    server.restart();
    laptop.axiowl(&["node", "verify"]).ok();
    laptop.receipt_with(&wanted, "state", "failed");
    gpu.write("mended", "");
    reader.step().ok();
    assert_eq!(gpu.read("ran"), "Train the small model\n");
    reader.follow("Look deeper");
}
