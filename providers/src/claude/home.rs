//! Where Claude Code keeps its files.

use std::{
    io,
    path::{Path, PathBuf},
};

use axiowl_core::{os, provider::Host, time};
use serde_json::Value;

use crate::kit::project;

pub(super) struct Home {
    pub folder: PathBuf,
    /// Lists the MCP servers. It lies beside the default folder, but inside a moved one.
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

    /// Whether its user has answered yes to the question of trust, for this folder or one above it in its repository.
    pub(super) fn trusts(&self, folder: &Path) -> bool {
        let config = project::settings(&self.config);
        project::up_to_repository(folder).iter().any(|folder| {
            let path = folder.display().to_string();
            let key = if cfg!(windows) { path.trim_start_matches(r"\\?\").replace('\\', "/") } else { path };
            config["projects"][key]["hasTrustDialogAccepted"] == true
        })
    }

    fn projects(&self) -> io::Result<impl Iterator<Item = PathBuf>> {
        let folder = self.folder.join("projects");
        Ok(os::list(&folder)?.into_iter().map(move |name| folder.join(name)))
    }

    pub(super) fn transcripts(&self) -> io::Result<Vec<PathBuf>> {
        Ok(self.projects()?.flat_map(|project| transcripts_in(&project)).collect())
    }

    /// A project's folder name is a lossy spelling of its path, so each one is tried.
    pub(super) fn transcript(&self, session_id: &str) -> io::Result<Option<PathBuf>> {
        let paths = self.projects()?.map(|project| project.join(format!("{session_id}.jsonl")));
        Ok(paths.filter_map(|path| Some((time::modified(&path)?, path))).max().map(|(_, path)| path))
    }
}

pub(super) fn transcripts_in(folder: &Path) -> Vec<PathBuf> {
    let names = os::list(folder).unwrap_or_default().into_iter();
    names.filter(|name| name.ends_with(".jsonl")).map(|name| folder.join(name)).collect()
}
