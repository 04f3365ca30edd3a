use serde_json::json;

use super::rig::Editor;
use crate::harness::{Machine, eventually, sshd, until};

#[test]
#[ignore = "needs code-server and Chromium"]
fn a_message_reaches_the_exact_chat_of_two_in_each_of_two_windows() {
    let editor = Editor::start();
    let (desk, left) = (&editor.machine, editor.window("left"));
    let (first, second) = (left.chat("first"), left.chat("second"));
    let right = editor.window("right");
    let third = right.chat("third");
    assert_eq!(editor.rows(&third)[0]["cwd"], right.folder.to_str().unwrap());

    left.run(json!(["participant.open", format!("file://{}/notes.txt", left.folder.display())]));
    let body = "/clear\n@scripted \"quoted\" $(ls) 会议 🦉";
    let sent = [("first", &first), ("third", &third), ("second", &second), ("first", &first)];
    let ids = sent.map(|(name, _)| desk.send(name, body));
    ids.iter().zip(sent).for_each(|(id, (_, session))| editor.reached(id, session));
    assert_eq!(editor.prompts(&format!("]\n{body}\n[End of")).len(), 4);
    assert_eq!(left.run(json!(["participant.tab"])), "notes.txt");

    let asked = desk.axiowl(&["ask", "--to", "third", "--body", "say something", "--timeout", "120s"]).exits(3);
    assert_eq!(asked.stdout, "scripted-answer\n");
    let failing = desk.send("third", "FAIL");
    assert!(
        desk.receipt_with(&failing, "reason", "turn_failed")["detail"].as_str().unwrap().contains("scripted failure")
    );

    let create = ["create", "--provider", "vscode_native", "--name", "made here", "--cwd", "right"];
    let made = desk.json(&create).ok().one()["session_id"].as_str().unwrap().to_owned();
    editor.reached(&desk.send("made here", "your task"), &made);
    assert!(editor.turns("rename").is_empty());

    let findings = desk.json(&["doctor"]).ok().stdout;
    assert!(findings.contains("2 open") && findings.contains("not verified on the real program"), "{findings}");
    assert!(editor.extensions().contains("axiowl.bridge"));
    desk.axiowl(&["uninstall"]).ok();
    assert!(!editor.extensions().contains("axiowl.bridge"));
}

#[test]
#[ignore = "needs code-server and Chromium"]
fn mail_waits_for_a_turn_a_draft_and_an_approval() {
    let editor = Editor::start();
    let (desk, window) = (&editor.machine, editor.window("project"));
    let session = window.chat("worker");

    window.submit("HOLD on");
    let ids = ["one", "two", "three"].map(|word| desk.send("worker", &format!("number {word}")));
    desk.receipt_with(&ids[2], "reason", "target_busy");
    editor.becomes(&session, "busy");
    assert!(editor.turns("number").is_empty());
    window.run(json!(["participant.release"]));
    ids.iter().for_each(|id| editor.reached(id, &session));
    assert!(editor.prompts("number").iter().zip(&ids).all(|(turn, id)| turn["prompt"].as_str().unwrap().contains(id)));

    until("the turns are over", || desk.processes("delivery-worker").is_empty());
    window.run(json!(["workbench.action.chat.focusInput"]));
    window.run(json!(["type", {"text": "half a thought"}]));
    let id = desk.send("worker", "after the draft");
    assert!(desk.receipt_with(&id, "reason", "awaiting_next_turn")["detail"].as_str().unwrap().contains("draft"));
    window.run(json!(["workbench.action.chat.submit"]));
    editor.reached(&id, &session);
    assert_eq!(editor.prompts("half a thought")[0]["prompt"], "half a thought");

    desk.axiowl(&["agent", "rename", "worker", "worker"]).ok();
    let laptop = Machine::named("laptop");
    let _sshd = sshd::join(&laptop, desk, "desk");
    let question = laptop.send("worker@desk", "REPLY forty-two");
    editor.reached_from(&laptop, &question, &session);
    editor.becomes(&session, "waiting");
    let behind = desk.send("worker", "behind the approval");
    assert_eq!(desk.receipt_with(&behind, "reason", "awaiting_approval")["state"], "degraded");
    window.run(json!(["workbench.action.chat.acceptTool"]));
    let reply = laptop.mail(1).remove(0);
    assert_eq!(
        ["from", "identity", "reply_to", "body"].map(|field| reply[field].as_str().unwrap()),
        ["worker@desk", "verified", &question, "forty-two"]
    );
    editor.reached(&behind, &session);
    assert!(editor.turns("CANCELLED").is_empty());
}

#[test]
#[ignore = "needs code-server and Chromium"]
fn a_reload_and_a_closed_window_lose_nothing_and_a_deleted_chat_gets_nothing() {
    let editor = Editor::start();
    let (desk, window) = (&editor.machine, editor.window("project"));
    let (kept, deleted) = (window.chat("kept"), window.chat("deleted"));
    window.run(json!(["workbench.action.closeAllEditors"]));
    window.reload();
    editor.reached(&desk.send("kept", "after the reload"), &kept);

    let file = eventually("the chat has a file", || {
        let workspaces = std::fs::read_dir(desk.home.join(".local/share/code-server/User/workspaceStorage")).unwrap();
        workspaces.map(|it| it.unwrap().path().join(format!("chatSessions/{deleted}.jsonl"))).find(|it| it.exists())
    });
    std::fs::remove_file(file).unwrap();
    desk.send_and_wait("deleted", "for nobody").refused("stale_target", &["deleted"]);

    until("the turn is over", || desk.processes("delivery-worker").is_empty());
    window.close();
    editor.becomes(&kept, "closed");
    let id = desk.send("kept", "while it was closed");
    assert!(desk.receipt_with(&id, "state", "degraded")["detail"].as_str().unwrap().contains("no VS Code window"));
    let _window = editor.window("project");
    editor.reached(&id, &kept);
    assert!(editor.turns("for nobody").is_empty());
}
