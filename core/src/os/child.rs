//! A program that we run under deadlines. It cannot block us by not reading, or fill our memory by writing.

use std::{
    io::{self, BufRead, BufReader, Read, Write},
    process::{Command, ExitStatus, Stdio},
    sync::{Arc, Mutex, PoisonError, mpsc},
    thread,
    time::{Duration, Instant},
};

use super::{platform, time};

const LONGEST_LINE: u64 = 16 << 20;
const STDERR_KEPT: usize = 4096;
/// How long output may trail the exit. Only a grandchild that keeps a pipe open makes us wait this long.
pub(super) const LAST_OUTPUT: Duration = Duration::from_millis(200);

#[derive(Debug, PartialEq, Eq)]
pub enum Output {
    Line(String),
    Exited(ExitStatus),
    TimedOut,
}

/// Dropping it ends the program and its descendants, unless it has exited.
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

    /// For an interactive shell, which would otherwise take over our terminal.
    #[cfg(unix)]
    pub(super) fn spawn_in_own_session(command: &mut Command) -> io::Result<Self> {
        platform::in_own_session(command);
        Self::start(command)
    }

    fn start(command: &mut Command) -> io::Result<Self> {
        let mut process = command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn()?;
        let group = platform::Group::of(&process)?;
        let (Some(mut stdin), Some(stdout), Some(stderr)) =
            (process.stdin.take(), process.stdout.take(), process.stderr.take())
        else {
            return Err(io::Error::other("a child's pipes are missing"));
        };
        let (input, to_write) = mpsc::channel::<Vec<u8>>();
        let (lines, output) = mpsc::sync_channel(4);
        let child = Self { id: process.id(), group, input: Some(input), output, stderr: Arc::default(), exit: None };

        thread::spawn(move || to_write.iter().try_for_each(|bytes| stdin.write_all(&bytes)));
        let (tail, exits) = (Arc::clone(&child.stderr), lines.clone());
        // The exit is reported once all three senders are gone, so the tail is complete by then.
        let stderr_open = lines.clone();
        thread::spawn(move || (keep_tail(stderr, &tail), drop(stderr_open)));
        thread::spawn(move || forward_lines(stdout, &lines));
        thread::spawn(move || process.wait().map(|status| exits.send(Output::Exited(status))));
        Ok(child)
    }

    pub fn id(&self) -> u32 {
        self.id
    }

    /// Queues bytes for its standard input. Whether it read them shows only in what it does.
    pub fn write(&self, bytes: impl Into<Vec<u8>>) {
        if let Some(input) = &self.input {
            input.send(bytes.into()).ok();
        }
    }

    pub fn close_input(&mut self) {
        self.input = None;
    }

    /// Its next line of output; after the last one, its exit.
    pub fn next(&mut self, deadline: Instant) -> Output {
        loop {
            if Instant::now() >= deadline {
                return self.exit.map_or(Output::TimedOut, Output::Exited);
            }
            let patience = if self.exit.is_some() { LAST_OUTPUT } else { time::left(deadline) };
            match self.output.recv_timeout(patience) {
                Ok(Output::Exited(status)) => self.exit = Some(status),
                Ok(line) => return line,
                Err(_) => return self.exit.map_or(Output::TimedOut, Output::Exited),
            }
        }
    }

    /// Closes its input and discards its output until it exits. `None` if the deadline comes first.
    pub fn finish(&mut self, deadline: Instant) -> Option<ExitStatus> {
        self.close_input();
        while self.exit.is_none() && matches!(self.next(deadline), Output::Line(_)) {}
        let last_output = time::deadline(LAST_OUTPUT);
        while self.exit.is_some() && matches!(self.next(last_output), Output::Line(_)) {}
        self.exit
    }

    /// The end of what it wrote to standard error.
    pub fn stderr(&self) -> String {
        String::from_utf8_lossy(&self.stderr.lock().unwrap_or_else(PoisonError::into_inner)).trim().into()
    }
}

impl Drop for Child {
    fn drop(&mut self) {
        if self.exit.is_none() {
            self.group.kill();
        }
    }
}

fn forward_lines(stdout: impl Read, lines: &mpsc::SyncSender<Output>) -> io::Result<()> {
    let mut stdout = BufReader::new(stdout);
    loop {
        let mut line = Vec::new();
        if (&mut stdout).take(LONGEST_LINE).read_until(b'\n', &mut line)? == 0 {
            return Ok(());
        }
        // With nobody listening we still read, so that a background grandchild is not ended by a closed pipe.
        lines.send(Output::Line(String::from_utf8_lossy(line.trim_ascii_end()).into_owned())).ok();
    }
}

pub(super) fn keep_tail(mut stderr: impl Read, tail: &Mutex<Vec<u8>>) {
    let mut buffer = [0; STDERR_KEPT];
    while let Ok(length @ 1..) = stderr.read(&mut buffer) {
        let mut tail = tail.lock().unwrap_or_else(PoisonError::into_inner);
        tail.extend(buffer.iter().take(length));
        let excess = tail.len().saturating_sub(STDERR_KEPT);
        tail.drain(..excess);
    }
}
