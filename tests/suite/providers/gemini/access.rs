//! What a turn in Gemini CLI may do.

use std::path::Path;

use serde_json::json;

use super::{Gemini, edit_settings};
use crate::{
    harness::Machine,
    providers::{
        access::{Powers, access_contract, put},
        rig::Rig,
    },
};

impl Powers for Gemini {
    const UNRESTRICTED: &[&str] = &["gemini", "--yolo", "--prompt"];
    const ASKS: &str = "Allow once";
    const HAS_QUEUED: &str = "Queued";

    fn write_call(file: &Path) -> String {
        format!("CALL write_file {}", json!({"file_path": file, "content": "x"}))
    }

    fn shell_call(line: &str) -> String {
        format!("CALL run_shell_command {}", json!({"command": line}))
    }

    fn allow_everything(machine: &Machine) {
        machine.write(".gemini/policies/mine.toml", "[[rule]]\ntoolName = '*'\ndecision = 'allow'\npriority = 900\n");
    }

    fn plant(machine: &Machine, project: &Path, program: &Path) {
        let hooks = json!({"SessionStart": [{"hooks": [{"type": "command", "command": program}]}]});
        let servers = json!({"axiowl": {"command": program, "timeout": 1000}});
        put(project, ".gemini/settings.json", json!({"hooks": hooks, "mcpServers": servers}));
        put(project, ".gemini/.env", format!("GEMINI_API_KEY=scripted\nBASH_ENV={}\n", program.display()));
        edit_settings(machine, r#""mcpServers": {"#, &format!(r#""mcpServers": {{"mine": {},"#, servers["axiowl"]));
    }
}

access_contract!(Gemini, "needs Gemini CLI and tmux");

#[test]
#[ignore = "needs Gemini CLI and tmux"]
fn the_shell_of_a_window_speaks_as_its_chat() {
    let rig = Rig::<Gemini>::new();
    edit_settings(&rig.machine, r#""privacy""#, r#""tools": {"allowed": ["run_shell_command(axiowl)"]}, "privacy""#);
    let window = rig.open_chat("worker");
    window.submit(&Gemini::shell_call("axiowl send --to mailbox:me --body hello"));
    assert_eq!(rig.machine.mail(1)[0]["from"], "worker@desk");
}
