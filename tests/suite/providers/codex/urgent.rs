//! Urgent messages, which join the running turn.

use super::{Codex, WithoutQueue};
use crate::{
    harness::model::DONE,
    providers::rig::{Rig, Vendor},
};

fn send_urgent(rig: &Rig<impl Vendor>, body: &str) -> String {
    let sent = rig.machine.json(&["send", "--to", "worker", "--urgent", "--body", body]).ok().one();
    let id = sent["id"].as_str().unwrap().to_owned();
    rig.machine.receipt_with(&id, "state", "accepted_by_provider");
    id
}

#[test]
#[ignore = "needs Codex"]
fn a_hosted_turn_is_steered_and_both_messages_end_in_a_result() {
    let rig = Rig::<Codex>::new();
    rig.create("worker", &[]);
    let job = rig.deliver("worker", "HOLD the job");
    rig.model.hears("the job");
    let urgent = send_urgent(&rig, "change course");
    rig.model.release();
    rig.ran(&job);
    rig.ran(&urgent);
    let results = rig.machine.mail(2);
    for id in [job, urgent] {
        assert!(results.iter().any(|it| it["reply_to"] == id && it["body"] == DONE), "{results:#?}");
    }
}

#[test]
#[ignore = "needs an older Codex"]
fn without_the_queue_the_turn_is_ended_and_the_urgent_message_goes_next() {
    let rig = Rig::<WithoutQueue>::new();
    rig.create("worker", &[]);
    let job = rig.deliver("worker", "HOLD the job");
    rig.model.hears("the job");
    rig.ran(&send_urgent(&rig, "change course"));
    rig.ended(&job, "degraded", "turn_failed", &["urgent"]);
}

#[test]
#[ignore = "needs Codex and tmux"]
fn a_users_turn_is_joined_and_its_words_stay_private() {
    let rig = Rig::<Codex>::new();
    let window = rig.open_chat("worker");
    window.submit("HOLD my own turn");
    rig.model.hears("my own turn");
    let urgent = send_urgent(&rig, "change course");
    rig.model.release();
    rig.ran(&urgent);
    window.shows("change course");
    assert!(!rig.model.hears("change course").whole.contains("turn_aborted"));
    let notice = &rig.machine.mail(1)[0];
    assert!(notice["notice_of"] == urgent && notice["body"].as_str().unwrap().contains("private"), "{notice:#}");
}

#[test]
#[ignore = "needs Codex and tmux"]
fn a_message_that_esc_drops_from_a_turn_arrives_once() {
    let rig = Rig::<Codex>::new();
    let window = rig.open_chat("worker");
    window.submit("HOLD my own turn");
    rig.model.hears("my own turn");
    let urgent = send_urgent(&rig, "change course");
    window.press("Escape");
    rig.machine.receipt_with(&urgent, "reason", "awaiting_next_turn");
    window.submit("go on");
    rig.ran(&urgent);
    assert_eq!(rig.model.hears("change course").whole.matches("change course").count(), 1);
}
