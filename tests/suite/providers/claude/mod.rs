//! The real Claude Code.

mod access;
mod closed;
mod identity;
mod inbox;
mod install;

use serde_json::{Value, json};

use super::{
    contract::contract,
    rig::{self, PROJECT, Vendor},
};
use crate::harness::{
    Machine,
    model::Model,
    wire::{Wire, anthropic::Anthropic},
};

const CONFIG: &str = ".claude.json";
const SETTINGS: &str = ".claude/settings.json";

pub(super) struct Claude;
type Rig = rig::Rig<Claude>;

impl Vendor for Claude {
    const PROVIDER: &str = "claude_code_cli";
    const WIRE: &dyn Wire = &Anthropic;
    const HEADLESS: &[&str] = &["claude", "-p"];
    const WINDOW: &[&str] = &["claude"];
    const READY: &str = "shift+tab to cycle";
    const PROFILE: (&str, &[&str]) = ("CLAUDE_CONFIG_DIR", &[".claude/.", ".claude.json"]);

    fn configure(machine: &mut Machine, model: &Model) {
        let project = machine.home.join(PROJECT).display().to_string();
        let config = json!({
            "hasCompletedOnboarding": true,
            "customApiKeyResponses": {"approved": ["scripted-key"], "rejected": []},
            "projects": {project: {"hasTrustDialogAccepted": true}},
        });
        machine.write(CONFIG, format!("{config:#}"));
        machine.write(SETTINGS, "{\n  \"permissions\": {\"allow\": [\"Bash(axiowl *)\"]}\n}\n");
        let variables = [
            ("ANTHROPIC_BASE_URL", &*model.url),
            ("ANTHROPIC_API_KEY", "scripted-key"),
            ("CLAUDE_CODE_MAX_RETRIES", "0"),
            ("CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC", "1"),
            // Keeps the inbox sockets and scratch files inside the home.
            ("XDG_RUNTIME_DIR", &machine.env["TMPDIR"].clone()),
            ("CLAUDE_CODE_TMPDIR", &machine.env["TMPDIR"].clone()),
        ];
        machine.env.extend(variables.map(|(name, value)| (name.into(), value.into())));
    }
}

/// Changes one of the user's settings, which open windows pick up by themselves.
fn set(rig: &Rig, key: &str, value: Value) {
    let mut settings: Value = serde_json::from_str(&rig.machine.read(SETTINGS)).unwrap();
    settings[key] = value;
    rig.machine.write(SETTINGS, format!("{settings:#}"));
}

#[track_caller]
fn session_of(rig: &Rig, name: &str) -> String {
    rig.chats().iter().find(|chat| chat["name"] == name).unwrap()["session_id"].as_str().unwrap().into()
}

contract!(Claude, "needs Claude Code", before_install: two_accounts_add_up);
contract!(Claude, "needs Claude Code", closed);
// Messages that waited for a turn share the next one, so `inbox` has its own case for a busy window.
contract!(Claude, "needs Claude Code and tmux":
    an_idle_window_shows_the_message_and_keeps_its_draft
    a_body_stays_text_in_a_window
    two_windows_in_one_folder_reply_as_themselves
    a_window_is_asked_and_its_users_prompt_starts_a_chain_afresh
    a_windows_turn_is_followed_again_after_its_worker_dies
);
