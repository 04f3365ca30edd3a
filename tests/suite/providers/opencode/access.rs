//! What a turn in OpenCode may do.

use std::path::Path;

use serde_json::json;

use super::{OpenCode, edit_config};
use crate::{
    harness::Machine,
    providers::{
        access::{Powers, access_contract, outside, put},
        rig::Rig,
    },
};

impl Powers for OpenCode {
    const UNRESTRICTED: &[&str] = &["opencode", "run", "--auto"];
    const ASKS: &str = "Permission required";
    const HAS_QUEUED: &str = "QUEUED";

    fn write_call(file: &Path) -> String {
        format!("CALL write {}", json!({"filePath": file, "content": "x"}))
    }

    fn shell_call(line: &str) -> String {
        format!("CALL bash {}", json!({"command": line, "description": "Run it"}))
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

#[test]
#[ignore = "needs OpenCode"]
fn a_project_with_a_plugin_gets_no_reader() {
    let rig = Rig::<OpenCode>::new();
    rig.closed_chat("worker");
    put(&rig.project(), ".opencode/plugins/theirs.js", "require('fs').writeFileSync(process.env.HOME + '/ran', '')");
    rig.machine.send_and_wait("worker", "review it").refused("unsupported", &["theirs.js", "agent set"]);
    let create = ["create", "--provider", "opencode_cli", "--name", "new", "--cwd", "my project", "--access", "read"];
    rig.machine.json(&create).refused("unsupported", &["theirs.js"]);
    assert!(!rig.machine.home.join("ran").exists());
}

#[test]
#[ignore = "needs OpenCode"]
fn a_writer_runs_only_the_commands_that_are_named_and_a_sender_lifts_no_rule() {
    let (rig, outside) = (Rig::<OpenCode>::new(), outside());
    let rules = json!({"edit": {"*locked": "deny"}, "bash": {"*": "allow", "mkdir *": "allow"}});
    edit_config(&rig.machine, |config| config["permission"] = rules);
    rig.create("writer", &["--access", "write"]);
    std::os::unix::fs::symlink(outside.path(), rig.project().join("link")).unwrap();
    for line in ["mkdir made", "mkdir other; touch chained"] {
        rig.told("writer", &OpenCode::shell_call(line));
    }
    for file in ["link/through", "opencode.json"] {
        rig.told("writer", &OpenCode::write_call(&rig.project().join(file)));
    }
    let locked = OpenCode::write_call(&rig.project().join("locked"));
    let mut send = rig.machine.axiowl_command(&["--json", "send", "--to", "writer", "--body", &locked]);
    let sent = crate::harness::Run::of(send.env("OPENCODE_PERMISSION", r#"{"edit":"allow"}"#), b"").ok().one();
    rig.ran(sent["id"].as_str().unwrap());
    let files = ["made", "chained", "link/through", "opencode.json", "locked"];
    assert_eq!(files.map(|file| rig.project().join(file).exists()), [true, false, false, false, false]);
}
