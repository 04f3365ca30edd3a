//! Open chats: what the inbox queues, holds, drops and cannot be given.

use serde_json::json;

use super::{Rig, session_of, set};
use crate::harness::{model::DONE, tmux::Window, until};

fn busy_chat(rig: &Rig) -> Window<'_> {
    let window = rig.open_chat("worker");
    window.submit("HOLD on");
    rig.model.hears("HOLD on");
    rig.becomes("worker", "busy");
    window
}

#[track_caller]
fn ran_once_and_in_order(rig: &Rig, ids: &[String]) {
    ids.iter().for_each(|id| rig.ran(id));
    let heard: String = rig.model.turns("").into_iter().map(|turn| turn.prompt).collect();
    assert!(ids.iter().map(|id| heard.find(id).unwrap()).is_sorted());
}

#[test]
#[ignore = "needs Claude Code and tmux"]
fn five_messages_wait_in_order_for_a_busy_window() {
    let rig = Rig::new();
    let window = busy_chat(&rig);
    let ids: Vec<_> = (1..=5).map(|number| rig.deliver("worker", &format!("number {number} of five"))).collect();
    assert!(rig.model.turns("of five").is_empty(), "the user's turn was cut short");
    rig.model.release();
    ran_once_and_in_order(&rig, &ids);
    window.shows("number 5 of five");
    assert_eq!(rig.machine.trace(&ids[0])["method"], "inbox_socket");
}

#[test]
#[ignore = "needs Claude Code and tmux"]
fn a_burst_of_equal_messages_is_paced_and_none_is_dropped() {
    let rig = Rig::new();
    let _window = rig.open_chat("worker");
    let ids: Vec<_> = (0..40).map(|_| rig.machine.send("worker", "the same again")).collect();
    ran_once_and_in_order(&rig, &ids);
    let project = rig.machine.home.join(".claude/projects").read_dir().unwrap().next().unwrap().unwrap().path();
    let transcript = rig.machine.read(project.join(session_of(&rig, "worker") + ".jsonl"));
    assert!(transcript.contains(&ids[39]) && !transcript.contains("Dropped a peer message"));
}

#[test]
#[ignore = "needs Claude Code and tmux"]
fn a_window_that_has_had_no_prompt_is_listed_and_a_failed_turn_in_it_is_reported() {
    let rig = Rig::new();
    let (_, window) = rig.name_new_chat("worker", || rig.empty_window());
    rig.ran(&rig.deliver("worker", "wake up"));
    window.shows(DONE);
    rig.ended(&rig.machine.send("worker", "STATUS 401"), "degraded", "auth_blocked", &["401", "claude auth login"]);
}

#[test]
#[ignore = "needs Claude Code and tmux"]
fn a_held_message_awaits_approval_and_runs_once_it_is_let_in() {
    let rig = Rig::new();
    set(&rig, "crossSessionInbound", json!("hold"));
    let _window = rig.open_chat("worker");
    let id = rig.machine.send("worker", "may I");
    assert_eq!(rig.machine.receipt_with(&id, "reason", "awaiting_approval")["state"], "degraded");
    assert!(rig.model.turns("may I").is_empty());
    set(&rig, "crossSessionInbound", json!("accept"));
    rig.ran(&id);

    set(&rig, "crossSessionInbound", json!("refuse"));
    rig.machine.send_and_wait("worker", "and now").refused("provider_rejected", &["crossSessionInbound"]);
}

#[test]
#[ignore = "needs Claude Code and tmux"]
fn a_held_message_fails_when_its_window_closes() {
    let rig = Rig::new();
    set(&rig, "crossSessionInbound", json!("hold"));
    let window = rig.open_chat("worker");
    let id = rig.machine.send("worker", "may I");
    rig.machine.receipt_with(&id, "reason", "awaiting_approval");
    drop(window);
    rig.ended(&id, "failed", "provider_rejected", &["closed before"]);
    assert_eq!(rig.machine.mail(1)[0]["notice_of"], id);
}

#[test]
#[ignore = "needs Claude Code and tmux"]
fn a_message_that_vanishes_is_unknown_and_is_not_sent_again() {
    let rig = Rig::new();
    rig.machine.write(rig.project().join(".claude/settings.json"), r#"{"crossSessionInbound": "refuse"}"#);
    let _window = rig.open_chat("worker");
    rig.machine.limits("acceptance = \"3s\"");
    rig.ended(&rig.machine.send("worker", "hello"), "unknown", "interrupted", &["does not show it"]);
    assert!(rig.model.turns("hello").is_empty());
}

#[test]
#[ignore = "needs Claude Code and tmux"]
fn what_a_killed_window_never_read_is_delivered_again() {
    let rig = Rig::new();
    let _window = busy_chat(&rig);
    let ids = ["never read", "nor this"].map(|body| rig.deliver("worker", body));
    let live = rig.machine.home.join(".claude/sessions").read_dir().unwrap().map(|file| file.unwrap().path());
    let pids =
        live.filter(|it| it.extension().unwrap() == "json").map(|it| it.file_stem().unwrap().display().to_string());
    crate::harness::machine::signal("KILL", &pids.collect::<Vec<_>>());
    rig.model.release();
    ran_once_and_in_order(&rig, &ids);
}

#[test]
#[ignore = "needs Claude Code and tmux"]
fn what_a_busy_window_had_in_memory_survives_a_power_cut() {
    let rig = Rig::new();
    let _window = busy_chat(&rig);
    let ids = ["never read", "nor this"].map(|body| rig.deliver("worker", body));
    rig.machine.kill("delivery-worker");
    rig.machine.kill("");
    rig.model.release();
    rig.machine.axiowl(&["status"]).ok();
    ran_once_and_in_order(&rig, &ids);
}

#[test]
#[ignore = "needs Claude Code and tmux"]
fn an_approval_that_never_comes_has_a_deadline() {
    let rig = Rig::new();
    set(&rig, "crossSessionInbound", json!("hold"));
    let _window = rig.open_chat("worker");
    rig.machine.limits("turn = \"5s\"");
    let id = rig.machine.send("worker", "may I");
    assert_eq!(rig.machine.mail(1)[0]["notice_of"], id);
    rig.ended(&id, "unknown", "expired", &["limits.turn"]);
}

#[test]
#[ignore = "needs Claude Code and tmux"]
fn a_message_waits_behind_a_permission_prompt_and_then_joins_the_turn() {
    let rig = Rig::new();
    set(&rig, "permissions", json!({"ask": ["Bash"]}));
    let window = rig.open_chat("worker");
    window.submit(r#"CALL Bash {"command": "touch made"}"#);
    rig.becomes("worker", "waiting");
    let id = rig.machine.send("worker", "meanwhile");
    rig.machine.receipt_with(&id, "reason", "awaiting_approval");
    assert!(!rig.project().join("made").exists());
    until("the user has approved", || {
        window.press("Enter");
        rig.project().join("made").exists()
    });
    let receipt = rig.last_receipt(&id);
    assert!(receipt["state"] == "accepted_by_provider" && receipt["reason"].is_null(), "{receipt:#}");
    window.submit("anything new");
    assert!(rig.model.hears("anything new").whole.contains(&id));
}

#[test]
#[ignore = "needs Claude Code and tmux"]
fn an_open_chat_without_an_inbox_is_not_resumed_until_it_closes() {
    let rig = Rig::new();
    let session = rig.closed_chat("worker");
    let window = Window::open(&rig.machine, &rig.project(), &["claude", "--bare", "--resume", &session]);
    window.shows(DONE);
    rig.becomes("worker", "idle");
    let id = rig.machine.send("worker", "when you can");
    let receipt = rig.machine.receipt_with(&id, "reason", "target_busy");
    assert!(receipt["detail"].as_str().unwrap().contains("no inbox") && rig.model.turns("when you can").is_empty());
    drop(window);
    rig.ran(&id);
}

#[test]
#[ignore = "needs Claude Code and tmux"]
fn a_window_whose_own_record_is_gone_is_still_known_to_be_open() {
    let rig = Rig::new();
    let window = rig.open_chat("worker");
    std::fs::remove_dir_all(rig.machine.home.join(".claude/sessions")).unwrap();
    let id = rig.machine.send("worker", "when you can");
    rig.machine.receipt_with(&id, "reason", "target_busy");
    drop(window);
    rig.ran(&id);
}

#[test]
#[ignore = "needs Claude Code"]
fn a_users_own_headless_run_takes_the_message_as_another_turn() {
    let rig = Rig::new();
    let session = rig.closed_chat("worker");
    std::thread::scope(|scope| {
        scope.spawn(|| rig.run(&["-p", "--resume", &session, "HOLD on"]).ok());
        rig.model.hears("HOLD on");
        let receipt = rig.machine.send_and_wait("worker", "one more thing");
        rig.model.release();
        let receipt = receipt.ok().one();
        assert_eq!(receipt["method"], "inbox_socket");
        rig.ran(receipt["id"].as_str().unwrap());
    });
}

#[test]
#[ignore = "needs Claude Code and tmux"]
fn a_turn_that_the_user_interrupts_is_reported() {
    let rig = Rig::new();
    let window = rig.open_chat("worker");
    let id = rig.deliver("worker", "HOLD on");
    rig.model.hears("HOLD on");
    window.shows("esc to interrupt");
    window.press("Escape");
    rig.ended(&id, "degraded", "turn_failed", &["interrupted"]);
}

#[test]
#[ignore = "needs Claude Code and tmux"]
fn an_approval_in_the_messages_own_turn_shows_on_its_receipt() {
    let rig = Rig::new();
    set(&rig, "permissions", json!({"ask": ["Bash"]}));
    let window = rig.open_chat("worker");
    let id = rig.machine.send("worker", r#"CALL Bash {"command": "touch made"}"#);
    assert_eq!(rig.machine.receipt_with(&id, "reason", "awaiting_approval")["state"], "degraded");
    until("the user has approved", || {
        window.press("Enter");
        rig.project().join("made").exists()
    });
    rig.ran(&id);
}
