//! Allowed commands, denials, and approvals by a person.

use std::path::Path;

use serde_json::{Value, json};

use super::{Between, CONFIG, Codex, WithoutDaemon, WithoutQueue, edit_config};
use crate::{
    harness::{Run, eventually, model::DONE},
    providers::{
        access::Powers,
        rig::{Rig, Vendor},
    },
};

const COMMIT: &str = "git commit --allow-empty -m 'by the chat'";

/// The words that make the model ask to run a line outside the sandbox.
fn escalated(line: &str, mut more: Value) -> String {
    more["cmd"] = json!(line);
    more["login"] = json!(false);
    more["sandbox_permissions"] = json!("require_escalated");
    more["justification"] = json!("May I?");
    format!("CALL exec_command {more}")
}

fn patch(file: &Path) -> String {
    Codex::shell_call(&format!(
        "apply_patch <<'END'\n*** Begin Patch\n*** Add File: {}\n+the new line\n*** End Patch\nEND",
        file.display()
    ))
}

fn git(rig: &Rig<impl Vendor>, arguments: &[&str]) -> String {
    Run::of(rig.machine.command("git").args(arguments).current_dir(rig.project()), b"").ok().stdout
}

fn with_repository<V: Vendor>() -> Rig<V> {
    let rig = Rig::<V>::new();
    rig.machine.write(".gitconfig", "[user]\nname = Dev\nemail = dev@example.org\n");
    git(&rig, &["init", "-q"]);
    rig
}

fn commits(rig: &Rig<impl Vendor>) -> usize {
    git(rig, &["rev-list", "--all"]).lines().count()
}

fn denied(rig: &Rig<impl Vendor>, id: &str) -> Vec<String> {
    let receipt = rig.last_receipt(id);
    receipt["denied"].as_array().into_iter().flatten().map(|it| it["action"].as_str().unwrap().into()).collect()
}

/// The one request that waits, once it is the one with `words`.
#[track_caller]
fn approval(rig: &Rig<impl Vendor>, words: &str) -> String {
    eventually(&format!("`{words}` waits for approval"), || match &rig.machine.json(&["approvals"]).ok().lines()[..] {
        [only] if only["action"].as_str().unwrap().contains(words) => Some(only["id"].as_str().unwrap().to_owned()),
        _ => None,
    })
}

fn only_an_allowed_command_leaves_the_sandbox<V: Powers>() {
    let rig = with_repository::<V>();
    let config = rig.machine.read(CONFIG);
    // The sandbox keeps `.git` read-only.
    let file = rig.project().join(".git/file");
    rig.create("worker", &["--access", "write", "--allow", "git commit", "--allow", "cat"]);
    git(&rig, &["init", "-q", "inner"]);
    let touch = format!("touch '{}'", file.display());
    let calls = [
        escalated(COMMIT, json!({})),
        escalated(&format!("{COMMIT}; {touch}"), json!({})),
        escalated(&format!("git commit -m \"$({touch})\""), json!({})),
        escalated(COMMIT, json!({"workdir": rig.project().join("inner")})),
        V::shell_call(&touch),
        patch(&file),
    ];
    let id = rig.deliver("worker", &calls.join("\n"));
    let denied = denied(&rig, &id);
    assert!(commits(&rig) == 1 && !file.exists(), "{denied:#?}");
    assert!(denied.len() == 4 && denied[0].starts_with("git commit") && denied[2].starts_with("cd "), "{denied:#?}");
    assert!(rig.model.hears(&id).whole.contains("begin with `git commit` or `cat`"));
    let result = rig.machine.json(&["inbox"]).ok().one();
    assert!(result["body"] == DONE && result["denied"].as_array().unwrap().len() == 4, "{result:#}");
    assert!(rig.machine.read(CONFIG) == config && !rig.machine.home.join(".codex/rules").exists());
}

#[test]
#[ignore = "needs Codex"]
fn an_allowed_command_commits_and_nothing_else_leaves_the_sandbox() {
    only_an_allowed_command_leaves_the_sandbox::<Codex>();
}

#[test]
#[ignore = "needs an older Codex"]
fn an_older_codex_with_the_queue_keeps_to_allowed_commands_too() {
    only_an_allowed_command_leaves_the_sandbox::<Between>();
}

#[test]
#[ignore = "needs Codex"]
fn a_denial_names_its_remedy_and_a_thread_that_never_asks_stays_so() {
    let rig = with_repository::<WithoutDaemon>();
    let (session, _) = rig.name_new_chat("worker", || {
        rig.run(&["exec", "-s", "workspace-write", "-c", "approval_policy=\"never\"", "first"]).ok()
    });
    rig.give("worker", "write");
    let refused = rig.last_receipt(&rig.deliver("worker", &escalated(COMMIT, json!({}))));
    assert_eq!(refused["denied"][0]["action"], COMMIT);
    assert!(refused["denied"][0]["allow"].as_str().unwrap().ends_with("--allow 'git commit'"), "{refused:#}");
    assert_eq!(commits(&rig), 0);

    rig.machine.axiowl(&["agent", "set", "worker", "--allow", "git commit"]).ok();
    rig.told("worker", &escalated(COMMIT, json!({})));
    assert_eq!(commits(&rig), 1);

    let found = Run::of(
        rig.machine
            .command("find")
            .args([".codex/sessions", "-name", &format!("*{session}*")])
            .current_dir(&rig.machine.home),
        b"",
    );
    let rollout = rig.machine.read(found.ok().stdout.trim());
    assert!(rollout.rsplit_once(r#""approval_policy":"#).unwrap().1.starts_with(r#""never""#));
}

#[test]
#[ignore = "needs Codex"]
fn an_allowed_command_does_not_run_in_a_thread_that_its_user_keeps_read_only() {
    let rig = with_repository::<Codex>();
    rig.name_new_chat("worker", || rig.run(&["exec", "-s", "read-only", "first"]).ok());
    rig.machine.axiowl(&["agent", "set", "worker", "--access", "write", "--allow", "git commit"]).ok();
    assert_eq!(denied(&rig, &rig.deliver("worker", &escalated(COMMIT, json!({})))), [COMMIT]);
    assert_eq!(commits(&rig), 0);
}

fn input_to_an_allowed_command_is_asked_about<V: Vendor>() {
    let rig = Rig::<V>::new();
    rig.create("worker", &["--access", "write", "--allow", "cat"]);
    let start = escalated("cat", json!({"tty": true, "yield_time_ms": 250}));
    // The next call is not known until this one has returned, so an urgent message brings it.
    let id = rig.deliver("worker", &format!("{start}\n{}", Codex::shell_call("until [ -e go ]; do sleep 0.1; done")));
    let started = rig.model.tool_result(&id);
    let digits = started.split_once("session ID ").unwrap().1.split('\\').next().unwrap();
    let input =
        format!("CALL write_stdin {}", json!({"session_id": digits.parse::<u32>().unwrap(), "chars": "typed\n"}));
    let urgent = rig.machine.json(&["send", "--to", "worker", "--urgent", "--wait", "--body", &input]).ok().one();
    std::fs::write(rig.project().join("go"), "").unwrap();
    let denied = denied(&rig, &id);
    assert!(denied.len() == 1 && denied[0].starts_with("write_stdin"), "{denied:?} {urgent}");
}

#[test]
#[ignore = "needs Codex and an older Codex"]
fn an_allowed_command_takes_no_input() {
    input_to_an_allowed_command_is_asked_about::<Codex>();
    input_to_an_allowed_command_is_asked_about::<Between>();
}

fn a_person_decides_each_request(access: &str) {
    let rig = with_repository::<Codex>();
    let [granted, refused] = ["granted", "refused"].map(|name| rig.project().join(".git").join(name));
    rig.create("worker", &["--access", access, "--approvals", "ask"]);
    let commit = escalated(COMMIT, json!({}));
    let id = rig.machine.send("worker", &[commit.clone(), patch(&granted), commit, patch(&refused)].join("\n"));

    let first = approval(&rig, COMMIT);
    rig.machine.receipt_with(&id, "turn", "blocked");
    assert_eq!(commits(&rig), 0);
    rig.machine.axiowl(&["approve", &first]).ok();
    rig.machine.axiowl(&["approve", &approval(&rig, "the new line")]).ok();
    rig.machine.axiowl(&["deny", &approval(&rig, COMMIT), "--why", "one is enough"]).ok();
    rig.machine.axiowl(&["deny", &approval(&rig, "refused")]).ok();

    assert_eq!(denied(&rig, &id).len(), 2);
    assert_eq!((commits(&rig), granted.exists(), refused.exists()), (1, true, false));
    rig.deliver("worker", "what did you hear");
    assert!(rig.model.hears("what did you hear").whole.contains("one is enough"));
}

#[test]
#[ignore = "needs Codex"]
fn a_writer_waits_for_a_person_at_each_command_and_edit() {
    a_person_decides_each_request("write");
}

#[test]
#[ignore = "needs Codex"]
fn a_reader_waits_for_a_person_at_each_command_and_edit() {
    a_person_decides_each_request("read");
}

#[test]
#[ignore = "needs Codex"]
fn a_tool_of_a_server_waits_for_a_person_and_a_stop_ends_the_wait() {
    let rig = Rig::<Codex>::new();
    edit_config(&rig.machine, r#"approval_mode = "approve""#, r#"approval_mode = "prompt""#);
    rig.create("worker", &["--access", "write", "--approvals", "ask"]);
    let calls = [r#"CALL axiowl_set_name {"name": "worker"}"#, &escalated("true", json!({}))];
    let id = rig.machine.send("worker", &calls.join("\n"));
    rig.machine.axiowl(&["approve", &approval(&rig, r#"{"name":"worker"}"#)]).ok();
    let result = rig.model.tool_result(&id);
    assert!(!result.contains("rejected") && !result.contains("cancelled"), "{result}");
    approval(&rig, "true");
    rig.machine.axiowl(&["agent", "stop", "worker"]).ok();
    assert_eq!(rig.last_receipt(&id)["turn"], "failed");
    assert_eq!(rig.machine.json(&["approvals"]).ok().stdout, "");
}

#[test]
#[ignore = "needs an older Codex"]
fn a_codex_without_the_queue_refuses_both_by_name() {
    let rig = Rig::<WithoutQueue>::new();
    rig.create("worker", &["--access", "write", "--approvals", "ask"]);
    rig.machine.json(&["agent", "set", "worker", "--allow", "git commit"]).refused("unsupported", &["git commit"]);
    rig.ended(&rig.machine.send("worker", "x"), "failed", "unsupported", &["--approvals ask"]);
}
