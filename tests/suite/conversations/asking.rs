//! `ask` and `wait_seconds`.

use std::thread;

use serde_json::{Value, json};

use super::{READ, mailbox};
use crate::harness::{Machine, machine::signal, mcp::Talk, new_id, sshd::join, until};

const SEND: &str = "axiowl_send_message";

fn answers(machine: &Machine, name: &str) {
    machine.command_agent(name, &format!("{READ}; axiowl send --reply-to $AXIOWL_MESSAGE_ID --body \"{name}: $body\""));
}

fn next_for(machine: &Machine, name: &str) -> Value {
    machine.json(&["inbox", name, "--wait", "--timeout", "120s"]).ok().one()
}

#[test]
fn the_reply_alone_is_printed_and_is_seen_once() {
    let desk = Machine::named("desk");
    answers(&desk, "one");
    let mut reader = Talk::start(&mut desk.axiowl_command(&["--json", "inbox", "--wait", "--timeout", "120s"]));
    let id = new_id();
    for _again in 0..2 {
        assert_eq!(desk.axiowl(&["ask", "--to", "one", "--body", "hello", "--id", &id]).ok().stdout, "one: hello\n");
    }
    assert_eq!(desk.json(&["ask", "--to", "one", "--body", "x"]).ok().one()["body"], "one: x");
    desk.send("me", "the only ordinary mail");
    assert_eq!(reader.hear()["body"], "the only ordinary mail");
}

#[test]
fn several_are_asked_at_once_and_labelled() {
    let desk = Machine::named("desk");
    desk.command_agent("refuser", "exit 1");
    // Each answers only once the other has been asked.
    for (name, other) in [("one", "two"), ("two", "one")] {
        let wait = format!("touch {name}; until [ -e {other} ]; do sleep 0.05; done");
        desk.command_agent(name, &format!("{wait}; axiowl send --reply-to $AXIOWL_MESSAGE_ID --body 'from {name}'"));
    }
    let run = desk.axiowl(&["ask", "--to", "one", "two", "refuser", "--body", "x"]).exits(1);
    assert!(["one", "two"].iter().all(|it| run.stdout.contains(&format!("== {it}@desk ==\nfrom {it}\n"))), "{run:#?}");
    assert!(run.stderr.contains("refuser@desk: failed"));
}

#[test]
fn a_failure_ends_the_wait_and_leaves_no_notice() {
    let desk = Machine::named("desk");
    desk.command_agent("refuser", "exit 1");
    let run = desk.axiowl(&["ask", "--to", "refuser", "--body", "x"]).exits(1);
    assert!(run.stdout.is_empty() && run.stderr.contains("provider_rejected"), "{run:#?}");
    assert_eq!(desk.json(&["inbox"]).ok().stdout, "");
}

#[test]
fn after_a_timeout_or_ctrl_c_the_reply_is_ordinary_mail() {
    let desk = Machine::named("desk");
    let mut slow = mailbox(&desk, "slow");
    let run = desk.axiowl(&["ask", "--to", "slow", "--body", "x", "--timeout", "10ms"]).exits(3);
    let timed_out = next_for(&desk, "slow")["id"].clone();
    assert!(run.stdout.is_empty() && run.stderr.contains(&format!("--reply-to {}", timed_out.as_str().unwrap())));

    let mut asker = Talk::start(&mut desk.axiowl_command(&["ask", "--to", "slow", "--body", "y"]));
    let interrupted = next_for(&desk, "slow")["id"].clone();
    // The reply is stored as the asker's, which then dies without taking it.
    let process = desk.processes("ask --to");
    signal("STOP", &process);
    slow.call(SEND, json!({"reply_to": interrupted, "body": "first"}));
    assert_eq!(desk.json(&["inbox"]).ok().stdout, "");
    signal("KILL", &process);
    asker.exit_code();
    slow.call(SEND, json!({"reply_to": timed_out, "body": "second"}));
    assert_eq!(desk.mail(2).iter().map(|it| &it["body"]).collect::<Vec<_>>(), ["first", "second"]);
}

#[test]
fn a_reply_that_lands_at_the_timeout_is_seen_once() {
    let desk = Machine::named("desk");
    answers(&desk, "echo");
    for millis in (0..120).step_by(6) {
        let run = desk.json(&["ask", "--to", "echo", "--body", "x", "--timeout", &format!("{millis}ms")]);
        if run.code != Some(0) {
            assert_eq!(desk.mail(1)[0]["reply_to"], run.exits(3).one()["id"]);
        }
        assert_eq!(desk.json(&["inbox"]).ok().stdout, "");
    }
}

#[test]
fn a_chats_reply_is_not_also_delivered_to_it() {
    let desk = Machine::named("desk");
    answers(&desk, "oracle");
    desk.command_agent("planner", "cat >> given; axiowl ask --to oracle --body why >> answers");
    let id = desk.send("planner", "go");
    desk.receipt_with(&id, "state", "accepted_by_provider");
    until("the workers are done", || desk.processes("delivery-worker").is_empty());
    assert_eq!(desk.read("answers"), "oracle: why\n");
    assert!(!desk.read("given").contains("oracle"));
}

#[test]
fn two_that_ask_each_other_do_not_hang() {
    let desk = Machine::named("desk");
    let (mut one, mut two) = (mailbox(&desk, "one"), mailbox(&desk, "two"));
    let outcomes = thread::scope(|scope| {
        let first = scope.spawn(|| one.call(SEND, json!({"to": "two", "body": "a", "wait_seconds": 1e300})));
        until("it has asked", || !desk.json(&["list", "messages"]).stdout.is_empty());
        [two.call(SEND, json!({"to": "one", "body": "b", "wait_seconds": 50})), first.join().unwrap()]
    });
    assert!(outcomes.iter().all(|it| it["outcome"] == "other_message"), "{outcomes:#?}");
    assert_eq!(next_for(&desk, "one")["id"], outcomes[1]["other_message"]);
}

#[test]
fn an_mcp_wait_returns_the_reply_holds_up_no_other_send_and_can_be_cancelled() {
    let desk = Machine::named("desk");
    answers(&desk, "oracle");
    let (mut host, mut slow) = (mailbox(&desk, "host"), mailbox(&desk, "slow"));
    let waiting = json!({"name": SEND, "arguments": {"to": "slow", "body": "x", "wait_seconds": 50}});
    host.0.say(json!({"jsonrpc": "2.0", "id": 7, "method": "tools/call", "params": waiting}));
    let question = next_for(&desk, "slow");
    let result = host.call(SEND, json!({"to": "oracle", "body": "why", "wait_seconds": 50}));
    assert_eq!([&result["outcome"], &result["reply"]["body"]], ["replied", "oracle: why"]);

    host.0.say(json!({"jsonrpc": "2.0", "method": "notifications/cancelled", "params": {"requestId": 7}}));
    until("the wait is over", || {
        desk.state("runtime/bells").read_dir().unwrap().all(|it| !format!("{it:?}").contains("/ask-"))
    });
    slow.call(SEND, json!({"reply_to": question["id"], "body": "late"}));
    assert_eq!(next_for(&desk, "host")["body"], "late");
}

#[test]
#[ignore = "needs OpenSSH"]
fn an_ask_crosses_nodes_and_outlives_its_link() {
    let (laptop, gpu) = (Machine::named("laptop"), Machine::named("gpu"));
    let _sshd = join(&laptop, &gpu, "gpu");
    let mut slow = mailbox(&gpu, "slow");
    let mut asker = Talk::start(&mut laptop.axiowl_command(&["--json", "ask", "--to", "slow", "--body", "x"]));
    let question = next_for(&gpu, "slow")["id"].clone();
    laptop.receipt_with(question.as_str().unwrap(), "state", "accepted_by_provider");
    laptop.kill("delivery-worker");
    slow.call(SEND, json!({"reply_to": question, "body": "here"}));
    assert_eq!(asker.hear()["from"], "slow@gpu");

    let trace = laptop.axiowl(&["trace", &question.as_str().unwrap()[28..]]).ok().stdout;
    let shown = ["laptop  stored", "gpu     accepted_by_provider (mailbox)", "slow@gpu -> me@laptop: here"];
    assert!(shown.iter().all(|words| trace.contains(words)), "{trace}");
}

#[test]
fn an_agent_whose_question_fails_is_told_in_the_wait_and_by_one_notice() {
    let desk = Machine::named("desk");
    desk.command_agent("refuser", "exit 1");
    desk.command_agent("planner", "cat >> given");
    desk.axiowl(&["ask", "--from", "planner", "--to", "refuser", "--body", "x"]).exits(1);
    until("it has its notice", || desk.read("given").contains("[End of AxiOwl notice"));
}

#[test]
fn a_reply_is_kept_when_the_waiting_host_goes_away() {
    let desk = Machine::named("desk");
    let (mut host, mut slow) = (mailbox(&desk, "host"), mailbox(&desk, "slow"));
    let waiting = json!({"name": SEND, "arguments": {"to": "slow", "body": "x", "wait_seconds": 50}});
    host.0.say(json!({"jsonrpc": "2.0", "id": 7, "method": "tools/call", "params": waiting}));
    let question = next_for(&desk, "slow");
    host.0.close_input();
    assert_eq!(host.0.hear()["result"]["structuredContent"]["outcome"], "timeout");
    slow.call(SEND, json!({"reply_to": question["id"], "body": "late"}));
    assert_eq!(next_for(&desk, "host")["body"], "late");
}
