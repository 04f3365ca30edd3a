//! What every surface shares: the files of a conversation, hooks, MCP, and a turn.

use std::{env, fs, path::PathBuf};

use serde_json::{Value, json};

use crate::common::{
    self, Result, hook,
    mcp::Server,
    model::{self, Answer, message},
};

const STORE: &str = "a conversation";
/// `transcript.jsonl` keeps this many characters of a text.
const KEPT: usize = 4000;

pub(crate) enum End {
    Answered(String),
    Denied(String),
    Refused(u16),
}

pub(crate) struct Engine {
    pub root: PathBuf,
    pub config: PathBuf,
    pub model: String,
    /// Whether steps are shown as text, or as JSON events.
    pub has_window: bool,
    folder: PathBuf,
    /// One serves every chat.
    server: Option<Server>,
}

impl Engine {
    pub(crate) fn start(surface: &str) -> Result<Self> {
        let gemini = env::home_dir().ok_or("no home")?.join(".gemini");
        let (config, folder) = (gemini.join("config"), env::current_dir()?);
        let servers = common::read_json(&config.join("mcp_config.json"));
        let entry = servers["mcpServers"].get("axiowl");
        let server = entry.map(|entry| Server::start(entry, &folder, "antigravity-client")).transpose()?;
        Ok(Self { root: gemini.join(surface), config, model: "default-model".into(), has_window: true, folder, server })
    }

    fn store(&self, id: &str) -> PathBuf {
        self.root.join(format!("conversations/{id}.db"))
    }

    pub(crate) fn can_load(&self, id: &str) -> bool {
        fs::read_to_string(self.store(id)).is_ok_and(|content| content == STORE)
    }

    pub(crate) fn new_chat(&self) -> Result<String> {
        let id = uuid::Uuid::new_v4().to_string();
        fs::create_dir_all(self.root.join("conversations"))?;
        let uris = json!([format!("file://{}", self.folder.display()).replace(' ', "%20")]).to_string();
        let mut index = rusqlite::Connection::open(self.root.join("conversation_summaries.db"))?;
        let change = index.transaction()?;
        change.execute_batch(
            "CREATE TABLE IF NOT EXISTS conversation_summaries
             (conversation_id, title, preview, step_count, workspace_uris, parent_conversation_id)",
        )?;
        // A test makes a subagent by naming the chat that it works for.
        let parent = env::var("STAND_IN_PARENT").unwrap_or_default();
        change.execute("INSERT INTO conversation_summaries VALUES (?, '', '', 0, ?, ?)", [&id, &uris, &parent])?;
        change.commit()?;
        fs::write(self.store(&id), STORE)?;
        Ok(id)
    }

    fn transcript(&self, id: &str, name: &str) -> PathBuf {
        self.root.join(format!("brain/{id}/.system_generated/logs/{name}.jsonl"))
    }

    fn record(&self, id: &str, kind: &str, text: &str) -> Result {
        let content = match kind {
            "USER_INPUT" => format!("<USER_REQUEST>\n{text}\n</USER_REQUEST>"),
            "SYSTEM_MESSAGE" => format!("<SYSTEM_MESSAGE>\n{text}\n</SYSTEM_MESSAGE>"),
            _ => text.into(),
        };
        for (name, content) in
            [("transcript_full", content.clone()), ("transcript", content.chars().take(KEPT).collect())]
        {
            let step = json!({"type": kind, "created_at": jiff::Timestamp::now(), "content": content});
            common::append_line(&self.transcript(id, name), &step)?;
        }
        let step = json!({"state": "DONE", "step_type": kind.to_lowercase()});
        match self.has_window {
            true => common::say(text.chars().take(KEPT).collect::<String>()),
            false => common::say(json!({"event": "step_update", "step_update": step})),
        }
    }

    fn history(&self, id: &str) -> Vec<Value> {
        let mut messages = vec![message("system", &format!("You work in {}", self.folder.display()))];
        for step in common::read_lines(&self.transcript(id, "transcript_full")) {
            let content = step["content"].as_str().unwrap_or_default();
            match step["type"].as_str() {
                Some("USER_INPUT") => {
                    let text = content.trim_start_matches("<USER_REQUEST>\n").trim_end_matches("\n</USER_REQUEST>");
                    // A prompt that got no answer is not part of this one.
                    messages.extend([message("assistant", ""), message("user", text)]);
                }
                Some("SYSTEM_MESSAGE") => messages.push(message("user", content)),
                Some("MCP_TOOL") => messages.push(message("tool", content)),
                _ => messages.push(message("assistant", content)),
            }
        }
        messages
    }

    /// Runs every group's hooks, whichever surface they were meant for, in the folder of `hooks.json`.
    fn hooks(&self, id: &str, event: &str, mut input: Value) -> Result<Vec<Value>> {
        input["conversationId"] = json!(id);
        input["workspacePaths"] = json!([self.folder]);
        input["modelName"] = json!(self.model);
        let groups = common::read_json(&self.config.join("hooks.json"));
        let handlers = groups.as_object().into_iter().flatten().filter_map(|(_, group)| group[event].as_array());
        let lines = handlers.flatten().filter_map(|handler| handler["command"].as_str());
        lines.map(|line| hook::run(line, &self.config, &input)).collect()
    }

    /// The tool's result, unless it would need approval.
    fn call(&mut self, id: &str, tool: &str, arguments: &Value) -> Result<Option<String>> {
        let grants = match self.root.ends_with("antigravity-cli") {
            true => common::read_json(&self.root.join("settings.json"))["permissions"].take(),
            false => {
                common::read_json(&self.config.join("config.json"))["userSettings"]["globalPermissionGrants"].take()
            }
        };
        let is_allowed =
            grants["allow"].as_array().is_some_and(|rules| rules.contains(&json!(format!("mcp(axiowl/{tool})"))));
        let server = self.server.as_mut().filter(|it| is_allowed && it.tools.iter().any(|name| name == tool));
        server.map(|it| it.call(tool, arguments, &json!({"antigravity.google/conversation_id": id}))).transpose()
    }

    fn until_it_stops(&mut self, id: &str) -> Result<End> {
        loop {
            for answer in self.hooks(id, "PreInvocation", json!({}))? {
                let steps = answer["injectSteps"].as_array().into_iter().flatten();
                for text in steps.filter_map(|step| step["userMessage"].as_str()) {
                    self.record(id, "SYSTEM_MESSAGE", text)?;
                }
            }
            let tools = self.server.as_ref().map(|server| server.tools.clone()).unwrap_or_default();
            match model::ask(&self.model, &self.history(id), &tools)? {
                Answer::Text(text) => return self.record(id, "PLANNER_RESPONSE", &text).map(|()| End::Answered(text)),
                Answer::Refusal(status) => return Ok(End::Refused(status)),
                Answer::Call { tool, arguments } => match self.call(id, &tool, &arguments)? {
                    Some(result) => self.record(id, "MCP_TOOL", &result)?,
                    None => return Ok(End::Denied(tool)),
                },
            }
        }
    }

    /// One turn, which a step of this kind begins.
    pub(crate) fn turn(&mut self, id: &str, kind: &str, text: &str) -> Result<End> {
        self.record(id, kind, text)?;
        loop {
            let end = self.until_it_stops(id)?;
            let input = match end {
                End::Refused(status) => json!({"terminationReason": "error", "error": status.to_string()}),
                _ => json!({"terminationReason": "model_stop", "error": ""}),
            };
            let answers = self.hooks(id, "Stop", input)?;
            let Some(answer) = answers.iter().find(|answer| answer["decision"] == "continue") else { return Ok(end) };
            let reason = answer["reason"].as_str().unwrap_or_default();
            self.record(id, "SYSTEM_MESSAGE", &format!("Stop hook blocked termination: {reason}"))?;
        }
    }
}
