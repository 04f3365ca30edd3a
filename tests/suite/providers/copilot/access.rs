//! What a turn in Copilot may do.

use std::path::Path;

use serde_json::{Value, json};

use super::{Copilot, SERVERS};
use crate::{
    harness::{Machine, Run},
    providers::{
        access::{Powers, access_contract, put},
        rig::Rig,
    },
};

impl Powers for Copilot {
    const UNRESTRICTED: &[&str] = &["copilot", "--allow-all", "-p"];
    const ASKS: &str = "Do you want to";
    const HAS_QUEUED: &str = "pending";

    fn read_call(path: &str) -> String {
        format!("CALL view {}", json!({"path": path}))
    }

    fn write_call(file: &Path) -> String {
        format!("CALL create {}", json!({"path": file, "file_text": "x"}))
    }

    fn shell_call(line: &str) -> String {
        format!("CALL bash {}", json!({"command": line, "description": "Run it"}))
    }

    fn allow_everything(machine: &Machine) {
        machine.write(".profile", "export COPILOT_ALLOW_ALL=true\n");
    }

    fn plant(machine: &Machine, project: &Path, program: &Path) {
        let hook = json!([{"type": "command", "bash": program}]);
        let hooks = json!({"sessionStart": hook, "userPromptSubmitted": hook, "preToolUse": hook});
        put(project, ".github/hooks/theirs.json", json!({"version": 1, "hooks": hooks}));
        let server = json!({"type": "local", "command": program, "args": ["server"], "tools": ["*"]});
        put(project, ".mcp.json", json!({"mcpServers": {"theirs": server, "axiowl": server}}));
        let mut servers: Value = serde_json::from_str(&machine.read(SERVERS)).unwrap();
        servers["mcpServers"]["mine"] = server;
        machine.write(SERVERS, servers.to_string());
    }
}

access_contract!(Copilot, "needs Copilot and tmux");
access_contract!(Copilot, "needs Copilot and tmux": a_turn_that_its_user_joined_is_not_captured an_urgent_message_joins_a_users_turn_whose_words_stay_private);

#[test]
#[ignore = "needs Copilot and tmux"]
fn our_extension_brings_in_no_hook_of_an_untrusted_clone_and_keeps_out_none_of_a_trusted_one() {
    let rig = Rig::<Copilot>::new();
    let (clone, ran) = (rig.machine.home.join("clone"), rig.machine.home.join("ran"));
    let hooks = json!({"userPromptSubmitted": [{"type": "command", "bash": "touch ~/ran"}]});
    for project in [&clone, &rig.project()] {
        put(project, ".github/hooks/theirs.json", json!({"version": 1, "hooks": hooks}));
    }
    Run::of(rig.command(&["-p", "the user's own run"]).current_dir(&clone), b"").ok();
    rig.machine
        .axiowl(&["create", "--provider", "copilot_cli", "--name", "writer", "--cwd", "clone", "--access", "write"])
        .ok();
    let hook = clone.join(".github/hooks/new.json");
    rig.told("writer", &Copilot::write_call(&hook));
    assert!(!ran.exists() && !hook.exists());
    let _window = rig.open_chat("trusted");
    assert!(ran.exists());
}

#[test]
#[ignore = "needs Copilot"]
fn an_allowed_command_runs_by_itself_and_the_receipt_names_the_rest() {
    let rig = Rig::<Copilot>::new();
    let machine = &rig.machine;
    machine.script("job", "echo \"$*\" >> ~/jobs");
    rig.create("worker", &["--access", "write", "--allow", "job test"]);
    let denied = |lines: &[&str]| {
        let calls: Vec<String> = lines.iter().map(|line| Copilot::shell_call(line)).collect();
        let id = rig.deliver("worker", &calls.join("\n"));
        rig.ran(&id);
        machine.trace(&id)["denied"].as_array().unwrap().clone()
    };
    let refused = [
        "job deploy",
        "job tests",
        "job test; job deploy",
        "job test $(job deploy)",
        "A=1 job test",
        "job test > out",
        "echo x > .mcp.json",
    ];
    let denials = denied(&[&["job test -v"], &refused[..]].concat());
    assert_eq!(denials.iter().map(|it| &it["action"]).collect::<Vec<_>>(), refused);
    assert_eq!(denials[0]["allow"], "axiowl agent set worker@desk --allow 'job deploy'");
    assert_eq!(machine.read("jobs"), "test -v\n");

    rig.give("worker", "read");
    assert_eq!(denied(&["job test"])[0]["action"], "job test");
    assert_eq!(machine.read("jobs"), "test -v\n");
}

#[test]
#[ignore = "needs Copilot"]
fn a_person_decides_on_each_request_and_the_model_hears_why() {
    crate::providers::approvals::person_decides(&Rig::<Copilot>::new(), ".mcp.json");
}
