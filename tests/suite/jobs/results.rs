//! Every request ends.

use serde_json::json;

use super::{HOLD, SEND, desk_with, id_of, mailbox, rests};
use crate::harness::{Machine, machine::signal, sshd::join, until};

#[test]
fn last_words_come_back_by_themselves_and_once() {
    let desk = desk_with(&["worker"]);
    let id = desk.send("worker", &format!("{HOLD}\n$ echo all done"));
    assert_eq!(desk.receipt_with(&id, "state", "accepted_by_provider")["turn"], "running");
    desk.write("go", "");
    let result = desk.mail(1).remove(0);
    let fields = ["from", "identity", "reply_to", "kind", "captured", "body"].map(|field| &result[field]);
    assert_eq!(json!(fields), json!(["worker@desk", "verified", id, "answer", true, "all done"]));
    rests(&desk);
    let receipt = desk.trace(&id);
    assert_eq!([&receipt["turn"], &receipt["replies"]], [&json!("ended"), &json!([result["id"]])]);
    assert_eq!(desk.json(&["inbox"]).ok().stdout, "");
}

#[test]
fn an_answer_takes_the_place_of_last_words_and_an_answer_needs_none() {
    let desk = desk_with(&["lead", "worker"]);
    let answer =
        "$ axiowl send --reply-to $(grep -o 'reply_to [^ ]*$' given | cut -c10-) --body mine >&2; echo chatter";
    let id = id_of(
        &desk.json(&["send", "--from", "lead", "--to", "worker", "--body", &format!("the job\n{answer}")]).ok().one(),
    );
    until("the lead is woken", || desk.prompts("lead").len() == 1);
    rests(&desk);
    let prompts = desk.prompts("lead");
    assert!(prompts.len() == 1 && prompts[0].contains("]\nmine\n[End"), "{prompts:#?}");
    assert!(prompts[0].contains("\n[AxiOwl quote: it replies to \"the job\"]\n"), "{prompts:#?}");
    assert_eq!((desk.trace(&id)["replies"].as_array().unwrap().len(), desk.prompts("worker").len()), (1, 1));
}

#[test]
fn a_turn_that_says_nothing_gives_a_notice_or_ends_the_wait() {
    let desk = desk_with(&["worker"]);
    let id = desk.send("worker", "say nothing");
    let notice = desk.mail(1).remove(0);
    assert!(notice["notice_of"] == id && notice["body"].as_str().unwrap().contains("without a word"), "{notice}");
    let asked = desk.json(&["ask", "--to", "worker", "--body", "again"]).exits(3).one();
    assert_eq!([&asked["outcome"], &asked["captured"], &asked["turn"]], ["captured", "", "ended"]);
    assert_eq!(desk.json(&["inbox"]).ok().stdout, "");
}

#[test]
fn a_program_has_no_turn_and_may_reply_at_any_time() {
    let desk = desk_with(&[]);
    desk.command_agent("trainer", "echo started");
    let id = desk.send("trainer", "go");
    rests(&desk);
    assert!(desk.receipt_with(&id, "state", "accepted_by_provider")["turn"].is_null());
    assert_eq!(desk.json(&["inbox"]).ok().stdout, "");
}

#[test]
fn a_job_goes_on_while_its_chat_waits_on_requests_of_its_own() {
    let desk = desk_with(&["middle"]);
    let (mut one, mut two) = (mailbox(&desk, "one"), mailbox(&desk, "two"));
    let id = desk.send("middle", "$ axiowl send --to one two --body part >&2; echo handed on");
    let parts = ["one", "two"].map(|name| desk.json(&["inbox", name, "--wait", "--timeout", "120s"]).ok().one());
    rests(&desk);
    one.call(SEND, json!({"reply_to": parts[0]["id"], "body": "$ echo half of it"}));
    until("it has the first", || desk.prompts("middle").len() == 2);
    rests(&desk);
    assert!(desk.trace(&id)["turn"] == "running" && desk.json(&["inbox"]).ok().stdout.is_empty());

    two.call(SEND, json!({"reply_to": parts[1]["id"], "body": "$ echo all of it"}));
    let result = desk.mail(1).remove(0);
    assert_eq!([&result["reply_to"], &result["body"]], [&id, "all of it"]);
    assert_eq!(desk.receipt_with(&id, "turn", "ended")["replies"].as_array().unwrap().len(), 1);
}

#[test]
fn a_job_outlives_a_stopped_turn_that_only_carried_its_progress_report() {
    let desk = desk_with(&["middle"]);
    let (mut helper, mut other) = (mailbox(&desk, "helper"), mailbox(&desk, "other"));
    let id = desk.send("middle", "$ axiowl send --to helper --body part >&2; echo handed on");
    let part = desk.json(&["inbox", "helper", "--wait", "--timeout", "120s"]).ok().one();
    rests(&desk);
    helper.call(SEND, json!({"reply_to": part["id"], "kind": "progress", "body": "on it"}));
    let unrelated = id_of(&other.call(SEND, json!({"to": "middle", "body": HOLD})));
    desk.receipt_with(&unrelated, "turn", "running");
    desk.axiowl(&["agent", "stop", "middle"]).ok();
    rests(&desk);
    assert!(desk.prompts("middle")[1].contains("on it"));

    helper.call(SEND, json!({"reply_to": part["id"], "body": "$ echo all of it"}));
    let result = desk.mail(1).remove(0);
    assert_eq!([&result["reply_to"], &result["body"]], [&id, "all of it"]);
}

#[test]
fn a_job_whose_own_request_is_never_answered_ends_in_a_notice() {
    let desk = Machine::named("desk");
    desk.limits("expiry = '3s'");
    let desk = desk.with_shell_chats();
    desk.shell_chat("middle", &[]);
    let _silent = mailbox(&desk, "silent");
    let id = id_of(
        &desk
            .json(&["send", "--to", "middle", "--ttl", "1h", "--body", "$ axiowl send --to silent --body x"])
            .ok()
            .one(),
    );
    until("it is given up", || !desk.json(&["inbox", "--peek"]).ok().stdout.is_empty());
    let notice = desk.mail(1).remove(0);
    assert!(notice["notice_of"] == id && notice["body"].as_str().unwrap().contains("request of its own"), "{notice}");
}

#[test]
fn what_was_denied_comes_with_the_result_and_its_command_allows_it() {
    let desk = desk_with(&["worker"]);
    let job = "? touch made\n? touch made; touch ../other\n$ echo finished";
    let id = desk.send("worker", job);
    let result = desk.mail(1).remove(0);
    assert_eq!(
        result["denied"][0],
        json!({"action": "touch made", "allow": "axiowl agent set worker@desk --allow 'touch made'"})
    );
    assert_eq!(desk.trace(&id)["denied"], result["denied"]);
    assert!(!desk.home.join("worker/made").exists());

    crate::harness::Run::of(desk.command("sh").args(["-c", result["denied"][0]["allow"].as_str().unwrap()]), b"").ok();
    let asked = desk.axiowl(&["ask", "--to", "worker", "--body", job]).exits(3);
    assert!(asked.stderr.matches("denied: ").count() == 1 && asked.stderr.contains("../other"), "{asked:#?}");
    assert!(desk.home.join("worker/made").exists() && !desk.home.join("other").exists());
    assert_eq!(desk.json(&["agent", "set", "worker", "--revoke", "touch made"]).ok().one()["allow"], json!([]));
}

#[test]
#[ignore = "needs OpenSSH"]
fn a_result_crosses_nodes_and_outlives_the_link() {
    let (laptop, gpu) = (Machine::named("laptop"), Machine::named("gpu").with_shell_chats());
    gpu.shell_chat("worker", &[]);
    let _sshd = join(&laptop, &gpu, "gpu");
    let id = laptop.send("worker@gpu", &format!("{HOLD}\n$ echo from afar"));
    laptop.receipt_with(&id, "turn", "running");
    signal("KILL", &laptop.processes("delivery-worker"));
    gpu.write("go", "");
    rests(&gpu);
    let result = laptop.mail(1).remove(0);
    assert_eq!(json!([result["from"], result["body"], result["captured"]]), json!(["worker@gpu", "from afar", true]));
    laptop.receipt_with(&id, "turn", "ended");
    assert_eq!(laptop.axiowl(&["ask", "--to", "worker@gpu", "--body", "$ echo again"]).exits(3).stdout, "again\n");
    assert_eq!(laptop.json(&["inbox"]).ok().stdout, "");
}

#[test]
#[ignore = "needs OpenSSH and the last release"]
fn an_older_origin_takes_no_last_words_for_a_reply() {
    let (laptop, gpu) = (Machine::released("laptop"), Machine::named("gpu").with_shell_chats());
    gpu.shell_chat("worker", &[]);
    let _sshd = join(&laptop, &gpu, "gpu");
    assert_eq!(laptop.axiowl(&["ask", "--to", "worker@gpu", "--body", "$ echo words"]).exits(3).stdout, "words\n");
    assert_eq!(laptop.json(&["inbox"]).ok().stdout, "");
}

#[test]
#[ignore = "needs OpenSSH"]
fn a_job_that_waits_on_an_idle_peer_expires_there() {
    let (laptop, gpu) = (Machine::named("laptop"), Machine::named("gpu"));
    gpu.limits("expiry = '5s'\nlink_silence = '15s'");
    let gpu = gpu.with_shell_chats();
    gpu.shell_chat("middle", &[]);
    let _sshd = join(&laptop, &gpu, "gpu");
    let id = laptop.send("middle@gpu", "$ axiowl send --to me@laptop --body 'a question back'");
    assert_eq!(laptop.mail(2)[1]["notice_of"], id);
}
