//! A program whose standard input and output are a byte stream to another node, such as `docker exec -i`.

use std::{
    io,
    process::{ChildStdin, ChildStdout, Command, Stdio},
    sync::{Arc, Mutex, mpsc},
    thread,
    time::Duration,
};

use super::{
    child::{OUTPUT_GRACE, keep_tail, tail_text, take_pipes},
    platform,
};

/// How long the program gets to end by itself once its input is closed.
const GRACE: Duration = Duration::from_millis(500);

/// Splits a command into words, at spaces outside quotes. Nothing is expanded. `None` if a quote is left open.
pub fn split_command(line: &str) -> Option<Vec<String>> {
    // On Windows a backslash is part of a path, and escapes nothing.
    shlex::split(&if cfg!(windows) { line.replace('\\', r"\\") } else { line.into() })
}

/// How the program exited.
#[derive(Debug, Default)]
pub struct Ending {
    pub code: Option<i64>,
    /// The last few kilobytes that the program wrote to standard error.
    pub stderr: String,
}

pub struct Piped {
    pub stdin: ChildStdin,
    pub stdout: ChildStdout,
    pub ending: mpsc::Receiver<Ending>,
    pub reaper: Reaper,
}

/// Dropping this gives the program a moment to exit, and then kills it and its descendants.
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
        let (stdin, stdout, stderr) = take_pipes(&mut process)?;

        // Two of these channels carry nothing: their senders are dropped to tell the receiver that something is over.
        let (stderr_open, stderr_closed) = mpsc::channel::<()>();
        let (running, exited) = mpsc::channel::<()>();
        let (ended, ending) = mpsc::channel();
        let tail = Arc::new(Mutex::new(vec![]));
        let written = Arc::clone(&tail);
        thread::spawn(move || {
            keep_tail(stderr, &written);
            drop(stderr_open);
        });
        thread::spawn(move || {
            let code = process.wait().ok().and_then(|status| status.code()).map(Into::into);
            drop(running);
            stderr_closed.recv_timeout(OUTPUT_GRACE).ok();
            ended.send(Ending { code, stderr: tail_text(&tail) }).ok();
        });
        Ok(Self { stdin, stdout, ending, reaper: Reaper { group, exited } })
    }
}
