//! The machine as one provider sees it: its program, its variables, and a folder of its own.

use std::{
    ffi::{OsStr, OsString},
    path::{Path, PathBuf},
    process::Command,
};

use super::{Chat, Provider, Providers, profiles::Profile};
use crate::{
    directory::{AGENT_VARIABLE, MESSAGE_VARIABLE},
    model::{Ability, Error, Limits, Reason, Result},
    os::{Bell, Environment, Signal, Waiter, look_up, terminal::Variables},
    store::{ProviderSettings, Root, Topic},
};

#[derive(Clone)]
pub struct Host<'a> {
    pub(super) providers: &'a Providers,
    pub(super) root: &'a Root,
    pub(super) provider: &'static dyn Provider,
    pub(super) settings: Option<&'a ProviderSettings>,
    pub(super) profile: Profile,
    /// Set during a delivery. Calling it takes one of the slots that `limits.programs` allows, or fails if none is
    /// free.
    pub(crate) admission: Option<&'a (dyn Fn() -> Result<()> + Sync)>,
}

impl Providers {
    /// The provider under its first profile.
    pub(super) fn first_host(&self, provider: &'static dyn Provider) -> Host<'_> {
        // A provider with no settings of its own uses those of another of its vendor's that runs the same program.
        let program = |it: &dyn Provider| it.about().launcher.as_ref().map(|launcher| launcher.program);
        let shares =
            |it: &&dyn Provider| it.about().short == provider.about().short && program(*it) == program(provider);
        let mut sharers = [provider].into_iter().chain(self.all().filter(shares));
        let settings = sharers.find_map(|it| self.root.config.providers.get(it.id()));
        Host { providers: self, root: &self.root, provider, settings, profile: Profile::First, admission: None }
    }

    /// A new terminal's variables, less any that would tie a program to the chat in whose shell it was started.
    pub fn terminal_variables(&self) -> Variables {
        let terminal = self.root.environment.terminal(self.root.limits().shell);
        if let Some(trouble) = &terminal.trouble {
            tracing::warn!(target: "events", event = "environment_incomplete", detail = trouble);
        }
        let mut variables = terminal.variables.clone();
        variables.retain(|name, _| !self.session_variables().any(|tie| name == tie));
        variables
    }

    pub(crate) fn session_variables(&self) -> impl Iterator<Item = &'static str> + use<> {
        let vendors = self.all().flat_map(|provider| provider.about().session_variables);
        [AGENT_VARIABLE, MESSAGE_VARIABLE].into_iter().chain(vendors.copied())
    }
}

impl Host<'_> {
    pub fn environment(&self) -> &Environment {
        &self.root.environment
    }

    pub fn limits(&self) -> &Limits {
        self.root.limits()
    }

    /// A folder for files that the provider may lose without harm, such as caches and sockets. It may not exist yet.
    pub fn runtime_folder(&self) -> PathBuf {
        self.root.join("runtime/providers").join(self.provider.id())
    }

    /// Like `runtime_folder`, for what is true of only one of the vendor's profiles.
    pub fn profile_folder(&self) -> PathBuf {
        self.profile_name()
            .map_or_else(|| self.runtime_folder(), |name| self.runtime_folder().join("profiles").join(name))
    }

    /// Listens for `ring`, in a process of ours that the vendor keeps running.
    pub fn listen(&self) -> Result<Bell> {
        self.root.listen(&Topic::Provider(self.provider.id()))
    }

    /// Signals the processes that have called `listen`, and returns whether there were any.
    pub fn ring(&self, signal: Signal) -> bool {
        self.root.ring(&Topic::Provider(self.provider.id()), signal)
    }

    /// What a loop that follows the chat waits with: it sleeps until one of the provider's `signs`.
    pub fn waiter<'a>(&'a self, chat: &'a Chat) -> Waiter<'a> {
        Waiter::new(|| self.provider.signs(self, chat))
    }

    /// A variable's value in `config.toml`, for this profile.
    pub(super) fn configured(&self, name: &str) -> Option<&OsStr> {
        let variables = match &self.profile {
            Profile::Further { locations, .. } if self.location_variables().contains(&name) => locations,
            _ => &self.settings?.env,
        };
        variables.get(name).map(OsStr::new)
    }

    /// The value of a variable that says where the vendor's files are: as `install` recorded it or, before any install,
    /// as this process has it.
    pub fn location(&self, name: &str) -> Option<&OsStr> {
        let is_recorded = self.is_recorded() && self.location_variables().contains(&name);
        self.configured(name).or_else(|| self.environment().variable(name).filter(|_| !is_recorded))
    }

    /// A variable that a chat has set for the shell in which this process runs.
    pub fn shell_variable(&self, name: &str) -> Option<String> {
        self.root.environment.shell_variable(name)
    }

    /// A variable as the provider's program will see it.
    pub fn variable(&self, name: &str) -> Option<OsString> {
        let of_terminal = || look_up(&self.providers.terminal_variables(), name).map(Into::into);
        self.configured(name).map(Into::into).or_else(of_terminal)
    }

    /// The folder that `variable` names, or else `default` under the user's home.
    pub fn folder(&self, variable: &str, default: &str) -> PathBuf {
        self.environment().home.join(self.location(variable).unwrap_or(default.as_ref()))
    }

    /// The recorded PATH, then that of `variables`, then our own folder, so that the program can call `axiowl`.
    fn search_path(&self, variables: &Variables) -> OsString {
        let recorded = self.settings.and_then(|settings| settings.path.as_deref()).map(OsStr::new);
        // Once the program has moved, the recorded PATH may lead to an interpreter that is too old for it.
        let recorded = recorded.filter(|_| self.recorded_program().is_none_or(|it| it.is_relative() || it.exists()));
        let lists = recorded.into_iter().chain(look_up(variables, "PATH"));
        let ours = self.environment().program.parent().map(Path::to_path_buf);
        let mut folders: Vec<PathBuf> = vec![];
        for folder in lists.flat_map(std::env::split_paths).chain(ours) {
            if folder.is_absolute() && !folders.contains(&folder) {
                folders.push(folder);
            }
        }
        std::env::join_paths(folders).unwrap_or_default()
    }

    fn find_with(&self, program: &Path, variables: &Variables) -> Option<PathBuf> {
        which::which_in(program, Some(self.search_path(variables)), &self.environment().home).ok()
    }

    /// A program by name or path, as the shell that runs this command would find it.
    pub fn find(&self, program: &Path) -> Option<PathBuf> {
        self.find_with(program, &self.environment().variables)
    }

    pub(super) fn program_name(&self) -> &str {
        let usual = self.provider.about().launcher.as_ref().map_or(self.provider.id(), |launcher| launcher.program);
        self.acp_command().first().map_or(usual, String::as_str)
    }

    /// What `config.toml` gives as `acp`; empty if nothing.
    pub fn acp_command(&self) -> &[String] {
        self.settings.map_or(&[], |settings| &settings.acp)
    }

    /// A folder for files that the provider must not lose. It may not exist yet.
    pub fn data_folder(&self) -> PathBuf {
        self.root.join("providers").join(self.provider.id())
    }

    pub(super) fn recorded_program(&self) -> Option<&Path> {
        self.settings.and_then(|settings| settings.program.as_deref())
    }

    fn missing(&self, recorded: Option<&Path>) -> Error {
        let id = self.provider.id();
        let name = self.program_name();
        let node = &self.root.name;
        let place = recorded.map_or("on the PATH".into(), |path| format!("at {}", path.display()));
        let hint = match self.provider.can(Ability::Install) {
            true => format!("install it, then run `axiowl install --provider {id}` there from a login shell"),
            false => format!("install it, or give its whole path under [providers.{id}] in config.toml"),
        };
        Error::new(Reason::ProviderUnavailable, format!("the program `{name}` is not {place} on {node}")).hint(hint)
    }

    /// Must be called before a program is started. While `limits.programs` already run, it fails with an error that
    /// leads to a retry.
    pub fn acquire_slot(&self) -> Result<()> {
        self.admission.map_or(Ok(()), |admit| admit())
    }

    /// The vendor's program, to be started: the recorded one or, if that has gone, the first on a new terminal's PATH.
    pub fn program(&self) -> Result<PathBuf> {
        self.acquire_slot()?;
        let recorded = self.recorded_program();
        let variables = self.providers.terminal_variables();
        let mut candidates = recorded.into_iter().chain([self.program_name().as_ref()]);
        candidates.find_map(|program| self.find_with(program, &variables)).ok_or_else(|| self.missing(recorded))
    }

    /// `program`, ready to start in the user's home. It gets a new terminal's variables, then those of `config.toml`,
    /// and none of this process's, which may be a sender's.
    pub fn command(&self, program: &Path) -> Command {
        self.command_with(program, &self.providers.terminal_variables())
    }

    /// Like `command`, for `install`, which acts for the person at this very terminal.
    pub fn command_of_this_shell(&self, program: &Path) -> Command {
        self.command_with(program, &self.environment().variables)
    }

    fn command_with(&self, program: &Path, variables: &Variables) -> Command {
        let mut command = Command::new(program);
        command.env_clear().envs(variables).current_dir(&self.environment().home);
        command.env("AXIOWL_HOME", &self.environment().root).env("PATH", self.search_path(variables));
        command.envs(self.settings.iter().flat_map(|settings| &settings.env));
        // The recorded locations override the terminal's, which may point to another of the user's accounts.
        for name in self.location_variables().iter().filter(|_| self.is_recorded()) {
            match self.configured(name) {
                Some(value) => command.env(name, value),
                None => command.env_remove(name),
            };
        }
        command
    }

    pub(super) fn find_in_this_shell(&self) -> Option<PathBuf> {
        Host { settings: None, ..self.clone() }.find(self.program_name().as_ref())
    }

    /// Where the vendor's program is: as recorded or, if that has gone, on this shell's PATH. It starts no shell.
    pub fn locate(&self) -> Result<PathBuf> {
        let name = Path::new(self.program_name());
        let recorded = self.find(self.recorded_program().unwrap_or(name));
        recorded.or_else(|| self.find_in_this_shell()).ok_or_else(|| self.missing(None))
    }
}
