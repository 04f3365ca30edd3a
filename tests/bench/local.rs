//! Sends within one node.

use std::process::Command;

use serde_json::json;

use crate::{
    harness::{Machine, Run, new_id, real_program},
    history::add_history,
    measure::{compare, peak_memory, report, time_at_once, time_one},
};

/// A node with the mailboxes `left` and `right`, and the command that sends from one to the other.
pub(crate) fn sender() -> (Machine, Command) {
    let node = Machine::named("desk");
    for name in ["left", "right"] {
        node.axiowl(&["agent", "add", name, "--provider", "mailbox"]).ok();
    }
    let send = node.axiowl_command(&["send", "--from", "left", "--to", "right", "--body", "hello"]);
    (node, send)
}

fn hcom_sender() -> (Machine, Command) {
    let mut machine = Machine::unnamed();
    // Without this file it asks the network for a newer version.
    machine.write("hcom/.tmp/flags/update_check", "");
    machine.env.insert("HCOM_DIR".into(), machine.home.join("hcom").display().to_string());
    machine.env.insert("HCOM_RELAY_ENABLED".into(), "0".into());
    let hcom = |words: &str| {
        let mut command = machine.command(real_program("hcom"));
        command.args(words.split(' '));
        command
    };
    for words in ["start --as left", "start --as right", "listen --name left 1", "listen --name right 1"] {
        Run::of(&mut hcom(words), b"").ok();
    }
    let send = hcom("send @right --name left -- hello");
    (machine, send)
}

pub(crate) fn against_hcom() {
    let ((node, mut ours), (machine, mut theirs)) = (sender(), hcom_sender());
    compare("local send, against hcom", 1000, || time_one(&mut ours), || time_one(&mut theirs));
    report("its peak memory", format!("{} against {}", peak_memory(&node, &ours), peak_memory(&machine, &theirs)));
    compare("100 sends at once, against hcom", 9, || time_at_once(&mut ours, 100), || time_at_once(&mut theirs, 100));
}

pub(crate) fn on_a_large_root() {
    let ((large, mut on_large), (_empty, mut on_empty)) = (sender(), sender());
    for number in 0..10_000 {
        let title = format!("Mend test {number} of the {}", ["parser", "café", "会议"][number % 3]);
        let meta = json!({"type": "session_meta", "payload": {"cwd": "/srv/api"}});
        let prompt = json!({"type": "event_msg", "payload": {"type": "user_message", "message": title}});
        large.write(format!(".codex/sessions/rollout-0-{}.jsonl", new_id()), format!("{meta}\n{prompt}\n"));
    }
    assert!(large.json(&["list", "agents", "--all"]).ok().lines().len() > 10_000);

    add_history(&large, 100_000);
    Run::of(&mut large.command("sync"), b"").ok();
    let work = "10,000 agents and 100,000 messages, against an empty root";
    compare(work, 1000, || time_one(&mut on_large), || time_one(&mut on_empty));
}
