//! Calls of Gemini's tools, as a person reads them.

use axiowl_core::provider::Action;
use serde_json::Value;

use super::access::{SHELL_TOOL, WRITING_TOOLS};
use crate::kit;

const MAIN_ARGUMENTS: [&str; 7] = ["command", "file_path", "pattern", "query", "dir_path", "prompt", "to"];

pub(super) fn describe(name: &str, arguments: &Value) -> String {
    kit::tools::describe(name, arguments, &MAIN_ARGUMENTS)
}

pub(super) fn action(name: &str, arguments: &Value) -> Action {
    match arguments["command"].as_str().filter(|_| name == SHELL_TOOL) {
        Some(line) => Action::Command(line.into()),
        None => Action::Tool(describe(name, arguments)),
    }
}

/// Whether a call failed for lack of permission. Gemini reports a tool that a policy withholds as not registered.
pub(super) fn is_denial(name: &str, error: &Value) -> bool {
    let says = |words| error["message"].as_str().is_some_and(|message| message.contains(words));
    match error["type"].as_str() {
        Some("policy_violation") => true,
        Some("tool_not_registered") => WRITING_TOOLS.contains(&name) || name == "web_fetch",
        _ => says("requires user confirmation") || (WRITING_TOOLS.contains(&name) && says("Path not in workspace")),
    }
}
