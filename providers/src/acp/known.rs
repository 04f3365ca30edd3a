//! The agents that need no entry in `config.toml`.

use serde_json::Value;

use super::agent::Agent;

/// Qwen gets an approval mode, because in its usual one a model would approve tool calls instead of us.
pub(crate) const QWEN: &Agent = &Agent::new("qwen", "Qwen Code, over ACP", &["--acp", "--approval-mode=default"]);

pub(crate) const KIMI: &Agent = &Agent {
    edited_files: |title, arguments| if matches!(title, "Write" | "Edit") { path_in(arguments) } else { vec![] },
    ..Agent::new("kimi", "Kimi Code, over ACP", &["acp"])
};

pub(crate) const CLINE: &Agent = &Agent {
    edited_files: |title, arguments| match title.split(':').next() {
        Some("editor") => path_in(arguments),
        Some("apply_patch") => patched_files(arguments["input"].as_str().unwrap_or_default()),
        _ => vec![],
    },
    ..Agent::new("cline", "Cline, over ACP", &["--acp"])
};

/// Kilo has to be told to ask, because by default it asks about nothing within its folder.
pub(crate) const KILO: &Agent = &Agent {
    ask_variables: &[("KILO_PERMISSION", r#"{"bash":"ask","edit":"ask","task":"ask","external_directory":"ask"}"#)],
    ..Agent::new("kilo", "Kilo, over ACP", &["acp"])
};

fn path_in(arguments: &Value) -> Vec<String> {
    Vec::from_iter(arguments["path"].as_str().map(Into::into))
}

/// The files that a patch changes. Each is named in a line such as `*** Update File: PATH` or `*** Move to: PATH`.
fn patched_files(patch: &str) -> Vec<String> {
    let headers = patch.split(['\n', '\r']).filter(|line| line.trim_start().starts_with("***"));
    headers.filter_map(|header| Some(header.split_once(':')?.1.trim().into())).collect()
}
