//! Where Claude Code keeps its files.

use std::{
    io,
    path::{Path, PathBuf},
};

use axiowl_core::{Result, os, provider::Host, time};
use serde_json::Value;

use crate::kit::{self, project};

pub(super) struct Home {
    pub folder: PathBuf,
    /// `.claude.json`, which lists the MCP servers and the trusted folders. It lies beside the default folder, but
    /// inside one that `CLAUDE_CONFIG_DIR` names.
    pub config: PathBuf,
}

impl Home {
    pub(super) fn of(host: &Host) -> Self {
        let variable = "CLAUDE_CONFIG_DIR";
        Self { folder: host.folder(variable, ".claude"), config: host.folder(variable, "").join(".claude.json") }
    }

    pub(super) fn settings_path(&self) -> PathBuf {
        self.folder.join("settings.json")
    }

    /// The user's settings; `null` if they cannot be read.
    pub(super) fn settings(&self) -> Value {
        project::settings(&self.settings_path())
    }

    /// A test of whether the user has told Claude Code to trust a folder, or one above it in its repository.
    pub(super) fn trust(&self) -> impl Fn(&Path) -> bool + use<> {
        let config = project::settings(&self.config);
        move |folder| {
            project::up_to_repository(folder).iter().any(|folder| {
                let path = folder.display().to_string();
                let key = if cfg!(windows) { path.trim_start_matches(r"\\?\").replace('\\', "/") } else { path };
                config["projects"][key]["hasTrustDialogAccepted"] == true
            })
        }
    }

    fn projects(&self) -> io::Result<impl Iterator<Item = PathBuf>> {
        let folder = self.folder.join("projects");
        Ok(os::list(&folder)?.into_iter().map(move |name| folder.join(name)))
    }

    pub(super) fn transcripts(&self) -> io::Result<Vec<PathBuf>> {
        Ok(self.projects()?.flat_map(|project| transcripts_in(&project)).collect())
    }

    /// The session's transcript, or the newest if there are several. Every project's folder is tried, because a
    /// folder's name is only a lossy spelling of the project's path.
    pub(super) fn transcript(&self, session_id: &str) -> io::Result<Option<PathBuf>> {
        let paths = self.projects()?.map(|project| project.join(format!("{session_id}.jsonl")));
        Ok(paths.filter_map(|path| Some((time::modified(&path)?, path))).max().map(|(_, path)| path))
    }
}

/// Checks that a session id is a UUID, which is all that may reach a path or the program. `--resume` would take any
/// other word for a title.
pub(super) fn session_id(id: &str) -> Result<String> {
    kit::uuid_session(id, "Claude Code")
}

pub(super) fn transcripts_in(folder: &Path) -> Vec<PathBuf> {
    let names = os::list(folder).unwrap_or_default().into_iter();
    names.filter(|name| name.ends_with(".jsonl")).map(|name| folder.join(name)).collect()
}
