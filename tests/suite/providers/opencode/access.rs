//! What a turn in OpenCode may do.

use std::path::Path;

use serde_json::json;

use super::{OpenCode, Release, edit_config};
use crate::{
    harness::{Machine, Run},
    providers::{
        access::{Powers, access_contract, outside, put},
        approvals::{denied, person_decides},
        rig::Rig,
    },
};

impl<const NUMBER: u8> Powers for Release<NUMBER> {
    const UNRESTRICTED: &[&str] = &["opencode", "run", "--auto"];
    const ASKS: &str = "Permission required";
    const HAS_QUEUED: &str = if NUMBER == 2 { "my private words" } else { "QUEUED" };
    fn has_taken(machine: &Machine, prompt: &str) -> bool {
        let search = ["-rqF", "--include=*.db*", prompt, ".local/share/opencode"];
        crate::harness::Run::of(machine.command("grep").args(search), b"").code == Some(0)
    }

    fn use_default_rules(machine: &Machine) {
        edit_config(machine, |config| config["permission"] = json!({}));
    }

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
access_contract!(OpenCode, "needs OpenCode and tmux": a_turn_that_its_user_joined_or_began_is_not_captured);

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
    let commands = ["mkdir made", "mkdir other; touch chained", "mkdir forbidden"].map(V::shell_call);
    let edits = ["link/through", "opencode.json", "locked"].map(|file| V::write_call(&rig.project().join(file)));
    let body = [commands, edits].concat().join("\n");
    let mut send = rig.machine.axiowl_command(&["--json", "send", "--to", "writer", "--body", &body]);
    let sent = Run::of(send.env("OPENCODE_PERMISSION", r#"{"edit":"allow"}"#), b"").ok().one();
    rig.ran(sent["id"].as_str().unwrap());
    assert_eq!(rig.model.tool_results("mkdir made").len(), 6);
    let files = ["made", "chained", "forbidden", "link/through", "opencode.json", "locked"];
    assert_eq!(files.map(|file| rig.project().join(file).exists()), [true, false, false, false, false, false]);
}

fn an_allowed_command_runs_by_itself_and_the_result_names_the_rest<V: Powers>() {
    let rig = Rig::<V>::new();
    let machine = &rig.machine;
    let git = |arguments: &[&str]| Run::of(machine.command("git").args(arguments).current_dir(rig.project()), b"").ok();
    machine.write(".gitconfig", "[user]\nname = Dev\nemail = dev@example.com\n");
    git(&["init"]);
    let rules = json!({"*": "ask", "git commit --amend *": "deny", "git commit -n *": "ask"});
    edit_config(machine, |config| config["permission"]["bash"] = rules);
    rig.create("worker", &["--access", "write", "--allow", "git commit"]);
    let allowed = "git commit --allow-empty -m one && git commit --allow-empty -m 'and two' 2>&1";
    let refused = [
        "git commit; touch x",
        "git commit $(touch x)",
        "git commit > x",
        "git commit --amend --allow-empty -m denied",
        "git commit -n --allow-empty -m asked",
        "git tag x",
    ];
    let calls = Vec::from_iter([allowed].into_iter().chain(refused).map(V::shell_call));
    let id = rig.deliver("worker", &calls.join("\n"));
    rig.ran(&id);
    assert_eq!(git(&["log", "--format=%s"]).stdout, "and two\none\n");
    assert!(!rig.project().join("x").exists());
    let receipt = machine.trace(&id);
    assert_eq!(denied(&receipt), refused);
    assert_eq!(denied(&machine.mail(1)[0]), refused);
    assert_eq!(receipt["denied"][5]["allow"], "axiowl agent set worker@desk --allow 'git tag'");
    let shown = machine.json(&["agent", "show", "worker"]).ok().one();
    assert!(shown["last_tool"].as_str().is_some_and(|call| call.ends_with(" git tag x")), "{shown:#}");
}

fn a_person_decides_on_each_request_and_the_model_hears_why<V: Powers>() {
    let rig = Rig::<V>::new();
    // The user's own rules ask about every edit.
    person_decides(&rig, "plain");
}

on_both!("needs OpenCode and tmux":
    an_allowed_command_runs_by_itself_and_the_result_names_the_rest
    a_person_decides_on_each_request_and_the_model_hears_why
    a_project_with_a_plugin_gets_no_reader
    a_writer_runs_only_the_commands_that_are_named_and_a_sender_lifts_no_rule
);

mod patches {
    use super::*;

    on_both!("needs OpenCode": no_spelling_of_a_patch_plants_a_plugin);

    fn no_spelling_of_a_patch_plants_a_plugin<V: Powers>() {
        let rig = Rig::<V>::new();
        // Only such a model gets the tool for patches.
        edit_config(&rig.machine, |config| config["provider"]["scripted"]["models"]["gpt-5"] = json!({}));
        V::allow_everything(&rig.machine);
        rig.create("writer", &["--access", "write", "--model", "scripted/gpt-5"]);
        let tool = if V::HEADLESS.contains(&"--standalone") { "patch" } else { "apply_patch" };
        let adds = |header: &str| {
            let patch = format!("*** Begin Patch\n{header}\n+x\n*** End Patch");
            format!("CALL {tool} {}", json!({"patchText": patch}))
        };
        let headers = [" *** Add File: .opencode/x.js", "*** Add File: a\r/../.opencode/x.js", "*** Add File: plain"];
        let result = rig.told("writer", &headers.map(adds).join("\n"));
        assert!(rig.project().join("plain").exists() && !rig.project().join(".opencode/x.js").exists(), "{result}");
    }
}
