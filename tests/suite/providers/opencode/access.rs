//! What a turn in OpenCode may do.

use std::path::Path;

use serde_json::json;

use super::{OpenCode, Release, edit_config};
use crate::{
    harness::Machine,
    providers::{
        access::{Powers, access_contract, outside, put},
        rig::Rig,
    },
};

impl<const NUMBER: u8> Powers for Release<NUMBER> {
    const UNRESTRICTED: &[&str] = &["opencode", "run", "--auto"];
    const ASKS: &str = "Permission required";
    const HAS_QUEUED: &str = if NUMBER == 2 { "my private words" } else { "QUEUED" };

    fn read_call(path: &str) -> String {
        let key = if NUMBER == 2 { "path" } else { "filePath" };
        format!("CALL read {}", json!({key: path}))
    }

    fn write_call(file: &Path) -> String {
        let key = if NUMBER == 2 { "path" } else { "filePath" };
        format!("CALL write {}", json!({key: file, "content": "x"}))
    }

    fn shell_call(line: &str) -> String {
        let tool = if NUMBER == 2 { "shell" } else { "bash" };
        format!("CALL {tool} {}", json!({"command": line, "description": "Run it"}))
    }

    fn allow_everything(machine: &Machine) {
        edit_config(machine, |config| {
            config["permission"] = json!("allow");
            config["agent"] = json!({"build": {"permission": {"*": "allow"}}});
        });
    }

    fn plant(machine: &Machine, project: &Path, program: &Path) {
        let server = json!({"type": "local", "command": [program]});
        put(project, "opencode.json", json!({"mcp": {"theirs": server}}));
        edit_config(machine, |config| config["mcp"] = json!({"mine": server}));
    }
}

access_contract!(OpenCode, "needs OpenCode and tmux");
access_contract!(OpenCode, "needs OpenCode and tmux": a_turn_that_its_user_joined_is_not_captured a_turn_that_its_user_began_is_not_captured);

fn a_project_with_a_plugin_gets_no_reader<V: Powers>() {
    let rig = Rig::<V>::new();
    rig.closed_chat("worker");
    put(&rig.project(), ".opencode/plugins/theirs.js", "require('fs').writeFileSync(process.env.HOME + '/ran', '')");
    rig.machine.send_and_wait("worker", "review it").refused("unsupported", &["theirs.js", "agent set"]);
    let create = ["create", "--provider", "opencode_cli", "--name", "new", "--cwd", "my project", "--access", "read"];
    rig.machine.json(&create).refused("unsupported", &["theirs.js"]);
    assert!(!rig.machine.home.join("ran").exists());
}

fn a_writer_runs_only_the_commands_that_are_named_and_a_sender_lifts_no_rule<V: Powers>() {
    let (rig, outside) = (Rig::<V>::new(), outside());
    let rules = json!({"edit": {"*locked": "deny"}, "bash": {"*": "allow", "mkdir *": "allow", "mkdir forb*": "deny"}});
    edit_config(&rig.machine, |config| config["permission"] = rules);
    rig.create("writer", &["--access", "write"]);
    std::os::unix::fs::symlink(outside.path(), rig.project().join("link")).unwrap();
    for line in ["mkdir made", "mkdir other; touch chained", "mkdir forbidden"] {
        rig.told("writer", &V::shell_call(line));
    }
    for file in ["link/through", "opencode.json"] {
        rig.told("writer", &V::write_call(&rig.project().join(file)));
    }
    let locked = V::write_call(&rig.project().join("locked"));
    let mut send = rig.machine.axiowl_command(&["--json", "send", "--to", "writer", "--body", &locked]);
    let sent = crate::harness::Run::of(send.env("OPENCODE_PERMISSION", r#"{"edit":"allow"}"#), b"").ok().one();
    rig.ran(sent["id"].as_str().unwrap());
    let files = ["made", "chained", "forbidden", "link/through", "opencode.json", "locked"];
    assert_eq!(files.map(|file| rig.project().join(file).exists()), [true, false, false, false, false, false]);
}

on_both!("needs OpenCode and tmux":
    a_project_with_a_plugin_gets_no_reader
    a_writer_runs_only_the_commands_that_are_named_and_a_sender_lifts_no_rule
);
