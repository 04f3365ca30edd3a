//! Delegating: results, kinds, several targets, and a lead's own workers.

mod kinds;
mod one_off;
mod results;
mod several;
mod teams;

use serde_json::Value;

use crate::harness::{Machine, mcp::Mcp, until};

const SEND: &str = "axiowl_send_message";
/// A line that keeps a shell chat's turn going until the home has a file `go`.
const HOLD: &str = "$ until [ -e ~/go ]; do sleep 0.05; done";

fn desk_with(chats: &[&str]) -> Machine {
    let desk = Machine::named("desk").with_shell_chats();
    chats.iter().for_each(|name| desk.shell_chat(name, &[]));
    desk
}

fn mailbox(machine: &Machine, name: &str) -> Mcp {
    Mcp::start(machine, &["--provider", "mailbox", "--name", name])
}

fn id_of(receipt: &Value) -> String {
    receipt["id"].as_str().unwrap_or_else(|| panic!("{receipt:#}")).into()
}

fn rests(machine: &Machine) {
    until("no chat has work left", || machine.processes("--queue chat-").is_empty());
}
