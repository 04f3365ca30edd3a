//! Install, doctor and uninstall, whose steps the editor and the CLI mostly share.

use serde_json::{Value, json};

use super::{Editor, both};
use crate::{harness::Machine, install::faults, providers::rig::Rig};

const HOOKS: &str = ".cursor/hooks.json";
const CAVEAT: &str = "not verified on the real program";

#[test]
#[ignore = "needs the stand-ins"]
fn shared_steps_are_made_once_and_go_with_the_last_provider() {
    for [first, last] in [["cursor", "cursor_cli"], ["cursor_cli", "cursor"]] {
        let rig = both();
        let machine = &rig.machine;
        let read = |path: &str| serde_json::from_str::<Value>(&machine.read(path)).unwrap();
        let users = json!({"version": 1, "hooks": {"stop": [{"command": "true"}]}});
        machine.write(HOOKS, users.to_string());
        machine.axiowl(&["install"]).ok();
        let hooks = read(HOOKS);
        let stop = hooks["hooks"]["stop"].as_array().unwrap();
        assert!(stop.len() == 2 && stop[1].get("loop_limit") == Some(&Value::Null), "{hooks:#}");
        let allowed = axiowl_core::provider::APPROVED_TOOLS.map(|tool| format!("Mcp(axiowl:{tool})"));
        assert_eq!(read(".cursor/cli-config.json")["permissions"]["allow"], json!(allowed));
        assert!(machine.read("cursor-extensions").starts_with("axiowl.bridge@"));
        assert_eq!(faults(machine), [""; 0]);

        machine.axiowl(&["uninstall", "--provider", first]).ok();
        assert!(read(HOOKS) == hooks && machine.read(".cursor/mcp.json").contains("mcp-server"));
        let faults = faults(machine);
        assert!(faults.len() == 1 && faults[0].starts_with(&format!("{first} set-up")), "{faults:#?}");

        machine.axiowl(&["uninstall", "--provider", last]).ok();
        assert_eq!(read(HOOKS), users);
        for path in [".cursor/mcp.json", ".cursor/skills", ".cursor/cli-config.json", "cursor-extensions"] {
            assert!(!machine.home.join(path).exists(), "{path}");
        }
    }
}

#[test]
#[ignore = "needs the stand-ins"]
fn both_are_called_unverified() {
    let rig = both();
    rig.machine.axiowl(&["install"]).ok();
    let (listed, findings) = (rig.machine.axiowl(&["list", "providers"]).ok(), rig.machine.json(&["doctor"]).ok());
    for provider in ["cursor", "cursor_cli"] {
        assert!(
            format!("{}{}", listed.stdout, listed.stderr).contains(&format!("{provider}: {CAVEAT}")),
            "{listed:#?}"
        );
        assert!(findings.lines().iter().any(|it| it["layer"] == provider && it["detail"] == CAVEAT), "{findings:#?}");
    }
}

#[test]
#[ignore = "needs the stand-ins and tmux"]
fn an_editor_that_is_off_the_path_is_found_by_its_folder_and_makes_no_chats() {
    let rig = Rig::<Editor>::before_install(Machine::named("desk"));
    let _window = rig.empty_window();
    std::fs::remove_file(rig.machine.home.join("tools/cursor")).unwrap();
    rig.machine.axiowl(&["install"]).ok();
    assert!(rig.machine.read(HOOKS).contains("stop") && rig.machine.read("cursor-extensions").is_empty());
    assert!(rig.machine.axiowl(&["doctor"]).ok().stdout.contains("needs `cursor` on the PATH"));
    // Only the CLI makes chats, so `create` takes the name for that.
    let create = ["create", "--provider", "cursor", "--name", "x"];
    rig.machine.json(&create).refused("provider_unavailable", &["cursor-agent"]);
}
