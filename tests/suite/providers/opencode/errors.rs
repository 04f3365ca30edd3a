//! Each failure has its own cause and next step.

use serde_json::json;

use super::edit_config;
use crate::{
    harness::tmux::Window,
    providers::{access::Powers, rig::Rig},
};

fn what_keeps_a_turn_from_starting_fails_the_message<V: Powers>() {
    let rig = Rig::<V>::new();
    let create = ["create", "--provider", "opencode_cli", "--name", "worker", "--model", "no-such-model"];
    rig.machine.json(&create).refused("invalid_input", &["opencode models"]);
    rig.name_new_chat("worker", || rig.run(&["run", "--agent=plan", "the first prompt"]).ok());
    let send = || rig.machine.send_and_wait("worker", "hello");

    edit_config(&rig.machine, |config| config["agent"] = json!({"plan": {"disable": true}}));
    send().refused("provider_rejected", &["`plan`", "opencode -s"]);
    std::fs::remove_file(rig.machine.home.join("tools/opencode")).unwrap();
    send().refused("provider_unavailable", &["`opencode`", "axiowl install"]);
    std::fs::remove_dir_all(rig.project()).unwrap();
    send().refused("stale_target", &["is gone", "mkdir"]);
    assert!(rig.model.turns("hello").is_empty());
}

fn a_resumed_turn_that_fails_says_why<V: Powers>() {
    let rig = Rig::<V>::new();
    rig.create("worker", &["--model", "scripted/chosen-model"]);
    let send = |body| rig.machine.send("worker", body);
    rig.ended(&send("STATUS 402"), "degraded", "turn_failed", &["out of quota", "/models"]);
    edit_config(&rig.machine, |config| config["provider"] = json!({}));
    rig.ended(&send("hello"), "degraded", "auth_blocked", &["no login", "opencode auth login"]);
}

fn a_window_reports_a_refused_login_and_an_interrupted_turn<V: Powers>() {
    let rig = Rig::<V>::new();
    let window = rig.open_chat("worker");
    rig.ended(&rig.machine.send("worker", "STATUS 401"), "degraded", "auth_blocked", &["401", "opencode auth login"]);
    let id = rig.deliver("worker", "HOLD on");
    rig.model.hears("HOLD on");
    window.shows("esc interrupt");
    window.press("Escape");
    window.shows("again to interrupt");
    window.press("Escape");
    rig.ended(&id, "degraded", "turn_failed", &["interrupted"]);
}

fn an_unreachable_model_shows_in_the_receipt_while_a_window_retries<V: Powers>() {
    let rig = Rig::<V>::new();
    // The rig's proxy hangs up on every caller.
    let url = json!(format!("{}/v1", rig.machine.env["http_proxy"]));
    edit_config(&rig.machine, |config| config["provider"]["scripted"]["options"]["baseURL"] = url);
    let session = rig.create("worker", &[]);
    let _window = Window::open(&rig.machine, &rig.project(), &["opencode", "-s", &session]);
    rig.becomes("worker", "idle");
    let receipt = rig.machine.receipt_with(&rig.machine.send("worker", "hello"), "reason", "provider_unavailable");
    assert_eq!(receipt["state"], "accepted_by_provider");
    assert!(receipt["detail"].as_str().unwrap().contains("cannot reach its model"), "{receipt:#}");
}

on_both!("needs OpenCode and tmux":
    what_keeps_a_turn_from_starting_fails_the_message
    a_resumed_turn_that_fails_says_why
    a_window_reports_a_refused_login_and_an_interrupted_turn
    an_unreachable_model_shows_in_the_receipt_while_a_window_retries
);
