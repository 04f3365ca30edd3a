//! `installed.json`: each step that is in place, whose it is, and what it displaced.

use std::{collections::BTreeMap, path::PathBuf};

use axiowl_core::{
    Error, Node, Result, os,
    provider::{CommandStep, Step},
    text,
};
use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Journal {
    pub files: BTreeMap<PathBuf, FileRecord>,
    /// The folders that we created. Each is removed once it is empty again.
    pub folders: Vec<PathBuf>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub commands: Vec<Ran>,
}

/// A command that has been run, and the providers that want its package.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Ran {
    pub step: CommandStep,
    pub owners: Vec<String>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct FileRecord {
    pub steps: Vec<Applied>,
    /// Whether we created the file.
    pub created: bool,
    /// The file's whole text before and after. A user's file may hold secrets, so this is kept only if undoing the
    /// steps would not give back the same bytes.
    pub snapshot: Option<Snapshot>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Applied {
    pub step: Step,
    /// The providers that want this step. It is undone when the last of them is uninstalled.
    pub owners: Vec<String>,
    /// What the step replaced, to be put back when it is undone.
    pub displaced: Option<String>,
}

impl Applied {
    pub(crate) fn is_default(&self) -> bool {
        matches!(self.step, Step::JsonDefault { .. })
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Snapshot {
    pub original: String,
    pub written: String,
}

const FILE: &str = "installed.json";

impl Journal {
    pub(crate) fn load(node: &Node) -> Result<Self> {
        let path = node.path(FILE);
        match text::read(&path)?.as_str() {
            "" => Ok(Self::default()),
            source => serde_json::from_str(source).map_err(|error| {
                Error::invalid(format!("{}: {error}", path.display()))
                    .hint("restore that file; without it, AxiOwl's entries must be removed by hand")
            }),
        }
    }

    pub(crate) fn save(&self, node: &Node) -> Result<()> {
        Ok(os::replace(&node.path(FILE), &serde_json::to_vec_pretty(self)?)?)
    }
}
