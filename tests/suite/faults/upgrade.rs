//! The program is replaced while its workers run.

use std::fs;

use crate::harness::{Machine, sshd::join, until};

fn runs_a_replaced_program(node: &Machine) -> bool {
    let program = |id: &String| fs::read_link(format!("/proc/{id}/exe")).unwrap_or_default();
    node.processes("axiowl").iter().any(|id| program(id).ends_with("axiowl (deleted)"))
}

#[test]
#[ignore = "needs OpenSSH"]
fn workers_and_links_finish_their_work_and_hand_over() {
    let nodes @ [laptop, gpu] = &["laptop", "gpu"].map(Machine::named);
    nodes.iter().for_each(Machine::upgrade);
    nodes.iter().for_each(|node| node.limits("link_silence = \"6s\""));
    gpu.command_agent("bot", "sed -n 2p >> got; [ -e gate ] || { mkfifo gate; cat gate; }");
    let _sshd = join(laptop, gpu, "gpu");
    let mut ids = vec![laptop.send("bot", "1"), laptop.send("bot", "2")];
    laptop.receipt_with(&ids[1], "held_by", "gpu");
    until("the first is in hand", || gpu.home.join("gate").exists());

    nodes.iter().for_each(Machine::upgrade);
    assert!(runs_a_replaced_program(gpu));
    ids.push(laptop.send("bot", "3"));
    gpu.write("gate", "go");
    until("the old program has left", || !nodes.iter().any(runs_a_replaced_program));
    ids.push(laptop.send("bot", "4"));
    ids.iter().for_each(|id| drop(laptop.receipt_with(id, "state", "accepted_by_provider")));
    assert_eq!(gpu.read("got"), "1\n2\n3\n4\n");
}
