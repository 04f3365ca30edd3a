//! Running the user's own `git`.

use std::{
    ffi::OsString,
    io::{self, Read},
    path::{Path, PathBuf},
    process::{Command, Stdio},
    sync::mpsc,
    thread,
    time::Duration,
};

use super::Environment;

/// A file that is a named pipe would make git wait for ever.
const PATIENCE: Duration = Duration::from_mins(10);
const STDERR_KEPT: u64 = 2048;
/// With these, git runs no hook, writes only the index that it is given, and takes no chance folder for a repository.
const SETTINGS: [&str; 5] = [
    "core.fsmonitor=false",
    "core.hooksPath=/dev/null",
    "core.splitIndex=false",
    "core.safecrlf=false",
    "safe.bareRepository=explicit",
];

#[derive(Clone)]
pub(crate) struct Git {
    folder: PathBuf,
    variables: Vec<(OsString, OsString)>,
}

impl Git {
    /// A hook's variables would point it at the hook's repository instead of ours, so it gets none of git's own.
    pub(crate) fn new(environment: &Environment, folder: &Path) -> Self {
        let is_kept = |name: &str| !name.starts_with("GIT_") || name.starts_with("GIT_CONFIG");
        let variables = environment.variables.iter().filter(|(name, _)| is_kept(&name.to_string_lossy()));
        Self { folder: folder.into(), variables: variables.map(|(name, value)| (name.into(), value.into())).collect() }
    }

    pub(crate) fn with(mut self, variable: &str, value: impl Into<OsString>) -> Self {
        self.variables.push((variable.into(), value.into()));
        self
    }

    /// Without the user's settings, so that no file's attributes can start a filter, and only the project says what is ignored.
    pub(crate) fn unconfigured(self) -> Self {
        let git = self.with("GIT_CONFIG_GLOBAL", "/dev/null").with("XDG_CONFIG_HOME", "/dev/null");
        git.with("GIT_CONFIG_NOSYSTEM", "1").offline()
    }

    /// Fetching a missing object would run a command that the repository's settings name.
    pub(crate) fn offline(self) -> Self {
        self.with("GIT_ALLOW_PROTOCOL", "none")
    }

    pub(crate) fn folder(&self) -> &Path {
        &self.folder
    }

    /// Makes an empty repository, for ids of that length.
    pub(crate) fn init(&self, options: &[&str], id_length: usize) -> io::Result<()> {
        let format = if id_length > 40 { "--object-format=sha256" } else { "--object-format=sha1" };
        self.text(&[&["init", "--quiet", "--template=", format], options].concat()).map(drop)
    }

    /// Where the repository keeps one of its files, such as `index`.
    pub(crate) fn path_of(&self, name: &str) -> io::Result<PathBuf> {
        self.text(&["rev-parse", "--git-path", name]).map(|path| self.folder.join(path))
    }

    /// What it prints, without the last line end.
    pub(crate) fn text(&self, arguments: &[&str]) -> io::Result<String> {
        self.feed(arguments, io::empty())
    }

    /// The same, with `input` as its standard input.
    pub(crate) fn feed(&self, arguments: &[&str], input: impl Read + Send) -> io::Result<String> {
        let mut output = vec![];
        self.stream(arguments, input, |stdout| stdout.read_to_end(&mut output))?;
        Ok(String::from_utf8_lossy(&output).trim_end_matches(['\r', '\n']).into())
    }

    /// Has `read` take its output as that comes. It is ended if `read` fails.
    pub(crate) fn stream<T, E: From<io::Error>>(
        &self,
        arguments: &[&str],
        mut input: impl Read + Send,
        read: impl FnOnce(&mut (dyn Read + Send)) -> Result<T, E>,
    ) -> Result<T, E> {
        let mut command = Command::new("git");
        command.env_clear().envs(self.variables.iter().cloned()).current_dir(&self.folder);
        command.args(SETTINGS.iter().flat_map(|setting| ["-c", setting])).args(arguments);
        let started = command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn();
        let mut child = started.map_err(|error| io::Error::other(format!("git could not be started: {error}")))?;
        let (Some(mut stdin), Some(mut stdout), Some(mut stderr)) =
            (child.stdin.take(), child.stdout.take(), child.stderr.take())
        else {
            return Err(io::Error::other("git's pipes are missing").into());
        };
        let (was_read, reading) = mpsc::channel();
        thread::scope(|scope| {
            scope.spawn(move || io::copy(&mut input, &mut stdin));
            let complaint = scope.spawn(move || {
                let mut start = vec![];
                (&mut stderr).take(STDERR_KEPT).read_to_end(&mut start).ok();
                io::copy(&mut stderr, &mut io::sink()).ok();
                String::from_utf8_lossy(&start).trim().to_owned()
            });
            let exit = scope.spawn(move || {
                if reading.recv_timeout(PATIENCE) != Ok(true) {
                    child.kill().ok();
                }
                child.wait().is_ok_and(|status| status.success())
            });
            let value = read(&mut stdout);
            drop(stdout);
            was_read.send(value.is_ok()).ok();
            match (value, exit.join().unwrap_or_default()) {
                (Ok(_), false) => {
                    Err(io::Error::other(format!("git failed: {}", complaint.join().unwrap_or_default())).into())
                }
                (value, _) => value,
            }
        })
    }
}
