//! The real GitHub Copilot CLI, offline, with the scripted model as its user's own.

mod access;
mod closed;
mod identity;
mod install;
mod windows;

use serde_json::{Value, json};

use super::{
    contract::contract,
    rig::{PROJECT, Rig, Vendor},
};
use crate::harness::{
    Machine, eventually,
    model::{Answer, Model, Request},
    wire::{Wire, chat_completions::ChatCompletions},
};

const SERVERS: &str = ".copilot/mcp-config.json";
const SETTINGS: &str = ".copilot/settings.json";

pub(super) struct Copilot;

impl Vendor for Copilot {
    const PROVIDER: &str = "copilot_cli";
    const WIRE: &dyn Wire = &Dated;
    const HEADLESS: &[&str] = &["copilot", "-p"];
    const WINDOW: &[&str] = &["copilot"];
    const READY: &str = "/ commands";
    const PROFILE: (&str, &[&str]) = ("COPILOT_HOME", &[".copilot/."]);

    fn configure(machine: &mut Machine, model: &Model) {
        let url = format!("{}/v1", model.url);
        let variables = [
            ("COPILOT_OFFLINE", "true"),
            ("COPILOT_AUTO_UPDATE", "false"),
            ("COPILOT_PROVIDER_BASE_URL", &url),
            ("COPILOT_MODEL", "scripted-model"),
            // Or else the longest body makes it ask the model for a summary.
            ("COPILOT_PROVIDER_MAX_PROMPT_TOKENS", "1000000"),
            // Or else it unpacks 235 MB of itself into each home.
            ("COPILOT_PKG_CACHE_HOME", concat!(env!("CARGO_TARGET_TMPDIR"), "/copilot")),
        ];
        machine.env.extend(variables.map(|(name, value)| (name.into(), value.into())));
        // Copilot keeps some of them from its MCP servers, and so from a worker that one of those starts.
        let config = machine.state("config.toml");
        let lines = variables.map(|(name, value)| format!("{name} = {value:?}\n")).concat();
        machine.write(&config, format!("{}\n[providers.copilot_cli.env]\n{lines}", machine.read(&config)));
        machine.write(".copilot/config.json", json!({"trustedFolders": [machine.home.join(PROJECT)]}).to_string());
    }
}

/// Chat Completions, less the time that Copilot puts before each prompt.
struct Dated;

impl Wire for Dated {
    fn read(&self, path: &str, body: &Value) -> Result<Request, Answer> {
        let request = ChatCompletions.read(path, body)?;
        // The prompt of a turn that failed is still there, unanswered, before the latest.
        let prompt = request.prompt.rsplit("</current_datetime>\n\n").next().unwrap().into();
        Ok(Request { prompt, ..request })
    }

    fn write(&self, body: &Value, answer: &Answer) -> String {
        ChatCompletions.write(body, answer)
    }
}

impl Rig<Copilot> {
    fn session_of(&self, name: &str) -> String {
        let chat = eventually("the name is listed", || self.chats().into_iter().find(|chat| chat["name"] == name));
        chat["session_id"].as_str().unwrap().into()
    }

    /// Changes or removes a variable, for the user's Copilot and for ours.
    fn set_variable(&mut self, name: &str, value: Option<&str>) {
        let old = format!("{name} = {:?}\n", self.machine.env.remove(name).unwrap());
        let new = value.map(|value| format!("{name} = {value:?}\n")).unwrap_or_default();
        let config = self.machine.state("config.toml");
        self.machine.write(&config, self.machine.read(&config).replace(&old, &new));
        self.machine.env.extend(value.map(|value| (name.into(), value.into())));
    }

    /// Makes a chat call a tool, and returns the result when the turn is over.
    #[track_caller]
    fn call(&self, name: &str, tool: &str, arguments: Value) -> String {
        let id = self.deliver(name, &format!("CALL {tool} {arguments}"));
        self.ran(&id);
        self.model.tool_result(&id)
    }
}

contract!(Copilot, "needs Copilot", before_install: two_accounts_add_up);
contract!(Copilot, "needs Copilot and tmux");
