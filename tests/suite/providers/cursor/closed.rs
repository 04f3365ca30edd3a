//! Turns of the CLI without a window, and the ways in which they mislead.

use std::{fs, path::PathBuf};

use serde_json::json;

use super::Cli;
use crate::{
    harness::{Machine, model::DONE, new_id, until},
    install::faults,
    providers::rig::{PROJECT, Rig},
};

/// Puts a shell script in the place of `cursor-agent`.
fn replace_cli(rig: &Rig<Cli>, script: &str) {
    fs::rename(rig.machine.script("other-cli", script), rig.machine.home.join("tools/cursor-agent")).unwrap();
}

/// The folder of each chat, with those that a wrong id or workspace has made.
fn stores(rig: &Rig<Cli>) -> Vec<PathBuf> {
    let children = |folder: PathBuf| fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path());
    children(rig.machine.home.join(".cursor/chats")).flat_map(children).collect()
}

#[test]
#[ignore = "needs the stand-ins"]
fn a_chat_is_resumed_only_in_a_folder_that_is_proven_to_be_its_own() {
    let rig = Rig::<Cli>::before_install(Machine::named("desk"));
    rig.closed_chat("worker");
    rig.install();
    let trust = |project: &str, folder: PathBuf| {
        let record = json!({"workspacePath": folder}).to_string();
        rig.machine.write(format!(".cursor/projects/{project}/.workspace-trusted"), record);
    };
    trust("a", rig.machine.home.clone());
    rig.machine.send_and_wait("worker", "hello").refused("stale_target", &["folder is not known", "--resume"]);
    trust("b", rig.project());
    rig.ran(&rig.deliver("worker", "again"));
    assert!(rig.model.hears("again").whole.contains("the first prompt") && stores(&rig).len() == 1);
}

#[test]
#[ignore = "needs the stand-ins"]
fn a_wrong_folder_in_the_registry_starts_no_new_chat() {
    let rig = Rig::<Cli>::new();
    rig.closed_chat("worker");
    let registry = rig.machine.state("registry/agents.tsv");
    let rows = rig.machine.read(&registry);
    assert!(rows.contains(PROJECT));
    rig.machine.write(&registry, rows.replace(PROJECT, "tmp"));
    rig.ran(&rig.deliver("worker", "again"));
    assert!(rig.model.hears("again").whole.contains("the first prompt") && stores(&rig).len() == 1);
}

#[test]
#[ignore = "needs the stand-ins"]
fn a_chat_whose_folder_or_store_is_gone_starts_no_new_one() {
    let rig = Rig::<Cli>::new();
    rig.create("worker", &[]);
    rig.ran(&rig.deliver("worker", "first task"));
    rig.becomes("worker", "closed");
    fs::remove_dir(rig.project()).unwrap();
    rig.machine.send_and_wait("worker", "hello").refused("stale_target", &["is gone"]);
    fs::create_dir(rig.project()).unwrap();
    fs::remove_dir_all(&stores(&rig)[0]).unwrap();
    rig.machine.send_and_wait("worker", "hello").refused("stale_target", &["axiowl list agents"]);
    assert!(stores(&rig).is_empty() && rig.model.turns("hello").is_empty());
}

#[test]
#[ignore = "needs the stand-ins"]
fn a_run_that_begins_another_chat_is_ended_and_fails() {
    let rig = Rig::<Cli>::new();
    rig.closed_chat("worker");
    let init = json!({"type": "system", "subtype": "init", "session_id": new_id()});
    replace_cli(&rig, &format!("echo '{init}'; sleep 10; echo went on > ~/stray"));
    rig.ended(&rig.machine.send("worker", "hello"), "failed", "stale_target", &["began another"]);
    until("the stray run is over", || rig.machine.processes("--resume").is_empty());
    assert_eq!(rig.machine.read("stray"), "");
}

#[test]
#[ignore = "needs the stand-ins"]
fn a_run_that_leaves_no_record_is_unknown_whatever_it_prints() {
    let rig = Rig::<Cli>::new();
    let success = json!({"type": "result", "is_error": false, "session_id": rig.closed_chat("worker")});
    for output in [success.to_string(), "a new format".into()] {
        replace_cli(&rig, &format!("echo '{output}'"));
        rig.ended(&rig.machine.send("worker", "hello"), "unknown", "interrupted", &["do not know"]);
        let create = ["create", "--provider", "cursor_cli", "--name", "fresh"];
        rig.machine.json(&create).refused("provider_unavailable", &["create-chat", "do not know"]);
    }
}

#[test]
#[ignore = "needs the stand-ins"]
fn a_store_that_we_cannot_read_is_a_named_error() {
    let rig = Rig::<Cli>::new();
    rig.closed_chat("worker");
    rig.machine.write(stores(&rig)[0].join("store.db"), "something else");
    rig.machine.send_and_wait("worker", "hello").refused("provider_unavailable", &["not in a form", "update AxiOwl"]);
    assert!(rig.model.turns("hello").is_empty());
    let error = rig.machine.json(&["discover", "cursor_cli"]).exits(1).one()["error"].to_string();
    assert!(error.contains("not in a form"), "{error}");
}

#[test]
#[ignore = "needs the stand-ins"]
fn an_untrusted_folder_and_a_missing_login_are_named() {
    let rig = Rig::<Cli>::new();
    rig.closed_chat("worker");
    rig.machine.write(rig.project().join("untrusted"), "");
    rig.machine.send_and_wait("worker", "hello").refused("provider_rejected", &["does not trust"]);
    rig.machine.write("logged-out", "");
    rig.machine.send_and_wait("worker", "hello").refused("auth_blocked", &["cursor-agent login"]);
    assert!(faults(&rig.machine).concat().starts_with("cursor_cli login"));
}

#[test]
#[ignore = "needs the stand-ins"]
fn a_resumed_chat_keeps_its_model_and_mode() {
    let rig = Rig::<Cli>::new();
    rig.name_new_chat("planner", || rig.run(&["--model=chosen-model", "--mode=plan", "--print", "plan it"]).ok());
    rig.ran(&rig.deliver("planner", "go further"));
    let request = rig.model.hears("go further");
    assert!(request.model == "chosen-model" && request.whole.contains("in plan mode"), "{request:#?}");

    rig.create("reader", &["--access", "read"]);
    rig.ran(&rig.deliver("reader", "look around"));
    assert!(rig.model.hears("look around").whole.contains("in ask mode"));
    rig.give("reader", "write");
    rig.ran(&rig.deliver("reader", "now change it"));
    assert!(rig.model.hears("now change it").whole.contains("in default mode"));

    rig.give("planner", "read");
    crate::providers::access::put(&rig.project(), ".cursor/hooks.json", r#"{"hooks": {}}"#);
    rig.machine.send_and_wait("planner", "once more").refused("unsupported", &["hooks.json", "agent set"]);
}

#[test]
#[ignore = "needs the stand-ins"]
fn a_chat_in_ask_mode_cannot_reply_by_tool_and_answers_with_its_last_words() {
    let rig = Rig::<Cli>::new();
    let ask = |body| rig.machine.axiowl(&["ask", "--to", "reader", "--body", body, "--timeout", "120s"]);
    rig.create("reader", &["--access", "read"]);
    // The first turn makes the transcript, and the second adds to it.
    for body in ["REPLY at first", "REPLY once more"] {
        assert_eq!(ask(body).stdout, format!("{DONE}\n"));
        assert!(rig.model.tool_result(body).contains("Only read-only tools"));
        assert!(rig.model.hears(body).prompt.ends_with("in your last message of this turn."));
    }
    rig.ran(&rig.deliver("reader", "CALL axiowl_whoami {}"));
    assert!(rig.model.tool_result("CALL axiowl_whoami").contains("reader@desk"));

    rig.give("reader", "write");
    assert_eq!(ask("REPLY by tool").ok().stdout, "by tool\n");
    assert!(!rig.model.hears("REPLY by tool").prompt.contains("ask mode"));
}
