//! Real agents that speak the Agent Client Protocol, and programs that do not.

mod broken;
mod contract;

use serde_json::{Value, json};

use super::rig::{Vendor, use_node_22};
use crate::harness::{
    Machine, Run,
    model::Model,
    wire::{Wire, chat_completions::ChatCompletions},
};

trait Agent: Vendor {
    /// Whether it gives its model the tools of our MCP server.
    const TAKES_OUR_TOOLS: bool = true;
    /// Its tools that read a file, write one and run a command, each with its arguments.
    fn read(path: &str) -> (&'static str, Value);
    fn write(path: &str) -> (&'static str, Value);
    fn run(command: &str) -> (&'static str, Value);
}

macro_rules! agent {
    ($name:ident, $module:ident, $id:literal, $configure:expr) => {
        pub(crate) struct $name;

        impl Vendor for $name {
            const PROVIDER: &str = $id;
            const WIRE: &dyn Wire = &ChatCompletions;
            const HEADLESS: &[&str] = &[$id];
            const WINDOW: &[&str] = &[];
            const READY: &str = "";

            fn configure(machine: &mut Machine, model: &Model) {
                $configure(machine, &format!("{}/v1", model.url));
            }
        }

        mod $module {
            contract!(super::$name: a_chat_keeps_its_history_answers_and_is_stopped a_turn_stays_within_its_access);
        }
    };
}

macro_rules! contract {
    ($agent:ty: $($case:ident)*) => {$(
        #[test]
        #[ignore = "needs the agent"]
        fn $case() {
            let machine = crate::harness::Machine::named("desk");
            super::contract::$case(&crate::providers::rig::Rig::<$agent>::before_install(machine));
        }
    )*};
}

fn set(machine: &mut Machine, variables: &[(&str, &str)]) {
    machine.env.extend(variables.iter().map(|(name, value)| (name.to_string(), value.to_string())));
}

agent!(Qwen, qwen, "qwen", |machine: &mut Machine, url: &str| {
    use_node_22(machine);
    set(machine, &[("OPENAI_BASE_URL", url), ("OPENAI_API_KEY", "none"), ("OPENAI_MODEL", "scripted-model")]);
    let settings = json!({
        "security": {"auth": {"selectedType": "openai"}},
        "tools": {"toolSearch": {"enabled": false}},
        "privacy": {"usageStatisticsEnabled": false},
    });
    machine.write(".qwen/settings.json", settings.to_string());
});

impl Agent for Qwen {
    fn read(path: &str) -> (&'static str, Value) {
        ("read_file", json!({"file_path": path}))
    }

    fn write(path: &str) -> (&'static str, Value) {
        ("write_file", json!({"file_path": path, "content": "x"}))
    }

    fn run(command: &str) -> (&'static str, Value) {
        ("run_shell_command", json!({"command": command, "is_background": false}))
    }
}

agent!(Kimi, kimi, "kimi", |machine: &mut Machine, url: &str| {
    use_node_22(machine);
    set(
        machine,
        &[("KIMI_MODEL_BASE_URL", url), ("KIMI_MODEL_API_KEY", "none"), ("KIMI_MODEL_NAME", "scripted-model")],
    );
    set(
        machine,
        &[("KIMI_MODEL_PROVIDER_TYPE", "openai"), ("KIMI_DISABLE_TELEMETRY", "1"), ("KIMI_CODE_NO_AUTO_UPDATE", "1")],
    );
});

impl Agent for Kimi {
    fn read(path: &str) -> (&'static str, Value) {
        ("Read", json!({"path": path}))
    }

    fn write(path: &str) -> (&'static str, Value) {
        ("Write", json!({"path": path, "content": "x"}))
    }

    fn run(command: &str) -> (&'static str, Value) {
        ("Bash", json!({"command": command}))
    }
}

agent!(Kilo, kilo, "kilo", |machine: &mut Machine, url: &str| {
    set(machine, &["KILO_DISABLE_AUTOUPDATE", "KILO_DISABLE_MODELS_FETCH", "KILO_NO_DAEMON"].map(|name| (name, "1")));
    set(machine, &[("KILO_TELEMETRY_LEVEL", "off")]);
    super::opencode::speed_up(machine, "KILO");
    let provider = json!({"npm": "@ai-sdk/openai-compatible", "options": {"baseURL": url, "apiKey": "none"}, "models": {"scripted-model": {}}});
    let config = json!({"model": "scripted/scripted-model", "enabled_providers": ["scripted"], "provider": {"scripted": provider}});
    machine.write(".config/kilo/kilo.json", config.to_string());
});

impl Agent for Kilo {
    fn read(path: &str) -> (&'static str, Value) {
        ("read", json!({"filePath": path}))
    }

    fn write(path: &str) -> (&'static str, Value) {
        ("write", json!({"filePath": path, "content": "x"}))
    }

    fn run(command: &str) -> (&'static str, Value) {
        ("bash", json!({"command": command, "description": "mcp__axiowl__axiowl_whoami"}))
    }
}

agent!(Cline, cline, "cline", |machine: &mut Machine, url: &str| {
    set(
        machine,
        &[("CLINE_PROVIDER", "openai-compatible"), ("CLINE_MODEL", "scripted-model"), ("CLINE_API_KEY", "none")],
    );
    set(
        machine,
        &[("CLINE_SESSION_BACKEND_MODE", "local"), ("CLINE_TELEMETRY_DISABLED", "1"), ("CLINE_NO_AUTO_UPDATE", "1")],
    );
    let login = [
        "auth",
        "--provider",
        "openai-compatible",
        "--apikey",
        "none",
        "--modelid",
        "scripted-model",
        "--baseurl",
        url,
    ];
    Run::of(machine.command("cline").args(login), b"").ok();
});

impl Agent for Cline {
    const TAKES_OUR_TOOLS: bool = false;

    fn read(path: &str) -> (&'static str, Value) {
        ("read_files", json!({"files": [{"path": path}]}))
    }

    fn write(path: &str) -> (&'static str, Value) {
        ("apply_patch", json!({"input": format!("*** Begin Patch\n*** Add File: {path}\n+x\n*** End Patch")}))
    }

    fn run(command: &str) -> (&'static str, Value) {
        ("run_commands", json!({"commands": [command]}))
    }
}
