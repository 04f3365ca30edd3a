//! The worker's end of the approval socket. It answers one question at a time, while it follows the turn.

use std::{
    fs::Permissions,
    io::{self, BufRead, BufReader, Read, Write},
    os::unix::{
        fs::PermissionsExt,
        net::{UnixListener, UnixStream},
    },
    path::PathBuf,
    time::{Duration, Instant},
};

use axiowl_core::{
    Error,
    os::{Child, Output},
    provider::{Action, Delivery},
    time,
};
use serde_json::{Value, json};
use tempfile::TempDir;

use crate::kit::headless::{Report, Sign};

const SOCKET: &str = "ask";
/// The longest temporary folder that we use, since a socket's whole path may have only about 100 bytes.
const LONGEST_PARENT: usize = 80;
/// How often the socket is checked for a question while the program prints nothing.
const POLL_INTERVAL: Duration = Duration::from_millis(100);
/// How long a hook may take to send its question, or to read the answer.
const SOCKET_TIMEOUT: Duration = Duration::from_secs(10);
const LONGEST_QUESTION: u64 = 16 << 20;
const SHELL_TOOLS: [&str; 3] = ["bash", "shell", "powershell"];
/// The arguments of those tools that change neither what a command does nor where it runs.
const PLAIN_ARGUMENTS: [&str; 4] = ["command", "description", "timeout", "initial_wait"];

/// Wraps a vendor's `Report`, and answers approval questions while it waits for the next line of output.
pub(super) struct Answering<'a, R> {
    delivery: &'a Delivery<'a>,
    report: &'a mut R,
    folder: TempDir,
    listener: UnixListener,
    /// Whether the chat has accepted the message. No question is taken before then: the receipt could not show it yet,
    /// and the short deadline for acceptance would pass while the person decides.
    is_accepted: bool,
}

impl<'a, R> Answering<'a, R> {
    pub(super) fn listen(delivery: &'a Delivery<'a>, report: &'a mut R) -> io::Result<Self> {
        let parent = Some(std::env::temp_dir()).filter(|path| path.as_os_str().len() <= LONGEST_PARENT);
        let folder = tempfile::Builder::new()
            .prefix("axiowl-")
            .permissions(Permissions::from_mode(0o700))
            .tempdir_in(parent.unwrap_or_else(|| "/tmp".into()))?;
        let listener = UnixListener::bind(folder.path().join(SOCKET))?;
        listener.set_nonblocking(true)?;
        Ok(Self { delivery, report, folder, listener, is_accepted: false })
    }

    pub(super) fn socket(&self) -> PathBuf {
        self.folder.path().join(SOCKET)
    }

    fn answer(&self, mut asker: &UnixStream) -> io::Result<()> {
        asker.set_nonblocking(false)?;
        asker.set_read_timeout(Some(SOCKET_TIMEOUT))?;
        asker.set_write_timeout(Some(SOCKET_TIMEOUT))?;
        let mut question = String::new();
        BufReader::new(asker.take(LONGEST_QUESTION)).read_line(&mut question)?;
        let action = action(&serde_json::from_str(&question)?);

        // The hook sends nothing after its question, so a read that would block means that it is still connected.
        asker.set_nonblocking(true)?;
        let verdict = self.delivery.may(&action, &mut || {
            let is_connected = asker.read(&mut [0]).is_err_and(|error| error.kind() == io::ErrorKind::WouldBlock);
            is_connected && Instant::now() < self.delivery.finish_by
        });
        asker.set_nonblocking(false)?;
        asker.write_all(format!("{}\n", json!({"approved": verdict.is_ok(), "why": verdict.err()})).as_bytes())
    }
}

/// What the person is shown. A shell call is shown as just its command only if no other argument changes its effect.
fn action(question: &Value) -> Action {
    let tool = question["tool"].as_str().unwrap_or("a tool");
    let input = &question["input"];
    let is_plain = input.as_object().is_some_and(|all| all.keys().all(|key| PLAIN_ARGUMENTS.contains(&key.as_str())));
    match input["command"].as_str() {
        Some(line) if SHELL_TOOLS.contains(&tool) && is_plain => Action::Command(line.into()),
        _ => Action::Tool(format!("{tool} {input}")),
    }
}

impl<R: Report> Report for Answering<'_, R> {
    fn next(&mut self, child: &mut Child, deadline: Instant) -> Output {
        loop {
            if self.is_accepted
                && let Ok((asker, _)) = self.listener.accept()
            {
                // A failure is safe to ignore: a hook that gets no answer refuses the call.
                self.answer(&asker).ok();
            }
            match self.report.next(child, deadline.min(time::deadline(POLL_INTERVAL))) {
                Output::TimedOut if Instant::now() < deadline => {}
                output => return output,
            }
        }
    }

    fn read(&mut self, line: &str) -> Option<Sign> {
        let sign = self.report.read(line);
        self.is_accepted |= matches!(sign, Some(Sign::Accepted));
        sign
    }

    fn is_recorded(&mut self) -> bool {
        let is_recorded = self.report.is_recorded();
        self.is_accepted |= is_recorded;
        is_recorded
    }

    fn explain(&self, code: Option<i32>, stderr: &str) -> Option<Error> {
        self.report.explain(code, stderr)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_person_sees_whatever_changes_what_a_command_does() {
        let call = |tool, input| action(&json!({"tool": tool, "input": input}));
        assert_eq!(call("bash", json!({"command": "make", "description": "Build"})), Action::Command("make".into()));
        assert!(call("bash", json!({"command": "make", "workdir": "/etc"})).text().contains("/etc"));
        assert!(call("deploy", json!({"command": "make"})).text().starts_with("deploy "));
    }
}
