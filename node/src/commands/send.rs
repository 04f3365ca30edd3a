//! `axiowl send`: sending a message, and printing its receipt.

use std::time::{Duration, Instant};

use axiowl_core::{Draft, Node, Result, Sent, State, time};

use super::draft::DraftOptions;
use crate::{
    output::{Exit, Output},
    transfer_bar::TransferBar,
    words::describe,
};

/// Send a message; returns once it is safely stored
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  axiowl send --to reviewer@gpu --body \"Review the last commit\" --wait
  git diff | axiowl send --to reviewer --stdin")]
pub(crate) struct Args {
    #[command(flatten)]
    draft: DraftOptions,
    /// Wait until the provider has it, or never will
    #[arg(long)]
    wait: bool,
    /// How long --wait waits
    #[arg(long, value_name = "DURATION", default_value = "60s", value_parser = humantime::parse_duration)]
    timeout: Duration,
}

impl Args {
    pub(crate) fn run(self, node: &Node, output: &Output) -> Result<Exit> {
        let Some(draft) = self.draft.read(node, output)? else { return Ok(Exit::Usage) };
        let sent = node.mail().send(&Draft { will_wait: self.wait, ..draft })?;
        let deadline = self.wait.then(|| time::deadline(self.timeout));
        let exits = sent.into_iter().map(|sent| report(node, output, sent, deadline));
        Ok(exits.map(|exit| exit.unwrap_or_else(|error| output.error(&error))).fold(Exit::Done, Exit::and))
    }
}

/// Prints the receipt. With a deadline, it first waits until a provider has the message or the message has failed.
pub(super) fn report(node: &Node, output: &Output, sent: Sent, deadline: Option<Instant>) -> Result<Exit> {
    let (receipt, handout) = match deadline {
        Some(deadline) => sent
            .outcome(node.mail(), deadline, &TransferBar::default())
            .map(|(receipt, handout)| (receipt, Some(handout)))?,
        None => (sent.receipt, None),
    };
    output.item(&receipt, || describe(&receipt))?;
    if let Some(handout) = handout.filter(|_| output.was_shown().is_ok()) {
        handout.shown()?;
    }
    match Exit::of_outcome(&receipt) {
        Exit::StillOpen if deadline.is_some() => {
            output.note(&format!("hint: `axiowl trace {}` shows how it goes on", receipt.id));
            Ok(Exit::StillOpen)
        }
        Exit::StillOpen if receipt.state != State::Unknown => Ok(Exit::Done),
        exit => Ok(exit),
    }
}
