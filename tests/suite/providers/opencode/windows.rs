//! Which process gets a message, and what its window makes of it.

use super::{OpenCode, free_port};
use crate::{
    harness::{model::DONE, tmux::Window, until},
    providers::{access::Powers, rig::Rig},
};

fn window_with<'a>(rig: &'a Rig<impl Powers>, options: &[&str]) -> Window<'a> {
    Window::open(&rig.machine, &rig.project(), &[&["opencode"], options].concat())
}

fn session_of(rig: &Rig<impl Powers>, name: &str) -> String {
    rig.chats().iter().find(|chat| chat["name"] == name).unwrap()["session_id"].as_str().unwrap().into()
}

fn mail_for_a_busy_window_shares_a_request_and_follows_it_to_a_new_session<V: Powers>() {
    let rig = Rig::<V>::new();
    let window = rig.open_chat("worker");
    five_messages_share_the_next_request_in_order(&rig, &window);
    rig.becomes("worker", "idle");
    rig.machine.mail(5);
    name_mail_and_sender_follow_to_a_new_session(&rig, &window);
}

fn five_messages_share_the_next_request_in_order(rig: &Rig<impl Powers>, window: &Window) {
    window.submit("HOLD on");
    rig.model.hears("HOLD on");
    rig.becomes("worker", "busy");
    let ids: Vec<_> = (1..=5).map(|number| rig.machine.send("worker", &format!("number {number} of five"))).collect();
    ids.iter().for_each(|id| drop(rig.machine.receipt_with(id, "state", "accepted_by_provider")));
    assert!(rig.model.turns("of five").is_empty(), "the user's turn was cut short");
    rig.model.release();
    ids.iter().for_each(|id| rig.ran(id));
    let prompt = rig.model.hears("of five").prompt;
    assert!(ids.iter().map(|id| prompt.find(id).unwrap()).is_sorted(), "{prompt}");
    window.shows("number 5 of five");
}

#[test]
#[ignore = "needs OpenCode and tmux"]
fn an_old_session_gets_its_message_in_the_window_that_opened_it_and_keeps_its_agent() {
    let rig = Rig::<OpenCode>::new();
    let (session, _) = rig.name_new_chat("worker", || rig.run(&["run", "--agent", "plan", "the first prompt"]).ok());
    let _bystander = rig.empty_window();
    for option in [&["-s", &session][..], &["--continue"]] {
        let window = window_with(&rig, option);
        window.shows("the first prompt");
        rig.becomes("worker", "idle");
        let body = format!("opened with {}", option[0]);
        let id = rig.deliver("worker", &body);
        rig.ran(&id);
        window.shows(&body);
        assert_eq!(rig.machine.trace(&id)["method"], "plugin_prompt");
        drop(window);
        rig.becomes("worker", "closed");
    }
    assert_eq!(rig.run(&["db", "SELECT agent FROM session"]).ok().stdout.lines().last(), Some("plan"));
}

#[test]
#[ignore = "needs OpenCode and tmux"]
fn a_window_with_a_port_has_the_mail_in_its_next_turn() {
    let rig = Rig::<OpenCode>::new();
    rig.closed_chat("worker");
    let port = free_port().to_string();
    let window = window_with(&rig, &["--continue", "--hostname", "127.0.0.1", "--port", &port]);
    window.shows("the first prompt");
    rig.ran(&rig.deliver("worker", "news from outside"));
    window.submit("my next words");
    assert!(rig.model.hears("my next words").whole.contains("news from outside"));
}

fn name_mail_and_sender_follow_to_a_new_session(rig: &Rig<impl Powers>, window: &Window) {
    let old = session_of(rig, "worker");
    window.write("/new");
    window.shows("New session");
    window.press("Enter");
    until("the screen is empty", || !window.screen().contains(DONE));

    // There is no new session until its first prompt.
    let id = rig.deliver("worker", "in between");
    window.shows("a message for worker");
    rig.ran(&id);
    assert_eq!(rig.machine.mail(1)[0]["reply_to"], id);
    window.submit("a fresh start");
    window.shows(DONE);

    let id = rig.deliver("worker", "REPLY still me");
    let reply = rig.machine.mail(1).remove(0);
    assert!(reply["from"] == "worker@desk" && reply["identity"] == "verified" && reply["reply_to"] == id, "{reply:#}");
    window.shows("REPLY still me");
    let whole = rig.model.hears("still me").whole;
    assert!(whole.contains("a fresh start") && !whole.contains("the first prompt"));
    assert!(session_of(rig, "worker") != old && rig.chats().len() == 2);
}

#[test]
#[ignore = "needs OpenCode and tmux"]
fn an_approval_is_left_to_the_user_and_a_killed_window_fails_the_turn() {
    let rig = Rig::<OpenCode>::new();
    let window = rig.open_chat("worker");
    let id = rig.machine.send("worker", r#"CALL bash {"command": "touch approved", "description": "Touch"}"#);
    assert_eq!(rig.machine.receipt_with(&id, "reason", "awaiting_approval")["state"], "degraded");
    rig.becomes("worker", "waiting");
    window.shows("Allow once");
    assert!(!rig.project().join("approved").exists());
    window.press("Enter");
    rig.ran(&id);
    assert!(rig.project().join("approved").exists());

    let id = rig.deliver("worker", "HOLD on");
    rig.model.hears("HOLD on");
    rig.machine.kill("opencode ");
    rig.ended(&id, "degraded", "turn_failed", &["OpenCode was closed", "opencode -s"]);
    // The unanswered prompt is part of the next request.
    rig.model.release();
    rig.ran(&rig.deliver("worker", "and now without a window"));
}

#[test]
#[ignore = "needs OpenCode and tmux"]
fn mail_waits_for_a_window_without_the_plugin() {
    let rig = Rig::<OpenCode>::new();
    rig.closed_chat("worker");
    let window = window_with(&rig, &["--pure", "--continue"]);
    window.shows("the first prompt");
    let id = rig.machine.send("worker", "later");
    let receipt = rig.machine.receipt_with(&id, "reason", "target_busy");
    assert!(receipt["detail"].as_str().unwrap().contains("lacks AxiOwl's plugin"), "{receipt:#}");
    drop(window);
    rig.ran(&id);
}

on_both!("needs OpenCode and tmux":
    mail_for_a_busy_window_shares_a_request_and_follows_it_to_a_new_session
);
