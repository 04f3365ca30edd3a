//! One process or message that is stuck holds up no other, and shows as what it is.

use std::{fs::File, process::Stdio};

use serde_json::json;

use super::{faults, pair};
use crate::{
    delivery::GATED,
    harness::{Machine, machine::signal, until},
};

#[test]
fn a_reader_whose_output_is_blocked_holds_up_no_ask() {
    let node = Machine::named("laptop");
    node.command_agent("oracle", "axiowl send --reply-to $AXIOWL_MESSAGE_ID --body forty-two");
    let id = node.send("me", &"x".repeat(100_000));
    let mut pager = node.axiowl_command(&["inbox"]).stdout(Stdio::piped()).spawn().unwrap();
    until("it is being printed", || node.json(&["inbox", "--peek"]).ok().stdout.is_empty());
    assert_eq!(node.axiowl(&["ask", "--to", "oracle", "--body", "x", "--timeout", "120s"]).ok().stdout, "forty-two\n");
    pager.stdout = None;
    pager.wait().unwrap();
    assert_eq!(node.mail(1)[0]["id"], id);
}

#[test]
fn a_process_that_is_stopped_in_a_transaction_is_named() {
    let mut node = Machine::named("laptop");
    let folder = node.with_failpoints();
    // A process waits for this lock at its first failpoint, which is just before its commit.
    let gate = File::create(folder.join("lock")).unwrap();
    gate.lock().unwrap();
    let mut first = node.axiowl_command(&["send", "--to", "me", "--body", "1"]).stdout(Stdio::null()).spawn().unwrap();
    let holder = || std::fs::read(node.state("runtime/locks/store")).unwrap();
    until("it is in its transaction", || holder().starts_with(&first.id().to_le_bytes()));
    let id = first.id().to_string();
    signal("STOP", std::slice::from_ref(&id));
    node.json(&["send", "--to", "me", "--body", "2"]).refused("io_error", &[&format!("kill -CONT {id}")]);
    node.axiowl(&["list", "messages"]).ok();
    drop(gate);
    signal("CONT", &[id]);
    assert!(first.wait().unwrap().success() && node.bodies("me") == ["1"]);
}

#[test]
fn a_stopped_worker_is_not_shown_as_healthy() {
    let node = Machine::named("laptop");
    node.limits("first_retry = '1h'");
    node.command_agent("bot", GATED);
    node.send("bot", "x");
    until("it waits", || node.json(&["status"]).ok().one()["queues"][0]["detail"].is_string());
    // `status` starts a second worker if the first does not listen yet.
    until("only one worker is left", || node.processes("--queue chat-").len() == 1);
    let worker = node.processes("--queue chat-");
    signal("STOP", &worker);
    let fix = format!("kill -CONT {}", worker[0]);
    until("doctor names it", || faults(&node).contains(&fix));
    assert_eq!(node.json(&["status"]).ok().one()["queues"][0]["worker"], false);
    node.json(&["shutdown", "--timeout", "100ms"]).refused("interrupted", &[&fix]);
}

#[test]
#[ignore = "needs OpenSSH"]
fn a_stopped_link_is_not_shown_as_up() {
    let (_sshd, laptop, _gpu) = pair("");
    laptop.send_and_wait("me@gpu", "x").ok();
    until("the link rests", || laptop.json(&["status"]).ok().one()["queues"] == json!([]));
    let link = laptop.processes("--queue node-");
    signal("STOP", &link);
    until("it is down", || laptop.json(&["list", "nodes"]).ok().one()["link"] == "down");
    assert!(faults(&laptop).contains(&format!("kill -CONT {}", link[0])));
}

#[test]
#[ignore = "needs OpenSSH"]
fn a_message_over_the_peers_frame_limit_fails_alone() {
    let (_sshd, laptop, gpu) = pair("frame_bytes = 4000");
    for bytes in [5_000, 100_000] {
        laptop.send_and_wait("me@gpu", &"x".repeat(bytes)).refused("too_large", &["4000"]);
    }
    laptop.send_and_wait("me@gpu", "next").ok();
    assert_eq!(gpu.bodies("me"), ["next"]);
}

#[test]
#[ignore = "needs OpenSSH"]
fn mail_for_a_full_queue_at_a_peer_waits_in_order_and_lets_other_mail_pass() {
    let (_sshd, laptop, gpu) = pair("queue_messages = 2");
    let ids: Vec<_> = (1..=9).map(|number| laptop.send("bot@gpu", &number.to_string())).collect();
    let waiting = laptop.receipt_with(&ids[8], "reason", "queue_full");
    assert_eq!([&waiting["state"], &waiting["held_by"]], ["accepted_by_axiowl", "laptop"]);
    laptop.send_and_wait("me@gpu", "passes").ok();
    gpu.write("open", "");
    laptop.receipt_with(&ids[8], "state", "accepted_by_provider");
    assert_eq!(gpu.read("got"), "1\n2\n3\n4\n5\n6\n7\n8\n9\n");
}
