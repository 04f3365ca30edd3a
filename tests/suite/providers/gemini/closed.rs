//! Closed chats: what reaches the model, what it may do, and each way in which a turn fails.

use std::fs;

use serde_json::json;

use super::{Gemini, ODD_BODY, TRUSTED, edit_settings};
use crate::providers::rig::Rig;

#[test]
#[ignore = "needs Gemini CLI"]
fn a_resumed_chat_keeps_its_model_and_a_body_stays_text_but_for_its_at_signs() {
    let rig = Rig::<Gemini>::new();
    rig.name_new_chat("worker", || rig.run(&["--model", "its-own", "--prompt", "the first prompt"]).ok());
    // The header's `me@desk` names a file too.
    for name in ["secret.txt", "desk"] {
        fs::write(rig.project().join(name), "what the file holds").unwrap();
    }
    // Longer than an argument may be.
    let body = format!("{ODD_BODY}{}the end", "0123456789 ".repeat(20_000));
    let sent = rig.machine.axiowl_with_input(&["--json", "send", "--to", "worker", "--stdin"], body.as_bytes());
    rig.ran(sent.ok().one()["id"].as_str().unwrap());
    let request = rig.model.hears("the end");
    assert_eq!(request.model, "its-own");
    assert!(request.prompt.contains(&format!("]\n{}\n[End of", body.replace('@', "\\@"))));
    assert!(request.whole.contains("the first prompt") && !request.whole.contains("what the file holds"));
}

#[test]
#[ignore = "needs Gemini CLI"]
fn a_refused_login_or_quota_fails_because_gemini_forgets_the_prompt() {
    let rig = Rig::<Gemini>::new();
    rig.closed_chat("worker");
    let id = rig.machine.send("worker", "STATUS 401");
    rig.ended(&id, "failed", "auth_blocked", &["401", "login"]);
    assert_eq!(rig.machine.mail(1)[0]["notice_of"], id);
    rig.ended(&rig.machine.send("worker", "STATUS 429"), "failed", "provider_rejected", &["quota", "/stats"]);
    rig.ran(&rig.deliver("worker", "once more"));
    assert!(!rig.model.hears("once more").whole.contains("STATUS 4"));
}

#[test]
#[ignore = "needs Gemini CLI"]
fn a_slow_turn_is_accepted_and_busy_and_fails_if_it_is_taken_back() {
    let rig = Rig::<Gemini>::new();
    rig.closed_chat("worker");
    let id = rig.deliver("worker", "HOLD, then\nSTATUS 401");
    rig.becomes("worker", "busy");
    let next = rig.machine.send("worker", "the next one");
    rig.machine.receipt_with(&next, "reason", "target_busy");
    rig.model.release();
    rig.ended(&id, "failed", "auth_blocked", &["401"]);
    rig.ran(&next);
}

#[test]
#[ignore = "needs Gemini CLI"]
fn a_created_chat_outlives_a_failed_first_turn() {
    let rig = Rig::<Gemini>::new();
    rig.create("fresh", &["--model", "chosen-model"]);
    rig.ended(&rig.machine.send("fresh", "STATUS 401"), "failed", "auth_blocked", &[]);
    rig.machine.mail(1);
    rig.ran(&rig.deliver("fresh", "REPLY here now"));
    assert_eq!(rig.machine.mail(1)[0]["from"], "fresh@desk");
    rig.ran(&rig.deliver("fresh", "and again"));
    let request = rig.model.hears("and again");
    assert!(request.model == "chosen-model" && request.whole.contains("here now"));
    assert_eq!(rig.chats().len(), 1);
}

#[test]
#[ignore = "needs Gemini CLI"]
fn each_thing_that_keeps_a_turn_from_starting_is_named() {
    let mut rig = Rig::<Gemini>::new();
    rig.closed_chat("worker");
    let fails = |rig: &Rig<Gemini>, reason, words: &[&str]| {
        rig.ended(&rig.machine.send("worker", "anyone there"), "failed", reason, words);
    };
    for (file, content, reason, words) in [
        (TRUSTED, "{}", "provider_rejected", "does not trust"),
        (".gemini/.env", "", "auth_blocked", "no login"),
        (super::SETTINGS, "{", "provider_unavailable", "its settings"),
    ] {
        let before = rig.machine.read(file);
        rig.machine.write(file, content);
        fails(&rig, reason, &[words]);
        rig.machine.write(file, before);
    }
    // The test's proxy hangs up on everyone.
    rig.machine.env.insert("GOOGLE_GEMINI_BASE_URL".into(), rig.machine.env["http_proxy"].clone());
    fails(&rig, "provider_unavailable", &["cannot reach"]);
    fs::remove_file(rig.machine.home.join("tools/gemini")).unwrap();
    fails(&rig, "provider_unavailable", &["`gemini`", "axiowl install"]);
    fs::remove_dir(rig.project()).unwrap();
    fails(&rig, "stale_target", &["is gone", "mkdir"]);
    assert!(rig.model.turns("anyone there").is_empty());
}

#[test]
#[ignore = "needs Gemini CLI"]
fn access_holds_on_every_turn_whatever_the_settings_allow() {
    let rig = Rig::<Gemini>::new();
    edit_settings(&rig.machine, r#""maxAttempts""#, r#""defaultApprovalMode": "auto_edit", "maxAttempts""#);
    rig.machine
        .write(".gemini/policies/mine.toml", "[[rule]]\ntoolName = 'write_file'\ndecision = 'allow'\npriority = 9\n");
    for (access, may_write) in [("read", false), ("write", true)] {
        rig.create(access, &["--access", access]);
        for file in [format!("{access}-first.txt"), format!("{access}-resumed.txt")] {
            let id = rig.deliver(access, &format!("CALL write_file {}", json!({"file_path": file, "content": "x"})));
            rig.ran(&id);
            assert_eq!(rig.project().join(&file).exists(), may_write, "{}", rig.model.tool_result(&id));
            let offers = |tool: &str| rig.model.hears(&id).whole.contains(&format!(r#""name":"{tool}""#));
            assert!(offers("mcp_axiowl_axiowl_send_message") && offers("read_file"));
            assert!(!offers("enter_plan_mode") && !offers("run_shell_command"));
        }
    }
    edit_settings(&rig.machine, r#""privacy""#, r#""adminPolicyPaths": ["theirs"], "privacy""#);
    rig.machine.send_and_wait("read", "hello").refused("unsupported", &["admin policies"]);
}
