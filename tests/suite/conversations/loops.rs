//! The loop guard, the limit on wakes, and the limit on creating.

use serde_json::{Value, json};

use super::{READ, mailbox};
use crate::harness::{Machine, mcp::Mcp, sshd::join, until};

const SEND: &str = "axiowl_send_message";

/// Reads its mail, and writes on with no `reply_to`.
fn pass(from: &mut Mcp, to: &str) -> Value {
    from.call("axiowl_inbox", json!({}));
    from.call(SEND, json!({"to": to, "body": "thanks"}))
}

#[test]
#[ignore = "needs OpenSSH"]
fn a_ring_on_two_nodes_stops_at_forty_and_its_origin_is_told_once() {
    let (laptop, gpu) = (Machine::named("laptop"), Machine::named("gpu"));
    let _sshd = join(&laptop, &gpu, "gpu");
    laptop.axiowl(&["node", "allow", "gpu", "*"]).ok();
    for (machine, name, next) in [(&gpu, "a", "b@laptop"), (&laptop, "b", "c@gpu"), (&gpu, "c", "a")] {
        let send = format!("axiowl --json send --to {next} --body \"thanks $$\" >> sent");
        machine.command_agent(name, &format!("echo >> wakes; {send} || {send} || true"));
    }
    laptop.send("a@gpu", "go");
    let notice = laptop.mail(1).remove(0);
    assert!(notice["from"] == "AxiOwl@gpu" && notice["body"].as_str().unwrap().contains("40 messages"), "{notice}");
    until("it was refused twice", || gpu.read("sent").matches("ask your user").count() == 2);
    assert_eq!(laptop.read("wakes").len() + gpu.read("wakes").len(), 40);
    gpu.send_and_wait("me@laptop", "after any second notice").ok();
    assert_eq!(laptop.mail(1)[0]["notice_of"], Value::Null);
    assert_eq!(gpu.json(&["inbox"]).ok().stdout, "");
}

#[test]
fn a_person_starts_a_chain_afresh_and_can_always_be_told() {
    let desk = Machine::named("desk");
    desk.limits("max_chain = 3");
    let (mut a, mut b) = (mailbox(&desk, "a"), mailbox(&desk, "b"));
    let first = pass(&mut a, "b")["id"].clone();
    pass(&mut b, "a");
    let last = pass(&mut a, "b")["id"].clone();
    assert_eq!(desk.trace(last.as_str().unwrap())["chain"], 3);
    assert_eq!(pass(&mut b, "a")["reason"], "loop_guard");
    assert_eq!(b.call(SEND, json!({"reply_to": last, "body": "x"}))["reason"], "loop_guard");
    let child = json!({"provider": "mailbox", "name": "child"});
    assert_eq!(b.call("axiowl_create_agent", child)["reason"], "loop_guard");
    assert_eq!(pass(&mut b, "me@desk")["state"], "accepted_by_provider");
    assert_eq!(desk.mail(2)[0]["notice_of"], first);

    desk.send("b", "go on");
    b.call("axiowl_inbox", json!({}));
    let reply = b.call(SEND, json!({"reply_to": last, "body": "x"}));
    assert_eq!(desk.trace(reply["id"].as_str().unwrap())["chain"], 2);
}

#[test]
fn an_idle_agent_starts_afresh() {
    let desk = Machine::named("desk");
    desk.limits("max_chain = 1");
    let (mut a, mut b) = (mailbox(&desk, "a"), mailbox(&desk, "b"));
    pass(&mut a, "b");
    assert_eq!(pass(&mut b, "a")["reason"], "loop_guard");
    desk.alter("UPDATE marks SET at = at - 16 * 60 * 1000 WHERE kind = 'given'");
    assert_eq!(pass(&mut b, "a")["state"], "accepted_by_provider");
}

#[test]
fn agents_wake_a_chat_only_so_often_and_me_overtakes_them() {
    let desk = Machine::named("desk");
    desk.limits("wakes_per_hour = 2");
    desk.command_agent("chat", &format!("{READ}; echo $body >> got"));
    let (mut bot, _store) = (mailbox(&desk, "bot"), mailbox(&desk, "store"));
    let ids = ["1", "2", "3", "4"].map(|body| {
        assert_eq!(bot.call(SEND, json!({"to": "store", "body": body}))["state"], "accepted_by_provider");
        bot.call(SEND, json!({"to": "chat", "body": body}))["id"].as_str().unwrap().to_owned()
    });
    assert!(desk.receipt_with(&ids[3], "reason", "target_busy")["detail"].as_str().unwrap().contains("2 times"));
    desk.send_and_wait("chat", "mine").ok();
    assert_eq!(desk.read("got"), "1\n2\nmine\n");

    // An hour later.
    desk.kill("delivery-worker");
    desk.alter("DELETE FROM marks WHERE kind = 'count'");
    desk.receipt_with(&ids[3], "state", "accepted_by_provider");
    assert_eq!(desk.read("got"), "1\n2\nmine\n3\n4\n");
}

#[test]
fn agents_create_only_so_many_and_cannot_message_themselves() {
    let desk = Machine::named("desk");
    desk.limits("creations_per_hour = 2");
    let mut bot = mailbox(&desk, "bot");
    let reasons = ["a", "a", "b", "c"]
        .map(|name| bot.call("axiowl_create_agent", json!({"provider": "mailbox", "name": name}))["reason"].clone());
    assert_eq!(reasons, [Value::Null, json!("invalid_input"), Value::Null, json!("loop_guard")]);
    desk.axiowl(&["create", "--provider", "mailbox", "--name", "c"]).ok();
    assert_eq!(pass(&mut bot, "bot")["reason"], "loop_guard");
    desk.send("me", "a note to myself");
}

#[test]
#[ignore = "needs OpenSSH"]
fn the_notice_comes_back_through_a_hub() {
    let (laptop, a, b) = (Machine::named("laptop"), Machine::named("a"), Machine::named("b"));
    b.limits("max_chain = 1");
    b.command_agent(
        "first",
        "axiowl send --to second --body x || axiowl send --from me --to second --body x 2> refusal",
    );
    b.command_agent("second", "true");
    let _servers = [join(&laptop, &a, "a"), join(&laptop, &b, "b")];
    laptop.axiowl(&["node", "allow", "a", "--forward", "b"]).ok();
    until("both ends know of the route", || {
        a.axiowl(&["list", "agents"]).stdout.contains("me@b") && b.axiowl(&["node", "allow", "a", "*"]).code == Some(0)
    });
    a.send("first@b", "go");
    let senders: Vec<Value> = a.mail(2).into_iter().map(|notice| notice["from"].clone()).collect();
    assert!(senders.contains(&json!("AxiOwl@b")) && b.read("refusal").contains("cannot speak as `me`"), "{senders:?}");
}
