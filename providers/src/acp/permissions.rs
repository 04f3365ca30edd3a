//! Answers an agent's requests for permission. Nobody watches the turn, so the chat's access decides.

use std::{
    collections::HashMap,
    path::{Component, Path, PathBuf},
};

use axiowl_core::provider::{APPROVED_TOOLS, Action, AllowedCommand, CREATE_TOOL};
use serde_json::{Value, json};

use super::agent::Agent;

/// How agents put our server's name before a tool's.
const PREFIXES: [&str; 2] = ["mcp__axiowl__", "axiowl_"];
/// Kilo starts the servers and plugins that these files name, in any folder of a project.
const SETTINGS_FILES: [&str; 4] = ["kilo.json", "kilo.jsonc", "opencode.json", "opencode.jsonc"];
/// How many unfinished calls are remembered.
const MOST_CALLS: usize = 1000;

pub(super) struct Permissions<'a> {
    agent: &'a Agent,
    folder: PathBuf,
    is_unrestricted: bool,
    allowed: &'a [AllowedCommand],
    /// The folder with the files that the chat was sent.
    pub received: Option<PathBuf>,
    /// The kind and arguments of each call that the agent has announced, by id. A request for permission need not
    /// repeat them.
    announced: HashMap<String, (Value, Value)>,
}

impl<'a> Permissions<'a> {
    pub(super) fn new(agent: &'a Agent, folder: &Path, is_unrestricted: bool, allowed: &'a [AllowedCommand]) -> Self {
        let folder = folder.canonicalize().unwrap_or_else(|_| folder.into());
        Self { agent, folder, is_unrestricted, allowed, received: None, announced: HashMap::new() }
    }

    /// Handles a notification or request from the agent, and returns the answer if it is a request for permission.
    /// `may` decides on what the chat's access does not cover.
    pub(super) fn handle(&mut self, method: &str, params: &Value, may: impl FnOnce(&Action) -> bool) -> Option<Value> {
        let call = params.get("toolCall").unwrap_or(&params["update"]);
        let id = call["toolCallId"].as_str().unwrap_or_default();
        let (kind, arguments) = self.announced.remove(id).unwrap_or_default();
        // An agent that gives no `rawInput` may show the arguments as JSON text instead.
        let shown = || serde_json::from_str(call["content"][0]["content"]["text"].as_str()?).ok();
        let arguments = call.get("rawInput").cloned().or_else(shown).unwrap_or(arguments);
        let kind = call.get("kind").filter(|kind| !kind.is_null()).cloned().unwrap_or(kind);
        if method == "session/update" && !matches!(call["status"].as_str(), Some("completed" | "failed")) {
            if self.announced.len() < MOST_CALLS {
                self.announced.insert(id.into(), (kind, arguments));
            }
            return None;
        }
        let options = params["options"].as_array().filter(|_| method == "session/request_permission")?;
        let is_granted = self.is_unrestricted
            || self.asks_about_attachments(call, &arguments)
            || self.allows(call, &kind, &arguments)
            || may(&action(call, &kind, &arguments));
        // An "always" option is never chosen, since the agent would save it in the user's settings.
        let wanted = if is_granted { "allow_once" } else { "reject_once" };
        Some(match options.iter().find(|option| option["kind"] == wanted) {
            Some(option) => json!({"outcome": {"outcome": "selected", "optionId": option["optionId"]}}),
            None => json!({"outcome": {"outcome": "cancelled"}}),
        })
    }

    /// Whether `write` access, or the chat's allow list, covers the call.
    fn allows(&self, call: &Value, kind: &Value, arguments: &Value) -> bool {
        let lists = [&call["locations"], &call["content"]].map(|list| list.as_array().into_iter().flatten());
        let mut paths = (self.agent.edited_files)(call["title"].as_str().unwrap_or_default(), arguments);
        let is_known_edit = !paths.is_empty() && kind == "other";
        paths.extend(lists.into_iter().flatten().filter_map(|item| item["path"].as_str()).map(Into::into));
        match if is_known_edit { Some("edit") } else { kind.as_str() } {
            Some("read" | "search" | "fetch") => true,
            Some("edit" | "delete" | "move") => !paths.is_empty() && paths.iter().all(|path| self.may_edit(path)),
            Some("execute") => shell_line(arguments).is_some_and(|line| AllowedCommand::all_allow(self.allowed, line)),
            // Our tools are recognised by name only in a call of the kind `other`, because a model can shape the title
            // of a command.
            Some("other") => call["_meta"]["toolName"].as_str().or(call["title"].as_str()).is_some_and(is_ours),
            _ => false,
        }
    }

    /// Whether the call only asks to enter the folder of the chat's attachments. Kilo asks that before it does anything
    /// outside its own folder, and asks again for an edit there.
    fn asks_about_attachments(&self, call: &Value, arguments: &Value) -> bool {
        let real = |path: Option<&Path>| path?.canonicalize().ok();
        let asked = arguments["parentDir"].as_str().filter(|folder| call["title"] == *folder).map(Path::new);
        real(asked).zip(real(self.received.as_deref())).is_some_and(|(asked, received)| asked.starts_with(received))
            && call["kind"] == "other"
    }

    /// Whether `path` lies within the chat's folder once links are followed, and every part of it has a plain name.
    fn may_edit(&self, path: &str) -> bool {
        let path = self.folder.join(path);
        let existing = path.ancestors().find(|above| above.symlink_metadata().is_ok());
        let real = existing.and_then(|above| Some(above.canonicalize().ok()?.join(path.strip_prefix(above).ok()?)));
        real.is_some_and(|real| real.strip_prefix(&self.folder).is_ok_and(|within| within.components().all(is_plain)))
    }
}

/// A hidden name may be that of a hook or of the agent's own settings, and the agent may take `~` for the home folder.
fn is_plain(part: Component) -> bool {
    let Component::Normal(name) = part else { return false };
    !name.to_string_lossy().starts_with(['.', '~']) && !SETTINGS_FILES.iter().any(|it| name.eq_ignore_ascii_case(it))
}

/// The shell line of a call, unless the call has another argument that could change what runs or where.
fn shell_line(arguments: &Value) -> Option<&str> {
    let arguments = arguments.as_object()?;
    let mut meaningful = arguments.iter().filter(|(name, value)| {
        *name != "description"
            && (value.is_string() || value.is_object() || value.as_array().is_some_and(|it| !it.is_empty()))
    });
    // With two, the agent might run the one that we did not judge.
    let (Some((name, value)), None) = (meaningful.next(), meaningful.next()) else { return None };
    match (name.as_str(), value.as_array().map(Vec::as_slice)) {
        ("command" | "commands", None) => value.as_str(),
        ("commands", Some([line])) => line.as_str(),
        _ => None,
    }
}

fn action(call: &Value, kind: &Value, arguments: &Value) -> Action {
    match shell_line(arguments).filter(|_| kind == "execute") {
        Some(line) => Action::Command(line.into()),
        None => {
            let details = if arguments.is_null() { &call["content"] } else { arguments };
            Action::Tool(format!("{} {details}", call["title"].as_str().unwrap_or("a tool")))
        }
    }
}

/// Whether the tool is one of AxiOwl's. That includes creating, which our MCP server keeps within the turn's access.
fn is_ours(tool: &str) -> bool {
    let mut names = PREFIXES.iter().filter_map(|prefix| tool.strip_prefix(prefix));
    names.any(|name| name == CREATE_TOOL || APPROVED_TOOLS.contains(&name))
}

#[cfg(all(test, unix))]
mod tests {
    use super::*;

    #[test]
    fn a_line_is_judged_only_if_nothing_else_could_run() {
        for alone in [
            json!({"command": "make", "description": "builds", "timeout": 9, "is_background": false}),
            json!({"commands": ["make"]}),
            json!({"commands": "make"}),
        ] {
            assert_eq!(shell_line(&alone), Some("make"), "{alone}");
        }
        for decoy in [
            json!({"command": "make", "commands": "rm x"}),
            json!({"command": "make", "args": ["-f", "x"]}),
            json!({"command": "make", "cwd": "/"}),
            json!({"commands": ["make", "rm x"]}),
        ] {
            assert_eq!(shell_line(&decoy), None, "{decoy}");
        }
    }

    #[test]
    fn only_edits_in_the_folder_and_our_own_tools_are_allowed() {
        let folder = tempfile::tempdir().unwrap();
        std::os::unix::fs::symlink("/", folder.path().join("link")).unwrap();
        std::os::unix::fs::symlink("/missing", folder.path().join("dangling")).unwrap();
        let permissions = Permissions::new(crate::acp::known::CLINE, folder.path(), false, &[]);
        let edits =
            |path: &str| permissions.allows(&json!({"locations": [{"path": path}]}), &json!("edit"), &Value::Null);
        assert!(edits("new/file") && edits(&format!("{}/file", folder.path().display())));
        assert!(
            ![
                "../file",
                "new/../../file",
                "/file",
                "link/file",
                "dangling",
                ".git/hooks/x",
                "~/x",
                "kilo.json",
                "sub/OpenCode.jsonc"
            ]
            .into_iter()
            .any(edits)
        );
        let decoy = json!({"path": "file", "input": "*** Update File: file\n*** Move to: /file"});
        assert!(!permissions.allows(&json!({"title": "apply_patch: {}"}), &json!("edit"), &decoy));
        let calls =
            |kind: Value| permissions.allows(&json!({"title": "mcp__axiowl__axiowl_whoami"}), &kind, &Value::Null);
        assert_eq!(
            [json!("other"), json!("execute"), json!("edit"), Value::Null].map(calls),
            [true, false, false, false]
        );
    }
}
