//! `axiowl completions` and `man-pages`, which are generated from the command line's own definition.

use std::path::PathBuf;

use axiowl_core::Result;
use clap::CommandFactory;
use clap_complete::env::Shells;

use crate::{
    Cli, completion,
    output::{Exit, Output},
};

/// Print a shell's completion script
#[derive(clap::Args)]
#[command(after_help = "Example:\n  source <(axiowl completions bash)")]
pub(crate) struct Completions {
    shell: clap_complete::Shell,
}

impl Completions {
    pub(crate) fn run(self, output: &Output) -> Result<Exit> {
        let mut script = vec![];
        if let Some(shell) = Shells::builtins().completer(&self.shell.to_string()) {
            shell.write_registration(completion::VARIABLE, "axiowl", "axiowl", "axiowl", &mut script)?;
        }
        let script = String::from_utf8_lossy(&script);
        output.item(&serde_json::json!({"script": script}), || script.trim_end().into()).map(|()| Exit::Done)
    }
}

/// Write a man page for each command; the packages are built with this
#[derive(clap::Args)]
#[command(hide = true)]
pub(crate) struct ManPages {
    folder: PathBuf,
}

impl ManPages {
    pub(crate) fn run(self) -> Result<Exit> {
        fs_err::create_dir_all(&self.folder)?;
        clap_mangen::generate_to(Cli::command(), &self.folder)?;
        Ok(Exit::Done)
    }
}
