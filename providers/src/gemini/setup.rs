//! What `install` puts into Gemini's settings.

use std::path::PathBuf;

use axiowl_core::provider::{APPROVED_TOOLS, Host, Step};
use serde_json::json;

use super::{ID, SERVER, home, hooks};
use crate::kit::{self, Shell, project};

pub(super) fn steps(host: &Host) -> Vec<Step> {
    let folder = home::folder(host);
    let settings = folder.join("settings.json");
    let server = kit::launch_entry(host, &["mcp-server", "--host", "gemini"]);
    let mut steps =
        vec![Step::JsonEntry { path: settings.clone(), keys: kit::keys(&["mcpServers", SERVER]), value: server }];
    steps.extend(hooks::EVENTS.iter().map(|&event| {
        let hooks = json!([{"name": SERVER, "type": "command", "command": Shell::NATIVE.hook_line(host, ID, event)}]);
        let value = match event {
            "BeforeTool" => json!({"matcher": format!("^mcp_{SERVER}_"), "hooks": hooks}),
            _ => json!({"hooks": hooks}),
        };
        Step::JsonItem { path: settings.clone(), keys: kit::keys(&["hooks", event]), value }
    }));
    let policy = format!(
        "[[rule]]\nmcpName = {SERVER:?}\ntoolName = {APPROVED_TOOLS:?}\ndecision = \"allow\"\npriority = 100\n"
    );
    steps.push(Step::File { path: folder.join("policies/axiowl.toml"), content: policy });
    steps.push(kit::skill_step(&folder));
    steps
}

pub(super) fn approves_creating(host: &Host) -> Option<PathBuf> {
    let file = home::folder(host).join("settings.json");
    (project::settings(&file)["mcpServers"][SERVER]["trust"] == true).then_some(file)
}
