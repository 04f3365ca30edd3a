//! Every open state ends, and what is told of it comes in order.

use serde_json::json;

use super::{faults, pair, shell};
use crate::{
    harness::{Machine, new_id, until},
    relay::{deliver, result, session},
};

#[test]
#[ignore = "needs OpenSSH"]
fn what_a_rebuilt_peer_had_taken_is_told_and_can_be_retried() {
    let (mut sshd, laptop, gpu) = pair("");
    let id = laptop.send("bot@gpu", "x");
    laptop.receipt_with(&id, "held_by", "gpu");
    sshd.stop();
    until("doctor says that it is stuck", || faults(&laptop).contains("1 with no outcome from node-gpu"));
    shell(&gpu, "axiowl shutdown; cd \"$root\"; rm -r format store.* runtime; touch ~/open");
    sshd.restart();
    assert_eq!(laptop.mail(1)[0]["notice_of"], id);
    let receipt = laptop.trace(&id);
    assert!(
        receipt["state"] == "unknown" && receipt["detail"].as_str().unwrap().contains("no longer has it"),
        "{receipt}"
    );
    laptop.axiowl(&["retry", &id, "--wait"]).ok();
    assert_eq!(gpu.read("got"), "x\n");
}

#[test]
fn what_a_peer_took_and_never_ends_is_unknown_at_its_expiry() {
    let gpu = Machine::named("gpu");
    let mut talk = session(&gpu, &[], "laptop");
    talk.say(json!({"type": "ping"}));
    talk.hear();
    gpu.axiowl(&["send", "--to", "me@laptop", "--body", "x", "--ttl", "8s"]).ok();
    let id = talk.hear()["id"].as_str().unwrap().to_owned();
    talk.say(result(&id, "accepted_by_axiowl", 1));
    talk.hang_up();
    assert_eq!(gpu.mail(1)[0]["notice_of"], id);
    let receipt = gpu.trace(&id);
    assert_eq!([&receipt["state"], &receipt["reason"], &receipt["held_by"]], ["unknown", "expired", "laptop"]);
}

#[test]
fn after_a_reconnect_a_reply_comes_before_its_turns_failure() {
    let gpu = Machine::named("gpu");
    gpu.command_agent(
        "bot",
        "until [ -e go ]; do sleep 0.05; done; axiowl send --reply-to $AXIOWL_MESSAGE_ID --body done; exit 1",
    );
    let (mut talk, id) = (session(&gpu, &[], "laptop"), new_id());
    talk.say(deliver(&id, "bot", "x"));
    talk.hear();
    talk.hang_up();
    gpu.write("go", "");
    gpu.receipt_with(&id, "state", "failed");
    let mut talk = session(&gpu, &[], "laptop");
    assert_eq!([talk.hear()["body"].take(), talk.hear()["state"].take()], ["done", "failed"]);
}

#[test]
fn a_failure_that_is_asked_for_waits_for_the_files_of_its_reply() {
    let gpu = Machine::named("gpu");
    let reply = "echo 1 > file; axiowl send --reply-to $AXIOWL_MESSAGE_ID --body done --attach file";
    gpu.command_agent("bot", &format!("{reply}; exit 1"));
    let hello = serde_json::json!({"type": "hello", "protocol": 1, "node": "laptop", "features": ["attachments"]});
    let (mut talk, id, unknown) = (crate::relay::session_after(&gpu, &[], hello), new_id(), new_id());
    talk.say(deliver(&id, "bot", "x"));
    while talk.hear()["type"] != "propose" {}
    gpu.receipt_with(&id, "state", "failed");
    // Inquiries are answered in order, so the second answer shows that none came for the first.
    for id in [&id, &unknown] {
        talk.say(serde_json::json!({"type": "inquire", "id": id, "retry": 0, "revision": 1}));
    }
    let mut results = std::iter::repeat_with(|| talk.hear()).filter(|frame| frame["state"] != "accepted_by_axiowl");
    assert_eq!(results.next().unwrap()["id"], unknown);
}
