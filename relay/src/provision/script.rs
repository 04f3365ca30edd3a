//! Running a script on another machine. It may stop reading or answering at any point, so every wait has a deadline.

use std::{
    io::{BufRead, BufReader, Read, Write},
    sync::mpsc,
    thread,
    time::Duration,
};

use axiowl_core::{os::Ending, text, time};

use crate::{
    failure::{DialError, Step},
    machine::{Machine, Remote, is_not_found},
};

/// Starts the lines of our own among whatever a shell's start-up files print.
pub(super) const MARK: &str = "axiowl:";
const READY: &str = "axiowl:ready";
/// A script prints this line to show that its work goes on.
pub(super) const PROGRESS: &str = "axiowl:progress";
const OUTPUT_KEPT: u64 = 1 << 20;
const CHUNK_BYTES: usize = 64 << 10;

pub(super) struct Shell<'a> {
    pub machine: &'a dyn Machine,
    /// How long a script may go without starting, taking more of its input, reporting progress or ending.
    pub patience: Duration,
}

pub(super) struct Job<'a> {
    /// What it does, for an error, such as `copying AxiOwl`.
    pub what: &'a str,
    pub script: &'a str,
    pub input: Vec<u8>,
}

enum News {
    Line(String),
    Sent(usize),
    Closed,
}

impl Shell<'_> {
    pub(super) fn failure(&self, what: &str, cause: &str) -> DialError {
        let detail = format!("{what} on {} failed: {}", self.machine, text::excerpt(cause, 600));
        let hint = if cause.contains("No space left") || cause.contains("quota") {
            "free some disk space there"
        } else {
            "mend that there"
        };
        DialError::at(
            Step::Install,
            detail.trim_end_matches([':', ' ']),
            format!("{hint}, then run the same command again"),
        )
    }

    /// The lines that a quick script prints.
    pub(super) fn ask(&self, what: &str, script: &str) -> Result<Vec<String>, DialError> {
        self.expect(Job { what, script, input: vec![] }, &|_| {})
    }

    pub(super) fn expect(&self, job: Job, on_sent: &dyn Fn(usize)) -> Result<Vec<String>, DialError> {
        let what = job.what;
        let (lines, ending) = self.run(job, on_sent)?;
        if ending.code == Some(0) { Ok(lines) } else { Err(self.failure(what, &ending.stderr)) }
    }

    /// `on_sent` hears how much of the input has gone.
    pub(super) fn run(&self, job: Job, on_sent: &dyn Fn(usize)) -> Result<(Vec<String>, Ending), DialError> {
        let script = format!("echo; echo {READY}; {}", job.script);
        let Remote { stdout, stdin, ending, reaper: _reaper } = self.machine.start_script(&script, self.patience)?;
        let (sender, news) = mpsc::channel();
        read_in_thread(stdout, sender.clone());
        let mut unsent = Some((stdin, job.input));
        let mut lines = vec![];
        let mut deadline = time::deadline(self.patience);
        loop {
            match news.recv_timeout(time::left(deadline)).map_err(|_| self.stalled(job.what))? {
                News::Line(line) if unsent.is_none() => {
                    // Other lines may come from a program that the shell's start-up files left running.
                    let shows_progress = line == PROGRESS || line.starts_with('{');
                    lines.push(line);
                    if !shows_progress {
                        continue;
                    }
                }
                News::Line(line) => {
                    let Some((stdin, input)) = unsent.take_if(|_| line == READY) else { continue };
                    write_in_thread(stdin, input, sender.clone());
                    on_sent(0);
                }
                News::Sent(bytes) => on_sent(bytes),
                News::Closed => break,
            }
            deadline = time::deadline(self.patience);
        }
        let ending = ending.recv_timeout(self.patience).map_err(|_| self.stalled(job.what))?;
        match unsent {
            None => Ok((lines, ending)),
            Some(_) => Err(self.machine.was_not_reached(&ending).unwrap_or_else(|| self.no_shell(&ending))),
        }
    }

    fn stalled(&self, what: &str) -> DialError {
        let detail = format!("{what} on {} failed: nothing happened for {}", self.machine, time::span(self.patience));
        let hint =
            "see what hangs there, or raise `limits.connect` if it is only slow; then run the same command again";
        DialError::at(Step::Install, detail, hint)
    }

    fn no_shell(&self, ending: &Ending) -> DialError {
        let detail = format!("`sh` does not start on {}: {}", self.machine, text::excerpt(&ending.stderr, 400));
        let hint = match is_not_found(ending) {
            true => "install AxiOwl there by hand, as from the MSI on Windows, and add it without --install".into(),
            false => format!("make `{} sh` start a shell that reads its standard input", self.machine.by_hand()),
        };
        DialError::at(Step::Command, detail.trim_end_matches([':', ' ']), hint)
    }
}

fn read_in_thread(stdout: Box<dyn Read + Send>, news: mpsc::Sender<News>) {
    thread::spawn(move || {
        for line in BufReader::new(stdout.take(OUTPUT_KEPT)).split(b'\n').map_while(Result::ok) {
            news.send(News::Line(String::from_utf8_lossy(&line).trim_end().into())).ok();
        }
        news.send(News::Closed).ok();
    });
}

/// If the script stops reading, this thread is left behind, and the script's ending says why.
fn write_in_thread(mut stdin: Box<dyn Write + Send>, input: Vec<u8>, news: mpsc::Sender<News>) {
    thread::spawn(move || {
        let mut sent = 0;
        input.chunks(CHUNK_BYTES).try_for_each(|chunk| {
            sent += chunk.len();
            stdin.write_all(chunk).map(|()| drop(news.send(News::Sent(sent))))
        })
    });
}
