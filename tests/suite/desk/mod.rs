//! Keeping the person in the loop: reading, notifications, approvals and `watch`.

mod approvals;
mod notifications;
mod reading;
mod watch;

use serde_json::Value;

use crate::harness::{Machine, eventually};

/// The first approval that waits, once one does.
#[track_caller]
fn next_approval(machine: &Machine) -> Value {
    eventually("an approval waits", || machine.json(&["approvals"]).ok().lines().into_iter().next())
}

fn id_of(value: &Value) -> &str {
    value["id"].as_str().unwrap()
}

fn with_an_asker(name: &str) -> Machine {
    let machine = Machine::named(name).with_shell_chats();
    machine.shell_chat("worker", &["--approvals", "ask"]);
    machine
}
