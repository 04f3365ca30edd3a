//! The builds of VS Code: their programs, their folders, and setting each one up.

use std::{collections::BTreeSet, path::PathBuf};

use axiowl_core::{
    Error, Reason, Result,
    provider::{Host, Presence, Step},
    text,
};
use jiff::Timestamp;

use crate::kit::{
    editor::{self, Window},
    files,
};

/// Each build's program, and its folder among the user's application data.
const BUILDS: [(&str, &str); 5] = [
    ("code", "Code"),
    ("code-insiders", "Code - Insiders"),
    ("codium", "VSCodium"),
    ("code-oss", "Code - OSS"),
    ("code-server", "code-server"),
];
/// The oldest release, by its minor version, that is known to have every command that the extension needs.
pub(super) const OLDEST: u32 = 114;

pub(super) fn programs(host: &Host) -> Vec<PathBuf> {
    let mut programs: Vec<PathBuf> = host.locate().into_iter().collect();
    for program in BUILDS.iter().filter_map(|(name, _)| host.find(name.as_ref())) {
        // Some systems link one name to another.
        if programs.iter().all(|known| known.canonicalize().ok() != program.canonicalize().ok()) {
            programs.push(program);
        }
    }
    programs
}

pub(super) fn steps(host: &Host) -> Vec<Step> {
    let server = host.environment().command_line(&["mcp-server", "--host", "vscode"]);
    programs(host).iter().flat_map(|program| editor::install_steps(host, program, Some(&server))).collect()
}

/// The open windows, the most recently focused first. Cursor runs the same extension, but its windows are left out.
pub(super) fn windows(host: &Host) -> Vec<Window> {
    editor::windows(host).into_iter().filter(|window| window.state.scheme != "cursor").collect()
}

/// A chat's presence, given the window that owns it and what its record showed at `saved_at`. A record from before the
/// window opened tells of a turn that has since ended.
pub(super) fn presence(window: Option<&Window>, saved_at: Option<Timestamp>, recorded: Presence) -> Presence {
    match window {
        Some(window) if window.was_open_at(saved_at) => recorded,
        Some(_) => Presence::Idle,
        None => Presence::Closed,
    }
}

/// The `User` folders: the usual ones, and any other that a window has ever named.
pub(super) fn user_folders(host: &Host, windows: &[Window]) -> BTreeSet<PathBuf> {
    let memory = host.runtime_folder().with_file_name("vscode-folders.json");
    let mut folders: BTreeSet<PathBuf> = files::read_json(&memory).unwrap_or_default();
    let known = folders.len();
    folders.extend(windows.iter().map(|window| window.state.user_folder.clone()));
    if folders.len() > known {
        files::write_json(&memory, &folders).ok();
    }
    // code-server keeps its folder where Linux programs do, also on a Mac.
    let shared = host.folder("XDG_DATA_HOME", ".local/share");
    let parents = match std::env::consts::OS {
        "windows" => [host.folder("APPDATA", "AppData/Roaming"), host.folder("LOCALAPPDATA", "AppData/Local")],
        "macos" => [host.environment().home.join("Library/Application Support"), shared],
        _ => [host.folder("XDG_CONFIG_HOME", ".config"), shared],
    };
    folders.extend(parents.iter().flat_map(|parent| BUILDS.map(|(_, name)| parent.join(name).join("User"))));
    folders
}

/// The window's minor version, such as 114 for 1.114.0. A version that we cannot parse counts as the newest.
pub(super) fn release(window: &Window) -> u32 {
    window.state.version.split('.').nth(1).and_then(|minor| minor.parse().ok()).unwrap_or(u32::MAX)
}

/// The editor's name and version, for messages.
pub(super) fn name(window: &Window) -> String {
    text::excerpt(&format!("{} {}", window.state.editor, window.state.version), 60)
}

pub(super) fn check_windows(host: &Host) -> Result<String> {
    let windows = windows(host);
    if let Some(old) = windows.iter().find(|window| release(window) < OLDEST) {
        return Err(Error::new(Reason::Unsupported, format!("{} is too old", name(old)))
            .hint(format!("update it to 1.{OLDEST} or later")));
    }
    Ok(match windows.first() {
        Some(window) => format!("{} open; the last used is {}", windows.len(), name(window)),
        None => "none runs the extension now; one that was open during `install` may need a reload".into(),
    })
}

pub(super) fn check_new_chats(host: &Host) -> Result<String> {
    let settings = windows(host).into_iter().flat_map(|window| window.state.agent_host_settings);
    let changes: BTreeSet<String> = settings.map(|(name, value)| format!("`{name}` to {}", !value)).collect();
    if changes.is_empty() {
        return Ok("no open window is set to begin them in the agent host".into());
    }
    Err(Error::new(Reason::Unsupported, "they begin in VS Code's agent host, whose chats AxiOwl cannot reach")
        .hint(format!("in VS Code's settings, set {}", Vec::from_iter(changes).join(" and "))))
}
