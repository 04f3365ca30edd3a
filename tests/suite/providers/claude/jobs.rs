//! A job that is left alone: allowed commands, denials, approvals and urgent messages.

use std::os::unix::fs::symlink;

use serde_json::{Value, json};

use super::{Claude, Rig, SETTINGS, set};
use crate::{
    harness::{Run, eventually, model::DONE, real_program},
    providers::access::{Powers, put},
};

fn shell_calls(lines: &[&str]) -> String {
    Vec::from_iter(lines.iter().map(|line| Claude::shell_call(line))).join("\n")
}

fn denied(holder: &Value) -> Vec<&str> {
    holder["denied"].as_array().into_iter().flatten().map(|it| it["action"].as_str().unwrap()).collect()
}

fn git(rig: &Rig, arguments: &[&str]) -> String {
    Run::of(rig.machine.command("git").args(arguments).current_dir(rig.project()), b"").ok().stdout
}

/// The id of the one approval that waits, once it is for `action`.
#[track_caller]
fn asked(rig: &Rig, action: &str) -> String {
    eventually("it asks", || match &rig.machine.json(&["approvals"]).ok().lines()[..] {
        [only] if only["action"].as_str()?.contains(action) => Some(only["id"].as_str()?.into()),
        _ => None,
    })
}

fn send_urgent(rig: &Rig, body: &str) -> String {
    rig.machine.json(&["send", "--to", "worker", "--urgent", "--body", body]).ok().one()["id"].as_str().unwrap().into()
}

/// Waits until the program has an urgent message in its queue.
fn is_queued(rig: &Rig, session: &str, id: &str) {
    let projects = rig.machine.home.join(".claude/projects");
    eventually("the program has it", || {
        let file = std::fs::read_dir(&projects).ok()?.next()?.ok()?.path().join(format!("{session}.jsonl"));
        std::fs::read_to_string(file).ok()?.contains(id).then_some(())
    });
}

#[track_caller]
fn each_has_a_result(rig: &Rig, ids: [&str; 2]) {
    let mail = rig.machine.mail(2);
    for id in ids {
        assert!(mail.iter().any(|it| it["reply_to"] == id && it["body"] == DONE), "{mail:#?}");
        assert_eq!(rig.last_receipt(id)["turn"], "ended");
    }
}

#[test]
#[ignore = "needs Claude Code"]
fn allowed_commands_run_and_take_no_other_along() {
    let rig = Rig::new();
    symlink(real_program("npm"), rig.machine.home.join("tools/npm")).unwrap();
    put(&rig.project(), "package.json", json!({"scripts": {"test": "echo ran >> tested"}}));
    rig.machine.write(".gitconfig", "[user]\nname = Dev\nemail = dev@example.com\n");
    git(&rig, &["init"]);
    git(&rig, &["add", "."]);
    let settings = rig.machine.read(SETTINGS);
    rig.create("worker", &["--access", "write", "--allow", "npm test", "--allow", "git commit"]);

    // This is how a real model words a commit.
    let commit = "git commit -m \"$(cat <<'EOF'\nAdd tests\n\nCo-Authored-By: A <a@example.com>\nEOF\n)\"";
    let refused = [
        "npm test; git tag a",
        "npm test && git tag b",
        "npm test\ngit tag c",
        "npm test $(git tag d)",
        "npm test | sh",
        "npm test > ../escaped",
        "npm testing",
        "git commit-tree HEAD",
        "git tag e",
    ];
    let id = rig.deliver("worker", &shell_calls(&[&["npm test", "npm test -- 2>&1", commit], &refused[..]].concat()));
    let result = rig.machine.mail(1).remove(0);
    assert_eq!(denied(&result), refused.map(|line| line.replace('\n', " ")), "{result:#}");
    assert_eq!(result["denied"][8]["allow"], "axiowl agent set worker@desk --allow 'git tag'");
    assert!(result["body"] == DONE && rig.last_receipt(&id)["denied"] == result["denied"]);
    assert_eq!(rig.machine.read(rig.project().join("tested")), "ran\nran\n");
    assert_eq!(git(&rig, &["log", "--format=%s"]), "Add tests\n");
    assert!(git(&rig, &["tag"]).is_empty() && !rig.machine.home.join("escaped").exists());

    rig.create("other", &["--access", "write"]);
    assert_eq!(denied(&rig.last_receipt(&rig.deliver("other", &shell_calls(&["npm test"])))), ["npm test"]);
    assert!(rig.machine.read(SETTINGS) == settings && !rig.project().join(".claude/settings.local.json").exists());
}

#[test]
#[ignore = "needs Claude Code"]
fn the_users_own_denials_hold_and_are_reported() {
    let rig = Rig::new();
    set(&rig, "permissions", json!({"deny": ["Bash(git init *)", "Edit(./kept)"]}));
    rig.create("worker", &["--access", "write", "--allow", "git", "--approvals", "ask"]);
    let calls = [Claude::shell_call("git init"), Claude::write_call(&rig.project().join("kept"))];
    let receipt = rig.last_receipt(&rig.deliver("worker", &calls.join("\n")));
    assert!(matches!(denied(&receipt)[..], ["git init", edit] if edit.contains("kept")), "{receipt:#}");
    assert!(!rig.project().join(".git").exists() && !rig.project().join("kept").exists());
}

#[test]
#[ignore = "needs Claude Code"]
fn a_person_decides_on_each_request_and_the_model_hears_why() {
    let rig = Rig::new();
    rig.create("worker", &["--access", "write", "--approvals", "ask"]);
    let (line, outside) = ("sh -c 'echo ran >> count'", rig.machine.home.join("outside"));
    let calls = [shell_calls(&[line, line]), Claude::write_call(&outside), "CALL axiowl_version {}".into()];
    let id = rig.machine.send("worker", &calls.join("\n"));

    let first = asked(&rig, line);
    assert_eq!(rig.machine.receipt_with(&id, "turn", "blocked")["reason"], "awaiting_approval");
    rig.machine.axiowl(&["deny", &first, "--why", "not before lunch"]).ok();
    assert!(rig.model.tool_result(&id).contains("not before lunch") && !rig.project().join("count").exists());
    rig.machine.axiowl(&["approve", &asked(&rig, line)]).ok();
    let edit = asked(&rig, r#""content":"x""#);
    assert!(!outside.exists());
    rig.machine.axiowl(&["approve", &edit]).ok();
    rig.ran(&id);
    assert!(outside.exists() && rig.machine.read(rig.project().join("count")) == "ran\n");
    assert_eq!(denied(&rig.machine.trace(&id)), [line]);

    // An approval is not remembered, and stopping the turn takes its question back.
    let again = rig.machine.send("worker", &shell_calls(&[line]));
    asked(&rig, line);
    rig.machine.axiowl(&["agent", "stop", "worker"]).ok();
    assert_eq!(rig.last_receipt(&again)["turn"], "failed");
    assert!(rig.machine.json(&["approvals"]).ok().stdout.is_empty());
    assert_eq!(rig.machine.read(rig.project().join("count")), "ran\n");
}

#[test]
#[ignore = "needs Claude Code"]
fn an_urgent_message_joins_the_turn_after_a_tool_call_and_stays_text() {
    let rig = Rig::new();
    put(&rig.project(), "notes.txt", "what the file holds");
    let session = rig.create("worker", &[]);
    let job = rig.deliver("worker", "HOLD, then CALL axiowl_version {}");
    rig.model.hears("HOLD");
    let urgent = send_urgent(&rig, "change course, see @notes.txt");
    is_queued(&rig, &session, &urgent);
    rig.model.release();
    each_has_a_result(&rig, [&job, &urgent]);
    assert!(rig.model.turns("change course").is_empty(), "it had a turn of its own");
    rig.ran(&rig.deliver("worker", "and then"));
    let history = rig.model.hears("and then").whole;
    assert!(history.matches("change course").count() == 1 && !history.contains("what the file holds"));
}

#[test]
#[ignore = "needs Claude Code"]
fn an_urgent_message_that_misses_the_turn_gets_the_next_and_may_still_ask() {
    let rig = Rig::new();
    let session = rig.create("worker", &["--access", "write", "--approvals", "ask"]);
    let job = rig.deliver("worker", "HOLD on");
    rig.model.hears("HOLD");
    let urgent = send_urgent(&rig, &shell_calls(&["git init"]));
    is_queued(&rig, &session, &urgent);
    rig.model.release();
    rig.machine.axiowl(&["approve", &asked(&rig, "git init")]).ok();
    rig.ran(&urgent);
    let mail = rig.machine.json(&["inbox"]).ok().lines();
    assert!(
        [job, urgent].iter().all(|id| mail.iter().any(|it| it["reply_to"] == *id && it["body"] == DONE)),
        "{mail:#?}"
    );
    assert!(rig.project().join(".git").exists());
}

#[test]
#[ignore = "needs Claude Code"]
fn an_urgent_message_has_no_part_in_the_failure_of_the_turn_before_it() {
    let rig = Rig::new();
    let session = rig.create("worker", &[]);
    let job = rig.deliver("worker", "HOLD, then STATUS 429");
    rig.model.hears("HOLD");
    let urgent = send_urgent(&rig, "CALL axiowl_version {}");
    is_queued(&rig, &session, &urgent);
    rig.model.release();
    rig.ended(&job, "degraded", "turn_failed", &["out of quota"]);
    let mail = rig.machine.mail(2);
    assert!(mail.iter().any(|it| it["reply_to"] == urgent && it["body"] == DONE), "{mail:#?}");
}

#[test]
#[ignore = "needs Claude Code"]
fn a_question_that_the_users_hook_answers_is_taken_back() {
    let rig = Rig::new();
    let verdict =
        json!({"hookSpecificOutput": {"hookEventName": "PermissionRequest", "decision": {"behavior": "allow"}}});
    let hook = rig.machine.script("judge", &format!("until [ -e ~/go ]; do sleep 0.05; done; echo '{verdict}'"));
    set(&rig, "hooks", json!({"PermissionRequest": [{"hooks": [{"type": "command", "command": hook}]}]}));
    rig.create("worker", &["--access", "write", "--approvals", "ask"]);
    let id = rig.machine.send("worker", &shell_calls(&["git init"]));
    asked(&rig, "git init");
    rig.machine.write("go", "");
    rig.ran(&id);
    assert!(rig.project().join(".git").exists() && rig.machine.json(&["approvals"]).ok().stdout.is_empty());
}

#[test]
#[ignore = "needs Claude Code"]
fn a_model_cannot_leave_its_chat_in_plan_mode() {
    let rig = Rig::new();
    rig.create("worker", &["--access", "write"]);
    let file = rig.project().join("file");
    rig.told("worker", &format!("CALL EnterPlanMode {{}}\n{}", Claude::write_call(&file)));
    assert!(file.exists());
}
