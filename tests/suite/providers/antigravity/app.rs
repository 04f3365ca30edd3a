//! The app, whose sidecar wakes a chat, and the IDE, which has none.

use std::fs;

use super::{AGENTAPI, App, hold, passed_checks, ran_by};
use crate::{
    harness::{model::DONE, tmux::Window, until},
    providers::{
        contract::contract,
        rig::{Rig, Vendor},
    },
};

contract!(App, "needs the stand-ins and tmux":
    an_unknown_session_fails_and_makes_no_chat
    an_idle_window_keeps_its_draft_and_a_body_stays_text
);

#[test]
#[ignore = "needs the stand-ins and tmux"]
fn five_messages_wait_in_order_for_a_busy_chat() {
    super::five_messages_wait_in_order_for_the_end_of_a_turn(&Rig::<App>::new());
}

#[test]
#[ignore = "needs the stand-ins and tmux"]
fn two_chats_that_share_one_mcp_server_reply_as_themselves() {
    let rig = Rig::<App>::new();
    // Its hooks then run in the app too, and must leave these chats alone.
    rig.machine.script("agy", "exit 1");
    rig.machine.axiowl(&["install", "--provider", "antigravity_cli"]).ok();
    let window = rig.open_chat("left");
    window.submit("/new");
    rig.name_new_chat("right", || window.submit("another chat"));
    rig.becomes("right", "idle");
    for name in ["left", "right"] {
        let id = rig.deliver(name, &format!("REPLY this is {name}"));
        let reply = rig.machine.mail(1).remove(0);
        assert!(reply["from"] == format!("{name}@desk") && reply["identity"] == "verified", "{reply:#}");
        assert_eq!(reply["reply_to"], id);
    }
    assert!(!rig.model.hears("this is right").whole.contains("this is left"));
    assert_eq!(rig.machine.processes("mcp-server").len(), 1);
}

#[test]
#[ignore = "needs the stand-ins and tmux"]
fn a_chat_of_the_ide_waits_for_its_next_prompt() {
    let rig = Rig::<App>::new();
    let window = Window::open(&rig.machine, &rig.project(), &["antigravity", "--ide"]);
    window.shows(App::READY);
    rig.name_new_chat("worker", || window.submit("the first prompt"));
    window.shows(DONE);
    rig.becomes("worker", "idle");
    let id = hold(&rig, "news from outside", "only chats of the Antigravity app");
    window.submit("go on");
    ran_by(&rig, &id, "antigravity_step");
    let notice = rig.machine.mail(1).remove(0);
    assert!(notice["notice_of"] == id && !notice.to_string().contains(DONE), "{notice:#}");
}

#[test]
#[ignore = "needs the stand-ins and tmux"]
fn mail_waits_while_the_app_is_closed_and_goes_when_it_starts() {
    let rig = Rig::<App>::new();
    rig.open_chat("worker").submit("/exit");
    rig.becomes("worker", "closed");
    let id = hold(&rig, "news from outside", "sidecar does not run");
    let _window = rig.empty_window();
    rig.machine.receipt_with(&id, "state", "accepted_by_provider");
    ran_by(&rig, &id, "antigravity_step");
    assert!(rig.model.hears("news from outside").whole.contains("the first prompt"));
}

#[test]
#[ignore = "needs the stand-ins and tmux"]
fn a_wake_that_fails_or_does_nothing_is_no_delivery() {
    for (script, words) in [("echo no route; exit 1", "no route"), ("exit 0", "no hook of AxiOwl has run")] {
        let rig = Rig::<App>::new();
        rig.machine.limits("acceptance = \"5s\"");
        let script = rig.machine.script("broken", &format!("echo \"$@\" >> ~/calls; {script}"));
        fs::rename(script, rig.machine.home.join(AGENTAPI)).unwrap();
        let window = rig.open_chat("worker");
        until("the sidecar listens", || rig.machine.axiowl(&["doctor"]).stdout.contains("can be woken"));
        let id = hold(&rig, "a private body", words);
        let calls = rig.machine.read("calls");
        assert!(calls.lines().count() == 1 && !calls.contains("private"), "{calls}");
        window.submit("go on");
        ran_by(&rig, &id, "antigravity_step");
    }
}

#[test]
#[ignore = "needs the stand-ins"]
fn the_app_is_found_by_its_folder_and_makes_no_chats() {
    let rig = Rig::<App>::before_install(crate::harness::Machine::named("desk"));
    fs::remove_file(rig.machine.home.join("tools/antigravity")).unwrap();
    rig.machine.axiowl(&["install"]).ok();
    assert_eq!(passed_checks(&rig), ["program", "set-up", "support", "chats", "sidecar"]);
    // The app's id is also its vendor's short name, which `create` takes for the vendor's command line.
    rig.machine.json(&["create", "--provider", App::PROVIDER, "--name", "x"]).refused("provider_unavailable", &["agy"]);
}

#[test]
#[ignore = "needs the stand-ins and tmux"]
fn a_woken_chats_last_words_come_back() {
    let rig = Rig::<App>::new();
    let _window = rig.open_chat("worker");
    let id = rig.deliver("worker", "news from outside");
    let result = rig.machine.mail(1).remove(0);
    assert!(result["reply_to"] == id && result["captured"] == true && result["body"] == DONE, "{result:#}");
}
