//! A message lends words, and no variable, right, private text or name. `providers::access` has the cases that need a vendor.

mod environment;
mod names;
mod privacy;
mod rights;
mod speakers;

use serde_json::json;

use crate::harness::{Machine, Run, mcp::Mcp, new_id};

/// A closed Claude Code chat as its transcript shows it, with that first prompt. Returns its session id.
fn chat_that_began(machine: &Machine, prompt: &str) -> String {
    let session = new_id();
    let row = json!({"type": "user", "cwd": machine.home, "message": {"content": prompt}});
    let answer = json!({"type": "assistant", "message": {"content": "its last words"}});
    machine.write(format!(".claude/projects/home/{session}.jsonl"), format!("{row}\n{answer}\n"));
    machine.axiowl(&["discover"]).ok();
    session
}

/// Runs `axiowl --json …` as in that chat's shell.
fn in_shell_of(machine: &Machine, session: &str, arguments: &[&str]) -> Run {
    Run::of(machine.axiowl_command(&[&["--json"], arguments].concat()).env("CLAUDE_CODE_SESSION_ID", session), b"")
}

fn model_of(machine: &Machine, mailbox: &str) -> Mcp {
    Mcp::start(machine, &["--provider", "mailbox", "--name", mailbox])
}
