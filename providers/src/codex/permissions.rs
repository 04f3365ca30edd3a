//! Reads a thread's permissions from its rollout, and writes them as the parameters that Codex takes.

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
    /// The name of Codex's built-in permission profile. Unlike the older modes, a profile also holds in a folder that
    /// is not trusted.
    pub(super) fn profile(self) -> &'static str {
        match self {
            Self::ReadOnly => ":read-only",
            Self::Workspace => ":workspace",
            Self::Unrestricted => ":danger-full-access",
        }
    }

    /// The name of the older `sandbox_mode` setting.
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
    /// The active permission profile. `None` if the thread was started with an option such as `--sandbox`.
    pub profile: Option<String>,
    pub has_network: bool,
    /// Who answers a request to leave the sandbox: `user`, or a model.
    pub reviewer: Option<String>,
    /// When Codex asks for approval, in Codex's own form.
    #[serde(default)]
    pub approval_policy: Value,
    /// The paths and patterns that may not even be read.
    pub denied: Vec<String>,
}

impl Permissions {
    /// The latest permissions in the rollout, which are those that a resume would get.
    pub(super) fn recorded(rollout: &Path) -> Result<Option<Self>> {
        Ok(rollout::last_settings(rollout)?.as_ref().map(Self::from_settings))
    }

    pub(super) fn of_users_last_turn(rollout: &Path) -> Result<Option<Self>> {
        Ok(rollout::settings_of_users_last_turn(rollout)?.as_ref().map(Self::from_settings))
    }

    fn from_settings(settings: &Value) -> Self {
        let profile = &settings["permission_profile"];
        let policy = &settings["sandbox_policy"];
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
            // Anything else counts as no sandbox. That includes an external sandbox, since our turn does not run inside
            // it.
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

    /// Adds these permissions to the parameters of `thread/resume`. Otherwise a thread that has no profile would get
    /// the configuration's permissions, even if those are no sandbox at all.
    pub(super) fn add_to(&self, params: &mut Value) {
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

    /// Whether Codex would refuse some requests for approval by itself, so that they never reach us. That is so after
    /// `codex exec`.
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
            assert_eq!(Permissions::from_settings(&settings).sandbox, sandbox, "{settings}");
        }
    }
}
