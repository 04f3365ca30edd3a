use std::{sync::Mutex, thread, time::Duration};

use axiowl_core::{Answer, Asker, Node, Outcome, Receipt, Result, envelope, time};

use super::draft::Drafts;
use crate::{
    output::{Exit, Output},
    words::describe,
};

/// Send a message, wait for the reply, and print it
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  axiowl ask --to reviewer@gpu --body \"Is the last commit safe to ship?\"
  git diff | axiowl ask --to reviewer tester --stdin --timeout 90s")]
pub(crate) struct Args {
    #[command(flatten)]
    drafts: Drafts,
    /// It always waits; this lets `send` and `ask` take the same options
    #[arg(long, hide = true)]
    wait: bool,
    /// How long to wait for the replies
    #[arg(long, value_name = "DURATION", default_value = "10m", value_parser = humantime::parse_duration)]
    timeout: Duration,
}

struct Printer<'a> {
    output: &'a Output,
    labelled: bool,
    timeout: Duration,
    /// The exit code so far. Its lock keeps a label and its answer together.
    exit: Mutex<Exit>,
}

impl Args {
    pub(crate) fn run(self, node: &Node, output: &Output) -> Result<Exit> {
        let Some(drafts) = self.drafts.read(node, output)? else { return Ok(Exit::Usage) };
        let printer =
            Printer { output, labelled: drafts.len() > 1, timeout: self.timeout, exit: Mutex::new(Exit::Done) };
        thread::scope(|scope| {
            for draft in drafts {
                let printer = &printer;
                scope.spawn(move || {
                    let waited =
                        node.mail().ask(draft, self.timeout).and_then(|question| question.wait(node.mail(), printer));
                    if let Err(error) =
                        waited.and_then(|(answer, handout)| printer.take(&answer).and_then(|()| handout.shown()))
                    {
                        printer.alone(|| Ok(output.error(&error))).ok();
                    }
                });
            }
        });
        Ok(printer.exit.into_inner().unwrap_or(Exit::Failed))
    }
}

impl Printer<'_> {
    fn alone(&self, print: impl FnOnce() -> Result<Exit>) -> Result<()> {
        let mut exit = self.exit.lock().unwrap_or_else(std::sync::PoisonError::into_inner);
        *exit = exit.and(print()?);
        Ok(())
    }

    fn take(&self, answer: &Answer) -> Result<()> {
        let Receipt { id, to, .. } = &answer.receipt;
        let later = format!("hint: `axiowl inbox --wait --reply-to {id}` goes on waiting");
        let (exit, note) = match answer.outcome {
            Outcome::Replied => (Exit::Done, None),
            Outcome::Captured => (
                Exit::StillOpen,
                Some(format!("captured: {to} ended its turn with no reply; that is its last message\n{later}")),
            ),
            Outcome::OtherMessage => (
                Exit::StillOpen,
                Some(format!("{to} sent a message that is no reply; `axiowl inbox` shows it\n{later}")),
            ),
            Outcome::Timeout => {
                (Exit::StillOpen, Some(format!("no reply came from {to} within {}\n{later}", time::span(self.timeout))))
            }
            Outcome::Undelivered => {
                (Exit::of_outcome(&answer.receipt), Some(format!("error: {}", describe(&answer.receipt))))
            }
        };
        self.alone(|| {
            self.print(answer).inspect(|()| note.iter().for_each(|note| self.output.note(note))).map(|()| exit)
        })?;
        self.output.was_shown()
    }

    fn print(&self, answer: &Answer) -> Result<()> {
        let (label, body) = match (&answer.reply, &answer.captured) {
            (Some(reply), _) if self.output.json => return self.output.object(reply),
            _ if self.output.json => return self.output.object(answer),
            (Some(reply), _) => (reply.from.clone(), &reply.body),
            (_, Some(words)) => (format!("{} (captured)", answer.receipt.to), words),
            _ => return Ok(()),
        };
        if self.labelled {
            self.output.text(&format!("== {label} =="))?;
            let could_pass_for_label = |line: &str| line.trim_start().starts_with("==") && line.contains('@');
            return self.output.body(&envelope::quote_lines(body, could_pass_for_label));
        }
        self.output.body(body)
    }
}

impl Asker for Printer<'_> {
    fn progress(&self, receipt: &Receipt) {
        match (receipt.revision, receipt.reason) {
            (1, _) | (_, Some(_)) => self.output.note(&describe(receipt)),
            _ if receipt.method.is_some() => self.output.note(&format!("{} has it; waiting for the reply", receipt.to)),
            _ => {}
        }
    }
}
