//! The agents that need no entry in `config.toml`.

use serde_json::Value;

use super::Agent;

/// In its usual mode a model would approve its tool calls, in our place.
pub(crate) const QWEN: &Agent = &Agent::new("qwen", "Qwen Code, over ACP", &["--acp", "--approval-mode=default"]);

pub(crate) const KIMI: &Agent = &Agent {
    edited: |title, arguments| if matches!(title, "Write" | "Edit") { path_in(arguments) } else { vec![] },
    ..Agent::new("kimi", "Kimi Code, over ACP", &["acp"])
};

pub(crate) const CLINE: &Agent = &Agent {
    edited: |title, arguments| match title.split(':').next() {
        Some("editor") => path_in(arguments),
        Some("apply_patch") => patched(arguments["input"].as_str().unwrap_or_default()),
        _ => vec![],
    },
    ..Agent::new("cline", "Cline, over ACP", &["--acp"])
};

/// By default it asks about nothing within its folder.
pub(crate) const KILO: &Agent = &Agent {
    asking: &[("KILO_PERMISSION", r#"{"bash":"ask","edit":"ask","task":"ask","external_directory":"ask"}"#)],
    ..Agent::new("kilo", "Kilo, over ACP", &["acp"])
};

fn path_in(arguments: &Value) -> Vec<String> {
    Vec::from_iter(arguments["path"].as_str().map(Into::into))
}

/// Each file is named in a line such as `*** Update File: PATH` or `*** Move to: PATH`.
fn patched(patch: &str) -> Vec<String> {
    let headers = patch.split(['\n', '\r']).filter(|line| line.trim_start().starts_with("***"));
    headers.filter_map(|header| Some(header.split_once(':')?.1.trim().into())).collect()
}
