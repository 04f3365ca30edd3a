//! Data to stdout, everything else to stderr, and the exit code.

use std::{
    io::{self, IsTerminal, Write},
    sync::atomic::{AtomicBool, Ordering},
};

use axiowl_core::{Error, Reason, Receipt, Result, State, text};
use comfy_table::{Cell, Color, ColumnConstraint, ContentArrangement, Row, Table, presets};
use serde::Serialize;
use serde_json::{Value, json};

use crate::{setup, words::Tone};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Exit {
    Done = 0,
    Failed = 1,
    Usage = 2,
    StillOpen = 3,
}

impl Exit {
    /// The exit code of a command that did two things: the worse of the two.
    pub(crate) fn and(self, other: Self) -> Self {
        if self == Self::Done || other == Self::Failed { other } else { self }
    }

    pub(crate) fn of_outcome(receipt: &Receipt) -> Self {
        match receipt.state {
            State::AcceptedByProvider => Self::Done,
            _ if receipt.has_failed() => Self::Failed,
            _ => Self::StillOpen,
        }
    }
}

pub(crate) struct Output {
    pub json: bool,
    /// Whether standard output may be coloured.
    pub colour: bool,
    pipe_closed: AtomicBool,
}

/// Up to this many rows may wrap. A longer table has one line for each.
const FEW_ROWS: usize = 5;

/// Escapes the characters that could control a terminal. Line ends and tabs stay.
pub(crate) fn harmless(text: &str) -> String {
    let shown = |c: char| {
        if text::is_unprintable(c) && !"\n\t".contains(c) { c.escape_unicode().to_string() } else { c.into() }
    };
    text.replace("\r\n", "\n").chars().map(shown).collect()
}

fn reader_gone() -> Error {
    Error::new(Reason::Interrupted, "the reader of standard output has gone")
}

pub(crate) fn refusal(error: &Error) -> Value {
    json!({"state": "failed", "reason": error.reason, "detail": error.detail, "hint": error.hint})
}

impl Output {
    pub(crate) fn new(json: bool) -> Self {
        Self { json, colour: io::stdout().is_terminal() && setup::allows_colour(), pipe_closed: AtomicBool::new(false) }
    }

    /// The terminal's width, if standard output is a terminal.
    pub(crate) fn width(&self) -> Option<u16> {
        Table::new().width()
    }

    /// A closed pipe, as after `| head`, is not an error here, so that the command goes on to its true exit code.
    fn write(&self, line: &str) -> Result<()> {
        let mut stdout = io::stdout().lock();
        match stdout.write_all(format!("{line}\n").as_bytes()).and_then(|()| stdout.flush()) {
            Err(error) if error.kind() == io::ErrorKind::BrokenPipe => self.pipe_closed.store(true, Ordering::Relaxed),
            written => written?,
        }
        Ok(())
    }

    /// Fails if the pipe has closed. A command calls it before it marks what it printed as read.
    pub(crate) fn was_shown(&self) -> Result<()> {
        if self.pipe_closed.load(Ordering::Relaxed) { Err(reader_gone()) } else { Ok(()) }
    }

    /// Words for a person; nothing under `--json`.
    pub(crate) fn text(&self, text: &str) -> Result<()> {
        if self.json { Ok(()) } else { self.write(&harmless(text)) }
    }

    /// A message's body: byte for byte into a pipe, and with control characters escaped on a terminal.
    pub(crate) fn body(&self, body: &str) -> Result<()> {
        let body = body.strip_suffix('\n').unwrap_or(body);
        if io::stdout().is_terminal() { self.text(body) } else { self.write(body) }
    }

    /// One thing, as JSON or in words.
    pub(crate) fn item(&self, value: &impl Serialize, words: impl FnOnce() -> String) -> Result<()> {
        if self.json { self.object(value) } else { self.text(&words()) }
    }

    pub(crate) fn object(&self, value: &impl Serialize) -> Result<()> {
        // JSON may hold the controls above U+007E raw, and some terminals obey them.
        let escaped = |c: char| if text::is_unprintable(c) { format!("\\u{:04x}", u32::from(c)) } else { c.into() };
        let line = serde_json::to_string(value)?;
        self.write(&if line.contains(text::is_unprintable) { line.chars().map(escaped).collect() } else { line })
    }

    /// Many things, as lines of JSON or as a table.
    pub(crate) fn list<T: Serialize, const N: usize>(
        &self,
        items: &[T],
        header: [&str; N],
        row: impl Fn(&T) -> [String; N],
    ) -> Result<()> {
        if self.json {
            return items.iter().try_for_each(|item| self.object(item));
        }
        let mut table = Table::new();
        table.load_style(presets::NOTHING).set_content_arrangement(ContentArrangement::Dynamic).set_header(header);
        let cell = |(text, heading): (String, &str)| {
            let cell = Cell::new(text::excerpt(&text, 300));
            match Tone::of(&text).filter(|_| self.colour && matches!(heading, "STATE" | "LINK")) {
                Some(Tone::Good) => cell.fg(Color::DarkGreen),
                Some(Tone::Pending) => cell.fg(Color::DarkYellow),
                Some(Tone::Bad) => cell.fg(Color::DarkRed),
                None => cell,
            }
        };
        for item in items {
            let mut row = Row::from(row(item).into_iter().zip(header).map(cell));
            row.max_height(if items.len() > FEW_ROWS { 1 } else { usize::MAX });
            table.add_row(row);
        }
        table.set_truncation_indicator("…");
        // The first column is what people copy, so the others give way to it.
        let first = table.column_max_content_widths().first().copied().unwrap_or_default();
        let keeps_first = self.width().is_some_and(|width| first <= width / 2);
        for (index, column) in table.column_iter_mut().enumerate() {
            column.set_padding((0, if index + 1 < N { 2 } else { 0 }));
            if index == 0 && keeps_first {
                column.set_constraint(ColumnConstraint::ContentWidth);
            }
        }
        self.write(&table.trim_fmt())
    }

    /// Progress and warnings.
    pub(crate) fn note(&self, text: &str) {
        writeln!(io::stderr(), "{}", harmless(text)).ok();
    }

    pub(crate) fn warn(&self, error: &Error) {
        self.complain("warning", error);
    }

    pub(crate) fn complain(&self, label: &str, error: &Error) {
        self.note(&format!("{label}: {}", error.detail));
        error.hint.iter().for_each(|hint| self.note(&format!("hint: {hint}")));
    }

    pub(crate) fn error(&self, error: &Error) -> Exit {
        self.error_as(error, &refusal(error))
    }

    /// `object` is what `--json` prints of it.
    pub(crate) fn error_as(&self, error: &Error, object: &impl Serialize) -> Exit {
        if *error == reader_gone() {
            return Exit::Done;
        }
        if self.json {
            self.object(object).ok();
        }
        self.complain("error", error);
        Exit::Failed
    }
}
