//! What the process was started with, and what the programs that it starts get instead.

use std::{
    ffi::OsStr,
    path::PathBuf,
    process::Command,
    sync::{Arc, Mutex, PoisonError},
    time::{Duration, Instant},
};

use super::terminal::{self, Terminal, Variables};

/// The only variables that a worker or a link inherits from the process that starts it. They are needed to find our own
/// files, `ssh`, the ssh-agent and the keyring.
const KEPT_BY_WORKERS: &[&str] = match cfg!(windows) {
    true => &[
        "APPDATA",
        "ComSpec",
        "LOCALAPPDATA",
        "PATH",
        "PATHEXT",
        "ProgramData",
        "SSH_AUTH_SOCK",
        "SystemRoot",
        "USERNAME",
        "USERPROFILE",
    ],
    false => &["DBUS_SESSION_BUS_ADDRESS", "HOME", "PATH", "SSH_AUTH_SOCK", "XDG_RUNTIME_DIR"],
};
/// Names further variables to keep, for the tests that stage faults. Only a debug build reads it.
const ALSO_KEPT: &str = "AXIOWL_TEST_KEEP";
/// How long a terminal's variables are cached: long enough for a burst of messages to share one run of the shell, and
/// short enough for an edited profile to take effect soon.
const TERMINAL_CACHE_TTL: Duration = Duration::from_secs(10);

/// This process's variables and paths. The binary reads them once at its start, and the libraries take them only from
/// here.
pub struct Environment {
    pub variables: Variables,
    pub home: PathBuf,
    /// Where this program is installed. Workers start from here, so they pick up an upgrade.
    pub program: PathBuf,
    /// The root that is used when none is named.
    pub default_root: PathBuf,
    pub root: PathBuf,
    pub terminal: TerminalCache,
}

/// The variables that the user's shell last reported. They may hold secrets, so they are never written to disk.
#[derive(Default)]
pub struct TerminalCache(Mutex<Option<(Instant, Arc<Terminal>)>>);

/// A variable's value, unless it is unset or empty.
pub(crate) fn look_up<'a>(variables: &'a Variables, name: &str) -> Option<&'a OsStr> {
    let same = |key: &OsStr| if cfg!(windows) { key.eq_ignore_ascii_case(name) } else { key == name };
    variables.iter().find(|(key, value)| same(key) && !value.is_empty()).map(|(_, value)| value.as_os_str())
}

impl Environment {
    #[must_use]
    pub fn with_variables(&self, variables: Variables) -> Self {
        Self {
            variables,
            home: self.home.clone(),
            program: self.program.clone(),
            default_root: self.default_root.clone(),
            root: self.root.clone(),
            terminal: TerminalCache::default(),
        }
    }

    /// One of this process's own variables, unless it is unset or empty.
    pub fn variable(&self, name: &str) -> Option<&OsStr> {
        look_up(&self.variables, name)
    }

    /// Whether there may be a desktop that shows notifications. On Linux it is reached by the session's bus.
    pub(crate) fn has_desktop(&self) -> bool {
        let usual_bus =
            || self.variable("XDG_RUNTIME_DIR").is_some_and(|folder| PathBuf::from(folder).join("bus").exists());
        !cfg!(target_os = "linux") || self.variable("DBUS_SESSION_BUS_ADDRESS").is_some() || usual_bus()
    }

    /// The value of a variable that an agent sets to mark its shell. It is ignored if it was inherited from a tmux
    /// server or an editor that an agent once started, because the terminals that such a program opens belong to a
    /// person.
    pub(crate) fn shell_variable(&self, name: &str) -> Option<String> {
        let value = self.variable(name)?;
        (!super::Process::inherited_through_terminal(name, value)).then(|| value.to_string_lossy().into_owned())
    }

    /// The command line that runs this program on this root from any other environment.
    pub fn command_line(&self, arguments: &[&str]) -> Vec<String> {
        let mut words = vec![self.program.display().to_string()];
        if self.root != self.default_root {
            words.extend(["--state-dir".into(), self.root.display().to_string()]);
        }
        words.extend(arguments.iter().map(|&argument| argument.into()));
        words
    }

    /// A command that runs this program on this root as a worker. A worker serves every sender, so it must not inherit
    /// the environment of the one that happens to start it.
    pub fn worker(&self) -> Command {
        let mut command = Command::new(&self.program);
        command.env_clear().envs(self.kept_by_workers()).env("AXIOWL_HOME", &self.root);
        command
    }

    pub fn kept_by_workers(&self) -> Variables {
        let also = self.variable(ALSO_KEPT).filter(|_| cfg!(debug_assertions)).and_then(OsStr::to_str);
        let also = also.into_iter().flat_map(|names| names.split(' ').chain([ALSO_KEPT]));
        let names = KEPT_BY_WORKERS.iter().copied().chain(also);
        names.filter_map(|name| Some((name.into(), self.variable(name)?.into()))).collect()
    }

    /// The variables that a new terminal of this user would have. This may start a shell, so call it only when a
    /// program is about to be started.
    pub fn terminal(&self, timeout: Duration) -> Arc<Terminal> {
        let mut cache = self.terminal.0.lock().unwrap_or_else(PoisonError::into_inner);
        cache.take_if(|(asked_at, _)| asked_at.elapsed() > TERMINAL_CACHE_TTL);
        let (_, terminal) = cache.get_or_insert_with(|| {
            let terminal = terminal::ask(&self.home, &self.program, timeout);
            (Instant::now(), terminal.into())
        });
        Arc::clone(terminal)
    }
}
