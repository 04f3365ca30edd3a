//! Closed sessions: their permissions, their senders, and who may write to them.

use std::process::Stdio;

use serde_json::json;

use super::{OpenCode, edit_config};
use crate::{
    harness::{Machine, mcp::Mcp, new_id},
    providers::{access::Powers, rig::Rig},
};

#[test]
#[ignore = "needs OpenCode"]
fn access_holds_on_every_resume_even_where_the_configuration_allows_everything() {
    let rig = Rig::<OpenCode>::new();
    edit_config(&rig.machine, |config| config["permission"] = json!("allow"));
    rig.create("reader", &["--access", "read"]);
    rig.create("writer", &["--access", "write"]);
    let write = |file: &str| format!("CALL write {}", json!({"filePath": rig.project().join(file), "content": "x"}));
    let touch = r#"CALL bash {"command": "touch touched", "description": "Touch"}"#;
    let task = format!("CALL task {}", json!({"description": "Touch", "subagent_type": "explore", "prompt": touch}));
    rig.told_all("reader", &[write("denied"), touch.into()]);
    rig.told("reader", &task);
    rig.told("writer", &write("written"));
    assert_eq!(["denied", "touched", "written"].map(|file| rig.project().join(file).exists()), [false, false, true]);
}

#[test]
#[ignore = "needs OpenCode"]
fn a_chat_speaks_as_itself_whatever_token_its_model_writes_and_from_its_shell() {
    let rig = Rig::<OpenCode>::new();
    edit_config(&rig.machine, |config| config["permission"]["bash"] = json!({"axiowl send *": "allow"}));
    let (other, token) = (rig.create("other", &[]), new_id());
    rig.create("worker", &[]);
    rig.machine.write(rig.machine.state("runtime/providers/opencode_cli/tokens").join(&token), other);
    let forged = json!({"to": "me@desk", "body": "forged", "_axiowl_token": token});
    let shell = json!({"command": "axiowl send --to me@desk --body shell", "description": "Send"});
    for (call, identity) in
        [(format!("axiowl_send_message {forged}"), "verified"), (format!("bash {shell}"), "claimed")]
    {
        rig.deliver("worker", &format!("CALL {call}"));
        let mail = rig.machine.mail(1).remove(0);
        assert!(mail["from"] == "worker@desk" && mail["identity"] == identity, "{mail:#}");
    }
}

#[test]
fn a_call_needs_a_token_that_was_issued_and_is_unused() {
    let machine = Machine::named("desk");
    machine.axiowl(&["agent", "add", "worker", "--provider", "opencode_cli", "--session", "ses_1"]).ok();
    let token = new_id();
    machine.write(machine.state("runtime/providers/opencode_cli/tokens").join(&token), "ses_1");
    let mut mcp = Mcp::start(&machine, &["--host", "opencode"]);
    let mut whoami = |token: &str| mcp.call("axiowl_whoami", json!({"_axiowl_token": token}));
    assert_eq!(whoami(&token)["name"], "worker");
    for forged in [&token, &new_id(), "ses_1", ""] {
        assert_eq!(whoami(forged)["reason"], "unknown_sender");
    }
}

fn mail_waits_for_the_users_own_run<V: Powers>() {
    let rig = Rig::<V>::new();
    let (_, mut run) = rig.name_new_chat("worker", || {
        rig.command(&["run", "HOLD on"]).stdout(Stdio::null()).stderr(Stdio::null()).spawn().unwrap()
    });
    rig.becomes("worker", "busy");
    let id = rig.machine.send("worker", "later");
    rig.machine.receipt_with(&id, "reason", "target_busy");
    rig.model.release();
    rig.ran(&id);
    assert!(run.wait().unwrap().success());
}

#[test]
#[ignore = "needs OpenCode"]
fn a_message_whose_worker_was_killed_is_confirmed_from_the_database() {
    let rig = Rig::<OpenCode>::new();
    rig.create("worker", &[]);
    // This kills its worker, which has just given it the message and so never sees that stored.
    let program = rig.machine.home.join("tools/opencode");
    let body = format!(
        "[ \"$1\" = run ] || exec {0} \"$@\"\nbody=$(cat)\nkill -9 $PPID\nprintf %s \"$body\" | {0} \"$@\" >/dev/null 2>&1",
        program.display()
    );
    let wrapper = rig.machine.script("wrapper", &body);
    let config = rig.machine.state("config.toml");
    let settings = rig.machine.read(&config);
    rig.machine.write(&config, settings.replace(program.to_str().unwrap(), wrapper.to_str().unwrap()));
    let first = rig.machine.send("worker", "HOLD on");
    rig.model.hears("HOLD on");
    rig.machine.write(&config, settings);

    let second = rig.machine.send("worker", "later");
    rig.machine.receipt_with(&second, "reason", "target_busy");
    assert_eq!(rig.machine.trace(&first)["method"], "confirmed");
    rig.model.release();
    [first, second].iter().for_each(|id| rig.ran(id));
}

on_both!("needs OpenCode and tmux":
    mail_waits_for_the_users_own_run
);
