//! What the editor and the CLI share: hooks, MCP, and the course of a turn.

use std::path::PathBuf;

use serde_json::{Value, json};

use crate::{
    common::{
        Result, hook,
        mcp::Server,
        model::{self, Answer},
        read_json, say, window,
    },
    in_home,
};

/// How many follow-ups a `stop` hook gets unless it has a `loop_limit`.
const LOOP_LIMIT: u64 = 5;
/// The tools that have `readOnlyHint`, which are all that ask mode runs.
const READ_ONLY: [&str; 4] = ["axiowl_list_agents", "axiowl_message_status", "axiowl_version", "axiowl_whoami"];

pub(crate) trait Record {
    fn add(&mut self, role: &str, text: &str) -> Result;
}

pub(crate) struct Agent {
    pub id: String,
    pub workspace: PathBuf,
    pub version: &'static str,
    pub model: String,
    pub mode: String,
    pub may_call_tools: bool,
    pub history: Vec<Value>,
    pub record: Box<dyn Record>,
}

pub(crate) fn server(workspace: &std::path::Path) -> Option<Server> {
    Server::start(&read_json(&in_home(".cursor/mcp.json"))["mcpServers"]["axiowl"], workspace, "cursor-vscode").ok()
}

impl Agent {
    /// Runs an event's hooks, and returns each one's entry and answer.
    pub(crate) fn hooks(&self, event: &str, mut input: Value) -> Result<Vec<(Value, Value)>> {
        input["conversation_id"] = json!(self.id);
        input["hook_event_name"] = json!(event);
        input["cursor_version"] = json!(self.version);
        input["workspace_roots"] = json!([self.workspace]);
        let file = read_json(&in_home(".cursor/hooks.json"));
        let entries = file["hooks"][event].as_array().filter(|_| file["version"] == 1).into_iter().flatten();
        let run = |entry: &Value| {
            let line = entry["command"].as_str().ok_or("a hook needs a command")?;
            // The CLI's hooks get their input as a here-document.
            let answer = match self.version {
                crate::cli::VERSION => {
                    hook::run(&format!("{line} <<'END'\n{input}\nEND"), &self.workspace, &Value::Null)
                }
                _ => hook::run(line, &self.workspace, &input),
            };
            Ok((entry.clone(), answer?))
        };
        entries.map(run).collect()
    }

    fn remember(&mut self, role: &str, text: &str) -> Result {
        self.history.push(model::message(role, text));
        self.record.add(role, text)
    }

    /// The answer, or the status with which the model refused.
    pub(crate) fn turn(&mut self, prompt: &str) -> Result<std::result::Result<String, u16>> {
        self.remember("user", prompt)?;
        let setting = model::message("system", &format!("In {}, in {} mode", self.workspace.display(), self.mode));
        let mut server = server(&self.workspace);
        let tools = server.as_ref().map(|server| server.tools.clone()).unwrap_or_default();
        loop {
            match model::ask(&self.model, &[std::slice::from_ref(&setting), &self.history].concat(), &tools)? {
                Answer::Refusal(status) => {
                    // Or the scripted model would take the refused prompt for part of the next.
                    self.history.push(model::message("assistant", "no answer"));
                    return Ok(Err(status));
                }
                Answer::Text(text) => return self.remember("assistant", &text).map(|()| Ok(text)),
                Answer::Call { tool, .. } if self.mode == "ask" && !READ_ONLY.contains(&&*tool) => {
                    self.history.push(model::message("tool", "Only read-only tools can run in ask mode"));
                }
                Answer::Call { tool, arguments } => {
                    let call = json!({"tool_name": tool, "tool_input": arguments.to_string()});
                    self.hooks("beforeMCPExecution", call.clone())?;
                    let result = match server.as_mut().filter(|_| self.may_call_tools) {
                        Some(server) => server.call(&tool, &arguments, &json!({"progressToken": 1}))?,
                        None => "User rejected MCP".into(),
                    };
                    self.hooks("afterMCPExecution", call)?;
                    self.history.push(model::message("tool", &result));
                }
            }
        }
    }

    pub(crate) fn show_window(&mut self) -> Result {
        window::run("Add a follow-up", |typed| {
            self.hooks("beforeSubmitPrompt", json!({"prompt": typed}))?;
            let mut prompt = typed.to_owned();
            for count in 0.. {
                let outcome = self.turn(&prompt)?;
                let status = if outcome.is_ok() { "completed" } else { "error" };
                say(outcome.unwrap_or_else(|status| format!("Error {status}")))?;
                let is_allowed = |entry: &Value| {
                    entry.get("loop_limit").map_or(Some(LOOP_LIMIT), Value::as_u64).is_none_or(|most| count < most)
                };
                let answers = self.hooks("stop", json!({"status": status, "loop_count": count}))?;
                let mut allowed = answers.iter().filter(|(entry, _)| is_allowed(entry));
                let Some(next) = allowed.find_map(|(_, answer)| answer["followup_message"].as_str()) else { break };
                prompt = next.into();
                say(&prompt)?;
            }
            Ok(())
        })?;
        self.hooks("sessionEnd", json!({})).map(drop)
    }
}
