//! Keeping a turn that we host within its chat's access. OpenCode has no sandbox, allows everything by default, and
//! runs a project's code without asking. The limits last for one run, and are never stored in the session.

use std::{
    path::{Path, PathBuf},
    process::Command,
};

use axiowl_core::{
    Result, os,
    provider::{Access, Chat, Host},
};
use serde_json::{Map, Value, json};

use super::generation::Generation;
use crate::kit::{approvals, files, project};

/// Tells `limit.mjs` what to allow, and `server.mjs` that the turn is ours.
pub(super) const VARIABLE: &str = "AXIOWL_OPENCODE_LIMIT";
const CONFIG_VARIABLE: &str = "OPENCODE_CONFIG_CONTENT";
/// Switches off the part of OpenCode 2 that starts the configured MCP servers.
const NO_CONFIGURED_SERVERS: &str = "-opencode.config.mcp";
const PLUGIN_FOLDERS: [&str; 2] = [".opencode/plugin", ".opencode/plugins"];
const CONFIG_FILES: [&str; 4] =
    ["opencode.json", "opencode.jsonc", ".opencode/opencode.json", ".opencode/opencode.jsonc"];
/// Permission rules that we deny. The last matching rule wins, but a rule with the same name as one of the user's would
/// take that one's earlier position. Ending each name in `**` makes it a new one, which comes last.
const NO_COMMANDS: [&str; 2] = ["bash**", "task**"];
/// Tools of OpenCode 2 that can start work which outlives the turn, or which runs in another folder.
const NO_CODE: [&str; 2] = ["execute**", "subagent**"];
const NO_WRITING: [&str; 2] = ["edit**", "*_**"];

/// `opencode`, to be run in `folder` for a chat with that access. For `read`, the project's configuration is left out.
pub(super) fn command(host: &Host, folder: &Path, access: Option<Access>) -> Result<Command> {
    let mut command = host.command(&host.program()?);
    command.current_dir(folder).env("PWD", folder);
    if access == Some(Access::Read) {
        check_project(host, folder)?;
        command.env("OPENCODE_DISABLE_PROJECT_CONFIG", "1").env_remove("OPENCODE_CONFIG_PROJECT_DISABLE");
    }
    // OpenCode 2 starts them for any command that it runs in a folder, even one that only lists models.
    if access != Some(Access::Full) && Generation::of(host)? == Generation::Two {
        add_config(&mut command, json!({"plugin": [NO_CONFIGURED_SERVERS]}));
    }
    Ok(command)
}

/// Merges `more` into the configuration that `command` passes in a variable, which may already hold the user's own.
fn add_config(command: &mut Command, more: Value) {
    let so_far = command.get_envs().find(|(name, _)| *name == CONFIG_VARIABLE).and_then(|(_, value)| value);
    let mut config = project::parse(&so_far.unwrap_or_default().to_string_lossy());
    project::merge(&mut config, more);
    command.env(CONFIG_VARIABLE, config.to_string());
}

/// The folder in which OpenCode keeps long tool results, and which it reads without asking.
pub(super) fn tool_output(host: &Host) -> PathBuf {
    host.folder("XDG_DATA_HOME", ".local/share").join("opencode").join("tool-output")
}

fn project_configs(host: &Host, folder: &Path) -> impl Iterator<Item = (PathBuf, Value)> {
    let files = project::files(folder, &host.environment().home, &CONFIG_FILES);
    files.into_iter().map(|file| (file.clone(), project::settings(&file)))
}

/// Refuses `read` access in a project with plugins, which no option keeps OpenCode from importing. A project with its
/// own model providers is refused too: with its configuration left out, the history would be sent to another provider.
fn check_project(host: &Host, folder: &Path) -> Result<()> {
    let folders = project::files(folder, &host.environment().home, &PLUGIN_FOLDERS);
    let plugin = folders.iter().flat_map(|folder| files::children(folder)).next();
    let has =
        |keys: &[&str]| project_configs(host, folder).find(|(_, it)| keys.iter().any(|key| it.get(key).is_some()));
    if let Some(file) = plugin.or(has(&["plugin", "plugins"]).map(|(file, _)| file)) {
        return Err(project::read_not_possible(&format!("OpenCode would run the plugin of {}", file.display())));
    }
    match has(&["provider", "providers"]) {
        Some((file, _)) => {
            Err(project::read_not_possible(&format!("so cannot use the providers of {}", file.display())))
        }
        None => Ok(()),
    }
}

/// Adds the configuration that keeps an `opencode run`, made by `command`, within the chat's access.
pub(super) fn limit(host: &Host, run: &mut Command, folder: &Path, chat: &Chat, agent: &str) -> Result<()> {
    let access = chat.access.unwrap_or(Access::Write);
    let generation = Generation::of(host)?;
    // The denials that `limit.mjs` removes once it is loaded, since it then judges those tools itself.
    let lifted = if access == Access::Write { &NO_COMMANDS[..] } else { &[] };
    run.env(VARIABLE, json!({"access": access, "agent": agent, "lifted": lifted, "allow": chat.allow}).to_string());
    if access == Access::Full {
        run.arg("--auto");
        return Ok(());
    }
    let rules = permission_rules(host, folder, access, generation);
    // A `read` turn leaves out the project's configuration, so its instructions have to be named.
    let instructions = match access {
        Access::Read => project::files(folder, &host.environment().home, &["AGENTS.md"]),
        _ => vec![],
    };
    let plugin = write_limit_plugin(host, generation)?;
    // A formatter or a language server runs the project's code, which the model may just have written.
    let ours = json!({
        "plugin": [files::uri_of(&plugin)], "formatter": false, "lsp": false, "instructions": instructions,
        "experimental": {"continue_loop_on_deny": true}, "permission": rules, "agent": {agent: {"permission": rules}},
    });
    add_config(run, ours);
    run.env_remove("OPENCODE_PURE");
    Ok(())
}

/// The permission rules of a `read` or `write` turn. Their order matters, since the last matching rule wins.
fn permission_rules(host: &Host, folder: &Path, access: Access, generation: Generation) -> Map<String, Value> {
    let mut rules = Map::new();
    let mut denied = generation.pick(NO_COMMANDS, NO_CODE).to_vec();
    if access == Access::Read {
        rules.insert("read**".into(), hidden_files(host, folder).into());
        denied.extend(NO_WRITING);
    }
    if generation == Generation::Two {
        // In OpenCode 2 no plugin can lift a denial, so the rule asks. `run` declines unless `limit.mjs` allows the
        // call first.
        rules.insert("shell**".into(), if access == Access::Write { "ask" } else { "deny" }.into());
    }
    rules.extend(denied.into_iter().map(|rule| (rule.into(), "deny".into())));
    if access == Access::Read {
        // `*_**`, which denies other servers' tools, also matches `external_directory` and would hide the attachments.
        let attachments = tool_output(host).join("axiowl").join("*").display().to_string();
        rules.insert("external_directory**".into(), json!({attachments: "allow"}));
    }
    rules.insert("axiowl_axiowl_**".into(), "allow".into());
    rules
}

/// Saves `limit.mjs`, and returns the path to load it by: the file for OpenCode 1, and its folder for OpenCode 2.
fn write_limit_plugin(host: &Host, generation: Generation) -> Result<PathBuf> {
    let plugin_folder = host.runtime_folder().join("limit");
    let plugin = plugin_folder.join("index.mjs");
    let source = approvals::script(include_str!("limit.mjs"));
    // An unchanged file is not written again, since OpenCode 2 would reload the plugin in the middle of another turn.
    if fs_err::read_to_string(&plugin).ok().as_ref() != Some(&source) {
        os::overwrite(&plugin, source.as_bytes())?;
    }
    Ok(generation.pick(plugin, plugin_folder))
}

/// The files that the project's own rules keep from being read.
fn hidden_files(host: &Host, folder: &Path) -> Map<String, Value> {
    let mut rules = vec![];
    for (_, config) in project_configs(host, folder) {
        rules.extend(config["permission"]["read"].as_object().cloned().unwrap_or_default());
        // OpenCode 2 has the same rules as a list under `permissions`.
        let listed = config["permissions"].as_array().into_iter().flatten().filter(|rule| rule["action"] == "read");
        rules.extend(listed.filter_map(|rule| Some((rule["resource"].as_str()?.into(), rule["effect"].clone()))));
    }
    rules.into_iter().filter(|(_, action)| action != "allow").collect()
}
