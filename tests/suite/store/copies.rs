//! A root that was restored, moved or cloned, by the steps that docs/store.md gives.

use serde_json::{Value, json};

use super::{pair, shell};
use crate::{
    delivery::GATED,
    faults::comes_to_rest,
    harness::{Machine, mcp::Talk},
    relay::session_after,
};

/// The manual's commands that back up a root, and those that restore it.
fn manual(step: usize) -> &'static str {
    let section = include_str!("../../../docs/store.md").split_once("## Backing up").unwrap().1;
    section.split("```sh\n").nth(step).unwrap().split_once("```").unwrap().0
}

fn back_up(node: &Machine) {
    shell(node, manual(1));
}

fn restore(node: &Machine) {
    shell(node, manual(2));
}

#[test]
fn a_backup_holds_all_mail_and_a_restored_job_is_not_run_again() {
    let node = Machine::named("laptop");
    node.limits("first_retry = '1h'");
    node.command_agent("bot", GATED);
    let (job, unread) = (node.send("bot", "job"), node.send("me", "unread"));
    node.receipt_with(&job, "reason", "provider_unavailable");
    back_up(&node);
    node.write("open", "");
    node.receipt_with(&job, "state", "accepted_by_provider");
    restore(&node);
    let mail = node.mail(2);
    assert_eq!([&mail[0]["id"], &mail[1]["notice_of"]], [&unread, &job]);
    assert_eq!((node.trace(&job)["state"].as_str(), &*node.read("got")), (Some("unknown"), "job\n"));
}

#[test]
#[ignore = "needs OpenSSH"]
fn a_restored_peer_runs_only_the_jobs_of_which_the_origin_has_no_outcome() {
    let (mut sshd, laptop, gpu) = pair("");
    gpu.script("agent-bot", "body=$(sed -n 2p); [ -e \"open-$body\" ] || exit 75; echo $body >> got");
    let [ran, waits] = ["ran", "waits"].map(|body| laptop.send("bot@gpu", body));
    laptop.receipt_with(&waits, "held_by", "gpu");
    sshd.stop();
    back_up(&gpu);
    gpu.write("open-ran", "");
    sshd.restart();
    let later = laptop.send("bot@gpu", "later");
    laptop.receipt_with(&ran, "state", "accepted_by_provider");
    laptop.receipt_with(&later, "held_by", "gpu");

    sshd.stop();
    restore(&gpu);
    ["open-waits", "open-later"].into_iter().for_each(|gate| drop(gpu.write(gate, "")));
    gpu.receipt_with(&ran, "reason", "interrupted");
    sshd.restart();
    laptop.receipt_with(&waits, "state", "accepted_by_provider");
    assert_eq!(laptop.mail(1)[0]["notice_of"], later);
    laptop.axiowl(&["retry", &later, "--wait"]).ok();
    comes_to_rest(&[&laptop, &gpu]);
    assert_eq!(gpu.read("got"), "ran\nwaits\nlater\n");
    assert!([&laptop, &gpu].iter().all(|node| node.trace(&ran)["state"] == "accepted_by_provider"));
}

#[test]
#[ignore = "needs OpenSSH"]
fn a_restored_origin_learns_what_became_of_its_mail_and_doubles_none() {
    let (mut sshd, laptop, gpu) = pair("");
    let taken = laptop.send("bot@gpu", "1");
    laptop.receipt_with(&taken, "held_by", "gpu");
    sshd.stop();
    let waiting = laptop.send("bot@gpu", "2");
    back_up(&laptop);
    sshd.restart();
    gpu.write("open", "");
    laptop.send_and_wait("bot@gpu", "3").ok();
    restore(&laptop);
    [taken, waiting].iter().for_each(|id| drop(laptop.receipt_with(id, "state", "accepted_by_provider")));
    assert_eq!(gpu.read("got"), "1\n2\n3\n");
}

#[test]
fn a_clone_is_refused_and_a_moved_root_goes_on() {
    let node = Machine::named("laptop");
    let id = node.send("me", "x");
    shell(&node, "cp -a \"$root\" clone");
    let in_clone = |arguments: &[&str]| node.json(&[&["--state-dir", "clone"], arguments].concat());
    in_clone(&["send", "--to", "me", "--body", "y"])
        .refused("io_error", &["is a clone of", "start from an empty folder"]);
    node.send("me", "the original goes on");
    shell(&node, "rm -r \"$root\"");
    assert_eq!(in_clone(&["inbox"]).ok().one()["id"], id);
}

/// A session in which a store calls as `laptop`, from one boot of a machine.
fn call(gpu: &Machine, instance: &str, boot: &str) -> Talk {
    let hello = json!({"type": "hello", "protocol": 1, "node": "laptop", "features": ["ping"], "instance": instance, "boot": boot});
    let mut talk = session_after(gpu, &[], hello);
    // A clone may have been refused, and its session have ended, before this is written.
    talk.write(b"{\"type\":\"ping\"}\n").ok();
    talk
}

#[track_caller]
fn assert_is_refused_as_a_clone(frame: &Value) {
    let is_named = frame["detail"].as_str().is_some_and(|detail| detail.contains("is a clone"));
    assert!(is_named && frame["hint"].as_str().unwrap().contains("axiowl node add"), "{frame}");
}

#[test]
fn a_peer_refuses_a_clone_that_calls_while_the_original_is_connected() {
    let gpu = Machine::named("gpu");
    let mut original = call(&gpu, "store", "first machine");
    assert_eq!(original.hear()["type"], "pong");
    let id = gpu.send("me@laptop", "x");
    while original.hear()["id"] != id {}
    for (instance, boot) in [("store", "cloned machine"), ("copied store", "first machine")] {
        let mut clone = call(&gpu, instance, boot);
        while original.hear()["type"] != "ping" {}
        original.say(json!({"type": "pong"}));
        assert_is_refused_as_a_clone(&clone.hear());
    }
}

#[test]
fn a_successor_is_a_clone_once_the_original_returns() {
    let gpu = Machine::named("gpu");
    for instance in ["original", "copy", "original"] {
        let mut talk = call(&gpu, instance, "boot");
        assert_eq!(talk.hear()["type"], "pong");
        talk.hang_up();
    }
    assert_is_refused_as_a_clone(&call(&gpu, "copy", "boot").hear());
}

#[test]
fn a_restored_note_is_not_given_again() {
    let node = Machine::named("laptop").with_shell_chats();
    node.shell_chat("worker", &[]);
    node.axiowl(&["send", "--to", "worker", "--kind", "note", "--body", "main was rebased"]).ok();
    back_up(&node);
    node.axiowl(&["ask", "--to", "worker", "--body", "$ echo first"]).exits(3);
    restore(&node);
    node.axiowl(&["ask", "--to", "worker", "--body", "$ echo second"]).exits(3);
    assert_eq!(node.prompts("worker").concat().matches("main was rebased").count(), 1);
}
