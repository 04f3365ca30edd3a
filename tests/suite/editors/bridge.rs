//! The extension's side of the bridge, in what no VS Code chat needs.

use serde_json::{Value, json};

use super::rig::{Editor, exchange};
use crate::harness::until;

#[test]
#[ignore = "needs code-server and Chromium"]
fn a_window_offers_to_open_a_cursor_chat() {
    let editor = Editor::start();
    let window = editor.window("project");
    let socket = editor.machine.read(&editor.bridges()[0]);
    let ask = |command: Value, expires: u64| {
        exchange(socket.as_ref(), &json!({"command": command, "expires": expires})).unwrap()["outcome"].clone()
    };
    assert_eq!(ask(json!({"do": "something new"}), u64::MAX), "unsupported");
    let notice = |command: &str| json!({"do": "notice", "name": "api", "command": command, "argument": "chat-1"});
    assert_eq!(ask(notice("workbench.action.quit"), u64::MAX), "refused");
    assert_eq!(ask(notice("composer.openComposer"), 1), "late");
    window.run(json!(["notifications.clearAll"]));
    assert_eq!(ask(notice("composer.openComposer"), u64::MAX), "shown");
    until("the button opens the chat", || {
        window.run(json!(["notification.acceptPrimaryAction"]));
        !editor.turns("OPENED").is_empty()
    });
    assert_eq!(editor.turns("OPENED"), ["chat-1"]);
}
