//! A thread's permissions as its rollout has them, and the words by which Codex is told to use them.

use std::path::Path;

use axiowl_core::Result;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::rollout;

/// From the narrowest to the widest.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub(super) enum Sandbox {
    ReadOnly,
    Workspace,
    Unrestricted,
}

impl Sandbox {
    /// Codex's own permission profile. Unlike its older modes, it holds in a folder that is not trusted.
    pub(super) fn profile(self) -> &'static str {
        match self {
            Self::ReadOnly => ":read-only",
            Self::Workspace => ":workspace",
            Self::Unrestricted => ":danger-full-access",
        }
    }

    pub(super) fn mode(self) -> &'static str {
        match self {
            Self::ReadOnly => "read-only",
            Self::Workspace => "workspace-write",
            Self::Unrestricted => "danger-full-access",
        }
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(super) struct Permissions {
    pub sandbox: Sandbox,
    /// `None` after an option such as `--sandbox`.
    pub profile: Option<String>,
    pub has_network: bool,
    /// Who answers a request to leave the sandbox: `user`, or a model.
    pub reviewer: Option<String>,
    /// When Codex asks, as Codex spells it.
    #[serde(default)]
    pub approval_policy: Value,
    /// The paths and patterns that may not even be read.
    pub denied: Vec<String>,
}

impl Permissions {
    /// Those that a resume would get.
    pub(super) fn recorded(rollout: &Path) -> Result<Option<Self>> {
        Ok(rollout::last_settings(rollout)?.as_ref().map(Self::of))
    }

    pub(super) fn of_users_last_turn(rollout: &Path) -> Result<Option<Self>> {
        Ok(rollout::settings_of_users_last_turn(rollout)?.as_ref().map(Self::of))
    }

    fn of(settings: &Value) -> Self {
        let (profile, policy) = (&settings["permission_profile"], &settings["sandbox_policy"]);
        let entries = |access: &'static str| {
            let all = profile["file_system"]["entries"].as_array().into_iter().flatten();
            all.filter(move |entry| entry["access"] == access).map(|entry| &entry["path"])
        };
        let sandbox = match (profile["type"].as_str(), policy["type"].as_str()) {
            (Some("managed"), _) if profile["file_system"]["type"] != "restricted" => Sandbox::Unrestricted,
            (Some("managed"), _) if entries("write").any(|path| path["value"]["kind"] == "root") => {
                Sandbox::Unrestricted
            }
            (Some("managed"), _) if entries("write").next().is_some() => Sandbox::Workspace,
            (Some("managed"), _) | (None, Some("read-only")) => Sandbox::ReadOnly,
            (None, Some("workspace-write")) => Sandbox::Workspace,
            // That includes a sandbox of someone else's, which is not around our turn.
            _ => Sandbox::Unrestricted,
        };
        let text = |value: &Value| value.as_str().map(String::from);
        Self {
            sandbox,
            profile: text(&settings["active_permission_profile"]["id"]),
            has_network: profile["network"] == "enabled" || policy["network_access"] == true,
            reviewer: text(&settings["approvals_reviewer"]),
            approval_policy: settings["approval_policy"].clone(),
            denied: entries("deny").filter_map(|path| text(&path["path"]).or(text(&path["pattern"]))).collect(),
        }
    }

    /// Adds them to the parameters of `thread/resume`. Left alone, Codex gives a thread that has no profile the
    /// configuration's, even if that is no sandbox at all.
    pub(super) fn ask_for(&self, params: &mut Value) {
        match &self.profile {
            Some(profile) => params["permissions"] = json!(profile),
            None => {
                params["sandbox"] = json!(self.sandbox.mode());
                params["config"]["sandbox_workspace_write.network_access"] = json!(self.has_network);
            }
        }
        params["approvalsReviewer"] = json!(self.reviewer);
        params["approvalPolicy"] = self.approval_policy.clone();
    }

    /// Whether Codex itself refuses some requests, so that we would never hear of them. After `codex exec` it does.
    pub(super) fn hides_requests(&self) -> bool {
        self.approval_policy == "never" || self.approval_policy["granular"]["sandbox_approval"] == false
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn what_is_not_known_to_be_a_sandbox_is_none() {
        let managed = |access: &str, path: Value| {
            let file_system = json!({"type": "restricted", "entries": [{"access": access, "path": path}]});
            json!({"permission_profile": {"type": "managed", "file_system": file_system}})
        };
        for (settings, sandbox) in [
            (managed("read", json!({"value": {"kind": "root"}})), Sandbox::ReadOnly),
            (managed("write", json!({"path": "/srv"})), Sandbox::Workspace),
            (managed("write", json!({"value": {"kind": "root"}})), Sandbox::Unrestricted),
            (json!({"permission_profile": {"type": "disabled"}}), Sandbox::Unrestricted),
            (json!({"sandbox_policy": {"type": "workspace-write"}}), Sandbox::Workspace),
            (json!({"sandbox_policy": {"type": "external-sandbox"}}), Sandbox::Unrestricted),
        ] {
            assert_eq!(Permissions::of(&settings).sandbox, sandbox, "{settings}");
        }
    }
}
