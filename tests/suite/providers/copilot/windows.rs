//! Open chats: new ids, the route without the extension, and what their user does meanwhile.

use serde_json::json;

use super::{Copilot, SETTINGS};
use crate::{
    harness::{Machine, machine::signal, model::DONE, tmux::Window, until},
    providers::rig::{Rig, Vendor},
};

fn name_follows(rig: &Rig<Copilot>, window: &Window, command: &str) {
    let old = rig.session_of("worker");
    window.submit(command);
    until("the name has moved", || rig.session_of("worker") != old);
    let body = format!("after {}", &command[1..]);
    let id = rig.deliver("worker", &format!("REPLY {body}"));
    // An earlier turn's last words may be unread too.
    let unread = || rig.machine.json(&["inbox"]).ok().lines();
    let reply = crate::harness::eventually("the reply comes", || unread().into_iter().find(|it| it["reply_to"] == id));
    assert_eq!(reply["from"], "worker@desk");
    rig.ran(&id);
    window.shows(&body);
    assert_eq!(rig.model.hears(&body).whole.matches("<current_datetime>2").count(), 1, "it has the old history");
}

#[test]
#[ignore = "needs Copilot and tmux"]
fn the_name_follows_new_and_clear_but_not_resume() {
    let rig = Rig::<Copilot>::new();
    let window = rig.open_chat("worker");
    let first = rig.session_of("worker");
    name_follows(&rig, &window, "/new");

    // It is still open, behind the new one.
    let id = rig.deliver(&format!("copilot_cli:{first}"), "for the old one");
    rig.ran(&id);
    assert_eq!(rig.machine.trace(&id)["method"], "extension");
    assert!(rig.model.hears("for the old one").whole.contains("the first prompt"));
    assert_eq!(rig.machine.mail(1)[0]["reply_to"], id);

    name_follows(&rig, &window, "/clear");
    let last = rig.session_of("worker");
    window.submit(&format!("/resume {first}"));
    window.shows("for the old one");
    assert_eq!(rig.session_of("worker"), last);
}

fn resume_in_window<'a>(rig: &'a Rig<Copilot>, options: &[&str]) -> Window<'a> {
    let resume = format!("--resume={}", rig.closed_chat("worker"));
    let window = Window::open(&rig.machine, &rig.project(), &[&["copilot", &resume], options].concat());
    window.shows(Copilot::READY);
    rig.becomes("worker", "idle");
    window
}

#[test]
#[ignore = "needs Copilot and tmux"]
fn a_window_that_keeps_no_log_is_reached_and_followed() {
    let rig = Rig::<Copilot>::new();
    let window = resume_in_window(&rig, &["--log-level=none"]);
    rig.ran(&rig.deliver("worker", "news from outside"));
    window.shows("news from outside");
    name_follows(&rig, &window, "/new");
}

#[test]
#[ignore = "needs Copilot and tmux"]
fn a_window_without_the_integration_gets_no_second_writer_until_it_is_killed() {
    let rig = Rig::<Copilot>::before_install(Machine::named("desk"));
    let _window = resume_in_window(&rig, &[]);
    let id = rig.machine.send("worker", "when you can");
    assert_eq!(rig.machine.receipt_with(&id, "state", "degraded")["reason"], "integration_missing");
    assert!(rig.model.turns("when you can").is_empty());
    signal("KILL", &rig.machine.processes("--resume"));
    rig.ran(&id);
    assert_eq!(rig.machine.trace(&id)["method"], "resume");
}

#[test]
#[ignore = "needs Copilot and tmux"]
fn with_extensions_off_mail_goes_in_at_the_end_of_the_next_turn() {
    let rig = Rig::<Copilot>::new();
    rig.machine.write(SETTINGS, json!({"enabledFeatureFlags": {"EXTENSIONS": false}}).to_string());
    rig.machine.write(rig.project().join("secret.txt"), "what the file holds");
    let window = rig.open_chat("worker");
    let bodies = ["REPLY by the hook", "/clear\n!ls\n@secret.txt é"];
    let ids = bodies.map(|body| rig.machine.send("worker", body));
    for id in &ids {
        assert_eq!(rig.machine.receipt_with(id, "reason", "awaiting_next_turn")["state"], "degraded");
    }
    assert!(rig.model.turns("[AxiOwl").is_empty());

    window.submit("the next turn");
    for id in &ids {
        rig.ran(id);
        assert_eq!(rig.machine.trace(id)["method"], "end_of_turn_hook");
    }
    let request = rig.model.hears(bodies[1]);
    assert!(request.prompt.find(&ids[0]) < request.prompt.find(&ids[1]));
    assert!(request.whole.contains("the first prompt") && !request.whole.contains("what the file holds"));
    let mail = rig.machine.mail(2);
    let results: Vec<_> = mail.iter().map(|it| [&it["from"], &it["reply_to"], &it["captured"]]).collect();
    assert_eq!(json!(results), json!([["worker@desk", ids[0], false], ["worker@desk", ids[1], true]]));
    window.shows("by the hook");
}

#[test]
#[ignore = "needs Copilot and tmux"]
fn an_approval_is_left_to_the_user_and_a_failed_turn_is_reported() {
    let rig = Rig::<Copilot>::new();
    let window = rig.open_chat("worker");
    window.submit(r#"CALL bash {"command":"touch made","description":"touch"}"#);
    window.shows("Do you want to run this command?");
    rig.becomes("worker", "waiting");
    let id = rig.machine.send("worker", "meanwhile");
    assert_eq!(rig.machine.receipt_with(&id, "reason", "awaiting_approval")["state"], "degraded");
    assert!(!rig.project().join("made").exists());
    window.press("Enter");
    rig.ran(&id);
    until("both turns are over", || window.screen().matches(DONE).count() == 3);

    rig.ended(&rig.machine.send("worker", "STATUS 401"), "degraded", "auth_blocked", &["401", "login"]);
}

#[test]
#[ignore = "needs Copilot and tmux"]
fn closing_a_window_fails_its_turn_and_what_it_had_queued_goes_again() {
    let rig = Rig::<Copilot>::new();
    let window = rig.open_chat("worker");
    let [running, queued] = ["HOLD on", "never read"].map(|body| rig.deliver("worker", body));
    rig.model.hears("HOLD on");
    drop(window);
    rig.machine.receipt_with(&running, "reason", "turn_failed");
    rig.model.release();
    rig.ran(&queued);
    rig.ended(&running, "degraded", "turn_failed", &["interrupted"]);
}
