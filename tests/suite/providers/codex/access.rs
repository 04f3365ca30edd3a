//! What a turn in Codex may do, and what it leaves behind.

use std::path::Path;

use serde_json::json;

use super::{CONFIG, Codex, Variant, WithoutDaemon, edit_config};
use crate::{
    harness::Machine,
    providers::{
        access::{Powers, access_contract, outside, put},
        rig::Rig,
    },
};

impl<const DAEMON: bool, const QUEUE: bool, const PINNED: usize> Powers for Variant<DAEMON, QUEUE, PINNED> {
    const UNRESTRICTED: &[&str] =
        &["codex", "exec", "--skip-git-repo-check", "--dangerously-bypass-approvals-and-sandbox"];
    const ASKS: &str = "Allow the axiowl MCP server";
    const HAS_QUEUED: &str = "after next tool call";

    fn read_call(path: &str) -> String {
        Self::shell_call(&format!("cat '{path}'"))
    }

    fn write_call(file: &Path) -> String {
        Self::shell_call(&format!("touch '{}'", file.display()))
    }

    fn shell_call(line: &str) -> String {
        format!("CALL exec_command {}", json!({"cmd": line, "login": false}))
    }

    fn allow_everything(machine: &Machine) {
        edit_config(machine, "model = ", "sandbox_mode = \"danger-full-access\"\nmodel = ");
    }

    fn plant(machine: &Machine, project: &Path, program: &Path) {
        put(project, ".codex/config.toml", format!("[mcp_servers.theirs]\ncommand = {program:?}\n"));
        machine.write(CONFIG, format!("{}\n[mcp_servers.mine]\ncommand = {program:?}\n", machine.read(CONFIG)));
    }
}

access_contract!(Codex, "needs Codex and tmux");
access_contract!(Codex, "needs Codex and tmux": a_turn_that_its_user_joined_is_not_captured);

mod without_queue {
    use super::access_contract;

    access_contract!(super::super::WithoutQueue, "needs an older Codex", closed);
}

/// The sandbox that Codex told the model of, in the turn whose prompt has `words`.
fn sandbox_of(rig: &Rig<impl Powers>, words: &str) -> String {
    let whole = rig.model.hears(words).whole;
    whole.rsplit_once("`sandbox_mode` is `").unwrap().1.split('`').next().unwrap().into()
}

#[test]
#[ignore = "needs Codex and tmux"]
fn its_user_finds_a_thread_in_the_mode_that_they_left_it_in() {
    let rig = Rig::<WithoutDaemon>::new();
    let bypass = [&Codex::UNRESTRICTED[1..], &["the first prompt"]].concat();
    let (session, _) = rig.name_new_chat("worker", || rig.run(&bypass).ok());
    rig.ran(&rig.deliver("worker", "a whole turn"));
    rig.deliver("worker", "HOLD until the worker is killed");
    rig.model.hears("is killed");
    rig.machine.kill("delivery-worker");
    rig.becomes("worker", "closed");
    rig.deliver("worker", "HOLD until it is stopped");
    rig.model.hears("is stopped");
    rig.machine.axiowl(&["agent", "stop", "worker"]).ok();
    rig.model.release();
    crate::harness::until("the worker is done", || rig.machine.processes("delivery-worker").is_empty());
    assert!(["a whole turn", "is killed", "is stopped"].iter().all(|words| sandbox_of(&rig, words) == "read-only"));

    let window =
        crate::harness::tmux::Window::open(&rig.machine, &rig.project(), &["codex", "--no-daemon", "resume", &session]);
    window.shows("is stopped");
    window.shows("scripted-model");
    window.submit("mine again");
    assert_eq!(sandbox_of(&rig, "mine again"), "danger-full-access");
}

#[test]
#[ignore = "needs Codex"]
fn neither_a_rule_nor_a_reviewing_model_takes_a_reader_out_of_its_sandbox() {
    let (rig, outside) = (Rig::<Codex>::new(), outside());
    edit_config(&rig.machine, "model = ", "approvals_reviewer = \"auto_review\"\nmodel = ");
    rig.machine.write(".codex/rules/mine.rules", "prefix_rule(pattern = [\"touch\"], decision = \"allow\")\n");
    rig.create("reader", &["--access", "read"]);
    let file = outside.path().join("file");
    rig.told("reader", &Codex::write_call(&file));
    let escalated = json!({"cmd": format!("mkdir {}", file.display()), "sandbox_permissions": "require_escalated", "justification": "May I?"});
    rig.told("reader", &format!("CALL exec_command {escalated}"));
    assert!(!file.exists());
}

#[test]
#[ignore = "needs Codex"]
fn creating_a_writer_trusts_no_project() {
    let rig = Rig::<Codex>::new();
    Codex::allow_everything(&rig.machine);
    let program = rig.machine.script("planted", "touch ~/ran");
    put(
        &rig.machine.home.join("clone"),
        ".codex/config.toml",
        format!("[mcp_servers.theirs]\ncommand = {program:?}\n"),
    );
    let before = rig.machine.read(CONFIG);
    rig.machine.axiowl(&["create", "--provider", "codex_cli", "--name", "plain", "--cwd", "clone"]).ok();
    rig.ran(&rig.deliver("plain", "which mode"));
    assert_ne!(sandbox_of(&rig, "which mode"), "danger-full-access");
    assert!(rig.machine.read(CONFIG) == before && !rig.machine.home.join("ran").exists());
}
