//! A kill cannot show a missing sync, so this reads each process's system calls.

use std::{collections::HashMap, process::Command};

use serde_json::json;

use crate::{
    harness::{
        Machine, Run,
        mcp::{Mcp, Talk},
        new_id, real_program,
    },
    relay::deliver,
};

const STORED: &str = r#""revision":1"#;

fn traced(node: &Machine, arguments: &[&str]) -> Command {
    let mut command = node.command(real_program("strace"));
    command.args(["-f", "-y", "-s", "3000", "-o", "calls", "-e", "trace=write,pwrite64,fsync,fdatasync"]);
    // Not into the programs that it starts.
    command.args(["-b", "execve", "bin/axiowl"]).args(arguments);
    command
}

/// Whether a page with `change` in it had been synced to the store's log when a pipe was first given `id` and `word`.
fn is_synced_before(calls: &str, id: &str, word: &str, change: &str) -> bool {
    let (mut is_written, mut is_synced, mut syncing) = (false, false, HashMap::new());
    for (thread, call) in calls.lines().filter_map(|line| line.split_once(' ')).map(|(id, call)| (id, call.trim())) {
        if call.starts_with("write(") && call.contains("<pipe:") && call.contains(id) && call.contains(word) {
            return is_synced;
        }
        let is_of_log = call.contains("store.sqlite3-wal>");
        is_written |= is_of_log && call.contains(id) && call.replace('\\', "").contains(change);
        // A sync covers what came before its start, and counts from its end, which may be on a later line.
        if is_of_log && (call.starts_with("fsync(") || call.starts_with("fdatasync(")) {
            syncing.insert(thread, is_written);
        }
        if !call.ends_with("<unfinished ...>") {
            is_synced |= syncing.remove(thread) == Some(true) && call.ends_with("= 0");
        }
    }
    panic!("no pipe was given {id} and `{word}`")
}

#[track_caller]
fn assert_synced(node: &Machine, id: &str, word: &str, change: &str) {
    let calls = node.read("calls");
    assert!(is_synced_before(&calls, id, word, change), "{change} was not synced before `{word}`");
    assert!(!is_synced_before(&calls.replace("sync(", "skipped("), id, word, change), "the check cannot fail");
}

fn session(node: &Machine) -> Talk {
    let mut talk = Talk::start(&mut traced(node, &["relay-session", "--stdio"]));
    talk.hear();
    talk.say(json!({"type": "hello", "protocol": 1, "node": "laptop"}));
    talk
}

#[test]
#[ignore = "needs strace"]
fn a_receipt_follows_its_syncs() {
    let node = Machine::named("gpu");
    node.command_agent("bot", "true");
    for to in ["me", "bot"] {
        let receipt = Run::of(&mut traced(&node, &["--json", "send", "--to", to, "--body", "x"]), b"").ok().one();
        assert_synced(&node, receipt["id"].as_str().unwrap(), "accepted_by", STORED);
    }

    let mut client = Mcp(Talk::start(&mut traced(&node, &["mcp-server", "--provider", "mailbox", "--name", "client"])));
    client.request("initialize", Mcp::initialize());
    let receipt = client.call("axiowl_send_message", json!({"to": "me@gpu", "body": "x"}));
    client.0.hang_up();
    assert_synced(&node, receipt["id"].as_str().unwrap(), "accepted_by", STORED);
}

#[test]
#[ignore = "needs strace"]
fn a_provider_gets_a_message_only_after_its_claim_is_synced() {
    let node = Machine::named("gpu");
    node.limits("first_retry = \"1h\"");
    node.command_agent("bot", crate::delivery::GATED);
    let id = node.send("bot", "x");
    node.receipt_with(&id, "reason", "provider_unavailable");
    node.kill("");
    node.write("open", "");
    let file = node.write("request.json", json!({"id": id}).to_string());
    Run::of(&mut traced(&node, &["delivery-worker", "--request", file.to_str().unwrap()]), b"").ok();
    assert_synced(&node, &id, "[AxiOwl message", r#""phase":"claimed""#);
}

#[test]
#[ignore = "needs strace"]
fn a_relay_session_syncs_before_it_takes_custody_offers_or_acknowledges() {
    let node = Machine::named("gpu");
    let (mut talk, incoming) = (session(&node), [(); 20].map(|()| new_id()));
    talk.write(incoming.iter().map(|id| format!("{}\n", deliver(id, "me", "x"))).collect::<String>().as_bytes())
        .unwrap();
    incoming.iter().for_each(|id| assert_eq!(talk.hear()["id"], *id));
    let outgoing = node.send("me@laptop", "x");
    assert_eq!(talk.hear()["id"], outgoing);
    talk.say(json!({"type": "deliver_result", "id": outgoing, "state": "accepted_by_provider", "revision": 2}));
    assert_eq!(talk.hear()["type"], "ack");
    talk.hang_up();

    incoming.iter().for_each(|id| assert_synced(&node, id, "deliver_result", STORED));
    assert_synced(&node, &outgoing, "deliver", r#""may_have_gone":true"#);
    assert_synced(&node, &outgoing, "ack", r#""peer_revision":2"#);
}
