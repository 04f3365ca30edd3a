//! What a message costs as history, a queue or a thread grows.

use std::{cell::Cell, process::Command, time::Duration};

use serde_json::json;

use crate::{
    harness::{Machine, Run, mcp::Mcp, scheduler::cpu_time, sshd::free_port, tmux::Window, until},
    local::sender,
    measure::{compare, mebibytes, memory, peak_memory, report, time, time_one},
};

/// Adds copies of one message that `right` has read, each with an id, a body and a trace of its own.
pub(crate) fn add_history(node: &Machine, count: usize) {
    node.axiowl(&["send", "--from", "left", "--to", "right", "--body", "old news"]).ok();
    node.bodies("right");
    let script = format!(
        "PRAGMA cache_size = -2000000; BEGIN;
         CREATE TEMP TABLE model AS SELECT * FROM messages ORDER BY number DESC LIMIT 1;
         CREATE TEMP TABLE copies AS WITH RECURSIVE run(n) AS (SELECT 1 UNION ALL SELECT n + 1 FROM run WHERE n < {count})
            SELECT clock + n AS n, printf('%08x-0000-4000-8000-%012x', n, abs(random()) >> 16) AS new_id FROM run, store;
         INSERT INTO messages SELECT n, new_id, replace(envelope, id, new_id), life, bytes, expires_at, happened_at, touched_at,
            sender, sender_provider, target, queue, came_from, parent, job, is_urgent, phase, state, is_reply, position,
            deadline, n, owed FROM copies, model;
         INSERT INTO bodies SELECT n, printf('old %04d', n % 10000) FROM copies;
         INSERT INTO events SELECT n, n, 0, '{{\"record\":\"read\"}}' FROM copies;
         UPDATE store SET clock = clock + {count};
         COMMIT; PRAGMA wal_checkpoint(TRUNCATE);"
    );
    node.store().execute_batch(&script).unwrap();
}

pub(crate) fn a_million_against_a_thousand() {
    let [large, small] = [1_000_000, 1000].map(|count| {
        let (node, _) = sender();
        // What the filters look for is the oldest.
        node.command_agent("refuser", "exit 1");
        node.send_and_wait("refuser", "x").exits(1);
        node.send("me", "x");
        add_history(&node, count);
        let first = time(|| drop(node.axiowl(&["list", "messages", "--search", "x"]).ok()));
        report(&format!("the first search, which indexes {count} messages"), format!("{first:.1?}"));
        Run::of(&mut node.command("sync"), b"").ok();
        node
    });
    for words in [
        "inbox",
        "inbox --all",
        "inbox right --all --limit 20",
        "list messages",
        "list messages --agent right",
        "list messages --agent refuser",
        "list messages --state failed",
        "list messages --agent right --state failed",
        "list messages --search x",
        "list messages --search old",
        "list messages --search 0042",
        "send --from left --to right --body hello",
    ] {
        let [mut on_large, mut on_small] =
            [&large, &small].map(|node| node.axiowl_command(&Vec::from_iter(words.split(' ').chain(["--json"]))));
        compare(
            &format!("{words}: 1,000,000 against 1,000"),
            201,
            || time_one(&mut on_large),
            || time_one(&mut on_small),
        );
        report("its peak memory", peak_memory(&large, &on_large));
    }
    let peak = Cell::new(0);
    let watch = |node: &Machine| {
        let mut window = None;
        let to_first_screen =
            time(|| window.insert(Window::open(node, &node.home, &["axiowl", "watch"])).shows("right"));
        node.processes("axiowl watch").chunks(1).for_each(|id| peak.set(peak.get().max(memory(id, "Rss"))));
        to_first_screen
    };
    compare("watch, to its first screen: 1,000,000 against 1,000", 21, || watch(&large), || watch(&small));
    report("its memory", mebibytes(peak.get()));
}

fn send_many(node: &Machine, count: usize, arguments: serde_json::Value) {
    let mut client = Mcp::start(node, &["--provider", "mailbox", "--name", "left"]);
    (0..count).for_each(|_| assert!(client.call("axiowl_send_message", arguments.clone())["id"].is_string()));
}

/// A send, with the processor time that it costs the queue's worker.
fn time_with_worker(node: &Machine, send: &mut Command) -> Duration {
    let worker = node.processes("delivery-worker");
    let before = cpu_time(&worker);
    let taken = time_one(send);
    // The worker's share comes after the sender has left.
    std::thread::sleep(Duration::from_millis(30));
    taken + cpu_time(&worker).saturating_sub(before)
}

pub(crate) fn deep_against_shallow() {
    for (what, to) in [("a peer that is down", "me@gpu"), ("a chat that is not ready", "bot")] {
        let [deep, shallow] = [10_000, 10].map(|depth| {
            let (node, _) = sender();
            node.limits("queue_messages = 20000\nfirst_retry = '5m'");
            node.command_agent("bot", "exit 75");
            let port = free_port();
            node.write(node.state("registry/nodes.tsv"), format!("node_id\thost\tport\ngpu\t127.0.0.1\t{port}\n"));
            send_many(&node, depth, json!({"to": to, "body": "hello"}));
            until("all of them wait", || node.trace(&node.send(to, "x"))["reason"].is_string());
            node
        });
        let [mut on_deep, mut on_shallow] =
            [&deep, &shallow].map(|node| node.axiowl_command(&["send", "--to", to, "--body", "hello"]));
        let work = format!("a send to {what}: depth 10,000 against 10");
        compare(&work, 41, || time_with_worker(&deep, &mut on_deep), || time_with_worker(&shallow, &mut on_shallow));
    }

    let (node, _) = sender();
    node.limits("max_chain = 100000");
    let ask = || node.send("left", "a question");
    let (long, mut fresh) = (ask(), Vec::from_iter((0..201).map(|_| ask())));
    send_many(&node, 3900, json!({"reply_to": long, "body": "hello"}));
    let reply = |parent: &str| {
        time_one(&mut node.axiowl_command(&["send", "--from", "left", "--reply-to", parent, "--body", "hello"]))
    };
    compare(
        "the 4,000th reply to one parent, against the first",
        201,
        || reply(&long),
        || reply(&fresh.pop().unwrap()),
    );
}
