//! Setting the real Claude Code up against the scripted model.

use serde_json::json;

use crate::{
    harness::{
        Machine,
        model::Model,
        wire::{Wire, anthropic::Anthropic},
    },
    providers::rig::{PROJECT, Vendor},
};

pub(super) const CONFIG: &str = ".claude.json";
pub(super) const SETTINGS: &str = ".claude/settings.json";

pub(crate) struct Claude;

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
