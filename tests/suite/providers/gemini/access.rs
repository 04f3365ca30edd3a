//! What a turn in Gemini CLI may do.

use std::path::Path;

use serde_json::json;

use super::{Gemini, Launch, Relaunching, edit_settings};
use crate::{
    harness::Machine,
    providers::{
        access::{Powers, access_contract, put},
        rig::Rig,
    },
};

impl<const RELAUNCHES: bool> Powers for Launch<RELAUNCHES> {
    const UNRESTRICTED: &[&str] = &["gemini", "--yolo", "--prompt"];
    const ASKS: &str = "Allow once";
    const HAS_QUEUED: &str = "Queued";

    fn read_call(path: &str) -> String {
        format!("CALL read_file {}", json!({"file_path": path}))
    }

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

access_contract!(Relaunching, "needs Gemini CLI":
    a_reader_runs_no_code_of_its_project
    a_turn_has_a_new_terminals_variables_and_its_shell_speaks_as_the_chat
);
access_contract!(Gemini, "needs Gemini CLI and tmux":
    a_discovered_chat_only_reads_until_a_person_gives_it_more
    a_reader_gets_nothing_written_by_another
    a_reader_opens_its_attachments
    a_window_opens_attachments_and_asks_before_it_creates_a_writer
);

#[test]
#[ignore = "needs Gemini CLI and tmux"]
fn the_shell_of_a_window_speaks_as_its_chat() {
    let rig = Rig::<Relaunching>::new();
    edit_settings(&rig.machine, r#""privacy""#, r#""tools": {"allowed": ["run_shell_command(axiowl)"]}, "privacy""#);
    let window = rig.open_chat("worker");
    window.submit(&Gemini::shell_call("axiowl send --to mailbox:me --body hello"));
    assert_eq!(rig.machine.mail(1)[0]["from"], "worker@desk");
}

#[test]
#[ignore = "needs Gemini CLI"]
fn an_allowed_command_runs_by_itself_and_the_receipt_names_the_rest() {
    let rig = Rig::<Gemini>::new();
    let machine = &rig.machine;
    machine.script("job", "echo \"$*\" >> ~/jobs");
    let rule = "toolName = 'run_shell_command'\ncommandPrefix = 'job test live'\ndecision = 'deny'\npriority = 500";
    machine.write(".gemini/policies/mine.toml", format!("[[rule]]\n{rule}\n"));
    edit_settings(machine, r#""privacy""#, r#""tools": {"allowed": ["run_shell_command(make)"]}, "privacy""#);
    rig.create("worker", &["--access", "write", "--allow", "job test"]);
    let denied = |lines: &[&str]| {
        let calls: Vec<String> = lines.iter().map(|line| Gemini::shell_call(line)).collect();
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
        "job test live",
        "job test; export A=1; job test",
        "job test; PATH=.; job test",
    ];
    let denials = denied(&[&["job test -v"], &refused[..]].concat());
    assert_eq!(denials.iter().map(|it| &it["action"]).collect::<Vec<_>>(), refused);
    assert_eq!(denials[0]["allow"], "axiowl agent set worker@desk --allow 'job deploy'");
    assert_eq!(machine.read("jobs"), "test -v\n");

    rig.give("worker", "read");
    assert_eq!(denied(&["job test"])[0]["action"], "job test");
    assert_eq!(machine.read("jobs"), "test -v\n");
}
