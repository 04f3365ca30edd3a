//! The evidence logs, and diagnostics on standard error.

use std::fs;

use serde_json::Value;

use super::pair;
use crate::{delivery::GATED, harness::Machine};

#[test]
fn logs_hold_no_bodies_survive_a_torn_line_and_rotate() {
    let node = Machine::named("laptop");
    node.limits("log_bytes = 400");
    let log = node.write(node.state("logs/delivery.jsonl"), "{\"torn");
    let id = node.send("me", "SECRET");
    let line: Value = serde_json::from_str(node.read(&log).lines().nth(1).unwrap()).unwrap();
    assert_eq!(line["id"], id);
    (0..20).for_each(|_| drop(node.send("me", "SECRET")));
    let mut logs: Vec<_> = fs::read_dir(node.state("logs")).unwrap().map(|entry| entry.unwrap().file_name()).collect();
    logs.sort();
    assert_eq!(logs, ["delivery.1.jsonl", "delivery.2.jsonl", "delivery.3.jsonl", "delivery.jsonl"]);
    assert!(logs.iter().all(|name| !node.read(node.state("logs").join(name)).contains("SECRET")));
}

#[test]
fn diagnostics_name_the_message_and_the_attempt_and_never_the_body() {
    let mut node = Machine::named("laptop");
    node.limits("first_retry = '1h'");
    node.command_agent("bot", GATED);
    assert_eq!(node.json(&["send", "--to", "me", "--body", "x"]).ok().stderr, "");
    let sent = node.json(&["-vv", "send", "--to", "bot", "--body", "SECRET"]).ok();
    let id = sent.one()["id"].as_str().unwrap().to_owned();
    node.axiowl(&["shutdown"]).ok();
    node.write("open", "");
    let request = node.write("receipt.json", &sent.stdout);
    node.env.insert("AXIOWL_LOG".into(), "debug".into());
    let worked = node.axiowl(&["delivery-worker", "--request", request.to_str().unwrap()]).ok();
    for (span, run) in [("message", sent), ("attempt", worked)] {
        assert!(run.stderr.contains(&format!("{span}{{id={id}")) && !run.stderr.contains("SECRET"), "{run:#?}");
    }
    node.env.insert("AXIOWL_LOG".into(), "axiowl=loud".into());
    assert!(node.json(&["status"]).ok().stderr.contains("AXIOWL_LOG is not a filter"));
}

#[test]
#[ignore = "needs OpenSSH"]
fn diagnostics_name_the_dial() {
    let (_sshd, laptop, _gpu) = pair("");
    let verified = laptop.axiowl(&["-v", "node", "verify", "gpu"]).ok();
    assert!(verified.stderr.contains("dial{to=ssh://"), "{verified:#?}");
}

#[test]
fn a_panic_in_a_worker_leaves_a_line_and_its_message_goes_on() {
    let mut node = Machine::named("laptop");
    node.command_agent("bot", "sed -n 2p >> got");
    let folder = node.with_failpoints();
    node.write(folder.join("kill"), "panic before claimed #1");
    node.receipt_with(&node.send("bot", "x"), "state", "accepted_by_provider");
    let log = node.read(node.state("logs/events.jsonl"));
    let line: Value = serde_json::from_str(log.lines().find(|line| line.contains("\"panic\"")).unwrap()).unwrap();
    assert!(line["place"].as_str().unwrap().contains("failpoint.rs") && node.read("got") == "x\n", "{line}");
}
