//! Open chats, which get their mail at their next turn.

use serde_json::json;

use super::{Gemini, ODD_BODY, Relaunching};
use crate::{
    harness::{Machine, model::DONE, tmux::Window, until},
    providers::rig::{Rig, Vendor},
};

/// Sends, and returns the id once the message is kept for the chat's next turn.
#[track_caller]
fn hold(rig: &Rig<impl Vendor>, to: &str, body: &str) -> String {
    let id = rig.machine.send(to, body);
    assert_eq!(rig.machine.receipt_with(&id, "reason", "awaiting_next_turn")["state"], "degraded");
    id
}

#[track_caller]
fn ran_by(rig: &Rig<impl Vendor>, id: &str, method: &str) {
    rig.ran(id);
    assert_eq!(rig.machine.trace(id)["method"], method);
}

fn session_of(rig: &Rig<impl Vendor>, name: &str) -> String {
    rig.chats().iter().find(|chat| chat["name"] == name).unwrap()["session_id"].as_str().unwrap().into()
}

#[test]
#[ignore = "needs Gemini CLI and tmux"]
fn an_idle_window_keeps_its_draft_and_its_mail_comes_with_its_next_prompt_or_once_it_closes() {
    let rig = Rig::<Gemini>::new();
    let window = rig.open_chat("worker");
    window.write("half a thou");
    let id = hold(&rig, "worker", "news from outside");
    assert!(rig.model.turns("news from outside").is_empty());
    window.submit("ght, finished");
    ran_by(&rig, &id, "gemini_turn_start");
    let prompt = rig.model.hears("news from outside").prompt;
    assert!(prompt.starts_with("half a thought, finished\n"), "{prompt}");
    window.shows("news from outside");
    until("the window shows the answer", || window.screen().matches(DONE).count() == 2);

    rig.becomes("worker", "idle");
    let id = hold(&rig, "worker", "still there?");
    drop(window);
    ran_by(&rig, &id, "gemini_resume");
    assert!(rig.model.hears("still there?").whole.contains("the first prompt"));
}

#[test]
#[ignore = "needs Gemini CLI and tmux"]
fn five_messages_wait_in_order_for_the_end_of_a_busy_windows_turn() {
    let rig = Rig::<Gemini>::new();
    let window = rig.open_chat("worker");
    window.submit("HOLD on");
    rig.model.hears("HOLD on");
    rig.becomes("worker", "busy");
    let ids: Vec<String> = (1..=5).map(|number| hold(&rig, "worker", &format!("number {number} of five"))).collect();
    assert!(rig.model.turns("of five").is_empty(), "the user's turn was cut short");
    rig.model.release();
    ids.iter().for_each(|id| ran_by(&rig, id, "gemini_turn_end"));
    let prompt = rig.model.hears("of five").prompt;
    assert!(ids.iter().map(|id| prompt.find(id).unwrap()).is_sorted());
    window.shows("number 5 of five");
    rig.becomes("worker", "idle");
}

#[test]
#[ignore = "needs Gemini CLI and tmux"]
fn a_body_stays_text_at_both_ends_of_a_windows_turn() {
    let rig = Rig::<Gemini>::new();
    let window = rig.open_chat("worker");
    std::fs::write(rig.project().join("secret.txt"), "what the file holds").unwrap();
    // Long enough for Gemini to read the hook's answer in pieces.
    let body = format!("{ODD_BODY}{}the end", "会议🦉".repeat(20_000));
    let send = || {
        let sent = rig.machine.axiowl_with_input(&["--json", "send", "--to", "worker", "--stdin"], body.as_bytes());
        sent.ok().one()["id"].as_str().unwrap().to_owned()
    };
    let at_start = send();
    window.submit("HOLD on");
    rig.model.hears("HOLD on");
    let at_end = send();
    rig.model.release();
    for (id, method, body) in
        [(at_start, "gemini_turn_start", &body.replace("<b>", "&lt;b&gt;")), (at_end, "gemini_turn_end", &body)]
    {
        ran_by(&rig, &id, method);
        let request = rig.model.hears(&id);
        assert!(request.prompt.contains(&format!("]\n{body}\n[End of")), "{method}");
        assert!(request.whole.contains("the first prompt") && !request.whole.contains("what the file holds"));
    }
}

#[track_caller]
fn replies_as_itself(rig: &Rig<impl Vendor>, window: &Window, name: &str, id: &str) {
    window.submit("go on");
    let reply = rig.machine.mail(1).remove(0);
    assert_eq!(
        json!([reply["from"], reply["identity"], reply["reply_to"], reply["body"]]),
        json!([format!("{name}@desk"), "verified", id, format!("this is {name}")])
    );
}

#[test]
#[ignore = "needs Gemini CLI and tmux"]
fn two_windows_in_one_folder_reply_as_themselves() {
    let rig = Rig::<Relaunching>::new();
    let (left, right) = (rig.open_chat("left"), rig.open_chat("right"));
    let ids = ["left", "right"].map(|name| hold(&rig, name, &format!("REPLY this is {name}")));
    replies_as_itself(&rig, &left, "left", &ids[0]);
    assert_eq!(rig.machine.trace(&ids[1])["reason"], "awaiting_next_turn");
    replies_as_itself(&rig, &right, "right", &ids[1]);
    left.shows("this is left");
    right.shows("this is right");
    assert!(!left.screen().contains("this is right") && !right.screen().contains("this is left"));
}

#[test]
#[ignore = "needs Gemini CLI and tmux"]
fn name_mail_and_sender_follow_clear_and_a_chat_picked_by_resume_is_open() {
    let rig = Rig::<Gemini>::new();
    let window = rig.open_chat("worker");
    let (old, id) = (session_of(&rig, "worker"), hold(&rig, "worker", "REPLY this is worker"));
    window.submit("/clear");
    until("the name has moved", || session_of(&rig, "worker") != old);
    until("the screen is clear", || !window.screen().contains(DONE));
    window.shows(Gemini::READY);
    replies_as_itself(&rig, &window, "worker", &id);
    ran_by(&rig, &id, "gemini_turn_start");
    assert!(!rig.model.hears(&id).whole.contains("the first prompt"));

    rig.becomes("worker", "idle");
    rig.machine.axiowl(&["agent", "rename", &format!("gemini_cli:{old}"), "earlier"]).ok();
    rig.becomes("earlier", "closed");
    window.submit("/resume");
    window.shows("the first prompt");
    window.press("Down");
    window.shows("❯ #2");
    window.press("Enter");
    rig.becomes("earlier", "idle");
    let id = hold(&rig, "earlier", "REPLY this is earlier");
    window.shows(Gemini::READY);
    replies_as_itself(&rig, &window, "earlier", &id);
    rig.becomes("worker", "closed");
}

#[test]
#[ignore = "needs Gemini CLI and tmux"]
fn mail_waits_out_an_approval_and_is_not_accepted_if_its_turn_is_taken_back() {
    let rig = Rig::<Gemini>::new();
    let window = rig.open_chat("worker");
    window.submit(r#"CALL write_file {"file_path": "new.txt", "content": "x"}"#);
    rig.becomes("worker", "waiting");
    rig.machine.limits("acceptance = \"24s\"");
    let id = hold(&rig, "worker", "STATUS 401");
    window.shows("Allow once");
    assert!(!rig.project().join("new.txt").exists());
    window.press("Enter");
    rig.model.hears("STATUS 401");
    rig.ended(&id, "unknown", "interrupted", &["does not show it"]);
}

#[test]
#[ignore = "needs Gemini CLI and tmux"]
fn a_window_without_our_hooks_gets_no_second_writer() {
    let rig = Rig::<Relaunching>::before_install(Machine::named("desk"));
    rig.closed_chat("older");
    // The system gives a process's start and its own only to the second, so a chat that was just used counts as open.
    let used_at = std::time::Instant::now();
    crate::harness::until("the clock can tell them apart", || used_at.elapsed().as_secs() >= 2);
    let window = rig.open_chat("worker");
    rig.install();
    let id = rig.machine.send("worker", "when you are free");
    assert!(rig.machine.receipt_with(&id, "reason", "target_busy")["detail"].to_string().contains("without AxiOwl"));
    rig.deliver("older", "you are not in that window");
    assert!(rig.model.turns("when you are free").is_empty());
    drop(window);
    ran_by(&rig, &id, "gemini_resume");
}

#[test]
#[ignore = "needs Gemini CLI and tmux"]
fn a_turn_that_mail_began_is_captured_and_one_that_its_user_began_stays_private() {
    let rig = Rig::<Gemini>::new();
    let window = rig.open_chat("worker");
    let added = hold(&rig, "worker", "with the user's prompt");
    window.submit("HOLD on");
    rig.model.hears("HOLD on");
    // Its turn has no last words until the user has approved this.
    let own = hold(&rig, "worker", r#"CALL write_file {"file_path": "new.txt", "content": "x"}"#);
    rig.model.release();
    window.shows("Allow once");
    assert_eq!(rig.machine.trace(&own)["replies"], json!([]));
    window.press("Enter");

    let mail = rig.machine.mail(2);
    let notice = mail.iter().find(|it| it["notice_of"] == added).unwrap();
    assert!(notice["body"].as_str().unwrap().contains("stay private"), "{notice:#}");
    assert!(!format!("{notice}{}", rig.machine.trace(&added)).contains(DONE));
    let result = mail.iter().find(|it| it["reply_to"] == own).unwrap();
    assert_eq!(json!([result["captured"], result["body"]]), json!([true, DONE]), "{mail:#?}");
    ran_by(&rig, &added, "gemini_turn_start");
    ran_by(&rig, &own, "gemini_turn_end");
}
