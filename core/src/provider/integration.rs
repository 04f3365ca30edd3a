//! A provider's set-up, as data. The installer plans, applies and reverts it.

use std::path::PathBuf;

use serde::{Deserialize, Serialize};
use serde_json::Value;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(tag = "step", rename_all = "snake_case")]
pub enum Step {
    /// A file of ours.
    File { path: PathBuf, content: String },
    /// A table of ours in the user's TOML file.
    TomlEntry { path: PathBuf, keys: Vec<String>, value: Value },
    /// A value of ours in the user's JSON file.
    JsonEntry { path: PathBuf, keys: Vec<String>, value: Value },
    /// A value that the vendor needs in that file, such as its format's version. It is set only where it is absent, and
    /// stays if the user has changed the file since.
    JsonDefault { path: PathBuf, keys: Vec<String>, value: Value },
    /// An item of ours in a list in the user's JSON file.
    JsonItem { path: PathBuf, keys: Vec<String>, value: Value },
    /// A package of ours, which only the vendor's own command line can put in and take out.
    Command(CommandStep),
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct CommandStep {
    pub program: PathBuf,
    /// The arguments that install the package.
    pub run: Vec<String>,
    /// The arguments that uninstall it.
    pub undo: Vec<String>,
    /// The arguments that list the installed packages, one a line.
    pub list: Vec<String>,
    /// The start of our package's line in that list.
    pub name: String,
    /// The rest of that line. It must change whenever `content` does, or the package is not installed again.
    pub version: String,
    /// The file that the arguments in `run` refer to. It exists, holding `content`, only while that command runs.
    pub package: PathBuf,
    #[serde(skip)]
    pub content: Vec<u8>,
}

impl Step {
    /// The file that it edits, or the program that it runs.
    pub fn path(&self) -> &PathBuf {
        match self {
            Self::Command(command) => &command.program,
            Self::File { path, .. }
            | Self::TomlEntry { path, .. }
            | Self::JsonEntry { path, .. }
            | Self::JsonDefault { path, .. }
            | Self::JsonItem { path, .. } => path,
        }
    }
}
