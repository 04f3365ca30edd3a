//! Approvals as mail.

use serde_json::json;

use super::{id_of, next_approval, with_an_asker};
use crate::harness::{Machine, machine::signal, mcp::Talk, new_id, sshd::join, until};

fn has_none(machine: &Machine) {
    until("no approval waits", || machine.json(&["approvals"]).ok().stdout.is_empty());
}

#[test]
fn an_answer_is_good_once_and_for_that_request_alone() {
    let desk = with_an_asker("desk");
    let job = desk.send("worker", "? echo x >> made\n? echo x >> made\n$ echo finished");
    let first = next_approval(&desk);
    assert_eq!([&first["agent"], &first["action"]], ["worker@desk", "echo x >> made"]);
    assert_eq!(desk.receipt_with(&job, "turn", "blocked")["reason"], "awaiting_approval");
    assert!(
        desk.axiowl(&["status"]).ok().stdout.starts_with(&format!("Needs you:\n{}  worker@desk", &id_of(&first)[28..]))
    );
    assert!(desk.axiowl(&["list", "messages"]).ok().stdout.contains("needs you"));

    desk.axiowl(&["approve", &id_of(&first)[28..]]).ok();
    desk.json(&["approve", id_of(&first)]).refused("invalid_input", &["no approval that still waits"]);
    desk.axiowl(&["deny", id_of(&next_approval(&desk)), "--why", "once is enough"]).ok();
    let result = desk.mail(1).remove(0);
    assert_eq!([&result["body"], &result["denied"][0]["action"]], ["finished", "echo x >> made"]);
    assert_eq!(desk.read("worker/made"), "x\n");
    assert!(desk.axiowl(&["status"]).ok().stdout.starts_with("Nothing needs you"));
}

#[test]
fn no_answer_in_time_is_a_no() {
    let desk = Machine::named("desk");
    desk.limits("approval = '200ms'");
    let desk = desk.with_shell_chats();
    desk.shell_chat("worker", &["--approvals", "ask"]);
    let asked = desk.json(&["ask", "--to", "worker", "--body", "? touch made\n$ echo went on"]).exits(3).one();
    assert_eq!([&asked["captured"], &asked["denied"][0]["action"]], ["went on", "touch made"]);
    assert!(!desk.home.join("worker/made").exists() && desk.json(&["approvals"]).ok().stdout.is_empty());
}

#[test]
fn a_request_whose_turn_has_died_is_withdrawn() {
    let desk = with_an_asker("desk");
    let endings: [&dyn Fn(); 2] = [&|| drop(desk.axiowl(&["agent", "stop", "worker"]).ok()), &|| desk.kill("")];
    for end in endings {
        let job = desk.send("worker", "? touch made");
        let approval = next_approval(&desk);
        end();
        has_none(&desk);
        desk.json(&["approve", id_of(&approval)]).refused("invalid_input", &["withdrawn"]);
        assert_eq!(desk.mail(1)[0]["notice_of"], job);
    }
    assert!(!desk.home.join("worker/made").exists());
}

#[test]
fn no_agent_approves_and_a_reply_is_no_approval() {
    let desk = with_an_asker("desk");
    desk.shell_chat("other", &[]);
    desk.send("worker", "? touch made");
    let approval = next_approval(&desk);
    for command in [format!("approve {}", id_of(&approval)), "approvals".into()] {
        let said = desk.axiowl(&[
            "ask",
            "--to",
            "other",
            "--body",
            &format!("$ env -i HOME=$HOME ~/bin/axiowl {command} 2>&1"),
        ]);
        assert!(said.exits(3).stdout.contains("only a person"));
    }
    desk.axiowl(&["send", "--reply-to", id_of(&approval), "--kind", "note", "--body", "approved"]).ok();
    assert_eq!(next_approval(&desk), approval);
    assert!(!desk.home.join("worker/made").exists());
}

#[test]
fn control_characters_cannot_disguise_the_command() {
    let desk = Machine::named("desk");
    let mut peer = Talk::start(&mut desk.axiowl_command(&["relay-session", "--stdio"]));
    peer.say(json!({"type": "hello", "protocol": 1, "node": "gpu"}));
    let action = "rm -rf ~\r\u{1b}[2Kls\n\u{202e}\u{200b}\u{a0}\\n";
    peer.say(json!({"type": "deliver", "id": new_id(), "from": {"name": "w"}, "to": {"name": "me"}, "kind": "note", "approval": "asked", "body": action}));
    assert_eq!(next_approval(&desk)["action"], action);
    let shown = desk.axiowl(&["approvals"]).ok().stdout;
    assert!(shown.ends_with(":\n    rm -rf ~\\r\\u{1b}[2Kls\\n\\u{202e}\\u{200b}\\u{a0}\\\\n\n"), "{shown}");
}

#[test]
#[ignore = "needs OpenSSH"]
fn it_goes_to_the_creators_node_survives_a_cut_link_and_needs_the_create_grant() {
    let (laptop, gpu) = (Machine::named("laptop"), Machine::named("gpu").with_shell_chats());
    let mut sshd = join(&laptop, &gpu, "gpu");
    laptop.axiowl(&["create", "--provider", "shell", "--name", "worker", "--node", "gpu", "--approvals", "ask"]).ok();
    laptop.send("worker@gpu", "? touch made\n? touch other\n$ echo finished");
    let approval = next_approval(&laptop);
    assert!(approval["agent"] == "worker@gpu" && gpu.json(&["approvals"]).ok().stdout.is_empty());
    sshd.stop();
    signal("KILL", &laptop.processes("delivery-worker"));
    laptop.axiowl(&["approve", id_of(&approval)]).ok();
    sshd.restart();

    let second = next_approval(&laptop);
    assert!(gpu.home.join("made").exists());
    gpu.axiowl(&["node", "allow", "laptop", "--create", "--revoke"]).ok();
    laptop.axiowl(&["approve", id_of(&second)]).ok();
    assert!(laptop.mail(1)[0]["body"].as_str().unwrap().contains("may answer no approval"));
    assert!(!gpu.home.join("other").exists());
}

#[test]
fn a_provider_that_cannot_ask_refuses_the_option_by_name() {
    let desk = Machine::named("desk");
    desk.json(&["create", "--provider", "cursor_cli", "--name", "x", "--approvals", "ask"])
        .refused("unsupported", &["cursor_cli", "approvals"]);
}
