//! Describes a model's tool calls, for a person to read or approve.

use axiowl_core::provider::{APPROVED_TOOLS, Action, CREATE_TOOL};
use serde_json::Value;

use super::setup::TOOL_PREFIX;

/// A call is summarised by the first of these arguments that it has.
const MAIN_ARGUMENTS: [&str; 9] =
    ["command", "file_path", "notebook_path", "pattern", "url", "query", "skill", "description", "to"];
/// The arguments of `Bash` that change nothing about what its command may do.
const PLAIN_ARGUMENTS: [&str; 4] = ["command", "description", "timeout", "run_in_background"];

/// The calls in the content of a model's message.
pub(super) fn calls(content: &Value) -> impl Iterator<Item = &Value> {
    content.as_array().into_iter().flatten().filter(|block| block["type"] == "tool_use")
}

pub(super) fn summary(call: &Value) -> String {
    let name = call["name"].as_str().unwrap_or("a tool");
    let main = MAIN_ARGUMENTS.iter().find_map(|argument| call["input"][argument].as_str());
    main.map_or_else(|| name.into(), |main| format!("{name} {main}"))
}

/// What a call asks to do. A `Bash` call counts as a command only if it has no argument that could widen its rights.
pub(super) fn action(name: &Value, input: &Value) -> Action {
    let is_plain = input.as_object().is_some_and(|all| all.keys().all(|key| PLAIN_ARGUMENTS.contains(&key.as_str())));
    match input["command"].as_str() {
        Some(line) if name == "Bash" && is_plain => Action::Command(line.into()),
        _ => Action::Tool(format!("{} {input}", name.as_str().unwrap_or("a tool"))),
    }
}

/// Whether the tool is one of AxiOwl's.
pub(super) fn is_ours(name: &Value) -> bool {
    let tool = name.as_str().and_then(|name| name.strip_prefix(TOOL_PREFIX));
    tool.is_some_and(|tool| tool == CREATE_TOOL || APPROVED_TOOLS.contains(&tool))
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_command_that_would_leave_the_sandbox_says_so() {
        let bash = |input| action(&json!("Bash"), &input);
        assert_eq!(bash(json!({"command": "make", "description": "Build"})), Action::Command("make".into()));
        assert!(bash(json!({"command": "make", "dangerouslyDisableSandbox": true})).text().contains("Sandbox"));
    }
}
