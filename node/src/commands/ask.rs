//! `axiowl ask`: sending a message, waiting for the replies, and printing them.

use std::{
    path::{Path, PathBuf},
    sync::{
        Mutex,
        atomic::{AtomicBool, Ordering},
    },
    thread,
    time::Duration,
};

use axiowl_core::{
    AgentName, Answer, Asker, Author, Draft, Error, Message, MessageId, Node, Outcome, Reason, Receipt, Result, Turn,
    envelope, time,
};
use serde::Serialize;

use super::{
    create::{CHAT_OPTIONS, ChatOptions},
    draft::{DraftOptions, NAMED_TARGETS, TARGETS},
};
use crate::{
    letter,
    output::{Exit, Output, refusal},
    transfer_bar::TransferBar,
    words::describe,
};

/// Send a message, wait for the reply, and print it
#[derive(clap::Args)]
#[command(
    mut_group(TARGETS, |group| group.arg("new")),
    mut_group(CHAT_OPTIONS, |group| group.requires("new").conflicts_with_all(NAMED_TARGETS)),
    after_help = "\
Examples:
  axiowl ask --to reviewer@gpu --body \"Is the last commit safe to ship?\"
  git diff | axiowl ask --to reviewer tester --stdin --timeout 90s"
)]
pub(crate) struct Args {
    /// It always waits; this lets `send` and `ask` take the same options
    #[arg(long, hide = true)]
    wait: bool,
    /// How long to wait for the replies
    #[arg(long, value_name = "DURATION", default_value = "10m", value_parser = humantime::parse_duration)]
    timeout: Duration,
    /// Copy the answer's attachments into this folder, overwriting nothing
    #[arg(long, value_name = "DIR")]
    save: Option<PathBuf>,
    #[command(flatten)]
    draft: DraftOptions,
    /// Make a chat of this provider for this one question, and remove it afterwards
    #[arg(
        long,
        value_name = "PROVIDER",
        help_heading = NEW_CHAT,
        conflicts_with_all = NAMED_TARGETS,
        conflicts_with_all = ["id", "kind"]
    )]
    new: Option<String>,
    #[command(flatten, next_help_heading = NEW_CHAT)]
    chat: ChatOptions,
}

const NEW_CHAT: &str = "A new chat";

/// Set by Ctrl-C or a termination signal during `ask --new`, so that the wait ends and the new chat is still removed.
static IS_INTERRUPTED: AtomicBool = AtomicBool::new(false);

impl Args {
    pub(crate) fn run(self, node: &Node, output: &Output) -> Result<Exit> {
        self.ask(node, output).or_else(|error| Ok(undelivered(output, &error)))
    }

    fn ask(self, node: &Node, output: &Output) -> Result<Exit> {
        let Some(draft) = self.draft.read(node, output)? else { return Ok(Exit::Usage) };
        let save_in = self.save.as_deref();
        let Some(provider) = self.new else { return ask_all(node, output, &draft, self.timeout, save_in) };
        let sender = node.directory().sender(&draft.from)?;
        node.mail().check_body(&draft.body)?;
        let name: AgentName = format!("ask-{}", MessageId::fresh().short()).parse()?;
        ctrlc::set_handler(|| IS_INTERRUPTED.store(true, Ordering::Relaxed)).map_err(std::io::Error::other)?;
        let create = self.chat.read(node, provider, name)?;
        let printer = Printer::new(output, &draft, self.timeout);
        let chat = node.chats().create(self.chat.node.as_ref(), create, &sender, &printer)?;
        let draft =
            Draft { to: vec![chat.address.clone()], from: Author::Known(sender.clone()), one_off: true, ..draft };
        let exit = ask_all(node, output, &draft, self.timeout, save_in);
        if let Err(error) = node.chats().remove_own(&chat.address, &sender) {
            let left = Error { detail: format!("{} is still there: {}", chat.address, error.detail), ..error };
            output.warn(&left.hint(format!("run `axiowl agent remove {}`", chat.address)));
        }
        exit
    }
}

fn ask_all(node: &Node, output: &Output, draft: &Draft, timeout: Duration, save_in: Option<&Path>) -> Result<Exit> {
    let questions = node.mail().ask(draft, timeout)?;
    let printer = Printer::new(output, draft, timeout);
    thread::scope(|scope| {
        for question in questions {
            let printer = &printer;
            scope.spawn(move || {
                let printed = question.wait(node.mail(), printer).and_then(|(mut answer, handout)| {
                    // Under the lock, so that two answers with a file of one name cannot both find its place free.
                    printer.with_lock(|| Ok(save_attachments(node, output, &mut answer, save_in)))?;
                    printer.report(&answer)?;
                    handout.shown()
                });
                if let Err(error) = printed {
                    printer.with_lock(|| Ok(undelivered(output, &error))).ok();
                }
            });
        }
    });
    Ok(printer.exit.into_inner().unwrap_or(Exit::Failed))
}

/// Gives the answer the paths of the copies. If they cannot be made, it keeps those of AxiOwl's own, so nothing is lost.
fn save_attachments(node: &Node, output: &Output, answer: &mut Answer, folder: Option<&Path>) -> Exit {
    let reply = answer.reply.as_mut().filter(|reply| !reply.attachments.is_empty());
    let Some((reply, folder)) = reply.zip(folder) else { return Exit::Done };
    match node.views().save(&reply.id.to_string(), folder) {
        Ok(saved) => {
            reply.attachments = saved.attachments;
            Exit::Done
        }
        Err(mut error) => {
            // Asking again would run the job again.
            if error.reason == Reason::InvalidInput {
                error = error.hint(format!("run `axiowl show {} --save DIR` with another folder", reply.id.short()));
            }
            output.complain("error", &error);
            Exit::Failed
        }
    }
}

#[derive(Serialize)]
struct WithOutcome<T> {
    #[serde(flatten)]
    what: T,
    outcome: Outcome,
}

fn undelivered(output: &Output, error: &Error) -> Exit {
    output.error_as(error, &WithOutcome { what: refusal(error), outcome: Outcome::Undelivered })
}

/// Prints the progress and the answers of one `ask`, for threads that each wait on one target.
struct Printer<'a> {
    output: &'a Output,
    /// There are several targets, so each answer gets a line that says whose it is.
    labelled: bool,
    one_off: bool,
    timeout: Duration,
    /// The exit code so far. Its lock keeps a label and its answer together.
    exit: Mutex<Exit>,
    bar: TransferBar,
}

impl<'a> Printer<'a> {
    fn new(output: &'a Output, draft: &Draft, timeout: Duration) -> Self {
        let labelled = draft.to.len() > 1;
        let exit = Mutex::new(Exit::Done);
        Self { output, labelled, one_off: draft.one_off, timeout, exit, bar: TransferBar::default() }
    }

    /// Runs `print` while no other thread prints an answer, and merges the exit code that it returns.
    fn with_lock(&self, print: impl FnOnce() -> Result<Exit>) -> Result<()> {
        let mut exit = self.exit.lock().unwrap_or_else(std::sync::PoisonError::into_inner);
        *exit = exit.and(print()?);
        Ok(())
    }

    /// Prints how one wait ended. It fails if nobody reads the output, so that the reply stays unread.
    fn report(&self, answer: &Answer) -> Result<()> {
        let Receipt { id, to, denied, .. } = &answer.receipt;
        let later = match self.one_off {
            true => "hint: its turn is stopped; a longer --timeout would let it finish".into(),
            false => format!("hint: `axiowl inbox --wait --reply-to {id}` goes on waiting"),
        };
        let note = match answer.outcome {
            Outcome::Replied => None,
            Outcome::Captured => Some(format!("captured: {to} ended its turn with no reply; that is its last message")),
            Outcome::Unanswered => {
                Some(format!("{to} gave no answer: {}", answer.unanswered.as_deref().unwrap_or_default()))
            }
            Outcome::OtherMessage => {
                Some(format!("{to} sent a message that is no answer; `axiowl inbox` shows it\n{later}"))
            }
            Outcome::Timeout if !self.still_waits() => Some(format!("interrupted; the turn of {to} is stopped")),
            Outcome::Timeout => Some(format!("no reply came from {to} within {}\n{later}", time::span(self.timeout))),
            Outcome::Undelivered => Some(format!("error: {}", describe(&answer.receipt))),
        };
        let exit = match answer.outcome {
            Outcome::Replied => Exit::Done,
            Outcome::Undelivered => Exit::of_outcome(&answer.receipt),
            _ => Exit::StillOpen,
        };
        let denied = answer.reply.as_ref().map_or(denied, |reply| &reply.denied);
        let notes = denied.iter().map(|denial| format!("denied: {to} could not do {denial}"));
        let notes =
            answer.reply.iter().filter(|_| !self.output.json).flat_map(letter::file_lines).chain(notes).chain(note);
        self.with_lock(|| {
            self.print(answer)?;
            notes.for_each(|note| self.output.note(&note));
            Ok(exit)
        })?;
        self.output.was_shown()
    }

    fn print(&self, answer: &Answer) -> Result<()> {
        let (label, body) = match (&answer.reply, &answer.captured) {
            (Some(what), None) if self.output.json => {
                return self.output.object(&WithOutcome { what, outcome: answer.outcome });
            }
            _ if self.output.json => return self.output.object(answer),
            (_, Some(words)) => (format!("{} (captured)", answer.receipt.to), words),
            (Some(reply), _) => (reply.from.clone(), &reply.body),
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
            _ if receipt.method.is_some() && receipt.denied.is_empty() && receipt.turn != Some(Turn::Ended) => {
                self.output.note(&format!("{} has it; waiting for the reply", receipt.to));
            }
            _ => {}
        }
    }

    fn show_report(&self, report: &Message) -> bool {
        report.body.lines().for_each(|line| self.output.note(&format!("progress from {}: {line}", report.from)));
        letter::file_lines(report).iter().for_each(|line| self.output.note(line));
        true
    }

    fn transferred(&self, message: MessageId, bytes: Option<(u64, u64)>) {
        self.bar.transferred(message, bytes);
    }

    fn still_waits(&self) -> bool {
        !IS_INTERRUPTED.load(Ordering::Relaxed)
    }
}
