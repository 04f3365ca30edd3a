//! A program whose standard input and output are a byte stream to another node, such as `docker exec -i`.

use std::{
    io,
    process::{ChildStdin, ChildStdout, Command, Stdio},
    sync::{Arc, Mutex, PoisonError, mpsc},
    thread,
    time::Duration,
};

use super::{
    child::{LAST_OUTPUT, keep_tail},
    platform,
};

/// How long the program gets to end by itself once its input is closed.
const GRACE: Duration = Duration::from_millis(500);

/// Splits a command into words, at spaces outside quotes. Nothing is expanded. `None` if a quote is left open.
pub fn split_command(line: &str) -> Option<Vec<String>> {
    // On Windows a backslash is part of a path, and escapes nothing.
    shlex::split(&if cfg!(windows) { line.replace('\\', r"\\") } else { line.into() })
}

#[derive(Debug, Default)]
pub struct Ending {
    pub code: Option<i64>,
    /// The end of what it wrote to standard error.
    pub stderr: String,
}

pub struct Piped {
    pub stdin: ChildStdin,
    pub stdout: ChildStdout,
    pub ending: mpsc::Receiver<Ending>,
    pub reaper: Reaper,
}

/// Dropping it ends the program and its descendants, unless it exits first.
pub struct Reaper {
    group: platform::Group,
    exited: mpsc::Receiver<()>,
}

impl Drop for Reaper {
    fn drop(&mut self) {
        if self.exited.recv_timeout(GRACE) == Err(mpsc::RecvTimeoutError::Timeout) {
            self.group.kill();
        }
    }
}

impl Piped {
    /// The program gets no terminal, so one that wants a password fails at once, as it would for a worker.
    pub fn spawn(command: &mut Command) -> io::Result<Self> {
        platform::in_own_session(command);
        let mut process = command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn()?;
        let group = platform::Group::of(&process)?;
        let (Some(stdin), Some(stdout), Some(stderr)) =
            (process.stdin.take(), process.stdout.take(), process.stderr.take())
        else {
            return Err(io::Error::other("a child's pipes are missing"));
        };
        let (tail, (reading, stderr_closed)) = (Arc::new(Mutex::new(vec![])), mpsc::channel::<()>());
        let written = Arc::clone(&tail);
        thread::spawn(move || (keep_tail(stderr, &written), drop(reading)));
        let ((ended, ending), (running, exited)) = (mpsc::channel(), mpsc::channel::<()>());
        thread::spawn(move || {
            let code = process.wait().ok().and_then(|status| status.code()).map(Into::into);
            drop(running);
            stderr_closed.recv_timeout(LAST_OUTPUT).ok();
            let tail = tail.lock().unwrap_or_else(PoisonError::into_inner);
            ended.send(Ending { code, stderr: String::from_utf8_lossy(&tail).trim().into() }).ok();
        });
        Ok(Self { stdin, stdout, ending, reaper: Reaper { group, exited } })
    }
}
