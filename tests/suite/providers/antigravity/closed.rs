//! Turns of `agy` without a window, and the ways in which they mislead.

use std::fs;

use super::{Agy, CLI, passed_checks};
use crate::{
    harness::{Run, until},
    install::faults,
    providers::rig::Rig,
};

/// Puts a shell script in the place of `agy`.
fn replace_agy(rig: &Rig<Agy>, script: &str) {
    fs::rename(rig.machine.script("other-agy", script), rig.machine.home.join("tools/agy")).unwrap();
}

#[test]
#[ignore = "needs the stand-ins"]
fn a_run_that_begins_another_chat_is_ended_and_fails() {
    let rig = Rig::<Agy>::new();
    let session = rig.closed_chat("worker");
    rig.machine.write(format!("{CLI}/conversations/{session}.db"), "damaged");
    let id = rig.machine.send("worker", "HOLD on");
    rig.ended(&id, "failed", "stale_target", &["began another"]);
    until("the stray run is over", || rig.machine.processes("--conversation").is_empty());
}

#[test]
#[ignore = "needs the stand-ins"]
fn a_turn_that_a_denied_tool_cut_short_is_no_success() {
    let rig = Rig::<Agy>::new();
    rig.closed_chat("worker");
    let id = rig.machine.send("worker", "CALL run_command {}");
    rig.ended(&id, "degraded", "turn_failed", &["run_command", "approve"]);
    assert_eq!(rig.machine.trace(&id)["denied"][0]["action"], "run_command");
}

#[test]
#[ignore = "needs the stand-ins"]
fn a_run_that_leaves_no_record_is_unknown_whatever_it_prints() {
    let rig = Rig::<Agy>::new();
    rig.closed_chat("worker");
    for output in [r#"{"event":"result","result":{"status":"SUCCESS","response":"done"}}"#, "a new format"] {
        replace_agy(&rig, &format!("echo '{output}'"));
        rig.ended(&rig.machine.send("worker", "hello"), "unknown", "interrupted", &["do not know"]);
        let create = ["create", "--provider", "antigravity_cli", "--name", "fresh"];
        rig.machine.json(&create).refused("provider_unavailable", &["not in a form"]);
    }
}

#[test]
#[ignore = "needs the stand-ins"]
fn an_old_agy_and_a_missing_folder_are_named() {
    let rig = Rig::<Agy>::new();
    rig.closed_chat("worker");
    replace_agy(&rig, "echo 'flag provided but not defined: -input-format' >&2; exit 2");
    rig.machine.send_and_wait("worker", "hello").refused("provider_unavailable", &["agy update"]);
    fs::remove_dir(rig.project()).unwrap();
    rig.machine.send_and_wait("worker", "hello").refused("stale_target", &["is gone"]);
}

#[test]
#[ignore = "needs the stand-ins"]
fn a_chat_whose_transcript_we_cannot_read_gets_no_turn() {
    let rig = Rig::<Agy>::new();
    let session = rig.closed_chat("worker");
    let transcript = format!("{CLI}/brain/{session}/.system_generated/logs/transcript_full.jsonl");
    rig.machine.write(transcript, "{\"kind\":\"new\"}\n");
    rig.machine.send_and_wait("worker", "hello").refused("provider_unavailable", &["not in a form", "update AxiOwl"]);
    assert!(rig.model.turns("hello").is_empty());
    assert!(faults(&rig.machine).concat().starts_with("antigravity_cli chats"));
}

#[test]
#[ignore = "needs the stand-ins"]
fn a_resumed_chat_keeps_its_model_and_none_is_made_read_only() {
    let rig = Rig::<Agy>::new();
    rig.name_new_chat("worker", || rig.run(&["--model", "chosen-model", "-p", "the first prompt"]).ok());
    rig.ran(&rig.deliver("worker", "again"));
    assert_eq!(rig.model.hears("again").model, "chosen-model");
    let create = ["create", "--provider", "antigravity_cli", "--name", "reader", "--access", "read"];
    rig.machine.json(&create).refused("unsupported", &["forbids writing"]);
}

#[test]
#[ignore = "needs the stand-ins"]
fn doctor_finds_no_fault_until_the_set_up_is_undone() {
    let rig = Rig::<Agy>::new();
    assert_eq!(passed_checks(&rig), ["program", "set-up", "support", "version", "login", "chats"]);
    assert!(rig.model.turns("").is_empty());
    rig.machine.axiowl(&["uninstall"]).ok();
    let faults = faults(&rig.machine);
    assert!(faults.len() == 1 && faults[0].contains("axiowl install --provider antigravity_cli"), "{faults:#?}");
}

#[test]
#[ignore = "needs the stand-ins"]
fn a_subagent_has_no_row_and_speaks_as_its_chat() {
    let rig = Rig::<Agy>::new();
    let session = rig.closed_chat("worker");
    Run::of(rig.command(&["-p", "CALL axiowl_whoami {}"]).env("STAND_IN_PARENT", session), b"").ok();
    assert!(rig.model.tool_result("axiowl_whoami").contains("worker@desk"));
    assert_eq!(rig.chats().len(), 1);
}

#[test]
#[ignore = "needs the stand-ins"]
fn only_a_chat_with_write_access_is_resumed_with_it_and_no_body_is_an_argument() {
    let rig = Rig::<Agy>::new();
    rig.create("plain", &[]);
    rig.create("writer", &["--access", "write"]);
    replace_agy(&rig, "echo \"$@\" > ~/arguments");
    for (name, may_write) in [("plain", false), ("writer", true)] {
        rig.last_receipt(&rig.machine.send(name, "a private body"));
        let arguments = rig.machine.read("arguments");
        assert!(arguments.contains("--conversation") && !arguments.contains("private"), "{arguments}");
        assert_eq!(arguments.contains("--mode=accept-edits"), may_write);
    }
}
