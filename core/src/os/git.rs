//! Running the user's own `git`.

use std::{
    io,
    path::Path,
    process::{Command, Stdio},
};

use super::Environment;

#[derive(Clone, Copy)]
pub(crate) struct Git<'a> {
    environment: &'a Environment,
    folder: &'a Path,
}

impl<'a> Git<'a> {
    pub(crate) fn new(environment: &'a Environment, folder: &'a Path) -> Self {
        Self { environment, folder }
    }

    /// A hook's variables would point it at the hook's repository instead of ours, so it gets none of git's own.
    pub(crate) fn command(self, arguments: &[&str]) -> Command {
        let is_kept = |name: &str| !name.starts_with("GIT_") || name.starts_with("GIT_CONFIG");
        let variables = self.environment.variables.iter().filter(|(name, _)| is_kept(&name.to_string_lossy()));
        let mut command = Command::new("git");
        command.env_clear().envs(variables).current_dir(self.folder).args(arguments).stdin(Stdio::null());
        command
    }

    /// What it prints, without the last line end.
    pub(crate) fn text(self, arguments: &[&str]) -> io::Result<String> {
        output_of(&mut self.command(arguments))
    }
}

pub(crate) fn output_of(command: &mut Command) -> io::Result<String> {
    let output = command.output().map_err(|error| io::Error::other(format!("git could not be started: {error}")))?;
    match output.status.success() {
        true => Ok(String::from_utf8_lossy(&output.stdout).trim_end_matches(['\r', '\n']).into()),
        false => Err(io::Error::other(format!("git said: {}", String::from_utf8_lossy(&output.stderr).trim()))),
    }
}
