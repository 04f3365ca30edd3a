//! What one sender or peer can make a node do is bounded, and a node can be brought to rest.

use std::collections::HashSet;

use serde_json::json;

use super::pair;
use crate::{
    delivery::GATED,
    harness::{Machine, mcp::Mcp, new_id, until},
    relay::{deliver, session},
};

#[test]
fn only_so_many_programs_run_at_once_and_a_long_queue_gets_no_more_than_its_turn() {
    let node = Machine::named("gpu");
    node.limits("programs = 3");
    let script = "echo + $(sed -n 2p) >> runs; until [ -e open ]; do sleep 0.05; done; echo - >> runs";
    let names: Vec<_> = (0..12).map(|number| format!("bot{number}")).collect();
    names.iter().for_each(|name| node.command_agent(name, script));
    let long: Vec<_> = (0..10).map(|_| node.send("bot0", "long")).collect();
    until("the long queue has begun", || !node.read("runs").is_empty());
    let ids: Vec<_> = names[1..].iter().map(|name| node.send(name, "short")).collect();
    let waiting = || ids.iter().filter(|id| node.trace(id)["detail"].to_string().contains("limits.programs")).count();
    until("three run and the others wait", || node.read("runs").lines().count() == 3 && waiting() == 9);
    node.write("open", "");
    ids.iter().chain(&long).for_each(|id| drop(node.receipt_with(id, "state", "accepted_by_provider")));
    let runs = node.read("runs");
    let at_once = runs.lines().scan(0, |running, line| {
        *running += if line == "-" { -1 } else { 1 };
        Some(*running)
    });
    assert_eq!(at_once.max(), Some(3));
    assert!(runs[..runs.rfind("short").unwrap()].matches("long").count() < 10, "{runs}");
}

#[test]
fn the_line_for_a_program_polls_nothing_and_moves_when_those_ahead_are_killed() {
    let node = Machine::named("gpu");
    node.limits("programs = 1");
    let names = ["first", "second", "third"];
    let ids = names.map(|name| {
        node.command_agent(name, &format!("echo {name} >> runs; exec sleep 600"));
        let id = node.send(name, "x");
        until("it runs or waits", || node.read("runs").contains(name) || node.trace(&id)["reason"] == "target_busy");
        id
    });
    let worker_of = |id: &str| {
        let queue: String =
            node.store().query_row("SELECT queue FROM messages WHERE id = ?1", [id], |row| row.get(0)).unwrap();
        format!("--queue {queue}")
    };
    let workers = ids.map(|id| worker_of(&id));
    node.sleeps(&workers[2]);
    // No command is run from here on, since it would start the killed workers again.
    node.kill(&workers[1]);
    node.kill(&workers[0]);
    until("the third runs", || node.read("runs") == "first\nthird\n");
}

#[test]
fn notices_for_one_chat_go_in_together() {
    let node = Machine::named("gpu");
    node.limits("first_retry = '1h'");
    node.command_agent("bot", GATED);
    node.command_agent("lead", "grep -c '^.AxiOwl notice' >> wakes");
    let ids: Vec<_> = (0..300).map(|_| new_id()).collect();
    ids.iter()
        .for_each(|id| drop(node.axiowl(&["send", "--from", "lead", "--to", "bot", "--body", "x", "--id", id]).ok()));
    node.axiowl(&["shutdown"]).ok();
    node.alter("UPDATE messages SET expires_at = 0, deadline = 0");
    node.alter("UPDATE queues SET due = ''");
    node.axiowl(&["status"]).ok();
    let wakes = || node.read("wakes").lines().map(|count| count.parse().unwrap()).collect::<Vec<usize>>();
    until("every notice has come", || wakes().iter().sum::<usize>() == 300);
    assert_eq!(wakes().len(), 1);
}

#[test]
#[ignore = "needs OpenSSH"]
fn an_agent_past_a_peers_five_thousandth_can_be_addressed() {
    let (_sshd, laptop, gpu) = pair("");
    let rows: String = (0..5200).map(|number| format!("box{number}\tmailbox\n")).collect();
    gpu.write(gpu.state("registry/agents.tsv"), format!("display_name\tprovider\n{rows}"));
    laptop.axiowl(&["discover", "--node", "gpu"]).ok();
    let agents = laptop.json(&["list", "agents", "--all"]).ok().lines();
    let listed: HashSet<_> = agents.iter().map(|agent| agent["address"].as_str().unwrap()).collect();
    let mut unlisted =
        (0..5200).map(|number| format!("box{number}")).filter(|name| !listed.contains(&*format!("{name}@gpu")));
    for suffix in ["@gpu", ""] {
        let name = unlisted.next().unwrap();
        laptop.send_and_wait(&format!("{name}{suffix}"), "found").ok();
        assert_eq!(gpu.bodies(&name), ["found"]);
    }
}

/// The most memory that the one such process has had, in MiB.
fn peak_memory(node: &Machine, word: &str) -> u64 {
    let status = node.read(format!("/proc/{}/status", node.processes(word)[0]));
    let line = status.lines().find_map(|line| line.strip_prefix("VmHWM:")).unwrap();
    line.trim().trim_end_matches(" kB").parse::<u64>().unwrap() >> 10
}

#[test]
fn a_legal_frame_takes_memory_in_proportion() {
    let node = Machine::named("gpu");
    let (mut talk, mut mcp) =
        (session(&node, &[], "laptop"), Mcp::start(&node, &["--provider", "mailbox", "--name", "host"]));
    for item in ["0", "[]", "{}", r#"{"a":0}"#, r#"{"name":"a","provider":"b","session_id":"c"}"#] {
        let many = vec![item; (4_000_000 - 500) / (item.len() + 1)].join(",");
        let with =
            |frame: serde_json::Value| format!("{}\n", frame.to_string().replace("\"MANY\"", &format!("[{many}]")));
        let mut parcel = deliver(&new_id(), "me", "x");
        parcel["unknown"] = json!("MANY");
        let others = ["directory", "deliver_result", "answer", "create", "error", "hello"];
        let others = others.map(|kind| json!({"type": kind, "id": new_id(), "state": "failed", "agents": "MANY"}));
        for frame in others.into_iter().chain([parcel.clone()]) {
            talk.write(with(frame).as_bytes()).unwrap();
        }
        while talk.hear()["id"] != parcel["id"] {}
        let params = json!({"name": "axiowl_inbox", "arguments": {"all": "MANY"}});
        mcp.0
            .write(with(json!({"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": params})).as_bytes())
            .unwrap();
        mcp.0.hear();
    }
    let peaks = ["relay-session", "mcp-server"].map(|word| peak_memory(&node, word));
    assert!(peaks.iter().all(|peak| *peak < 100), "{peaks:?}");
}

#[test]
#[ignore = "needs OpenSSH"]
fn shutdown_ends_every_background_process_and_loses_nothing() {
    let (_sshd, laptop, gpu) = pair("");
    laptop.command_agent("bot", GATED);
    laptop.command_agent("endless", "exec sleep 1000");
    let [here, there, endless] = ["bot@laptop", "bot@gpu", "endless"].map(|to| laptop.send(to, "x"));
    laptop.receipt_with(&there, "held_by", "gpu");
    until("the turn runs", || !laptop.processes("sleep 1000").is_empty());
    assert_eq!(laptop.json(&["shutdown", "--timeout", "2s"]).ok().one()["turns_ended"], 1);
    until("all have left", || laptop.processes("").is_empty());
    [&laptop, &gpu].iter().for_each(|node| drop(node.write("open", "")));
    assert_eq!(laptop.mail(1)[0]["notice_of"], endless);
    [here, there].iter().for_each(|id| drop(laptop.receipt_with(id, "state", "accepted_by_provider")));
}
