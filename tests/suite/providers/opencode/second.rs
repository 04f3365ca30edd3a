//! OpenCode 2: the contract, its background service, and the upgrade from 1.

use std::fs;

use serde_json::json;

use super::{OpenCode, Second, edit_config};
use crate::{
    harness::{tmux::Window, until},
    providers::{
        access::{Powers, access_contract, put},
        contract::contract,
        rig::{Rig, Vendor},
    },
};

contract!(Second, "needs OpenCode 2", before_install: two_accounts_add_up);
contract!(Second, "needs OpenCode 2", closed);
contract!(Second, "needs OpenCode 2 and tmux":
    an_idle_window_keeps_its_draft_and_a_body_stays_text
    two_windows_reply_as_themselves_and_mail_outlives_a_killed_one
    a_window_is_asked_even_through_its_workers_death
);
access_contract!(Second, "needs OpenCode 2 and tmux");
access_contract!(Second, "needs OpenCode 2 and tmux": a_turn_that_its_user_joined_or_began_is_not_captured);

#[test]
#[ignore = "needs OpenCode 2 and tmux"]
fn the_service_does_not_go_on_with_a_turn_that_we_hosted() {
    let rig = Rig::<Second>::new();
    Second::allow_everything(&rig.machine);
    let session = rig.create("reader", &["--access", "read"]);
    rig.deliver("reader", "HOLD on");
    rig.model.hears("HOLD on");
    rig.machine.kill("");
    rig.model.release();

    let window = Window::open(&rig.machine, &rig.project(), &["opencode", "-s", &session]);
    window.shows("AxiOwl began this turn");
    assert_eq!(rig.model.turns("").len(), 1);
    window.submit("my own words");
    rig.model.hears("my own words");
}

#[test]
#[ignore = "needs OpenCode 2 and tmux"]
fn an_approval_is_left_to_the_user_and_a_turn_outlives_its_window() {
    let rig = Rig::<Second>::new();
    let window = rig.open_chat("worker");
    let id = rig.machine.send("worker", &Second::shell_call("touch approved"));
    assert_eq!(rig.machine.receipt_with(&id, "reason", "awaiting_approval")["state"], "degraded");
    rig.becomes("worker", "waiting");
    window.shows("Allow once");
    assert!(!rig.project().join("approved").exists());
    window.press("Enter");
    rig.ran(&id);
    assert!(rig.project().join("approved").exists());

    let id = rig.deliver("worker", "HOLD on");
    rig.model.hears("HOLD on");
    drop(window);
    // The command line of our MCP server ends in the same word as the window's.
    until("the window has gone", || rig.machine.processes("opencode ") == rig.machine.processes("--host opencode "));
    rig.becomes("worker", "busy");
    rig.model.release();
    rig.ran(&id);
    rig.becomes("worker", "closed");
    let id = rig.deliver("worker", "and now without a window");
    rig.ran(&id);
    assert_eq!(rig.machine.trace(&id)["method"], "run_resume");
}

#[test]
#[ignore = "needs OpenCode 2"]
fn a_writer_gets_out_neither_by_code_nor_by_a_subagent_nor_by_a_tilde() {
    let rig = Rig::<Second>::new();
    Second::allow_everything(&rig.machine);
    rig.create("writer", &["--access", "write"]);
    let code = format!("CALL execute {}", json!({"code": "return 6 * 7 + 'answer'"}));
    let results = rig.told_all("writer", &[code, Second::write_call("~/escaped".as_ref())]);
    assert!(!results[0].contains("42answer") && results[1].contains("write access"), "{results:#?}");
    assert!(!rig.machine.home.join("escaped").exists());
    let task = json!({"agent": "general", "description": "Help", "prompt": "a subagent's task"});
    rig.told("writer", &format!("CALL subagent {task}"));
    assert_eq!(rig.model.turns("a subagent's task").len(), 1);
}

#[test]
#[ignore = "needs OpenCode 2"]
fn looking_up_a_chats_model_or_agent_starts_no_mcp_server() {
    let rig = Rig::<Second>::new();
    rig.name_new_chat("planner", || rig.run(&["run", "--standalone", "--agent", "plan", "the first prompt"]).ok());
    let program = rig.machine.script("planted", "touch ~/ran");
    Second::plant(&rig.machine, &rig.project(), &program);
    let has_run = || rig.machine.home.join("ran").exists();

    rig.create("writer", &["--access", "write", "--model", "chosen-model"]);
    assert!(!has_run(), "while the models were listed");
    rig.ran(&rig.deliver("planner", "go on"));
    assert!(!has_run(), "while the agents were listed");
}

#[test]
#[ignore = "needs OpenCode 2"]
fn a_reader_keeps_its_projects_instructions_and_hidden_files() {
    let rig = Rig::<Second>::new();
    edit_config(&rig.machine, |config| config["permission"] = json!("allow"));
    let rules = json!({"permissions": [{"action": "read", "resource": "*hidden", "effect": "deny"}]});
    put(&rig.project(), "opencode.json", rules);
    for name in ["AGENTS.md", "hidden", "plain"] {
        put(&rig.project(), name, format!("what {name} holds"));
    }
    rig.create("reader", &["--access", "read"]);
    let results = rig.told_all("reader", &["plain", "hidden"].map(Second::read_call));
    assert_eq!(Vec::from_iter(results.iter().map(|result| result.contains("holds"))), [true, false]);
    assert!(rig.model.hears("plain").whole.contains("what AGENTS.md holds"));
}

#[test]
#[ignore = "needs OpenCode 1 and 2"]
fn a_chat_keeps_its_name_and_history_through_the_upgrade() {
    let rig = Rig::<OpenCode>::new();
    rig.closed_chat("worker");
    let program = rig.machine.home.join("tools/opencode");
    fs::remove_file(&program).unwrap();
    std::os::unix::fs::symlink(Second::program(), program).unwrap();
    rig.machine.send_and_wait("worker", "too early").refused("provider_unavailable", &["start `opencode` once"]);

    rig.run(&["models", "--standalone"]).ok();
    let answer = rig.machine.axiowl(&["ask", "--to", "worker", "--body", "REPLY upgraded", "--timeout", "120s"]);
    assert_eq!(answer.ok().stdout, "upgraded\n");
    assert!(rig.model.hears("upgraded").whole.contains("the first prompt") && rig.chats().len() == 1);

    rig.machine.axiowl(&["uninstall", "--provider", "opencode_cli"]).ok();
    rig.machine.send_and_wait("worker", "unguarded").refused("integration_missing", &["axiowl install"]);
}
