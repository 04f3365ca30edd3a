//! Calls of OpenCode's tools, as a person reads them.

use axiowl_core::provider::Action;
use serde_json::Value;

use crate::kit;

const MAIN_ARGUMENTS: [&str; 8] = ["command", "filePath", "pattern", "path", "url", "query", "description", "to"];
const SHELL_TOOLS: [&str; 2] = ["bash", "shell"];
/// The tools that a rule of ours may hide from the model.
const WITHHELD_TOOLS: [&str; 9] =
    ["bash", "shell", "write", "edit", "apply_patch", "patch", "task", "subagent", "execute"];
/// How the error of a call begins if `limit.mjs` or one of OpenCode's own rules refused it.
const REFUSALS: [&str; 4] =
    ["This turn has ", "The user rejected permission", "The user has specified a rule", "Permission denied: "];

pub(super) fn describe(name: &str, arguments: &Value) -> String {
    kit::tools::describe(name, arguments, &MAIN_ARGUMENTS)
}

/// The action that was refused, if this call in the output of `opencode run` ended in a refusal.
pub(super) fn refused(call: &Value) -> Option<Action> {
    let name = call["tool"].as_str()?;
    let arguments = &call["state"]["input"];
    // OpenCode 1 turns the call of a tool that it withholds into one of `invalid`, without the arguments.
    if name == "invalid" {
        let is_unavailable = arguments["error"].as_str()?.contains("unavailable tool");
        let tool = arguments["tool"].as_str().filter(|tool| is_unavailable && WITHHELD_TOOLS.contains(tool))?;
        return Some(Action::Tool(tool.into()));
    }
    let error = call["state"]["error"].as_str()?;
    if !REFUSALS.iter().any(|words| error.starts_with(words)) {
        return None;
    }
    Some(match arguments["command"].as_str().filter(|_| SHELL_TOOLS.contains(&name)) {
        Some(line) => Action::Command(line.into()),
        None => Action::Tool(describe(name, arguments)),
    })
}
