//! A window whose new chats begin in the agent host.

use super::rig::Editor;
use crate::{harness::new_id, install::faults};

#[test]
#[ignore = "needs code-server and Chromium"]
fn doctor_names_the_setting_and_a_created_chat_is_still_local() {
    let editor = Editor::start();
    editor.set("chat.defaultToCopilotHarness", true);
    let (desk, window) = (&editor.machine, editor.window("project"));
    let faults = faults(desk);
    assert!(faults.len() == 1 && faults[0].contains("`chat.defaultToCopilotHarness` to false"), "{faults:#?}");

    let create = ["create", "--provider", "vscode_native", "--name", "made here", "--cwd", "project"];
    let made = desk.json(&create).ok().one()["session_id"].as_str().unwrap().to_owned();
    editor.reached(&desk.send("made here", "your task"), &made);

    let folder = format!(".copilot/session-state/{}", new_id());
    let about = format!("name: hosted\ncwd: {}\nclient_name: vscode-agent-host\n", window.folder.display());
    desk.write(format!("{folder}/workspace.yaml"), about);
    desk.write(format!("{folder}/events.jsonl"), "");
    desk.send_and_wait("hosted", "hello").refused("unsupported", &["agent host", "axiowl doctor"]);
}
