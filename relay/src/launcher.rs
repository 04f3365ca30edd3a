//! Reaching another machine by running a local program: the user's `--command`, or `ssh` itself.

use std::{
    ffi::{OsStr, OsString},
    fmt,
    path::{Path, PathBuf},
    process::Command,
    time::Duration,
};

use axiowl_core::{
    Error, Node, Result,
    os::{self, Ending, Piped, terminal},
    text,
};

use crate::{
    failure::{DialError, Step},
    machine::{Machine, Remote},
    ssh::{self, Address},
};

/// The exit code of `ssh` when the failure is its own, and not the remote command's.
const SSH_FAILED: Option<i64> = Some(255);

pub(crate) struct Launcher {
    program: OsString,
    arguments: Vec<OsString>,
    /// What a person would type to run the same program, for use in hints.
    by_hand: String,
    is_ssh: bool,
    variables: terminal::Variables,
    home: PathBuf,
}

impl Launcher {
    /// Runs a `--command` line. The line is split into words here, and is never passed to a shell.
    pub(crate) fn of_command(node: &Node, line: &str) -> Result<Self> {
        let mut words = os::split_command(line).into_iter().flatten().map(OsString::from);
        let program = words.next().ok_or_else(|| {
            Error::invalid(format!("the command `{}` is empty, or leaves a quote open", text::excerpt(line, 80)))
                .hint("write it as in --command 'docker exec -i box'")
        })?;
        Ok(Self::new(node, program, words.collect(), line.into()))
    }

    /// Runs `ssh` in batch mode, in which it asks no questions.
    pub(crate) fn of_ssh(node: &Node, address: &Address, identity: Option<&Path>) -> Result<Self> {
        let by_hand = format!("ssh {}", text::shell_word(&address.to_string()));
        Ok(Self {
            is_ssh: true,
            ..Self::new(node, "ssh".into(), ssh::batch_arguments(node, address, identity)?, by_hand)
        })
    }

    /// The program gets the variables that a link's worker would give it, whoever starts it now, so that what works for
    /// `node add` also works later.
    fn new(node: &Node, program: OsString, arguments: Vec<OsString>, by_hand: String) -> Self {
        let environment = node.environment();
        let mut kept = environment.kept_by_workers();
        if environment.variable("SSH_AUTH_SOCK").is_none() {
            kept.extend(node.directory().last_ssh_agent().map(|agent| ("SSH_AUTH_SOCK".into(), agent.into())));
        }
        let mut terminals = node.providers().terminal_variables();
        // A start-up file that finds no ssh-agent often starts one, which has none of the user's keys.
        if kept.get(OsStr::new("SSH_AUTH_SOCK")).is_some_and(|socket| Path::new(socket).exists()) {
            terminals.remove(OsStr::new("SSH_AUTH_SOCK"));
        }
        let variables = terminal::on_top_of(kept, terminals);
        Self { program, arguments, by_hand, is_ssh: false, variables, home: environment.home.clone() }
    }

    /// Whether the login succeeds. The test command is `exit`, because every shell knows it.
    pub(crate) fn can_log_in(&self, patience: Duration) -> bool {
        let Ok(remote) = self.start(&["exit"], patience) else { return false };
        drop(remote.stdin);
        remote.ending.recv_timeout(patience).is_ok_and(|ending| ending.code.is_some() && ending.code != SSH_FAILED)
    }
}

impl fmt::Display for Launcher {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "the machine behind `{}`", text::excerpt(&self.by_hand, 200))
    }
}

impl Machine for Launcher {
    fn start(&self, words: &[&str], _patience: Duration) -> Result<Remote, DialError> {
        let mut command = Command::new(&self.program);
        command.args(&self.arguments).args(words).env_clear().envs(&self.variables).current_dir(&self.home);
        let Piped { stdin, stdout, ending, reaper } = Piped::spawn(&mut command).map_err(|error| {
            let detail = format!("{} could not be started: {error}", self.program.display());
            DialError::at(Step::Command, detail, "see that it is on the PATH of a new terminal, or give its whole path")
        })?;
        Ok(Remote { stdout: Box::new(stdout), stdin: Box::new(stdin), ending, reaper: Some(reaper) })
    }

    fn by_hand(&self) -> String {
        self.by_hand.clone()
    }

    fn was_not_reached(&self, ending: &Ending) -> Option<DialError> {
        let step = match &ending.stderr {
            _ if !self.is_ssh || ending.code != SSH_FAILED => return None,
            said if said.contains("Permission denied") || said.contains("authentication failures") => Step::Login,
            said if said.contains("Host key verification failed") => Step::HostKey,
            _ => Step::Tcp,
        };
        let detail = format!("`{}` failed: {}", self.by_hand, text::excerpt(&ending.stderr, 400));
        Some(DialError::at(step, detail, format!("make `{} true` work without asking anything", self.by_hand)))
    }
}
