//! Gemini's policies: reading those of the user and the administrator, and writing ours.

use std::path::{Path, PathBuf};

use axiowl_core::{Error, Reason, Result, os, provider::Host, text};
use serde_json::Value;

use super::{access::SHELL_TOOL, home};
use crate::kit::{files, project};

const SYSTEM_FOLDER: &str = match () {
    () if cfg!(windows) => r"C:\ProgramData\gemini-cli",
    () if cfg!(target_os = "macos") => "/Library/Application Support/GeminiCli",
    () => "/etc/gemini-cli",
};

/// Whether an administrator has policies. Gemini would then either ignore our admin policy, or use it instead of
/// theirs.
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

/// Saves a policy in a file named after its content, and returns the path.
pub(super) fn write(host: &Host, policy: &str) -> Result<PathBuf> {
    let path = host.runtime_folder().join("policies").join(format!("{}.toml", files::name_for(policy)));
    check_no_comma(&path, "AXIOWL_HOME")?;
    os::overwrite(&path, policy.as_bytes())?;
    Ok(path)
}

/// Refuses a policy path with a comma, at which Gemini would split it. The user can move the path by setting
/// `variable`.
pub(super) fn check_no_comma(path: &Path, variable: &str) -> Result<()> {
    if path.to_string_lossy().contains(',') {
        let cause = format!("Gemini CLI would split {} at its comma, and run without that policy", path.display());
        return Err(Error::new(Reason::Unsupported, cause).hint(format!("set {variable} to a path with no comma")));
    }
    Ok(())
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
