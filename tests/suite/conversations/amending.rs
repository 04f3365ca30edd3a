//! `retry`, `cancel`, `agent show` and `agent stop`, here and on other nodes.

use super::READ;
use crate::harness::{Machine, mcp::Talk, new_id, sshd::join, until};

/// Takes a message only once the file `open` exists, and until then exits with `code`.
fn gated(machine: &Machine, name: &str, code: u8) {
    machine.command_agent(name, &format!("{READ}; [ -e open ] || exit {code}; echo $body >> got"));
}

#[track_caller]
fn retries(origin: &Machine, holder: &Machine, to: &str) {
    gated(holder, "picky", 1);
    let id = origin.send(to, "once");
    assert!(origin.receipt_with(&id, "state", "failed")["advice"].as_str().unwrap().contains("axiowl retry"));
    origin.axiowl(&["retry", &id]).ok();
    assert!(origin.mail(2).iter().all(|notice| notice["notice_of"] == id));
    holder.write("open", "");
    assert_eq!(origin.json(&["retry", &id[28..], "--wait"]).ok().one()["state"], "accepted_by_provider");
    origin.json(&["retry", &id]).refused("invalid_input", &["has arrived"]);
    assert_eq!(holder.read("got"), "once\n");
}

#[track_caller]
fn cancels(origin: &Machine, holder: &Machine, to: &str) {
    std::fs::remove_file(holder.home.join("open")).ok();
    holder.write("got", "");
    gated(holder, "later", 75);
    let [first, second] = ["kept", "withdrawn"].map(|body| origin.send(to, body));
    origin.receipt_with(&second, "reason", "provider_unavailable");
    let receipt = origin.json(&["cancel", &second]).ok().one();
    assert_eq!([&receipt["state"], &receipt["reason"]], ["failed", "cancelled"]);
    holder.write("open", "");
    origin.send_and_wait(to, "last").ok();
    assert_eq!(holder.read("got"), "kept\nlast\n");
    origin.json(&["cancel", &first]).refused("invalid_input", &["too late"]);
    origin.json(&["retry", &second, "--wait"]).ok();
    assert_eq!(holder.read("got"), "kept\nlast\nwithdrawn\n");
    assert_eq!(origin.json(&["inbox"]).ok().stdout, "");
}

#[test]
fn retry_and_cancel_on_one_node() {
    let desk = Machine::named("desk");
    retries(&desk, &desk, "picky");
    cancels(&desk, &desk, "later");
    desk.json(&["cancel", &desk.send("me", "x")]).refused("invalid_input", &["too late"]);
    desk.json(&["cancel", &new_id()]).refused("invalid_input", &["no message"]);
}

#[test]
#[ignore = "needs OpenSSH"]
fn retry_and_cancel_reach_a_peer() {
    let (laptop, gpu) = (Machine::named("laptop"), Machine::named("gpu"));
    let _sshd = join(&laptop, &gpu, "gpu");
    retries(&laptop, &gpu, "picky@gpu");
    cancels(&laptop, &gpu, "later@gpu");
}

#[test]
#[ignore = "needs OpenSSH"]
fn retry_and_cancel_pass_through_a_hub() {
    let (laptop, a, b) = (Machine::named("laptop"), Machine::named("a"), Machine::named("b"));
    let _servers = [join(&laptop, &a, "a"), join(&laptop, &b, "b")];
    laptop.axiowl(&["node", "allow", "a", "--forward", "b"]).ok();
    until("both ends know of the route", || {
        a.axiowl(&["list", "agents"]).stdout.contains("me@b") && b.axiowl(&["node", "allow", "a", "*"]).code == Some(0)
    });
    retries(&a, &b, "picky@b");
    cancels(&a, &b, "later@b");
}

#[test]
#[ignore = "needs OpenSSH"]
fn a_cancel_is_unknown_until_its_holder_answers() {
    let (laptop, gpu) = (Machine::named("laptop"), Machine::named("gpu"));
    let mut sshd = join(&laptop, &gpu, "gpu");
    gated(&gpu, "later", 75);
    let [_, held] = ["kept", "withdrawn"].map(|body| laptop.send("later@gpu", body));
    laptop.receipt_with(&held, "reason", "provider_unavailable");
    sshd.stop();
    laptop.kill("delivery-worker");
    let never_offered = laptop.send("later@gpu", "never offered");
    laptop.json(&["cancel", &never_offered]).ok();
    assert_eq!(laptop.json(&["cancel", &held]).exits(3).one()["state"], "unknown");
    laptop.kill("delivery-worker");
    sshd.restart();
    assert_eq!(laptop.receipt_with(&held, "state", "failed")["held_by"], "gpu");
    gpu.write("open", "");
    laptop.send_and_wait("later@gpu", "last").ok();
    assert_eq!(gpu.read("got"), "kept\nlast\n");
}

#[test]
fn a_cancel_counts_only_from_the_origin_and_beats_its_own_late_message() {
    let desk = Machine::named("desk");
    gated(&desk, "later", 75);
    let [_, ours] = ["a", "b"].map(|body| desk.send("later", body));
    let (mut peer, late) = (Talk::start(&mut desk.axiowl_command(&["relay-session", "--stdio"])), new_id());
    peer.hear();
    peer.say(serde_json::json!({"type": "hello", "protocol": 1, "node": "other"}));
    for (kind, id) in [("cancel", &ours), ("cancel", &late), ("deliver", &late)] {
        peer.say(
            serde_json::json!({"type": kind, "id": id, "from": {"name": "me"}, "to": {"name": "me"}, "body": "x"}),
        );
        assert_eq!(peer.hear()["reason"], "cancelled");
    }
    assert_eq!(desk.trace(&ours)["state"], "accepted_by_axiowl");
    assert_eq!(desk.json(&["inbox"]).ok().stdout, "");
}

#[test]
#[ignore = "needs OpenSSH"]
fn show_and_stop_reach_a_node_where_we_may_create() {
    let (laptop, gpu) = (Machine::named("laptop"), Machine::named("gpu"));
    let _sshd = join(&laptop, &gpu, "gpu");
    gpu.command_agent("endless", "sleep 1000");
    laptop.json(&["agent", "stop", "endless@gpu"]).refused("unsupported", &["hosts no turn"]);
    let id = laptop.send("endless@gpu", "x");
    until("its turn runs", || laptop.json(&["agent", "show", "endless@gpu"]).ok().one()["hosted_turn"] == true);
    laptop.axiowl(&["agent", "stop", "endless@gpu"]).ok();
    assert!(laptop.receipt_with(&id, "state", "unknown")["detail"].as_str().unwrap().contains("agent stop"));
    assert!(gpu.processes("sleep 1000").is_empty());
    for action in ["show", "stop"] {
        gpu.json(&["agent", action, "me@laptop"]).refused("not_allowed", &["--create"]);
    }
}

#[test]
#[ignore = "needs OpenSSH"]
fn a_cancel_that_comes_during_an_attempt_counts_if_the_attempt_fails() {
    let (laptop, gpu) = (Machine::named("laptop"), Machine::named("gpu"));
    let _sshd = join(&laptop, &gpu, "gpu");
    gpu.command_agent("slow", "echo >> tries; until [ -e go ]; do sleep 0.05; done; exit 75");
    let id = laptop.send("slow@gpu", "x");
    until("it is being tried", || !gpu.read("tries").is_empty());
    std::thread::scope(|scope| {
        scope.spawn(|| laptop.json(&["cancel", &id]).ok());
        until("the cancel has come", || gpu.query("SELECT life ->> 'cancelled' FROM messages"));
        gpu.write("go", "");
    });
    assert_eq!(gpu.read("tries"), "\n");
}
