//! Calls of OpenCode's tools, as a person reads them.

use axiowl_core::provider::Action;
use serde_json::Value;

const MAIN_ARGUMENTS: [&str; 8] = ["command", "filePath", "pattern", "path", "url", "query", "description", "to"];
const SHELL_TOOLS: [&str; 2] = ["bash", "shell"];
/// Those that a rule of ours may keep from the model.
const WITHHELD_TOOLS: [&str; 9] =
    ["bash", "shell", "write", "edit", "apply_patch", "patch", "task", "subagent", "execute"];
/// What the error of a call says that `limit.mjs` or one of OpenCode's own rules refused.
const REFUSALS: [&str; 4] =
    ["This turn has ", "The user rejected permission", "The user has specified a rule", "Permission denied: "];

pub(super) fn describe(name: &str, arguments: &Value) -> String {
    let main = MAIN_ARGUMENTS.iter().find_map(|key| arguments[key].as_str());
    main.map_or_else(|| name.into(), |main| format!("{name} {main}"))
}

/// What a finished call, as `opencode run` prints it, was refused.
pub(super) fn refused(call: &Value) -> Option<Action> {
    let (name, arguments) = (call["tool"].as_str()?, &call["state"]["input"]);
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
