//! Chats without a window: their permissions, their errors, and runs that others hold.

use std::{fs, process::Stdio};

use serde_json::json;

use super::Copilot;
use crate::providers::rig::Rig;

#[test]
#[ignore = "needs Copilot"]
fn access_holds_on_every_resume_whatever_the_senders_shell_allows() {
    let mut rig = Rig::<Copilot>::new();
    rig.machine.env.insert("COPILOT_ALLOW_ALL".into(), "true".into());
    for (name, options, may_write) in
        [("reader", &["--access", "read"][..], false), ("writer", &["--access", "write"], true), ("plain", &[], false)]
    {
        rig.create(name, options);
        let result = rig.call(name, "bash", json!({"command": "touch by-shell", "description": "touch"}));
        let was_refused = result.contains("denied") || result.contains("does not exist");
        assert!(was_refused && !rig.project().join("by-shell").exists(), "{name}: {result}");
        let file = rig.project().join(name);
        let result = rig.call(name, "create", json!({"path": file, "file_text": "written"}));
        assert_eq!(file.exists(), may_write, "{name}: {result}");
    }
}

#[test]
#[ignore = "needs Copilot"]
fn mail_waits_for_a_turn_whose_worker_was_killed_and_for_the_users_own_run() {
    let rig = Rig::<Copilot>::new();
    let session = rig.closed_chat("worker");
    rig.create("hosted", &[]);
    rig.deliver("hosted", "HOLD ours");
    rig.model.hears("HOLD ours");
    rig.machine.kill("delivery-worker");
    let mut run = rig.command(&[&format!("--resume={session}"), "-p", "HOLD theirs"]);
    let mut run = run.stdout(Stdio::null()).stderr(Stdio::null()).spawn().unwrap();
    rig.model.hears("HOLD theirs");

    let ids = ["worker", "hosted"].map(|name| {
        rig.becomes(name, "busy");
        let id = rig.machine.send(name, "afterwards");
        rig.machine.receipt_with(&id, "reason", "target_busy");
        id
    });
    assert!(rig.model.turns("afterwards").is_empty());
    rig.model.release();
    assert!(run.wait().unwrap().success());
    for id in ids {
        rig.ran(&id);
        assert_eq!(rig.machine.trace(&id)["method"], "resume");
    }
}

#[test]
#[ignore = "needs Copilot"]
fn quota_a_deleted_folder_and_a_missing_program_each_have_their_cause() {
    let rig = Rig::<Copilot>::new();
    rig.closed_chat("worker");
    rig.ended(&rig.machine.send("worker", "STATUS 402"), "degraded", "turn_failed", &["out of quota", "/usage"]);
    fs::remove_dir_all(rig.project()).unwrap();
    rig.ended(&rig.machine.send("worker", "hello"), "failed", "stale_target", &["is gone", "mkdir"]);
    fs::remove_file(rig.machine.home.join("tools/copilot")).unwrap();
    rig.ended(&rig.machine.send("worker", "hello"), "failed", "provider_unavailable", &["axiowl install"]);
}

#[test]
#[ignore = "needs Copilot"]
fn an_unreachable_model_fails_the_turn() {
    let mut rig = Rig::<Copilot>::new();
    // The rig's proxy, which hangs up.
    let nowhere = rig.machine.env["http_proxy"].clone();
    rig.set_variable("COPILOT_PROVIDER_BASE_URL", Some(&nowhere));
    rig.create("worker", &[]);
    rig.ended(&rig.machine.send("worker", "hello"), "degraded", "turn_failed", &["cannot reach", "copilot -p"]);
}

#[test]
#[ignore = "needs Copilot"]
fn a_created_chat_outlives_a_missing_login_and_a_missing_model() {
    let mut rig = Rig::<Copilot>::new();
    let url = rig.machine.env["COPILOT_PROVIDER_BASE_URL"].clone();
    rig.create("worker", &[]);
    rig.set_variable("COPILOT_MODEL", None);
    rig.ended(&rig.machine.send("worker", "hello"), "failed", "provider_rejected", &["COPILOT_MODEL"]);
    rig.set_variable("COPILOT_OFFLINE", None);
    rig.set_variable("COPILOT_PROVIDER_BASE_URL", None);
    rig.ended(&rig.machine.send("worker", "hello"), "failed", "auth_blocked", &["copilot login"]);

    let mended = [("COPILOT_OFFLINE", "true"), ("COPILOT_PROVIDER_BASE_URL", &url), ("COPILOT_MODEL", "any")];
    rig.machine.env.extend(mended.map(|(name, value)| (name.into(), value.into())));
    rig.ran(&rig.deliver("worker", "at last"));
    assert_eq!(rig.chats().len(), 1);
}
