//! Where Cursor keeps its files.

use std::path::{Path, PathBuf};

use axiowl_core::provider::Host;

use crate::kit::files;

/// What the editor and the CLI share: hooks, MCP servers, skills and transcripts.
pub(super) fn shared(host: &Host) -> PathBuf {
    host.environment().home.join(".cursor")
}

pub(super) fn cli(host: &Host) -> PathBuf {
    let under_xdg = || Some(Path::new(host.location("XDG_CONFIG_HOME").filter(|_| cfg!(unix))?).join("cursor"));
    host.location("CURSOR_CONFIG_DIR").map(PathBuf::from).or_else(under_xdg).unwrap_or_else(|| shared(host))
}

pub(super) fn editor(host: &Host) -> PathBuf {
    let applications = match std::env::consts::OS {
        "windows" => host.folder("APPDATA", r"AppData\Roaming"),
        "macos" => host.environment().home.join("Library/Application Support"),
        _ => host.folder("XDG_CONFIG_HOME", ".config"),
    };
    applications.join("Cursor")
}

/// One folder for each workspace. Its name is derived from the workspace's path, which cannot be recovered from it.
pub(super) fn projects(host: &Host) -> Vec<PathBuf> {
    files::children(&shared(host).join("projects"))
}

/// A folder for our own files of this kind, which both Cursor providers read.
pub(super) fn notes(host: &Host, kind: &str) -> PathBuf {
    host.runtime_folder().with_file_name(super::CURSOR).join(kind)
}
