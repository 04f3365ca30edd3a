//! Asking a person about an edit that is beyond the access of a turn that we host. Copilot runs our hook for every
//! edit, and applies its own rules only if the hook gives no answer.

use std::path::{Component, Path};

use axiowl_core::provider::Host;
use serde_json::{Value, json};

use super::{access, hooks};
use crate::kit::approvals;

pub(super) const EVENT: &str = "hostedEdit";

pub(super) fn judge(host: &Host, request: &Value) -> Option<Value> {
    let tool = request["toolName"].as_str().filter(|tool| *tool == "edit")?;
    let edit = &request["toolInput"];
    if is_within_access(host, Path::new(request["cwd"].as_str()?), Path::new(edit["file_path"].as_str()?)) {
        return None;
    }
    Some(match approvals::ask(host, tool, edit)? {
        Ok(()) => json!({"behavior": "allow"}),
        Err(why) => json!({"behavior": "deny", "message": format!("{} {why}", hooks::NOT_APPROVED)}),
    })
}

/// Whether the turn may edit the file without asking. Links need not be resolved here, since Copilot's own rules still
/// judge every edit that we let through.
fn is_within_access(host: &Host, folder: &Path, file: &Path) -> bool {
    let is_plain = |inside: &Path| {
        inside.components().all(|part| matches!(part, Component::Normal(_)))
            && !access::NOT_WRITABLE.iter().any(|path| inside.starts_with(path.trim_end_matches("/**")))
    };
    host.environment().variable(access::WRITES_VARIABLE).is_some() && file.strip_prefix(folder).is_ok_and(is_plain)
}
