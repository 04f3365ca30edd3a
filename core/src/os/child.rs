//! A program that we run under deadlines. It cannot block us by not reading, or fill our memory by writing.

use std::{
    io::{self, BufRead, BufReader, Read, Write},
    process::{ChildStderr, ChildStdin, ChildStdout, Command, ExitStatus, Stdio},
    sync::{Arc, Mutex, PoisonError, mpsc},
    thread,
    time::{Duration, Instant},
};

use super::{platform, time};

const LONGEST_LINE: u64 = 16 << 20;
const STDERR_KEPT: usize = 4096;
/// How long output may trail the exit. Only a grandchild that keeps a pipe open makes us wait this long.
pub(super) const OUTPUT_GRACE: Duration = Duration::from_millis(200);

#[derive(Debug, PartialEq, Eq)]
pub enum Output {
    Line(String),
    Exited(ExitStatus),
    TimedOut,
}

/// A running program. Dropping this kills the program and its descendants, unless the program has exited.
pub struct Child {
    id: u32,
    group: platform::Group,
    input: Option<mpsc::Sender<Vec<u8>>>,
    output: mpsc::Receiver<Output>,
    stderr: Arc<Mutex<Vec<u8>>>,
    exit: Option<ExitStatus>,
}

impl Child {
    pub fn spawn(command: &mut Command) -> io::Result<Self> {
        platform::in_own_group(command);
        Self::start(command)
    }

    /// Like `spawn`, for an interactive shell, which would take over our terminal if it stayed in our session.
    #[cfg(unix)]
    pub(super) fn spawn_in_own_session(command: &mut Command) -> io::Result<Self> {
        platform::in_own_session(command);
        Self::start(command)
    }

    fn start(command: &mut Command) -> io::Result<Self> {
        let mut process = command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn()?;
        let group = platform::Group::of(&process)?;
        let (mut stdin, stdout, stderr) = take_pipes(&mut process)?;
        let (input, to_write) = mpsc::channel::<Vec<u8>>();
        let (lines, output) = mpsc::sync_channel(4);
        let child = Self { id: process.id(), group, input: Some(input), output, stderr: Arc::default(), exit: None };

        thread::spawn(move || to_write.iter().try_for_each(|bytes| stdin.write_all(&bytes)));
        let tail = Arc::clone(&child.stderr);
        let exits = lines.clone();
        // This thread keeps a sender until standard error closes. After the exit, `next` waits briefly for the channel
        // to disconnect, so the tail is complete by the time that it reports the exit.
        let stderr_open = lines.clone();
        thread::spawn(move || {
            keep_tail(stderr, &tail);
            drop(stderr_open);
        });
        thread::spawn(move || forward_lines(stdout, &lines));
        thread::spawn(move || process.wait().map(|status| exits.send(Output::Exited(status))));
        Ok(child)
    }

    pub fn id(&self) -> u32 {
        self.id
    }

    /// Queues bytes for the program's standard input. A failure to write them is not reported.
    pub fn write(&self, bytes: impl Into<Vec<u8>>) {
        if let Some(input) = &self.input {
            input.send(bytes.into()).ok();
        }
    }

    pub fn close_input(&mut self) {
        self.input = None;
    }

    /// The program's next line of output or, after the last line, its exit status.
    pub fn next(&mut self, deadline: Instant) -> Output {
        loop {
            if Instant::now() >= deadline {
                return self.exit.map_or(Output::TimedOut, Output::Exited);
            }
            let timeout = if self.exit.is_some() { OUTPUT_GRACE } else { time::left(deadline) };
            match self.output.recv_timeout(timeout) {
                Ok(Output::Exited(status)) => self.exit = Some(status),
                Ok(line) => return line,
                Err(_) => return self.exit.map_or(Output::TimedOut, Output::Exited),
            }
        }
    }

    /// Closes the program's input and discards its output until it exits. Returns `None` if the deadline comes first.
    pub fn finish(&mut self, deadline: Instant) -> Option<ExitStatus> {
        self.close_input();
        while self.exit.is_none() && matches!(self.next(deadline), Output::Line(_)) {}
        let last_output = time::deadline(OUTPUT_GRACE);
        while self.exit.is_some() && matches!(self.next(last_output), Output::Line(_)) {}
        self.exit
    }

    /// The last few kilobytes that the program wrote to standard error.
    pub fn stderr(&self) -> String {
        tail_text(&self.stderr)
    }
}

impl Drop for Child {
    fn drop(&mut self) {
        if self.exit.is_none() {
            self.group.kill();
        }
    }
}

/// Takes the three standard streams of a process that was started with pipes for them.
pub(super) fn take_pipes(process: &mut std::process::Child) -> io::Result<(ChildStdin, ChildStdout, ChildStderr)> {
    match (process.stdin.take(), process.stdout.take(), process.stderr.take()) {
        (Some(stdin), Some(stdout), Some(stderr)) => Ok((stdin, stdout, stderr)),
        _ => Err(io::Error::other("a child's pipes are missing")),
    }
}

fn forward_lines(stdout: impl Read, lines: &mpsc::SyncSender<Output>) -> io::Result<()> {
    let mut stdout = BufReader::new(stdout);
    loop {
        let mut line = Vec::new();
        if (&mut stdout).take(LONGEST_LINE).read_until(b'\n', &mut line)? == 0 {
            return Ok(());
        }
        // Keep reading after the receiver is gone, because a closed pipe would kill a grandchild in the background.
        lines.send(Output::Line(String::from_utf8_lossy(line.trim_ascii_end()).into_owned())).ok();
    }
}

/// What `keep_tail` has collected so far, as text.
pub(super) fn tail_text(tail: &Mutex<Vec<u8>>) -> String {
    String::from_utf8_lossy(&tail.lock().unwrap_or_else(PoisonError::into_inner)).trim().into()
}

/// Reads standard error until it closes, and keeps the last `STDERR_KEPT` bytes in `tail`.
pub(super) fn keep_tail(mut stderr: impl Read, tail: &Mutex<Vec<u8>>) {
    let mut buffer = [0; STDERR_KEPT];
    while let Ok(length @ 1..) = stderr.read(&mut buffer) {
        let mut tail = tail.lock().unwrap_or_else(PoisonError::into_inner);
        tail.extend(buffer.iter().take(length));
        let excess = tail.len().saturating_sub(STDERR_KEPT);
        tail.drain(..excess);
    }
}
