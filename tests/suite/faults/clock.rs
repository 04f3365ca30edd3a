//! A clock that jumps a day, under running workers and between two nodes. libfaketime moves it.

use std::fs;

use jiff::Timestamp;

use crate::{
    delivery::GATED,
    harness::{Machine, sshd::join},
};

fn node(name: &str) -> Machine {
    let mut node = Machine::named(name);
    // So that no kill falls into an attempt, which would make its message `unknown`.
    node.limits("first_retry = \"1h\"");
    node.command_agent("bot", GATED);
    let library = format!("/usr/lib/{}-linux-gnu/faketime/libfaketimeMT.so.1", std::env::consts::ARCH);
    let clock = node.write("clock", "+0").display().to_string();
    let switches = ["FAKETIME_NO_CACHE", "FAKETIME_DONT_FAKE_MONOTONIC", "NO_FAKE_STAT"].map(|name| (name, "1".into()));
    let variables = switches.into_iter().chain([("LD_PRELOAD", library), ("FAKETIME_TIMESTAMP_FILE", clock)]);
    variables.for_each(|(name, value)| node.keep(name, value));
    node
}

fn set_clock(node: &Machine, hours: i64) {
    fs::rename(node.write("clock.new", format!("{hours:+}h")), node.home.join("clock")).unwrap();
    let sent_at: Timestamp =
        node.trace(&node.send("me", "what time is it"))["sent_at"].as_str().unwrap().parse().unwrap();
    assert_eq!((sent_at.duration_since(Timestamp::now()).as_secs_f64() / 3600.0).round(), hours as f64);
    node.axiowl(&["inbox"]).ok();
}

#[test]
#[ignore = "needs libfaketime"]
fn a_jump_either_way_keeps_order_and_stalls_nothing() {
    let node = node("gpu");
    let send = |body: &str, ttl: &str| {
        let receipt = node.json(&["send", "--to", "bot", "--body", body, "--ttl", ttl]).ok().one();
        node.receipt_with(receipt["id"].as_str().unwrap(), "reason", "provider_unavailable")["id"]
            .as_str()
            .unwrap()
            .to_owned()
    };
    let (first, brief) = (send("1", "3d"), send("brief", "1h"));
    set_clock(&node, 24);
    send("2", "3d");
    // A jump cannot be told from a machine that slept.
    assert_eq!(node.receipt_with(&brief, "state", "failed")["reason"], "expired");
    node.kill("delivery-worker");
    set_clock(&node, -24);
    let last = send("3", "3d");
    node.kill("delivery-worker");
    node.write("open", "");
    node.receipt_with(&last, "state", "accepted_by_provider");
    node.axiowl(&["send", "--to", "bot", "--body", "1", "--id", &first, "--wait"]).ok();
    assert_eq!(node.read("got"), "1\n2\n3\n");
    assert_eq!(node.json(&["inbox", "--all", "--reply-to", &brief]).ok().lines().len(), 1);
}

#[test]
#[ignore = "needs libfaketime and OpenSSH"]
fn two_nodes_need_not_agree_on_the_day() {
    let (laptop, gpu) = (node("laptop"), node("gpu"));
    let _sshd = join(&laptop, &gpu, "gpu");
    gpu.write("open", "");
    for (here, there) in [(0, 0), (0, 24), (24, -24), (-24, 24)] {
        set_clock(&laptop, here);
        set_clock(&gpu, there);
        laptop.axiowl(&["send", "--to", "bot@gpu", "--body", &here.to_string(), "--ttl", "1h", "--wait"]).ok();
        gpu.axiowl(&["send", "--to", "me@laptop", "--body", "back", "--ttl", "1h", "--wait"]).ok();
    }
    assert_eq!(gpu.read("got"), "0\n0\n24\n-24\n");
}
