//! Mail counts as read only once its reader has it.

use std::{io::Write, process::Stdio};

use serde_json::json;

use super::shell;
use crate::harness::{Machine, mcp::Mcp, until};

#[test]
fn peek_and_limit_leave_the_rest_unread() {
    let node = Machine::named("laptop");
    let ids = ["1", "2", "3"].map(|body| node.send("me", body));
    assert!(shell(&node, "axiowl --json inbox --peek | head -1").stdout.contains(&ids[0]));
    assert_eq!(node.json(&["inbox", "--peek", "--limit", "2"]).ok().lines().len(), 2);
    assert_eq!(node.json(&["inbox", "--limit", "1"]).ok().one()["id"], ids[0]);
    node.json(&["inbox", "--limit", "0"]).exits(2);
    assert_eq!(node.bodies("me"), ["2", "3"]);
}

fn host(node: &Machine) -> Mcp {
    Mcp::start(node, &["--provider", "mailbox", "--name", "host"])
}

#[test]
fn a_tool_result_is_bounded_in_bytes() {
    let node = Machine::named("laptop");
    let mut host = host(&node);
    host.call("axiowl_inbox", json!({}));
    let ids = [30_000, 30_000, 100_000, 30_000].map(|bytes| node.send("host", &"x".repeat(bytes)));
    for (ids, more) in [(&ids[..2], true), (&ids[2..3], true), (&ids[3..], false)] {
        let page = host.call("axiowl_inbox", json!({}));
        assert!(page["messages"].as_array().unwrap().iter().map(|it| &it["id"]).eq(ids) && page["more"] == more);
    }
    until("the last is the only earlier one that fits", || {
        host.call("axiowl_inbox", json!({"all": true}))["messages"]
            .as_array()
            .unwrap()
            .iter()
            .map(|it| &it["id"])
            .eq(&ids[3..])
    });
}

#[test]
fn mail_stays_unread_if_the_host_dies_before_the_result_is_written() {
    let node = Machine::named("laptop");
    host(&node).call("axiowl_inbox", json!({}));
    // More than a pipe holds.
    let id = node.send("host", &"x".repeat(100_000));
    for kills_the_server in [false, true] {
        let mut server = node.axiowl_command(&["mcp-server", "--provider", "mailbox", "--name", "host"]);
        let mut server = server.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
        for (method, params) in [("initialize", Mcp::initialize()), ("tools/call", json!({"name": "axiowl_inbox"}))] {
            writeln!(
                server.stdin.as_ref().unwrap(),
                "{}",
                json!({"jsonrpc": "2.0", "id": method, "method": method, "params": params})
            )
            .unwrap();
        }
        until("the result is being written", || node.json(&["inbox", "host", "--peek"]).ok().stdout.is_empty());
        kills_the_server.then(|| server.kill().unwrap());
        server.stdout = None;
        server.wait().unwrap();
        assert_eq!(node.json(&["inbox", "host", "--peek"]).ok().one()["id"], id);
    }
}

#[test]
fn mail_stays_unread_if_the_call_is_cancelled() {
    let node = Machine::named("laptop");
    let mut host = host(&node);
    host.call("axiowl_inbox", json!({}));
    let id = node.send("host", "x");
    // The call waits for this lock, so the cancellation comes first.
    let lock = std::fs::File::open(node.state("runtime/locks/store")).unwrap();
    lock.lock().unwrap();
    host.0.say(json!({"jsonrpc": "2.0", "id": 7, "method": "tools/call", "params": {"name": "axiowl_inbox"}}));
    host.0.say(json!({"jsonrpc": "2.0", "method": "notifications/cancelled", "params": {"requestId": 7}}));
    host.request("ping", json!({}));
    drop(lock);
    host.0.hang_up();
    assert_eq!(node.json(&["inbox", "host"]).ok().one()["id"], id);
}
