//! Upgrading from the last release, whose real program makes the roots and keeps running.

use serde_json::{Value, json};

use super::joined;
use crate::{
    delivery::GATED,
    faults::comes_to_rest,
    harness::{Machine, mcp::Mcp, until},
};

const ECHO: &str = "axiowl send --reply-to $AXIOWL_MESSAGE_ID --body \"echo: $(sed -n 2p)\"";

#[test]
#[ignore = "needs the last release and OpenSSH"]
fn a_root_is_upgraded_under_its_running_server_link_and_worker() {
    let (_sshd, laptop, gpu) = joined(Machine::released("laptop"), Machine::released("gpu"), "");
    let set_first_retry = |from, to| gpu.edit_config(|config| config.replace(from, to));
    // An attempt that the old worker began just as its spool moved would rightly end as `unknown`.
    set_first_retry("50ms", "1h");
    gpu.command_agent("slow", "sed -n 2p >> slow; [ -e gate ] || { mkfifo gate; cat gate; }");
    let mut server = Mcp::start(&laptop, &["--provider", "mailbox", "--name", "chat"]);
    let mut by_server = |body: &str| server.call("axiowl_send_message", json!({"to": "me@gpu", "body": body}));
    assert_eq!(by_server("before")["state"], "accepted_by_axiowl");
    let mut ids = ["1", "2"].map(|body| [laptop.send("slow@gpu", body), laptop.send("bot@gpu", body)]).concat();
    ids.iter().for_each(|id| drop(laptop.receipt_with(id, "held_by", "gpu")));
    until("the first is in hand", || gpu.home.join("gate").exists());
    gpu.receipt_with(&ids[1], "reason", "provider_unavailable");
    set_first_retry("1h", "50ms");
    assert!(["mcp-server", "--queue node-"].iter().all(|word| !laptop.processes(word).is_empty()));

    for node in [&laptop, &gpu] {
        node.upgrade();
        node.axiowl(&["status"]).ok();
        assert_eq!(node.read(node.state("format")), "2\n");
    }
    let refusal = by_server("after");
    assert!(refusal["state"] == "failed" && refusal["detail"].as_str().unwrap().contains("format 2"), "{refusal}");
    ids.extend([laptop.send("slow@gpu", "3"), laptop.send("bot@gpu", "3")]);
    // With these there already, nothing more comes that would start a worker which has left too early.
    ids.iter().for_each(|id| drop(laptop.receipt_with(id, "held_by", "gpu")));
    gpu.write("open", "");
    gpu.write("gate", "go");
    ids.iter().for_each(|id| drop(laptop.receipt_with(id, "state", "accepted_by_provider")));
    comes_to_rest(&[&laptop, &gpu]);
    assert_eq!([gpu.read("slow"), gpu.read("got")], ["1\n2\n3\n"; 2]);
    assert_eq!((gpu.bodies("me"), laptop.bodies("me")), (vec!["before".into()], vec![]));
}

#[test]
#[ignore = "needs the last release"]
fn all_that_an_old_server_acknowledges_during_the_upgrade_arrives() {
    for _ in 0..5 {
        let node = Machine::released("laptop");
        let mut server = Mcp::start(&node, &["--provider", "mailbox", "--name", "chat"]);
        let mut send =
            |number: usize| server.call("axiowl_send_message", json!({"to": "me@laptop", "body": number.to_string()}));
        (0..20).for_each(|number| assert_eq!(send(number)["state"], "accepted_by_provider"));
        node.upgrade();
        let acknowledged = std::thread::scope(|scope| {
            scope.spawn(|| node.axiowl(&["status"]).ok());
            (20..).find(|number| send(*number)["state"] == "failed").unwrap()
        });
        let bodies = node.bodies("me");
        // The one that was refused may have been stored first.
        assert!((acknowledged..=acknowledged + 1).contains(&bodies.len()), "{acknowledged}: {bodies:?}");
        assert!(bodies.iter().enumerate().all(|(number, body)| *body == number.to_string()));
    }
}

#[test]
#[ignore = "needs the last release and OpenSSH"]
fn the_last_release_is_a_peer_in_both_directions() {
    let [old, new]: [fn(&str) -> Machine; 2] = [Machine::released, Machine::named];
    for (dialler, listener) in [(old, new), (new, old)] {
        let (_sshd, laptop, gpu) = joined(dialler("laptop"), listener("gpu"), "frame_bytes = 8000");
        laptop.axiowl(&["node", "allow", "gpu", "*"]).ok();
        laptop.command_agent("bot", GATED);
        for node in [&laptop, &gpu] {
            node.command_agent("echo", ECHO);
            node.command_agent("refuser", "exit 1");
        }
        for (here, there, name) in [(&laptop, &gpu, "gpu"), (&gpu, &laptop, "laptop")] {
            let asked = here.axiowl(&["ask", "--to", &format!("echo@{name}"), "--body", "x", "--timeout", "120s"]);
            assert_eq!(asked.ok().stdout, "echo: x\n");
            here.send_and_wait(&format!("refuser@{name}"), "x").refused("provider_rejected", &[]);
            let id = here.send(&format!("bot@{name}"), "withdrawn, then retried");
            here.receipt_with(&id, "held_by", name);
            here.axiowl(&["cancel", &id]).ok();
            there.write("open", "");
            here.axiowl(&["retry", &id, "--wait"]).ok();
            assert_eq!(there.read("got"), "withdrawn, then retried\n");
        }
        comes_to_rest(&[&laptop, &gpu]);
    }
}

#[test]
#[ignore = "needs the last release and OpenSSH"]
fn a_message_over_an_old_peers_frame_limit_fails_alone() {
    let (_sshd, laptop, gpu) = joined(Machine::named("laptop"), Machine::released("gpu"), "frame_bytes = 4000");
    let ids = [5_000, 100_000, 4].map(|bytes| laptop.send("me@gpu", &"x".repeat(bytes)));
    laptop.receipt_with(&ids[2], "state", "accepted_by_provider");
    assert!(ids[..2].iter().all(|id| laptop.receipt_with(id, "state", "failed")["reason"] == "too_large"));
    assert_eq!(gpu.bodies("me"), ["xxxx"]);
}

#[test]
#[ignore = "needs the last release"]
fn presence_and_last_seen_times_leave_the_registries_and_are_kept() {
    let node = Machine::released("laptop");
    let seen = "2026-01-02T03:04:05Z";
    node.write(node.state("registry/nodes.tsv"), format!("node_id\tlast_seen_at\tmine\ngpu\t{seen}\tkept\n"));
    let header = "display_name\tprovider\tprovider_session_id\tnode_id\tpresence\tlast_seen_at";
    node.write(node.state("registry/agents.tsv"), format!("{header}\nfar\tcodex_cli\t1\tgpu\tidle\t{seen}\n"));
    let seen_at = || -> Vec<Value> {
        let rows =
            [&["list", "nodes"][..], &["list", "agents", "--all"]].map(|command| node.json(command).ok().lines());
        rows.concat().iter().map(|row| json!([row["name"], row["presence"], row["last_seen_at"]])).collect()
    };
    let before = seen_at();
    node.upgrade();
    assert!(seen_at() == before && json!(before).to_string().matches(seen).count() == 2, "{before:?} {:?}", seen_at());
    let files = ["nodes", "agents"].map(|name| node.read(node.state(&format!("registry/{name}.tsv")))).concat();
    assert!(files.contains("kept") && !files.contains("last_seen_at") && !files.contains("presence"), "{files}");
}
