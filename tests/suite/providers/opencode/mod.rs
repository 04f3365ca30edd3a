//! The real OpenCode.

mod access;
mod errors;
mod install;
mod sessions;
mod windows;

use serde_json::{Value, json};

use super::{contract::contract, rig::Vendor};
use crate::harness::{
    Machine,
    model::Model,
    wire::{Wire, chat_completions::ChatCompletions},
};

const CONFIG: &str = ".config/opencode/opencode.json";

pub(super) struct OpenCode;

impl Vendor for OpenCode {
    const PROVIDER: &str = "opencode_cli";
    const WIRE: &dyn Wire = &ChatCompletions;
    const HEADLESS: &[&str] = &["opencode", "run"];
    const WINDOW: &[&str] = &["opencode"];
    const READY: &str = "scripted-model";
    const PROFILE: (&str, &[&str]) = ("XDG_DATA_HOME", &[".config"]);

    fn configure(machine: &mut Machine, model: &Model) {
        let config = json!({
            "$schema": "https://opencode.ai/config.json",
            "model": "scripted/scripted-model",
            "enabled_providers": ["scripted"],
            "provider": {"scripted": {
                "npm": "@ai-sdk/openai-compatible",
                "options": {"baseURL": format!("{}/v1", model.url), "apiKey": "none"},
                "models": {"scripted-model": {}, "chosen-model": {}},
            }},
            // Our tools must work unattended even so.
            "permission": {"*": "ask"},
        });
        machine.write(CONFIG, config.to_string());
        // With any plugin, OpenCode installs this package before it starts, unless it seems to be there.
        let lock = json!({"packages": {"": {"dependencies": {"@opencode-ai/plugin": "*"}}}});
        machine.write(".config/opencode/package-lock.json", lock.to_string());
        machine.write(".config/opencode/node_modules/.keep", "");
        let offline = ["OPENCODE_DISABLE_MODELS_FETCH", "OPENCODE_DISABLE_AUTOUPDATE"];
        machine.env.extend(offline.map(|name| (name.into(), "1".into())));
    }
}

fn edit_config(machine: &Machine, edit: impl FnOnce(&mut Value)) {
    let mut config = serde_json::from_str(&machine.read(CONFIG)).unwrap();
    edit(&mut config);
    machine.write(CONFIG, config.to_string());
}

contract!(OpenCode, "needs OpenCode", before_install: two_accounts_add_up);
contract!(OpenCode, "needs OpenCode", closed);
// Messages for a busy window share one request; `windows` has that case.
contract!(OpenCode, "needs OpenCode and tmux":
    an_idle_window_shows_the_message_and_keeps_its_draft
    a_body_stays_text_in_a_window
    two_windows_in_one_folder_reply_as_themselves
    a_window_is_asked_and_its_users_prompt_starts_a_chain_afresh
);
