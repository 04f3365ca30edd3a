//! A scratch home with `axiowl` on its PATH. Everything that runs under it is ended when it is dropped.

use std::{
    collections::BTreeMap,
    ffi::{OsStr, OsString},
    fs,
    io::Write,
    os::unix::fs::{PermissionsExt, symlink},
    path::{Path, PathBuf},
    process::{Command, Stdio},
    sync::Mutex,
    time::{Duration, Instant},
};

use axiowl_core::text::shell_word;
use serde_json::Value;
use sysinfo::{ProcessRefreshKind, ProcessesToUpdate, System, UpdateKind};

use super::{eventually, scheduler::wake_ups, until};

pub(crate) struct Machine {
    pub home: PathBuf,
    /// The whole environment of what it runs, which its user's profile also gives each new terminal.
    pub env: BTreeMap<String, String>,
    /// The profile as it was last written.
    profile: Mutex<String>,
    _scratch: tempfile::TempDir,
}

impl Machine {
    /// A node that nobody has named.
    pub(crate) fn unnamed() -> Self {
        let scratch = tempfile::Builder::new().prefix("ax").tempdir().unwrap();
        let home = scratch.path().canonicalize().unwrap().join("h");
        fs::create_dir_all(home.join("bin")).unwrap();
        symlink(program(), home.join("bin/axiowl")).unwrap();
        let path = format!("{}/bin:/usr/bin:/bin", home.display());
        let env = [("HOME", home.to_str().unwrap()), ("PATH", &path), ("LANG", "C.UTF-8"), ("USER", "dev")];
        let env = env.map(|(name, value)| (name.into(), value.into())).into();
        Self { env, profile: Mutex::default(), home, _scratch: scratch }
    }

    pub(crate) fn named(name: &str) -> Self {
        // So the suites that need no shell script can be run on the Windows program as they are.
        if std::env::var_os("AXIOWL_TEST_ALL_WINDOWS").is_some() {
            let mut machine = Self::windows(name);
            // Wine has one home for all, and a test writes this vendor's files.
            machine.env.insert("CLAUDE_CONFIG_DIR".into(), super::wine::windows_path(&machine.home.join(".claude")));
            return machine;
        }
        Self::unnamed().with_name(name)
    }

    /// A node that runs `axiowl.exe` under Wine.
    pub(crate) fn windows(name: &str) -> Self {
        let machine = Self::unnamed();
        super::wine::swap_in(&machine, &super::released("stage").join("axiowl.exe"));
        machine.with_name(name)
    }

    /// A node that runs the last release, whose roots have format 1.
    pub(crate) fn released(name: &str) -> Self {
        let machine = Self::unnamed();
        machine.install(std::env::var_os("AXIOWL_TEST_RELEASED").expect("`tests/run` builds the last release"));
        machine.with_name(name)
    }

    /// Puts a new file in the program's place, as a package manager does.
    pub(crate) fn install(&self, program: impl AsRef<OsStr>) {
        Run::of(self.command("sh").args(["-c", "cp \"$0\" new && mv new bin/axiowl"]).arg(program), b"").ok();
    }

    pub(crate) fn upgrade(&self) {
        self.install(program());
    }

    fn with_name(self, name: &str) -> Self {
        self.axiowl(&["node", "name", name]).ok();
        self
    }

    /// A path under the state root.
    pub(crate) fn state(&self, path: &str) -> PathBuf {
        self.home.join(".local/share/axiowl").join(path)
    }

    /// Writes a file under the home, making its folders.
    pub(crate) fn write(&self, path: impl AsRef<Path>, content: impl AsRef<[u8]>) -> PathBuf {
        let path = self.home.join(path);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(&path, content).unwrap();
        path
    }

    /// A file under the home; empty if there is none.
    pub(crate) fn read(&self, path: impl AsRef<Path>) -> String {
        fs::read_to_string(self.home.join(path)).unwrap_or_default()
    }

    /// Changes `config.toml` in one step, so that a running process never reads half of it.
    pub(crate) fn edit_config(&self, edit: impl FnOnce(String) -> String) {
        let config = self.state("config.toml");
        fs::rename(self.write(self.state("config.new"), edit(self.read(&config))), config).unwrap();
    }

    /// Adds lines under `[limits]` in `config.toml`.
    pub(crate) fn limits(&self, lines: &str) {
        self.edit_config(|config| match config.split_once("[limits]\n") {
            Some((before, after)) => format!("{before}[limits]\n{lines}\n{after}"),
            None => format!("{config}\n[limits]\n{lines}\n"),
        });
    }

    pub(crate) fn script(&self, name: &str, body: &str) -> PathBuf {
        // Written by a child: another test's fork could inherit our open file, and make it "busy" to run.
        let path = self.home.join("bin").join(name);
        let mut tee = self.command("tee");
        tee.arg(&path);
        Run::of(&mut tee, format!("#!/bin/sh\n{body}\n").as_bytes()).ok();
        fs::set_permissions(&path, PermissionsExt::from_mode(0o755)).unwrap();
        path
    }

    /// Adds a `command` agent that runs a shell script in the home folder.
    pub(crate) fn command_agent(&self, name: &str, body: &str) {
        let script = self.script(&format!("agent-{name}"), body);
        self.axiowl(&["agent", "add", name, "--provider", "command", "--session", script.to_str().unwrap()]).ok();
    }

    /// Brings the profile up to `env`. A test's own `.profile` is read after it.
    fn save_profile(&self) {
        let exports = self.env.iter().map(|(name, value)| format!("export {name}={}\n", shell_word(value)));
        let profile = exports.collect::<String>() + "if [ -f ~/.profile ]; then . ~/.profile; fi\n";
        let mut saved = self.profile.lock().unwrap();
        if *saved != profile {
            for name in [".bash_profile", ".zprofile"] {
                fs::rename(self.write("profile.new", &profile), self.home.join(name)).unwrap();
            }
            *saved = profile;
        }
    }

    pub(crate) fn command(&self, program: impl AsRef<OsStr>) -> Command {
        self.save_profile();
        let mut command = Command::new(program);
        command.env_clear().envs(&self.env).current_dir(&self.home).stdin(Stdio::null());
        command
    }

    pub(crate) fn axiowl_command(&self, arguments: &[&str]) -> Command {
        let mut command = self.command(self.home.join("bin/axiowl"));
        command.args(arguments);
        command
    }

    pub(crate) fn axiowl(&self, arguments: &[&str]) -> Run {
        self.axiowl_with_input(arguments, b"")
    }

    pub(crate) fn axiowl_with_input(&self, arguments: &[&str], input: &[u8]) -> Run {
        Run::of(&mut self.axiowl_command(arguments), input)
    }

    /// Runs `axiowl --json …`.
    pub(crate) fn json(&self, arguments: &[&str]) -> Run {
        self.axiowl(&[&["--json"], arguments].concat())
    }

    /// Sends as `me`, and returns the message's id.
    #[track_caller]
    pub(crate) fn send(&self, to: &str, body: &str) -> String {
        self.json(&["send", "--to", to, &format!("--body={body}")]).ok().one()["id"].as_str().unwrap().into()
    }

    /// Sends as `me` and waits for the provider's outcome.
    pub(crate) fn send_and_wait(&self, to: &str, body: &str) -> Run {
        self.json(&["send", "--to", to, &format!("--body={body}"), "--wait", "--timeout", "120s"])
    }

    #[track_caller]
    pub(crate) fn trace(&self, id: &str) -> Value {
        self.json(&["trace", id]).ok().one()
    }

    /// The receipt, once its `field` has this value.
    #[track_caller]
    pub(crate) fn receipt_with(&self, id: &str, field: &str, value: &str) -> Value {
        let mut last = Value::Null;
        let deadline = Instant::now() + super::PATIENCE - Duration::from_secs(5);
        eventually("the receipt changes", || {
            last = self.trace(id);
            assert!(Instant::now() < deadline, "{field} never became {value}: {last:#}");
            (last[field] == value).then(|| last.clone())
        })
    }

    /// The next `count` messages for `me`.
    #[track_caller]
    pub(crate) fn mail(&self, count: usize) -> Vec<Value> {
        let mut mail = vec![];
        while mail.len() < count {
            mail.extend(self.json(&["inbox", "--wait", "--timeout", "120s"]).ok().lines());
        }
        assert_eq!(mail.len(), count, "{mail:#?}");
        mail
    }

    /// The bodies of a mailbox's unread mail.
    #[track_caller]
    pub(crate) fn bodies(&self, mailbox: &str) -> Vec<String> {
        self.json(&["inbox", mailbox]).ok().lines().iter().map(|it| it["body"].as_str().unwrap().into()).collect()
    }

    /// Has every process pass the failpoints in the returned folder. `core/src/os/failpoint.rs` is the other end.
    pub(crate) fn with_failpoints(&mut self) -> PathBuf {
        let folder = self.home.join("failpoints");
        fs::create_dir(&folder).unwrap();
        self.keep("AXIOWL_FAILPOINTS", folder.display());
        folder
    }

    /// Sets a variable that also reaches workers.
    pub(crate) fn keep(&mut self, name: &str, value: impl ToString) {
        self.env.entry("AXIOWL_TEST_KEEP".into()).or_default().push_str(&format!(" {name}"));
        self.env.insert(name.into(), value.to_string());
    }

    /// The ids of the processes that run under this home and have `word` in their command line, where a space ends each argument.
    pub(crate) fn processes(&self, word: &str) -> Vec<String> {
        let ours = OsString::from(format!("HOME={}", self.home.display()));
        let all = all_processes();
        let under_home = all.processes().values().filter(|process| process.environ().contains(&ours));
        let matching =
            under_home.filter(|process| format!("{} ", process.cmd().join(" ".as_ref()).display()).contains(word));
        matching.map(|process| process.pid().to_string()).collect()
    }

    /// Waits until those processes have slept for longer than any interval at which they might poll.
    #[track_caller]
    pub(crate) fn sleeps(&self, word: &str) {
        let mut since = (None, Instant::now());
        until("they sleep", || {
            let woken = wake_ups(&self.processes(word));
            if woken != since.0 {
                since = (woken, Instant::now());
            }
            woken.is_some_and(|count| count > 0) && since.1.elapsed() > Duration::from_secs(6)
        });
    }

    /// `kill -9` for those processes, until they are gone.
    pub(crate) fn kill(&self, word: &str) {
        until("they are dead", || {
            let ids = self.processes(word);
            signal("KILL", &ids);
            ids.is_empty()
        });
    }
}

pub(crate) fn all_processes() -> System {
    let details =
        ProcessRefreshKind::nothing().without_tasks().with_cmd(UpdateKind::Always).with_environ(UpdateKind::Always);
    let mut system = System::new().unwrap();
    system.refresh_processes_specifics(ProcessesToUpdate::All, true, details);
    system
}

fn program() -> PathBuf {
    std::env::var_os("AXIOWL_TEST_PROGRAM").unwrap_or_else(|| env!("CARGO_BIN_EXE_axiowl").into()).into()
}

pub(crate) fn signal(name: &str, ids: &[String]) {
    if !ids.is_empty() {
        let script = format!("kill -s {name} {}", ids.join(" "));
        Command::new("/bin/sh").env_clear().args(["-c", &script]).output().unwrap();
    }
}

impl Drop for Machine {
    fn drop(&mut self) {
        self.kill("");
    }
}

/// A finished command.
#[derive(Debug)]
pub(crate) struct Run {
    pub code: Option<i32>,
    pub stdout: String,
    pub stderr: String,
}

impl Run {
    pub(crate) fn of(command: &mut Command, input: &[u8]) -> Self {
        let mut child = command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
        let mut stdin = child.stdin.take().unwrap();
        let output = std::thread::scope(|scope| {
            scope.spawn(move || stdin.write_all(input));
            child.wait_with_output().unwrap()
        });
        let text = |bytes: Vec<u8>| String::from_utf8(bytes).unwrap();
        Self { code: output.status.code(), stdout: text(output.stdout), stderr: text(output.stderr) }
    }

    #[track_caller]
    pub(crate) fn exits(self, code: i32) -> Self {
        assert_eq!(self.code, Some(code), "{self:#?}");
        self
    }

    #[track_caller]
    pub(crate) fn ok(self) -> Self {
        self.exits(0)
    }

    pub(crate) fn lines(&self) -> Vec<Value> {
        self.stdout.lines().map(|line| serde_json::from_str(line).unwrap()).collect()
    }

    #[track_caller]
    pub(crate) fn one(&self) -> Value {
        let mut lines = self.lines();
        assert_eq!(lines.len(), 1, "{self:#?}");
        lines.remove(0)
    }

    /// Asserts a `--json` refusal or failure with this reason, whose words include each of `words`.
    #[track_caller]
    pub(crate) fn refused(self, reason: &str, words: &[&str]) {
        let refusal = self.exits(1).one();
        assert_eq!(
            (refusal["state"].as_str(), refusal["reason"].as_str()),
            (Some("failed"), Some(reason)),
            "{refusal:#}"
        );
        let said = format!("{} {}", refusal["detail"].as_str().unwrap(), refusal["hint"].as_str().unwrap_or_default());
        for word in words {
            assert!(said.contains(word), "no `{word}` in: {said}");
        }
    }
}
