//! Keeping a turn that we host within its chat's permissions.

use std::{
    path::{Path, PathBuf},
    process::Command,
};

use axiowl_core::{
    Error, Reason, Result, os,
    provider::{Access, CREATE_TOOL, Chat, Host},
    text,
};
use serde_json::Value;

use super::{SERVER, allow, home};
use crate::kit::{files, project};

/// With nobody to ask, Gemini lets the model enter plan mode and leave it again, and approves everything from then on.
const PLAN_TOOLS: &[&str] = &["enter_plan_mode", "exit_plan_mode"];
/// The user's own policies might allow these. To allow the others instead would override the user's own denials.
pub(super) const WRITING_TOOLS: &[&str] = &["write_file", "replace", "activate_skill", "discovered_tool_*", SHELL_TOOL];
pub(super) const SHELL_TOOL: &str = "run_shell_command";
const TRUST_VARIABLE: &str = "GEMINI_CLI_TRUST_WORKSPACE";

const SYSTEM_FOLDER: &str = match () {
    () if cfg!(windows) => r"C:\ProgramData\gemini-cli",
    () if cfg!(target_os = "macos") => "/Library/Application Support/GeminiCli",
    () => "/etc/gemini-cli",
};

/// Whether an administrator has policies. Gemini would ignore ours, or take ours instead of theirs.
pub(super) fn is_managed(host: &Host, cwd: &Path) -> bool {
    let policies = os::list(&Path::new(SYSTEM_FOLDER).join("policies")).unwrap_or_default();
    has_setting(host, cwd, "adminPolicyPaths") || policies.iter().any(|name| name.ends_with(".toml"))
}

/// Whether any of the settings files that count in this folder has the key.
pub(super) fn has_setting(host: &Host, cwd: &Path, key: &str) -> bool {
    let system = Path::new(SYSTEM_FOLDER);
    let file = |variable, name| host.variable(variable).map_or_else(|| system.join(name), PathBuf::from);
    let settings = [
        file("GEMINI_CLI_SYSTEM_SETTINGS_PATH", "settings.json"),
        file("GEMINI_CLI_SYSTEM_DEFAULTS_PATH", "system-defaults.json"),
        home::folder(host).join("settings.json"),
        cwd.join(".gemini/settings.json"),
    ];
    settings.iter().any(|path| fs_err::read_to_string(path).is_ok_and(|text| text.contains(&format!("{key:?}"))))
}

/// Refuses an access that would not hold.
pub(super) fn check(host: &Host, cwd: &Path, access: Option<Access>) -> Result<()> {
    if matches!(access, Some(Access::Read | Access::Write)) && is_managed(host, cwd) {
        return Err(Error::new(Reason::Unsupported, "Gemini CLI has admin policies here, and cannot add AxiOwl's")
            .hint("create a chat without --access, or give this one `full`; those policies then decide"));
    }
    Ok(())
}

pub(super) fn limit(host: &Host, command: &mut Command, cwd: &Path, chat: &Chat) -> Result<()> {
    let access = chat.access;
    if access == Some(Access::Full) {
        command.arg("--approval-mode=yolo");
        return Ok(());
    }
    if is_managed(host, cwd) {
        return check(host, cwd, access);
    }
    let mut denied = PLAN_TOOLS.to_vec();
    if access == Some(Access::Read) {
        denied.extend(WRITING_TOOLS);
        command.args(["--approval-mode=default", "--allowed-mcp-server-names", SERVER, "--extensions=none"]);
        leave_out_project(host, command, cwd);
    } else {
        denied.extend(allows_any_command(host, cwd).then_some(SHELL_TOOL));
        command.args(access.map(|_| "--approval-mode=auto_edit"));
        allow::add(host, command, cwd, &chat.allow)?;
    }
    // Our server keeps creating within the turn's bounds.
    let policy = format!(
        "[[rule]]\ntoolName = {denied:?}\ndecision = \"deny\"\npriority = 999\n\n\
         [[rule]]\nmcpName = {SERVER:?}\ntoolName = {CREATE_TOOL:?}\ndecision = \"allow\"\npriority = 900\n"
    );
    // `--policy` would take the place of the user's own policies.
    command.arg("--admin-policy").arg(write_policy(host, &policy)?);
    Ok(())
}

pub(super) fn write_policy(host: &Host, policy: &str) -> Result<PathBuf> {
    let path = host.runtime_folder().join("policies").join(format!("{}.toml", files::name_for(policy)));
    check_no_comma(&path, "AXIOWL_HOME")?;
    os::overwrite(&path, policy.as_bytes())?;
    Ok(path)
}

/// Refuses a path of policies that Gemini would misread. `variable` is what moves it.
pub(super) fn check_no_comma(path: &Path, variable: &str) -> Result<()> {
    if path.to_string_lossy().contains(',') {
        let cause = format!("Gemini CLI would split {} at its comma, and run without that policy", path.display());
        return Err(Error::new(Reason::Unsupported, cause).hint(format!("set {variable} to a path with no comma")));
    }
    Ok(())
}

/// Keeps a trusted project's hooks, servers and commands from running.
fn leave_out_project(host: &Host, command: &mut Command, cwd: &Path) {
    let settings = cwd.join(".gemini/settings.json");
    if settings.exists() && settings != home::folder(host).join("settings.json") {
        // Gemini reads its settings as in an untrusted folder, and only then takes in the option.
        command.env(TRUST_VARIABLE, "false").args(home::trusts(host, cwd).then_some("--skip-trust"));
    }
    // A variable such as BASH_ENV would run the project's code. One that is set already is left alone by Gemini.
    let above = cwd.ancestors().take_while(|folder| *folder != host.environment().home);
    let files = above.flat_map(|folder| [".gemini/.env", ".env"].map(|name| text::read(&folder.join(name))));
    for file in files.flatten() {
        let names = file.lines().filter_map(|line| line.trim().trim_start_matches("export ").split(['=', ':']).next());
        let is_word = |name: &&str| !name.is_empty() && name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_');
        for name in names.map(str::trim).filter(is_word).filter(|name| !reaches_the_model(name)) {
            if command.get_envs().all(|(set, _)| set != name) {
                command.env(name, "");
            }
        }
    }
}

fn reaches_the_model(variable: &str) -> bool {
    ["GEMINI_API_KEY", "GEMINI_MODEL"].contains(&variable)
        || variable.starts_with("GOOGLE_")
        || variable.to_ascii_uppercase().ends_with("_PROXY")
}

/// Whether the user's settings or policies allow the shell as a whole, and not only commands that they name.
pub(super) fn allows_any_command(host: &Host, cwd: &Path) -> bool {
    let settings = user_settings(host, cwd);
    let is_shell = |tool: &str| ["*", SHELL_TOOL, "ShellTool"].contains(&tool);
    let mut listed =
        settings.iter().flat_map(|it| ["allowed", "core"].map(|list| project::strings(&it["tools"][list])));
    let is_blanket = |rule: &Value| {
        let tools = &rule["toolName"];
        let names_shell = tools.is_null() || tools.as_str().into_iter().chain(project::strings(tools)).any(is_shell);
        let is_narrowed =
            ["commandPrefix", "commandRegex", "argsPattern", "mcpName"].iter().any(|it| rule.get(it).is_some());
        rule["decision"] == "allow" && names_shell && !is_narrowed
    };
    listed.any(|mut tools| tools.any(is_shell)) || user_rules(host, cwd).iter().any(is_blanket)
}

fn user_settings(host: &Host, cwd: &Path) -> [Value; 2] {
    [home::folder(host), cwd.join(".gemini")].map(|folder| project::settings(&folder.join("settings.json")))
}

/// The rules of the user's own policies.
pub(super) fn user_rules(host: &Host, cwd: &Path) -> Vec<Value> {
    let settings = user_settings(host, cwd);
    let elsewhere = settings.iter().flat_map(|it| project::strings(&it["policyPaths"]));
    let elsewhere = elsewhere.map(|path| host.environment().home.join(path.trim_start_matches("~/")));
    let places = elsewhere.chain([home::folder(host).join("policies")]);
    let policies = places.flat_map(|place| [files::children(&place), vec![place]].concat());
    let policies = policies.filter_map(|file| toml_edit::de::from_str::<Value>(&text::read(&file).ok()?).ok());
    policies.filter_map(|policy| policy["rule"].as_array().cloned()).flatten().collect()
}
