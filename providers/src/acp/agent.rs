//! What we know about one ACP agent, and how it is started.

use std::process::Command;

use axiowl_core::{
    Result,
    provider::{Ability, About, Access, Host, Launcher},
};
use serde_json::Value;

pub(crate) struct Agent {
    pub(super) about: About,
    /// The arguments that start it in ACP mode, unless `config.toml` gives others.
    pub(super) arguments: &'static [&'static str],
    /// Environment variables that make the agent ask before it acts. They are set for a turn with less than full
    /// access.
    pub(super) ask_variables: &'static [(&'static str, &'static str)],
    /// Finds the files of an edit from the call's title and arguments, for an agent whose requests do not list them as
    /// locations.
    pub(super) edited_files: fn(&str, &Value) -> Vec<String>,
}

impl Agent {
    pub(super) const fn new(id: &'static str, title: &'static str, arguments: &'static [&'static str]) -> Self {
        let launcher = Some(Launcher { program: id, folder: "", resume: None, location_variables: &[] });
        let abilities = &[Ability::Discover, Ability::Create];
        Self {
            about: About { id, title, short: id, launcher, abilities, session_variables: &[] },
            arguments,
            ask_variables: &[],
            edited_files: |_, _| vec![],
        }
    }

    pub(super) fn command(&self, host: &Host, access: Option<Access>) -> Result<Command> {
        let mut command = host.command(&host.program()?);
        match host.acp_command().split_first() {
            Some((_, arguments)) => command.args(arguments),
            None => command.args(self.arguments),
        };
        command.envs(self.ask_variables.iter().copied().filter(|_| access != Some(Access::Full)));
        Ok(command)
    }
}
