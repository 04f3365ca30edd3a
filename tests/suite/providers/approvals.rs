//! The part of the contract about what a turn is denied, and what a person decides.

use serde_json::Value;

use super::{access::Powers, rig::Rig};
use crate::harness::{eventually, machine::signal, until};

pub(super) fn denied(holder: &Value) -> Vec<&str> {
    holder["denied"].as_array().into_iter().flatten().map(|it| it["action"].as_str().unwrap()).collect()
}

/// For each vendor whose hook or plugin asks the worker. An edit of `file`, in the project, must need an approval.
pub(super) fn person_decides<V: Powers>(rig: &Rig<V>, file: &str) {
    let machine = &rig.machine;
    let asked = |action: &str| {
        eventually("it asks", || match &machine.json(&["approvals"]).ok().lines()[..] {
            [only] if only["action"].as_str()?.contains(action) => Some(only["id"].as_str()?.to_owned()),
            _ => None,
        })
    };
    let (line, count, edited) = ("echo ran >> count", rig.project().join("count"), rig.project().join(file));
    rig.create("worker", &["--access", "read", "--approvals", "ask"]);
    let as_reader = rig.last_receipt(&rig.deliver("worker", &V::shell_call(line)));
    assert!(denied(&as_reader).len() == 1 && !count.exists(), "{as_reader:#}");

    rig.give("worker", "write");
    let calls = [V::shell_call(line), V::shell_call(line), V::write_call(&edited), V::shell_call(line)];
    let id = machine.send("worker", &calls.join("\n"));

    let first = asked(line);
    assert_eq!(machine.receipt_with(&id, "turn", "blocked")["reason"], "awaiting_approval");
    machine.axiowl(&["deny", &first, "--why", "not before lunch"]).ok();
    assert!(rig.model.tool_result(&id).contains("not before lunch") && !count.exists());
    machine.axiowl(&["approve", &asked(line)]).ok();
    let edit = asked(file);
    assert!(!edited.exists());
    machine.axiowl(&["approve", &edit]).ok();

    // The approval was good once, and a question that loses its worker is a no.
    asked(line);
    assert!(edited.exists());
    assert_eq!(denied(&machine.trace(&id)), [line]);
    signal("KILL", &machine.processes("delivery-worker"));
    until("the turn is over", || machine.processes("").is_empty());
    assert_eq!(machine.read(count), "ran\n");
}
