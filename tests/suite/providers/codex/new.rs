//! A name follows its window through `/new` and `/clear`, and no other new thread takes it.

use super::{Codex, WithoutDaemon};
use crate::{
    harness::{model::DONE, tmux::Window, until},
    providers::rig::{Rig, Vendor},
};

const LOCKS: &str = ".codex/thread-writer-locks";

#[track_caller]
fn shown(rig: &Rig<impl Vendor>, name: &str, field: &str) -> String {
    rig.chats().iter().find(|chat| chat["name"] == name).unwrap()[field].as_str().unwrap().into()
}

/// Runs no command of ours meanwhile.
#[track_caller]
fn start_afresh(rig: &Rig<impl Vendor>, window: &Window, command: &str) {
    let locks = || rig.machine.home.join(LOCKS).read_dir().unwrap().map(|lock| lock.unwrap().file_name());
    let before: Vec<_> = locks().collect();
    window.submit(command);
    until("Codex holds a new thread", || locks().any(|lock| !before.contains(&lock)));
    until("the window is empty", || !window.screen().contains(DONE));
}

#[track_caller]
fn replies_on_screen(rig: &Rig<impl Vendor>, window: &Window, name: &str) -> String {
    let id = rig.deliver(name, "REPLY here");
    let reply = rig.machine.mail(1).remove(0);
    assert!(reply["from"] == format!("{name}@desk") && reply["identity"] == "verified", "{reply:#}");
    rig.ran(&id);
    window.shows(&id);
    id
}

#[test]
#[ignore = "needs Codex and tmux"]
fn a_name_and_its_access_follow_their_own_window() {
    let rig = Rig::<Codex>::new();
    let (window, other) = (rig.open_chat("worker"), rig.open_chat("other"));
    rig.give("worker", "write");
    let [first, others] = ["worker", "other"].map(|name| shown(&rig, name, "session_id"));
    for command in ["/new", "/clear"] {
        let before = shown(&rig, "worker", "session_id");
        start_afresh(&rig, &window, command);
        until("the name has moved", || shown(&rig, "worker", "session_id") != before);
        let id = replies_on_screen(&rig, &window, "worker");
        assert!(!rig.model.hears(&id).whole.contains("the first prompt"));
    }
    assert_eq!(shown(&rig, "worker", "access"), "write");
    assert_eq!(shown(&rig, "other", "session_id"), others);
    replies_on_screen(&rig, &other, "other");
    let left = rig.chats().into_iter().find(|chat| chat["session_id"] == first).unwrap();
    assert!(left["access"] == "read" && left["sendable"] == true, "{left:#}");
}

#[test]
#[ignore = "needs Codex and tmux"]
fn a_name_follows_though_nobody_looked_until_codex_let_the_old_thread_go() {
    let rig = Rig::<Codex>::new();
    let window = rig.open_chat("worker");
    let lock = format!("{LOCKS}/{}.lock", shown(&rig, "worker", "session_id"));
    start_afresh(&rig, &window, "/new");
    until("Codex lets the old thread go", || !rig.machine.home.join(&lock).exists());
    replies_on_screen(&rig, &window, "worker");
}

#[test]
#[ignore = "needs Codex and tmux"]
fn a_name_goes_back_if_the_new_thread_is_left_empty() {
    let rig = Rig::<Codex>::new();
    let window = rig.open_chat("worker");
    let first = shown(&rig, "worker", "session_id");
    start_afresh(&rig, &window, "/new");
    until("the name has moved", || shown(&rig, "worker", "session_id") != first);
    window.submit(&format!("/resume {first}"));
    window.shows(DONE);
    let id = replies_on_screen(&rig, &window, "worker");
    assert!(rig.model.hears(&id).whole.contains("the first prompt"));
    assert_eq!(rig.chats().len(), 1);
}

#[test]
#[ignore = "needs Codex and tmux"]
fn neither_a_models_thread_nor_a_fork_takes_the_name() {
    let rig = Rig::<Codex>::new();
    let window = rig.open_chat("worker");
    let first = shown(&rig, "worker", "session_id");
    window.submit(r#"CALL create_thread {"prompt":"a task"}"#);
    window.shows("Allow the codex_tui");
    window.press("Enter");
    until("the model's thread is listed", || rig.chats().len() == 2);
    until("the turn is over", || window.screen().matches(DONE).count() == 2);
    rig.becomes("worker", "idle");
    window.submit("/fork");
    until("the fork is listed", || rig.chats().len() == 3);
    assert_eq!(shown(&rig, "worker", "session_id"), first);
}

#[test]
#[ignore = "needs Codex and tmux"]
fn a_message_that_waits_in_the_old_thread_does_not_run_there() {
    let rig = Rig::<Codex>::new();
    let window = rig.open_chat("worker");
    window.submit("HOLD on");
    rig.model.hears("HOLD on");
    let id = rig.deliver("worker", "for the old thread");
    window.press("Escape");
    rig.machine.receipt_with(&id, "reason", "awaiting_next_turn");
    start_afresh(&rig, &window, "/new");
    rig.ended(&id, "failed", "interrupted", &["new thread"]);
    assert_eq!(rig.machine.mail(1)[0]["notice_of"], id);
    replies_on_screen(&rig, &window, "worker");
    assert!(rig.model.turns("for the old thread").is_empty());
}

#[test]
#[ignore = "needs Codex and tmux"]
fn without_the_daemon_mail_waits_for_the_new_threads_first_prompt() {
    let rig = Rig::<WithoutDaemon>::new();
    let window = rig.open_chat("worker");
    start_afresh(&rig, &window, "/new");
    let id = rig.machine.send("worker", "afresh");
    assert!(rig.machine.receipt_with(&id, "reason", "target_busy")["detail"].as_str().unwrap().contains("new thread"));
    window.submit("another matter");
    rig.ran(&id);
    window.shows("afresh");
    let whole = rig.model.hears("afresh").whole;
    assert!(whole.contains("another matter") && !whole.contains("the first prompt"));
}
