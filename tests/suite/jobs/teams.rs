//! A lead and its workers.

use serde_json::{Value, json};

use super::{HOLD, SEND, desk_with, id_of, mailbox};
use crate::harness::{Machine, mcp::Mcp, sshd::join, until};

fn manage(lead: &mut Mcp, action: &str, agent: &str) -> Value {
    lead.call("axiowl_manage_agent", json!({"agent": agent, "action": action}))
}

fn create(lead: &mut Mcp, name: &str, node: &str) -> Value {
    lead.call("axiowl_create_agent", json!({"provider": "shell", "name": name, "node": node, "access": "write"}))
}

/// `there` runs the worker, and `here` the lead.
fn a_lead_manages_its_own(here: &Machine, there: &Machine, node: &str) {
    let (mut lead, mut other, worker) = (mailbox(here, "lead"), mailbox(here, "other"), format!("w1@{node}"));
    assert_eq!(create(&mut lead, "w1", node)["address"], worker);
    lead.call(SEND, json!({"to": worker, "body": "$ echo first words", "wait_seconds": 50}));
    assert_eq!(manage(&mut lead, "show", &worker)["last_output"], "first words");
    for action in ["show", "stop", "remove"] {
        assert_eq!(manage(&mut other, action, &worker)["reason"], "not_allowed");
    }

    for (action, done) in [("stop", "stopped"), ("remove", "removed")] {
        let job = id_of(&lead.call(SEND, json!({"to": worker, "body": HOLD})));
        here.receipt_with(&job, "turn", "running");
        assert_eq!(manage(&mut lead, action, &worker)[done], worker);
        here.receipt_with(&job, "turn", "failed");
    }
    until("its turn is over", || there.processes("shell-chat").is_empty());
    assert!(!there.json(&["list", "agents", "--all"]).ok().stdout.contains("w1@"));
    assert_eq!(create(&mut other, "w1", node)["address"], worker);
    assert_eq!(other.call(SEND, json!({"to": "w1", "body": "$ echo new", "wait_seconds": 50}))["captured"], "new");
}

#[test]
fn a_lead_shows_stops_and_removes_only_its_own_workers() {
    let desk = desk_with(&[]);
    a_lead_manages_its_own(&desk, &desk, "desk");
}

#[test]
#[ignore = "needs OpenSSH"]
fn a_lead_manages_its_workers_on_a_peer() {
    let (laptop, gpu) = (Machine::named("laptop"), Machine::named("gpu").with_shell_chats());
    let _sshd = join(&laptop, &gpu, "gpu");
    a_lead_manages_its_own(&laptop, &gpu, "gpu");
}

#[test]
#[ignore = "needs OpenSSH"]
fn a_worker_may_write_to_its_lead_and_to_nobody_else_by_that_right() {
    let (laptop, gpu) = (Machine::named("laptop"), Machine::named("gpu").with_shell_chats());
    let _sshd = join(&laptop, &gpu, "gpu");
    let (mut lead, _other, _stranger) =
        (mailbox(&laptop, "lead"), mailbox(&laptop, "other"), mailbox(&gpu, "stranger"));
    create(&mut lead, "w1", "gpu");
    let send = |from, to| gpu.json(&["send", "--from", from, "--to", to, "--body", "x", "--wait", "--timeout", "120s"]);
    send("w1", "lead@laptop").ok();
    send("stranger", "lead@laptop").refused("not_allowed", &["node allow"]);
    for hidden in ["other@laptop", "nobody@laptop"] {
        send("w1", hidden).refused("unknown_target", &["grants", "axiowl node allow gpu"]);
    }

    let leads = |more: &[&str]| laptop.json(&[&["node", "allow", "gpu"], more].concat()).ok().one()["leads"].take();
    assert_eq!(leads(&["other", "--revoke"]), json!(["lead@laptop"]));
    assert_eq!(leads(&["lead", "--revoke"]), json!([]));
    send("w1", "lead@laptop").exits(1);
}

#[test]
#[ignore = "needs OpenSSH"]
fn agents_are_set_renamed_and_removed_only_where_we_may_create() {
    let (laptop, gpu) = (Machine::named("laptop").with_shell_chats(), Machine::named("gpu").with_shell_chats());
    let _sshd = join(&laptop, &gpu, "gpu");
    ["w1", "w2"].into_iter().for_each(|name| gpu.shell_chat(name, &[]));
    laptop.axiowl(&["agent", "set", "w1@gpu", "--allow", "npm test", "--role", "tests"]).ok();
    assert_eq!(laptop.json(&["agent", "rename", "w1@gpu", "tester"]).ok().one()["address"], "tester@gpu");
    let there = gpu.json(&["agent", "show", "tester"]).ok().one();
    assert_eq!(json!([there["allow"], there["role"]]), json!([["npm test"], "tests"]));
    laptop.json(&["agent", "set", "tester@gpu", "--access", "full"]).refused("not_allowed", &["own node"]);

    laptop.json(&["agent", "remove", "tester@gpu", "nobody@gpu"]).refused("unknown_target", &["nobody"]);
    assert_eq!(laptop.json(&["agent", "remove", "tester@gpu", "w2@gpu"]).ok().lines().len(), 2);
    gpu.shell_chat("w2", &[]);
    laptop.send_and_wait("w2@gpu", "x").ok();

    laptop.shell_chat("mine", &[]);
    laptop.axiowl(&["node", "allow", "gpu", "mine"]).ok();
    for change in
        [&["remove", "mine@laptop"][..], &["rename", "mine@laptop", "x"], &["set", "mine@laptop", "--allow", "rm"]]
    {
        gpu.json(&[&["agent"], change].concat()).refused("not_allowed", &["--create"]);
    }
}

#[test]
fn a_worker_gives_no_command_that_it_lacks_and_a_bad_one_is_refused_by_name() {
    let desk = desk_with(&[]);
    desk.shell_chat("lead", &["--allow", "git commit"]);
    let creates = |name, command| {
        let line = format!("$ axiowl create --provider shell --name {name} --access write --allow '{command}' 2>&1");
        desk.axiowl(&["ask", "--to", "lead", "--body", &line]).exits(3).stdout
    };
    assert!(creates("w1", "git commit --amend").contains("created w1@desk"));
    assert!(creates("w2", "git").contains("may not run `git`"));

    let create = |more: &[&str]| desk.json(&[&["create", "--name", "w3"], more].concat());
    assert!(create(&["--provider", "shell", "--allow", "npm *"]).exits(2).stderr.contains("`npm *` cannot be allowed"));
    create(&["--provider", "shell", "--access", "read", "--allow", "ls"]).refused("invalid_input", &["read access"]);
    create(&["--provider", "mailbox", "--allow", "ls"]).refused("unsupported", &["no chat"]);
    assert!(!desk.json(&["list", "agents"]).ok().stdout.contains("w3@"));
}

#[test]
#[ignore = "needs OpenSSH"]
fn an_agent_that_is_disabled_on_its_node_is_removed_there() {
    let (laptop, gpu) = (Machine::named("laptop"), Machine::named("gpu").with_shell_chats());
    gpu.shell_chat("w1", &[]);
    gpu.axiowl(&["agent", "disable", "w1"]).ok();
    let _sshd = join(&laptop, &gpu, "gpu");
    laptop.axiowl(&["agent", "remove", "w1@gpu"]).ok();
    gpu.json(&["agent", "show", "w1"]).refused("unknown_target", &[]);
}

#[test]
fn a_chat_that_is_removed_while_its_turn_starts_runs_none() {
    let desk = Machine::named("desk");
    desk.limits("shell = '120s'");
    let desk = desk.with_shell_chats();
    desk.shell_chat("worker", &[]);
    desk.write(".profile", "touch ~/starting; until [ -e ~/go ]; do sleep 0.05; done");
    let id = desk.send("worker", "$ touch ~/ran");
    crate::harness::until("its worker asks the shell", || desk.home.join("starting").exists());
    desk.axiowl(&["agent", "remove", "worker"]).ok();
    desk.write("go", "");
    assert_eq!(desk.receipt_with(&id, "state", "failed")["reason"], "stale_target");
    assert!(!desk.home.join("ran").exists());
}

#[test]
fn a_hosted_turn_reaches_no_further_through_a_worker_than_by_itself() {
    let desk = desk_with(&["lead", "stranger"]);
    let runs = |line: &str| desk.axiowl(&["ask", "--to", "lead", "--body", &format!("$ {line} 2>&1")]).exits(3).stdout;
    let create = "axiowl create --provider shell --name w --access write --cwd ~/lead";
    let creates_in = |folder| runs(&format!("mkdir {folder}; {create}/{folder}"));
    assert!(runs("axiowl agent stop stranger").contains("only a person"));
    assert!(creates_in(".ssh").contains("not in a hidden one"));
    assert!(creates_in("part").contains("created w@desk"));
    runs("rmdir part; ln -s ~ part; echo done");
    desk.send_and_wait("w", "$ touch escaped").refused("not_allowed", &["replaced by a link"]);
    assert!(!desk.home.join("escaped").exists());
}
