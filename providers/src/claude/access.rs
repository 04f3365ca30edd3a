//! Keeping a turn that we host within its chat's access. `claude -p` asks nobody whether a folder is trusted, and an
//! allow rule cannot be taken back. So it loads only the settings files that fit, and gets the rest of the others from us.

use std::{
    path::{Path, PathBuf},
    process::Command,
};

use axiowl_core::{
    Result, os,
    provider::{Access, Chat, Host},
};
use serde_json::{Value, json};

use super::{home::Home, setup};
use crate::kit::project;

/// A shell would run whatever the user's settings allow, so there is none.
const READING_TOOLS: &str = "--tools=Read,Grep,Glob,WebFetch,WebSearch";
/// What a trusted project needs to reach its own model. Without them, its history would go to another.
const LOGIN_KEYS: [&str; 2] = ["env", "apiKeyHelper"];
const POWERFUL_TOOLS: [&str; 7] = ["*", "Bash", "PowerShell", "Edit", "Write", "MultiEdit", "NotebookEdit"];
/// Claude Code offers these once it can ask us. They need a person at the window, or change the chat's mode for good.
const NO_DIALOGS: &str = "--disallowedTools=AskUserQuestion,EnterPlanMode,ExitPlanMode";

/// One settings file.
struct Layer {
    /// Where a rule's path starts if it has one `/` before it.
    base: PathBuf,
    settings: Value,
}

/// Adds the options for the chat's access, and writes the settings that they name to `file`.
pub(super) fn limit(
    host: &Host,
    command: &mut Command,
    folder: &Path,
    chat: &Chat,
    last_mode: Option<&str>,
    file: &Path,
) -> Result<()> {
    let home = Home::of(host);
    let access = chat.access;
    let user = Layer { base: home.folder.clone(), settings: home.settings() };
    let project = project_layers(host, folder);
    let is_trusted = home.trusts(folder);
    let in_force = || [&user].into_iter().chain(project.iter().filter(|_| is_trusted));
    let configured = in_force().filter_map(|layer| layer.settings["permissions"]["defaultMode"].as_str()).next_back();
    let mode = mode(access, last_mode.or(configured.filter(|_| access.is_none())));
    let only_reads = access == Some(Access::Read) || mode == "plan";

    let is_full = mode == "bypassPermissions";
    let loads_user = is_full || only_reads || !in_force().any(Layer::exceeds_write);
    let loads_project = is_full || (loads_user && is_trusted && !only_reads);
    // Claude Code parses a line as its shell does, so its own rules can allow a commit whose message has several lines.
    let allowed = chat.allow.iter().filter(|_| !only_reads).map(|command| format!("Bash({command} *)"));
    let received = chat.received.iter().map(|folder| format!("Read(/{}/**)", rule_path(folder)));
    let mut carried = json!({"permissions": {"allow": Vec::from_iter(allowed.chain(received))}});
    if !loads_user {
        project::merge(&mut carried, user.within_write());
    }
    for layer in project.iter().filter(|_| !loads_project) {
        let part = match (is_trusted, only_reads) {
            (true, false) => layer.within_write(),
            (true, true) => layer.limits_and(&LOGIN_KEYS),
            (false, _) => layer.limits_and(&[]),
        };
        project::merge(&mut carried, part);
    }
    if !is_full {
        // Its memory lies outside the folder, and is read by every later chat.
        let own_files = format!("Edit(/{}/**)", rule_path(&home.folder));
        project::merge(&mut carried, json!({"permissions": {"deny": [own_files]}}));
    }
    os::overwrite(file, carried.to_string().as_bytes())?;

    command.arg(format!("--permission-mode={mode}")).arg("--settings").arg(file);
    command.args(["--permission-prompt-tool=stdio", NO_DIALOGS]);
    command.args(only_reads.then_some(READING_TOOLS));
    if !loads_project {
        command.arg(if loads_user { "--setting-sources=user" } else { "--setting-sources=" });
        let servers = json!({"mcpServers": {"axiowl": setup::server(host)}});
        command.arg("--strict-mcp-config").arg(format!("--mcp-config={servers}"));
        // This gives back the project's CLAUDE.md, which is only text.
        command.arg(format!("--add-dir={}", folder.display())).env("CLAUDE_CODE_ADDITIONAL_DIRECTORIES_CLAUDE_MD", "1");
    }
    Ok(())
}

/// In `default`, every edit needs an approval. A turn in any other mode would end its user's plan mode.
fn mode(access: Option<Access>, own: Option<&str>) -> &'static str {
    match (access, own) {
        (_, Some("plan")) => "plan",
        (Some(Access::Full), _) => "bypassPermissions",
        (Some(Access::Write), _) | (None, Some("acceptEdits" | "auto" | "bypassPermissions")) => "acceptEdits",
        (Some(Access::Read) | None, _) => "default",
    }
}

/// From the weakest to the strongest.
fn project_layers(host: &Host, folder: &Path) -> Vec<Layer> {
    let files =
        project::files(folder, &host.environment().home, &[".claude/settings.local.json", ".claude/settings.json"]);
    let layer =
        |file: PathBuf| Some(Layer { base: file.parent()?.parent()?.into(), settings: project::settings(&file) });
    files.into_iter().rev().filter_map(layer).collect()
}

/// A path as Claude Code's rules spell it on every system.
fn rule_path(path: &Path) -> String {
    let path = path.display().to_string();
    match cfg!(windows) {
        true => format!("/{}", path.trim_start_matches(r"\\?\").replacen(':', "", 1).replace('\\', "/")),
        false => path,
    }
}

/// Whether a rule allows a tool that runs or writes, for anything at all.
fn is_blanket(rule: &str) -> bool {
    let (tool, scope) = rule.trim().trim_end_matches(')').split_once('(').unwrap_or((rule.trim(), ""));
    POWERFUL_TOOLS.contains(&tool) && scope.chars().all(|c| "*:/~ ".contains(c))
}

impl Layer {
    fn exceeds_write(&self) -> bool {
        let permissions = &self.settings["permissions"];
        project::strings(&permissions["allow"]).any(is_blanket)
            || project::strings(&permissions["additionalDirectories"]).next().is_some()
    }

    /// One of its lists of rules, spelled to mean the same from another file.
    fn rules(&self, list: &str) -> Vec<String> {
        let anchored = |rule: &str| match rule.split_once("(/") {
            Some((tool @ ("Read" | "Edit" | "Write"), path)) if !path.starts_with('/') => {
                format!("{tool}(/{}/{path}", rule_path(&self.base))
            }
            _ => rule.into(),
        };
        project::strings(&self.settings["permissions"][list]).map(anchored).collect()
    }

    /// What it forbids, and these other settings.
    fn limits_and(&self, keys: &[&str]) -> Value {
        let mut part = json!({"permissions": {"deny": self.rules("deny"), "ask": self.rules("ask")}});
        for (key, value) in keys.iter().filter_map(|key| Some((*key, self.settings.get(key)?))) {
            part[key] = value.clone();
        }
        part
    }

    /// All of it but what would let a turn run any command, or write outside its folder.
    fn within_write(&self) -> Value {
        let keys = self.settings.as_object().into_iter().flat_map(|settings| settings.keys());
        let mut part = self.limits_and(&Vec::from_iter(keys.map(String::as_str).filter(|key| *key != "permissions")));
        part["permissions"]["allow"] = self.rules("allow").into_iter().filter(|rule| !is_blanket(rule)).collect();
        part
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_mode_is_never_wider_than_the_access_or_than_plan() {
        let owns = ["plan", "auto", "bypassPermissions", "dontAsk", "a new one"].map(Some);
        assert_eq!(owns.map(|own| mode(None, own)), ["plan", "acceptEdits", "acceptEdits", "default", "default"]);
        assert_eq!(
            [Access::Read, Access::Full].map(|it| mode(Some(it), Some("auto"))),
            ["default", "bypassPermissions"]
        );
        assert_eq!(mode(Some(Access::Full), Some("plan")), "plan");
    }

    #[test]
    fn a_rule_that_names_nothing_is_a_blanket() {
        assert!(["Bash", "Bash(*)", "Bash(:*)", "Edit(//**)", "Write(~/**)", "*"].into_iter().all(is_blanket));
        assert!(!["Bash(npm test:*)", "Edit(./src/**)", "Read", "WebFetch(*)"].into_iter().any(is_blanket));
    }
}
