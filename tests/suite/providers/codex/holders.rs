//! Whoever holds a thread, or lets go of it, its messages run once and their receipts stay true.

use std::process::Stdio;

use serde_json::json;

use super::{Codex, WithoutDaemon, WithoutQueue};
use crate::{
    harness::{mcp::Talk, model::DONE, tmux::Window, until},
    providers::rig::{Rig, Vendor},
};

const ESCALATE: &str =
    r#"CALL exec_command {"cmd":"touch approved","sandbox_permissions":"require_escalated","justification":"May I?"}"#;

fn waits_for_exec(rig: &Rig<impl Vendor>) {
    let (_, mut exec) = rig.name_new_chat("worker", || {
        let mut command = rig.command(&["exec", "--skip-git-repo-check", "HOLD on"]);
        command.stdout(Stdio::null()).stderr(Stdio::null()).spawn().unwrap()
    });
    rig.model.hears("HOLD on");
    rig.becomes("worker", "busy");
    let id = rig.machine.send("worker", "after exec");
    assert_eq!(rig.machine.receipt_with(&id, "reason", "target_busy")["state"], "accepted_by_axiowl");
    rig.model.release();
    assert!(exec.wait().unwrap().success());
    rig.ran(&id);
}

#[test]
#[ignore = "needs Codex"]
fn a_message_waits_for_codex_exec() {
    waits_for_exec(&Rig::<Codex>::new());
}

#[test]
#[ignore = "needs an older Codex"]
fn an_older_codex_gets_no_second_writer() {
    waits_for_exec(&Rig::<WithoutQueue>::new());
}

/// Sends to a busy window whose user then presses Esc.
fn park<'a>(rig: &'a Rig<impl Vendor>) -> (String, Window<'a>) {
    let window = rig.open_chat("worker");
    window.submit("HOLD on");
    rig.model.hears("HOLD on");
    let id = rig.deliver("worker", "behind the pause");
    window.press("Escape");
    assert_eq!(rig.machine.receipt_with(&id, "reason", "awaiting_next_turn")["state"], "degraded");
    (id, window)
}

#[test]
#[ignore = "needs Codex and tmux"]
fn escape_parks_messages_until_the_users_next_turn() {
    let rig = Rig::<Codex>::new();
    let (first, window) = park(&rig);
    let second = rig.machine.send("worker", "during the pause");
    rig.machine.receipt_with(&second, "reason", "awaiting_next_turn");
    assert!(rig.model.turns("the pause").is_empty());
    window.submit("go on");
    rig.ran(&first);
    rig.ran(&second);
}

#[test]
#[ignore = "needs Codex and tmux"]
fn a_parked_message_runs_when_its_window_closes() {
    let rig = Rig::<WithoutDaemon>::new();
    let (id, window) = park(&rig);
    drop(window);
    rig.ran(&id);
}

#[test]
#[ignore = "needs Codex and tmux"]
fn a_window_with_no_message_yet_is_found_and_reached() {
    let rig = Rig::<Codex>::new();
    let (_, window) = rig.name_new_chat("worker", || rig.empty_window());
    rig.becomes("worker", "idle");
    rig.ran(&rig.deliver("worker", "the very first"));
    window.shows("the very first");
    window.shows(DONE);
    assert_eq!(rig.chats().len(), 1);
}

#[test]
#[ignore = "needs Codex and tmux"]
fn an_approval_in_the_daemon_is_left_to_the_user() {
    let rig = Rig::<Codex>::new();
    let window = rig.open_chat("worker");
    let id = rig.machine.send("worker", ESCALATE);
    assert_eq!(rig.machine.receipt_with(&id, "reason", "awaiting_approval")["state"], "degraded");
    rig.becomes("worker", "waiting");
    window.shows("Yes, proceed");
    assert!(!rig.project().join("approved").exists());
    window.press("Enter");
    rig.ran(&id);
    assert!(rig.project().join("approved").exists());
}

#[test]
#[ignore = "needs Codex"]
fn a_private_server_declines_approvals() {
    let rig = Rig::<Codex>::new();
    rig.create("worker", &[]);
    let id = rig.deliver("worker", ESCALATE);
    rig.ran(&id);
    assert!(!rig.machine.trace(&id).to_string().contains("awaiting_approval"));
    let result = rig.model.tool_result("May I?");
    assert!(result.contains("rejected") && !rig.project().join("approved").exists(), "{result}");
}

#[test]
#[ignore = "needs Codex"]
fn a_closed_thread_runs_in_a_server_of_ours_though_there_is_a_daemon() {
    let rig = Rig::<Codex>::new();
    rig.create("worker", &["--model", "chosen-model"]);
    rig.run(&["app-server", "daemon", "start"]).ok();
    let id = rig.deliver("worker", "HOLD, then REPLY from our server");
    assert_eq!(rig.model.hears("HOLD").model, "chosen-model");
    assert_eq!(rig.machine.json(&["agent", "show", "worker"]).ok().one()["hosted_turn"], true);
    rig.model.release();
    assert_eq!(rig.machine.mail(1)[0]["reply_to"], id);
}

#[test]
#[ignore = "needs Codex"]
fn mail_waits_for_a_hosted_turn_and_runs_after_its_worker_is_killed() {
    let rig = Rig::<Codex>::new();
    rig.create("worker", &[]);
    let first = rig.deliver("worker", "HOLD on");
    rig.model.hears("HOLD on");
    rig.becomes("worker", "busy");
    let second = rig.machine.send("worker", "waited");
    rig.machine.receipt_with(&second, "reason", "target_busy");
    rig.machine.kill("delivery-worker");
    let third = rig.machine.send("worker", "came later");
    [second, third].iter().for_each(|id| rig.ran(id));
    rig.ended(&first, "degraded", "turn_failed", &["interrupted"]);
}

#[test]
#[ignore = "needs Codex"]
fn a_hosted_turn_is_ended_at_its_limit() {
    let rig = Rig::<Codex>::new();
    rig.create("worker", &[]);
    let config = rig.machine.state("config.toml");
    let without_limit = rig.machine.read(&config);
    rig.machine.limits("turn = \"15s\"");
    rig.ended(&rig.deliver("worker", "HOLD on"), "degraded", "turn_failed", &["limits.turn"]);
    rig.becomes("worker", "closed");
    rig.machine.write(config, without_limit);
    rig.ran(&rig.deliver("worker", "the next task"));
}

#[test]
#[ignore = "needs Codex and tmux"]
fn a_message_deleted_from_the_queue_fails() {
    let rig = Rig::<WithoutDaemon>::new();
    let (id, window) = park(&rig);
    let thread = rig.chats()[0]["session_id"].clone();
    let mut server = Talk::start(rig.command(&["app-server"]).stderr(Stdio::null()));
    let mut call = |method: &str, params| {
        server.say(json!({"id": method, "method": method, "params": params}));
        std::iter::repeat_with(|| server.hear()).find(|message| message["id"] == method).unwrap()["result"].clone()
    };
    call(
        "initialize",
        json!({"clientInfo": {"name": "user", "version": "0"}, "capabilities": {"experimentalApi": true}}),
    );
    let item = call("thread/queue/list", json!({"threadId": thread}))["data"][0]["id"].clone();
    call("thread/queue/delete", json!({"threadId": thread, "queuedSubmissionId": item}));
    drop(window);
    rig.ended(&id, "failed", "provider_rejected", &["left Codex's queue"]);
}

#[test]
#[ignore = "needs Codex and tmux"]
fn a_message_whose_worker_died_before_codex_answered_is_confirmed_and_not_sent_again() {
    let rig = Rig::<WithoutDaemon>::new();
    rig.create("closed", &[]);
    let window = rig.open_chat("busy");
    window.submit("HOLD on");
    rig.model.hears("HOLD on");
    // The real Codex, less its answer to `thread/queue/add`.
    let filter = format!(
        "'{}' \"$@\" | sed -u -e '/queuedSubmission/{{w answered' -e 'd}}'",
        WithoutDaemon::program().display()
    );
    let (wrapper, link) = (rig.machine.script("forgetful", &filter), rig.machine.home.join("tools/codex"));
    std::fs::remove_file(&link).unwrap();
    std::os::unix::fs::symlink(wrapper, link).unwrap();

    // One is found in the history, the other in the queue.
    let ids = ["closed", "busy"].map(|name| {
        rig.machine.write("answered", "");
        let id = rig.machine.send(name, "only once");
        until("Codex has it", || rig.machine.read("answered").contains(&id));
        rig.model.hears("only once");
        rig.machine.kill("delivery-worker");
        assert_eq!(rig.machine.receipt_with(&id, "state", "accepted_by_provider")["method"], "confirmed");
        id
    });
    rig.model.release();
    rig.ran(&ids[1]);
    assert!(ids.iter().all(|id| rig.model.turns(id).len() == 1));
}

#[test]
#[ignore = "needs Codex and tmux"]
fn what_a_power_cut_left_in_the_queue_is_run() {
    let rig = Rig::<WithoutDaemon>::new();
    let window = rig.open_chat("busy");
    window.submit("HOLD on");
    rig.model.hears("HOLD on");
    let id = rig.deliver("busy", "still queued");
    rig.machine.kill("delivery-worker");
    rig.machine.kill("");
    rig.machine.axiowl(&["status"]).ok();
    rig.ran(&id);
}

#[test]
#[ignore = "needs Codex and tmux"]
fn a_turn_of_ours_in_the_daemon_can_be_stopped_and_its_users_cannot() {
    let rig = Rig::<Codex>::new();
    let window = rig.open_chat("worker");
    let [held, next] = ["HOLD on", "the next task"].map(|body| rig.deliver("worker", body));
    rig.model.hears("HOLD on");
    rig.machine.axiowl(&["agent", "stop", "worker"]).ok();
    rig.ran(&next);
    rig.ended(&held, "degraded", "turn_failed", &["interrupted"]);
    window.submit("HOLD for me");
    rig.model.hears("HOLD for me");
    rig.machine.json(&["agent", "stop", "worker"]).refused("unsupported", &["own window"]);
}
