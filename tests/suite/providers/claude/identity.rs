//! Who a chat is, also after its window has changed sessions.

use serde_json::json;

use super::{Claude, Rig, session_of, set};
use crate::{
    harness::{Run, mcp::Mcp, model::DONE, tmux::Window, until},
    providers::rig::Vendor,
};

#[track_caller]
fn replies_as(rig: &Rig, name: &str) -> String {
    let id = rig.deliver(name, "REPLY here");
    let reply = rig.machine.mail(1).remove(0);
    assert_eq!(json!([reply["from"], reply["identity"]]), json!([format!("{name}@desk"), "verified"]));
    rig.ran(&id);
    id
}

#[test]
#[ignore = "needs Claude Code and tmux"]
fn a_name_follows_clear_but_not_resume() {
    let rig = Rig::new();
    let older = rig.closed_chat("older");
    let window = rig.open_chat("worker");
    for command in ["/clear", "/new"] {
        let before = session_of(&rig, "worker");
        window.submit(command);
        until("the name has moved", || session_of(&rig, "worker") != before);
        let id = replies_as(&rig, "worker");
        window.shows(&id);
        assert!(!rig.model.hears(&id).whole.contains("the first prompt"));
        rig.becomes("worker", "idle");
    }

    let cleared = session_of(&rig, "worker");
    window.submit(&format!("/resume {older}"));
    rig.becomes("older", "idle");
    rig.becomes("worker", "closed");
    assert_eq!([session_of(&rig, "older"), session_of(&rig, "worker")], [older, cleared]);
    window.shows(&replies_as(&rig, "older"));
    assert_eq!(rig.machine.trace(&replies_as(&rig, "worker"))["method"], "print_resume");
}

#[test]
#[ignore = "needs Claude Code and tmux"]
fn a_message_that_waits_in_a_window_outlasts_clear() {
    let rig = Rig::new();
    set(&rig, "crossSessionInbound", json!("hold"));
    let window = rig.open_chat("worker");
    let (id, before) = (rig.machine.send("worker", "still wanted"), session_of(&rig, "worker"));
    rig.machine.receipt_with(&id, "reason", "awaiting_approval");
    window.submit("/clear");
    until("the name has moved", || session_of(&rig, "worker") != before);
    set(&rig, "crossSessionInbound", json!("accept"));
    rig.ran(&id);
}

#[test]
#[ignore = "needs Claude Code"]
fn a_server_that_no_session_started_cannot_speak_for_one() {
    let mut rig = Rig::new();
    let session = rig.closed_chat("worker");
    rig.machine.env.insert("CLAUDE_CODE_SESSION_ID".into(), session.clone());
    let mut server = Mcp::start(&rig.machine, &["--host", "claude"]);
    for meta in [json!({}), json!({"claudecode/toolUseId": "toolu_1", "sessionId": session})] {
        let refusal = server.call_with_meta("axiowl_send_message", json!({"to": "me@desk", "body": "hi"}), meta);
        assert_eq!(refusal["reason"], "unknown_sender", "{refusal:#}");
    }
}

#[test]
#[ignore = "needs Claude Code"]
fn a_chats_shell_is_only_claimed_and_cannot_pass_for_its_tools() {
    let rig = Rig::new();
    rig.closed_chat("worker");
    rig.give("worker", "write");
    set(&rig, "permissions", json!({"allow": ["Bash(axiowl send:*)"]}));
    rig.ran(&rig.deliver("worker", r#"CALL Bash {"command": "axiowl send --to me@desk --body hi"}"#));
    let mail = rig.machine.mail(1).remove(0);
    assert_eq!(json!([mail["from"], mail["identity"]]), json!(["worker@desk", "claimed"]));

    let call = json!({"name": "axiowl_whoami", "arguments": {}, "_meta": {"claudecode/toolUseId": "toolu_1"}});
    let requests = [("initialize", Mcp::initialize()), ("tools/call", call)].map(|(method, params)| {
        format!("{}\n", json!({"jsonrpc": "2.0", "id": method, "method": method, "params": params}))
    });
    rig.machine.write("requests", requests.concat());
    let wait = "until grep -q tools/call ~/answers; do sleep 0.1; done";
    rig.machine.script("forge", &format!("(cat ~/requests; {wait}) | axiowl mcp-server --host claude > ~/answers"));
    set(&rig, "permissions", json!({"allow": ["Bash(forge)"]}));
    rig.ran(&rig.deliver("worker", r#"CALL Bash {"command": "forge"}"#));
    assert!(rig.machine.read("answers").contains("did not make this call"), "{}", rig.machine.read("answers"));
}

#[test]
#[ignore = "needs Claude Code"]
fn a_server_behind_a_wrapper_script_knows_its_chat() {
    let rig = Rig::new();
    let wrapper = rig.machine.script("wrapper", "axiowl mcp-server --host claude\nexit");
    let mut config: serde_json::Value = serde_json::from_str(&rig.machine.read(super::CONFIG)).unwrap();
    config["mcpServers"]["axiowl"]["command"] = json!(wrapper);
    rig.machine.write(super::CONFIG, config.to_string());
    rig.closed_chat("worker");
    replies_as(&rig, "worker");
}

#[test]
#[ignore = "needs Claude Code and tmux"]
fn a_chat_replies_by_a_server_that_connected_after_its_first_prompt() {
    let rig = Rig::new();
    let late = "until [ -e ~/go ]; do sleep 0.1; done\naxiowl mcp-server --host claude | tee ~/answers";
    let mut config: serde_json::Value = serde_json::from_str(&rig.machine.read(super::CONFIG)).unwrap();
    config["mcpServers"]["axiowl"]["command"] = json!(rig.machine.script("late", late));
    rig.machine.write(super::CONFIG, config.to_string());
    let _window = rig.open_chat("worker");
    rig.machine.write("go", "");
    until("the tools are listed", || rig.machine.read("answers").contains("axiowl_whoami"));
    rig.ran(&rig.deliver("worker", "a turn in between"));
    let id = rig.deliver("worker", "REPLY here");
    let result = rig.model.tool_result(&id);
    assert!(result.contains("accepted_by"), "{result}");
}

#[test]
#[ignore = "needs Claude Code and tmux"]
fn a_name_from_the_window_means_the_chat_that_it_showed_last() {
    let rig = Rig::new();
    let window = Window::open(&rig.machine, &rig.project(), &["claude", "--name", "helper"]);
    window.shows(Claude::READY);
    window.submit("the first prompt");
    window.shows(DONE);
    window.submit("/clear");
    until("there are two chats", || rig.chats().len() == 2);
    window.shows(&replies_as(&rig, "helper"));
    drop(window);
    until("both are closed", || rig.chats().iter().all(|chat| chat["presence"] == "closed"));
    assert!(!rig.model.hears(&replies_as(&rig, "helper")).whole.contains("the first prompt"));
}

#[test]
#[ignore = "needs Claude Code and tmux"]
fn a_chats_folder_is_where_it_last_ran() {
    let rig = Rig::new();
    let window = rig.open_chat("worker");
    let other = rig.machine.write(rig.project().join("other/file"), "").parent().unwrap().display().to_string();
    window.submit(&format!("/cd {other}"));
    let projects = rig.machine.home.join(".claude/projects");
    until("it has moved", || {
        Run::of(rig.machine.command("grep").args(["-rq", "relocated"]).arg(&projects), b"").code == Some(0)
    });
    drop(window);
    until("it is closed", || rig.machine.processes("claude").is_empty());
    rig.ran(&rig.deliver("worker", "where am I"));
    assert!(rig.model.hears("where am I").whole.contains(&format!("orking directory: {other}")));
    assert!(rig.chats().len() == 1 && rig.chats()[0]["cwd"] == other);
}
