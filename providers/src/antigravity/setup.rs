//! What `install` puts into Antigravity's settings.

use std::path::{Path, PathBuf};

use axiowl_core::provider::{APPROVED_TOOLS, CREATE_TOOL, Host, Provider, Step};
use serde_json::{Map, json};

use super::{SHORT, Surface, home, hooks, sidecar};
use crate::kit::{self, Shell, keys, project};

/// The file that lists the tools which a surface may use without asking, and the keys that lead to that list.
fn grants(host: &Host, surface: Surface) -> (PathBuf, &'static [&'static str]) {
    match surface {
        Surface::Cli => (host.environment().home.join(home::CLI).join("settings.json"), &["permissions", "allow"]),
        Surface::App => (home::config(host).join("config.json"), &["userSettings", "globalPermissionGrants", "allow"]),
    }
}

fn grant(tool: &str) -> String {
    format!("mcp(axiowl/{tool})")
}

pub(super) fn approves_creating(host: &Host, surface: Surface) -> Option<PathBuf> {
    let (file, place) = grants(host, surface);
    let settings = project::settings(&file);
    let covering = ["mcp(*)".into(), grant("*"), grant(CREATE_TOOL)];
    let list = place.iter().fold(&settings, |value, key| &value[key]);
    project::strings(list).any(|rule| covering.contains(&rule.into())).then_some(file)
}

pub(super) fn steps(host: &Host, surface: Surface) -> Vec<Step> {
    let config = home::config(host);
    let server = kit::launch_entry(host, &["mcp-server", "--host", SHORT]);
    let mut steps = vec![
        Step::JsonEntry { path: config.join("mcp_config.json"), keys: keys(&["mcpServers", "axiowl"]), value: server },
        kit::skill_step(&config),
    ];
    steps.extend(hook_steps(host, surface.id()));
    let (path, place) = grants(host, surface);
    steps.extend(APPROVED_TOOLS.map(|tool| Step::JsonItem {
        path: path.clone(),
        keys: keys(place),
        value: json!(grant(tool)),
    }));
    if surface == Surface::App {
        let mut manifest = kit::launch_entry(host, &["hook", surface.id(), sidecar::EVENT]);
        manifest["description"] = json!("Wakes a chat when AxiOwl has mail for it");
        manifest["restart_policy"] = json!("on-failure");
        steps.extend([
            Step::File { path: sidecar::manifest(host), content: format!("{manifest:#}\n") },
            Step::JsonEntry { path, keys: keys(&["sidecars", "axiowl"]), value: json!({"enabled": true}) },
        ]);
    }
    steps
}

/// The steps that install our hooks. On Windows a hook's command cannot contain quotes, so it calls a batch file that
/// holds our quoted path. Hooks run in the folder of `hooks.json`, so the batch file goes there.
fn hook_steps(host: &Host, provider: &str) -> Vec<Step> {
    let config = home::config(host);
    let environment = host.environment();
    let name = format!("axiowl-{provider}");
    let line = |event: &str| match cfg!(windows) {
        true => format!(r".\{name}.cmd {event}"),
        false => Shell::Posix.hook_line(host, provider, event),
    };
    let handlers = |event: &str| (event.to_owned(), json!([{"type": "command", "command": line(event)}]));
    let group = Map::from_iter(hooks::EVENTS.map(handlers));
    let entry = Step::JsonEntry { path: config.join("hooks.json"), keys: keys(&[&name]), value: group.into() };
    let batch = cfg!(windows).then(|| Step::File {
        path: config.join(format!("{name}.cmd")),
        content: batch_file(&environment.command_line(&["hook", provider]), &environment.home),
    });
    batch.into_iter().chain([entry]).collect()
}

/// A batch file that runs `words`, followed by its own first argument, and always succeeds.
fn batch_file(words: &[String], home: &Path) -> String {
    // A batch file is read in the console's code page, which may lack letters of the user's name. So the home folder is
    // written as a variable.
    let home = format!(r"{}\", home.display());
    let quote = |word: &String| {
        let (start, rest) = word.strip_prefix(&home).map_or(("", word.as_str()), |rest| (r"%USERPROFILE%\", rest));
        format!("\"{start}{}\"", rest.replace('%', "%%"))
    };
    let line = words.iter().map(quote).collect::<Vec<_>>().join(" ");
    let code_page = if line.is_ascii() { "" } else { "@chcp 65001 <nul >nul\r\n" };
    format!("{code_page}@{line} %1 2>nul\r\n@exit /b 0\r\n")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_batch_file_holds_any_path() {
        let batch = |program: &str| batch_file(&[program.into(), "hook".into()], Path::new(r"C:\Users\Zoë B"));
        assert_eq!(
            batch(r"C:\Users\Zoë B\100% & more\axiowl.exe"),
            "@\"%USERPROFILE%\\100%% & more\\axiowl.exe\" \"hook\" %1 2>nul\r\n@exit /b 0\r\n"
        );
        assert!(batch(r"D:\été\axiowl.exe").starts_with("@chcp 65001"));
    }
}
