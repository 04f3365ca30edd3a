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

/// How long git may run. Without a limit, a named pipe among a repository's files would block it for ever.
const TIMEOUT: Duration = Duration::from_mins(10);
const STDERR_KEPT: u64 = 2048;
/// With these settings git runs no hook, writes only the index that it is given, and does not use a bare repository
/// that it merely finds itself in.
const SETTINGS: [&str; 5] = [
    "core.fsmonitor=false",
    "core.hooksPath=/dev/null",
    "core.splitIndex=false",
    "core.safecrlf=false",
    "safe.bareRepository=explicit",
];

/// The folder and the environment in which git commands are run.
#[derive(Clone)]
pub(crate) struct Git {
    folder: PathBuf,
    variables: Vec<(OsString, OsString)>,
}

impl Git {
    /// Git's own variables are left out, except those for its configuration. If AxiOwl was called from a git hook, they
    /// would select the hook's repository instead of `folder`.
    pub(crate) fn new(environment: &Environment, folder: &Path) -> Self {
        let is_kept = |name: &str| !name.starts_with("GIT_") || name.starts_with("GIT_CONFIG");
        let variables = environment.variables.iter().filter(|(name, _)| is_kept(&name.to_string_lossy()));
        Self { folder: folder.into(), variables: variables.map(|(name, value)| (name.into(), value.into())).collect() }
    }

    pub(crate) fn with(mut self, variable: &str, value: impl Into<OsString>) -> Self {
        self.variables.push((variable.into(), value.into()));
        self
    }

    /// Ignores the user's and the system's git configuration, so that a file's attributes cannot start a filter
    /// program, and only the project decides which files are ignored.
    pub(crate) fn unconfigured(self) -> Self {
        let git = self.with("GIT_CONFIG_GLOBAL", "/dev/null").with("XDG_CONFIG_HOME", "/dev/null");
        git.with("GIT_CONFIG_NOSYSTEM", "1").offline()
    }

    /// Forbids every transport, because fetching a missing object would run a command that the repository's settings
    /// name.
    pub(crate) fn offline(self) -> Self {
        self.with("GIT_ALLOW_PROTOCOL", "none")
    }

    pub(crate) fn folder(&self) -> &Path {
        &self.folder
    }

    /// Makes an empty repository whose object ids have `id_length` hexadecimal digits.
    pub(crate) fn init(&self, options: &[&str], id_length: usize) -> io::Result<()> {
        let format = if id_length > 40 { "--object-format=sha256" } else { "--object-format=sha1" };
        self.text(&[&["init", "--quiet", "--template=", format], options].concat()).map(drop)
    }

    /// Where the repository keeps one of its files, such as `index`.
    pub(crate) fn path_of(&self, name: &str) -> io::Result<PathBuf> {
        self.text(&["rev-parse", "--git-path", name]).map(|path| self.folder.join(path))
    }

    /// Runs git and returns its output, without the trailing line ends.
    pub(crate) fn text(&self, arguments: &[&str]) -> io::Result<String> {
        self.feed(arguments, io::empty())
    }

    /// Like `text`, with `input` as git's standard input.
    pub(crate) fn feed(&self, arguments: &[&str], input: impl Read + Send) -> io::Result<String> {
        let mut output = vec![];
        self.stream(arguments, input, |stdout| stdout.read_to_end(&mut output))?;
        Ok(String::from_utf8_lossy(&output).trim_end_matches(['\r', '\n']).into())
    }

    /// Runs git and streams its output to `read`. Git is killed if `read` fails or takes too long.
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
        let mut child = started.map_err(|error| self.not_started(&error))?;
        let (Some(mut stdin), Some(mut stdout), Some(stderr)) =
            (child.stdin.take(), child.stdout.take(), child.stderr.take())
        else {
            return Err(io::Error::other("git's pipes are missing").into());
        };
        let (report_success, read_succeeded) = mpsc::channel();
        thread::scope(|scope| {
            scope.spawn(move || io::copy(&mut input, &mut stdin));
            let error_text = scope.spawn(move || keep_start(stderr));
            let exit = scope.spawn(move || {
                if read_succeeded.recv_timeout(TIMEOUT) != Ok(true) {
                    child.kill().ok();
                }
                child.wait().is_ok_and(|status| status.success())
            });
            let value = read(&mut stdout);
            drop(stdout);
            report_success.send(value.is_ok()).ok();
            match (value, exit.join().unwrap_or_default()) {
                (Ok(_), false) => {
                    Err(io::Error::other(format!("git failed: {}", error_text.join().unwrap_or_default())).into())
                }
                (value, _) => value,
            }
        })
    }

    /// The kind is `Unsupported` if there is no git. The system reports a missing folder in the same way as that.
    fn not_started(&self, error: &io::Error) -> io::Error {
        if error.kind() == io::ErrorKind::NotFound && self.folder.is_dir() {
            return io::Error::new(io::ErrorKind::Unsupported, "git is not on the PATH; install git 2.34 or later");
        }
        io::Error::other(format!("git could not be started: {error}"))
    }
}

/// Reads standard error to its end, so that git never blocks on it, and returns the first part.
fn keep_start(mut stderr: impl Read) -> String {
    let mut start = vec![];
    (&mut stderr).take(STDERR_KEPT).read_to_end(&mut start).ok();
    io::copy(&mut stderr, &mut io::sink()).ok();
    String::from_utf8_lossy(&start).trim().to_owned()
}
