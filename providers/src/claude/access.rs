//! Keeps a turn that we host within its chat's access. `claude -p` never asks whether a folder is trusted, and one
//! settings file cannot take back what another allows. So the program loads only the settings files that fit the
//! access, and we copy the safe parts of the others into a file of our own.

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

/// The tools of a read-only turn. They include no shell, since a shell would run whatever the user's settings allow.
const READING_TOOLS: &str = "--tools=Read,Grep,Glob,WebFetch,WebSearch";
/// The settings that a trusted project needs to reach its own model. Without them, the chat's history would be sent to
/// another model.
const LOGIN_KEYS: [&str; 2] = ["env", "apiKeyHelper"];
/// The tools that run commands or write files.
const POWERFUL_TOOLS: [&str; 7] = ["*", "Bash", "PowerShell", "Edit", "Write", "MultiEdit", "NotebookEdit"];
/// Turns off the tools that Claude Code offers once it can send us questions. They need a person at the window, or
/// change the chat's mode permanently.
const NO_DIALOGS: &str = "--disallowedTools=AskUserQuestion,EnterPlanMode,ExitPlanMode";

/// One settings file.
struct Layer {
    /// The folder that a rule's path is relative to if it starts with a single `/`.
    base: PathBuf,
    settings: Value,
}

/// Adds the options for the chat's access to `command`, and writes the settings that those options name to `file`.
/// `last_mode` is the permission mode in which the session last ran.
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
    let trusts_folder = home.trust();
    let is_trusted = trusts_folder(folder);
    let in_force = || [&user].into_iter().chain(project.iter().filter(|_| is_trusted));
    // Trust in a folder does not reach the folders above it, which may be anyone's, as `/tmp` is.
    let trusts = |layer: &Layer| trusts_folder(&layer.base);
    let trusted = [&user].into_iter().chain(project.iter().filter(|layer| trusts(layer)));
    let configured = trusted.filter_map(|layer| layer.settings["permissions"]["defaultMode"].as_str()).next_back();
    let mode = mode(access, last_mode.or(configured.filter(|_| access.is_none())));
    let only_reads = access == Some(Access::Read) || mode == "plan";

    let is_full = mode == "bypassPermissions";
    let loads_user = is_full || only_reads || !in_force().any(Layer::exceeds_write);
    let loads_project = is_full || (loads_user && is_trusted && !only_reads);
    // Allowed commands become rules of Claude Code's own. It parses a line as its shell does, so it can allow even a
    // commit whose message has several lines.
    let allowed = chat.allow.iter().filter(|_| !only_reads).map(|command| format!("Bash({command} *)"));
    let received = chat.received.iter().map(|folder| format!("Read(/{}/**)", rule_path(folder)));
    let mut copied = json!({"permissions": {"allow": Vec::from_iter(allowed.chain(received))}});
    if !loads_user {
        project::merge(&mut copied, user.within_write());
    }
    for layer in project.iter().filter(|_| !loads_project) {
        let part = match (trusts(layer), only_reads) {
            (true, false) => layer.within_write(),
            (true, true) => layer.restrictions_with(&LOGIN_KEYS),
            (false, _) => layer.restrictions_with(&[]),
        };
        project::merge(&mut copied, part);
    }
    if !is_full {
        // Claude Code's own files must not be edited: they include its memory, which every later chat reads.
        let own_files = format!("Edit(/{}/**)", rule_path(&home.folder));
        project::merge(&mut copied, json!({"permissions": {"deny": [own_files]}}));
    }
    os::overwrite(file, copied.to_string().as_bytes())?;

    command.arg(format!("--permission-mode={mode}")).arg("--settings").arg(file);
    command.args(["--permission-prompt-tool=stdio", NO_DIALOGS]);
    command.args(only_reads.then_some(READING_TOOLS));
    if !loads_project {
        command.arg(if loads_user { "--setting-sources=user" } else { "--setting-sources=" });
        let servers = json!({"mcpServers": {"axiowl": setup::server(host)}});
        command.arg("--strict-mcp-config").arg(format!("--mcp-config={servers}"));
        // Without the project's settings, its CLAUDE.md would not be loaded either. That is only text, so it is added
        // again.
        command.arg(format!("--add-dir={}", folder.display())).env("CLAUDE_CODE_ADDITIONAL_DIRECTORIES_CLAUDE_MD", "1");
    }
    Ok(())
}

/// The permission mode of a turn, given the session's `own` mode. In `default`, every edit needs an approval. Plan mode
/// is always kept, since a turn in any other mode would end it for the user too.
fn mode(access: Option<Access>, own: Option<&str>) -> &'static str {
    match (access, own) {
        (_, Some("plan")) => "plan",
        (Some(Access::Full), _) => "bypassPermissions",
        (Some(Access::Write), _) | (None, Some("acceptEdits" | "auto" | "bypassPermissions")) => "acceptEdits",
        (Some(Access::Read) | None, _) => "default",
    }
}

/// The project's settings files, from the lowest precedence to the highest.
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

/// Whether a rule allows a tool that runs commands or writes files, without limiting it to any command or path.
fn is_blanket(rule: &str) -> bool {
    let (tool, scope) = rule.trim().trim_end_matches(')').split_once('(').unwrap_or((rule.trim(), ""));
    POWERFUL_TOOLS.contains(&tool) && scope.chars().all(|c| "*:/~ ".contains(c))
}

impl Layer {
    /// Whether the file allows more than `write` access does.
    fn exceeds_write(&self) -> bool {
        let permissions = &self.settings["permissions"];
        project::strings(&permissions["allow"]).any(is_blanket)
            || project::strings(&permissions["additionalDirectories"]).next().is_some()
    }

    /// One of the file's lists of rules, with relative paths made absolute, so that the rules mean the same in another
    /// file.
    fn rules(&self, list: &str) -> Vec<String> {
        let anchored = |rule: &str| match rule.split_once("(/") {
            Some((tool @ ("Read" | "Edit" | "Write"), path)) if !path.starts_with('/') => {
                format!("{tool}(/{}/{path}", rule_path(&self.base))
            }
            _ => rule.into(),
        };
        project::strings(&self.settings["permissions"][list]).map(anchored).collect()
    }

    /// The file's `deny` and `ask` rules, and its settings under `keys`.
    fn restrictions_with(&self, keys: &[&str]) -> Value {
        let mut part = json!({"permissions": {"deny": self.rules("deny"), "ask": self.rules("ask")}});
        for (key, value) in keys.iter().filter_map(|key| Some((*key, self.settings.get(key)?))) {
            part[key] = value.clone();
        }
        part
    }

    /// All of the file's settings, except those that would let a turn run any command or write outside its folder.
    fn within_write(&self) -> Value {
        let keys = self.settings.as_object().into_iter().flat_map(|settings| settings.keys());
        let mut part =
            self.restrictions_with(&Vec::from_iter(keys.map(String::as_str).filter(|key| *key != "permissions")));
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
