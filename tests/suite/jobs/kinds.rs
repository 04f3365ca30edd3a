//! Progress, notes and urgent messages.

use serde_json::json;

use super::{HOLD, SEND, desk_with, id_of, mailbox, rests};
use crate::harness::{Machine, mcp::Talk, sshd::join, until};

#[test]
fn a_note_wakes_nobody_and_comes_with_the_next_message() {
    let desk = desk_with(&["worker"]);
    let note = desk.json(&["send", "--to", "worker", "--kind", "note", "--body", "main was rebased"]).ok().one();
    assert_eq!([&note["state"], &note["reason"]], ["degraded", "awaiting_next_turn"]);
    assert!(desk.processes("delivery-worker").is_empty());

    assert_eq!(desk.axiowl(&["ask", "--to", "worker", "--body", "$ echo seen"]).exits(3).stdout, "seen\n");
    let prompts = desk.prompts("worker");
    assert!(prompts.len() == 1 && prompts[0].contains("main was rebased"), "{prompts:#?}");
    assert!(
        prompts[0].ends_with("This is a note from a person or script. It is only for you to know. Do not answer it.")
    );
    desk.receipt_with(&id_of(&note), "state", "accepted_by_provider");
    assert_eq!(desk.json(&["inbox"]).ok().stdout, "");
}

#[test]
fn a_note_lapses_with_no_notice() {
    let desk = desk_with(&["worker"]);
    let note = desk.json(&["send", "--to", "worker", "--kind", "note", "--ttl", "10ms", "--body", "old"]).ok().one();
    desk.receipt_with(&id_of(&note), "reason", "expired");
    desk.axiowl(&["ask", "--to", "worker", "--body", "$ echo x"]).exits(3);
    assert!(!desk.prompts("worker")[0].contains("\nold\n") && desk.json(&["inbox"]).ok().stdout.is_empty());
}

#[test]
fn neither_progress_nor_a_note_nor_a_late_reply_ends_a_wait() {
    let desk = Machine::named("desk");
    let mut slow = mailbox(&desk, "slow");
    let next = || desk.json(&["inbox", "slow", "--wait", "--timeout", "120s"]).ok().one()["id"].clone();
    desk.axiowl(&["ask", "--to", "slow", "--body", "first", "--timeout", "10ms"]).exits(3);
    let first = next();
    let asked = std::thread::scope(|scope| {
        let ask = scope.spawn(|| desk.json(&["ask", "--to", "slow", "--body", "second"]));
        let second = next();
        slow.call(SEND, json!({"reply_to": second, "kind": "progress", "body": "On it"}));
        slow.call(SEND, json!({"to": "me", "kind": "note", "body": "by the way"}));
        slow.call(SEND, json!({"reply_to": first, "body": "late"}));
        assert_eq!(desk.mail(2).iter().map(|it| &it["body"]).collect::<Vec<_>>(), ["by the way", "late"]);
        slow.call(SEND, json!({"reply_to": second.as_str().unwrap()[28..], "body": "the answer"}));
        ask.join().unwrap().ok()
    });
    assert_eq!([&asked.one()["body"], &asked.one()["outcome"]], ["the answer", "replied"]);
    assert!(asked.stderr.contains("progress from slow@desk: On it"), "{asked:#?}");
    assert_eq!(desk.json(&["inbox"]).ok().stdout, "");
}

#[test]
fn a_waiting_inbox_shows_progress_and_goes_on() {
    let desk = Machine::named("desk");
    let mut slow = mailbox(&desk, "slow");
    let id = desk.send("slow", "x");
    let wait = ["--json", "inbox", "--wait", "--timeout", "120s", "--reply-to", &id[28..]];
    let mut reader = Talk::start(&mut desk.axiowl_command(&wait));
    slow.call(SEND, json!({"reply_to": id, "kind": "progress", "body": "On it"}));
    assert_eq!(reader.hear()["kind"], "progress");
    slow.call(SEND, json!({"reply_to": id, "body": "done"}));
    assert_eq!((reader.hear()["kind"].clone(), reader.exit_code()), (json!("answer"), Some(0)));
}

#[test]
fn an_urgent_message_stops_a_turn_that_cannot_be_steered_and_goes_next() {
    let desk = desk_with(&["worker"]);
    let held = desk.send("worker", HOLD);
    desk.receipt_with(&held, "turn", "running");
    desk.send("worker", "$ echo ordinary");
    desk.axiowl(&["send", "--to", "worker", "--urgent", "--body", "$ echo pressing"]).ok();
    let mail = desk.mail(3);
    assert!(mail[0]["notice_of"] == held && mail[0]["body"].as_str().unwrap().contains("urgent"), "{mail:#?}");
    assert_eq!([&mail[1]["body"], &mail[2]["body"]], ["pressing", "ordinary"]);
    assert!(desk.prompts("worker")[1].contains("\n[AxiOwl urgent: "));
    assert_eq!(desk.trace(&held)["turn"], "failed");
}

#[test]
fn an_urgent_message_ends_no_program() {
    let desk = Machine::named("desk");
    desk.command_agent("bot", "sed -n 2p >> got; until [ -e go ]; do sleep 0.05; done");
    let first = desk.send("bot", "first");
    until("it runs", || !desk.read("got").is_empty());
    desk.send("bot", "second");
    desk.axiowl(&["send", "--to", "bot", "--urgent", "--body", "third"]).ok();
    desk.write("go", "");
    until("all have run", || desk.read("got") == "first\nthird\nsecond\n");
    rests(&desk);
    assert_eq!(desk.trace(&first)["state"], "accepted_by_provider");
}

#[test]
fn a_kind_that_makes_no_sense_is_refused() {
    let desk = desk_with(&["worker"]);
    let refused = |command, more: &[&str], words| {
        desk.json(&[&[command, "--to", "worker", "--body", "x"], more].concat()).refused("invalid_input", &[words]);
    };
    refused("send", &["--kind", "answer"], "reply_to");
    refused("send", &["--kind", "note", "--urgent"], "urgent");
    refused("ask", &["--kind", "note"], "no answer");
    assert_eq!(desk.json(&["list", "messages"]).ok().stdout, "");
}

#[test]
#[ignore = "needs OpenSSH and the last release"]
fn a_peer_that_is_too_old_is_refused_by_name_until_it_is_upgraded() {
    let (laptop, gpu) = (Machine::named("laptop"), Machine::released("gpu"));
    let _sshd = join(&laptop, &gpu, "gpu");
    let note = ["send", "--to", "me@gpu", "--kind", "note", "--body", "x"];
    laptop.json(&note).refused("unsupported", &["gpu", "too old", "note"]);
    laptop.json(&["send", "--to", "me@gpu", "--urgent", "--body", "x"]).refused("unsupported", &["urgent"]);
    assert_eq!(laptop.json(&["list", "messages"]).ok().stdout, "");

    laptop.axiowl(&["shutdown"]).ok();
    gpu.upgrade();
    laptop.json(&note).ok();
    until("it has come", || gpu.json(&["inbox"]).ok().stdout.contains("\"kind\":\"note\""));
}
