//! `axiowl cancel`: withdrawing a message.

use std::time::Duration;

use axiowl_core::{Node, Result};

use crate::{
    output::{Exit, Output},
    words::describe,
};

/// Withdraw a message that no provider has yet, on any node
#[derive(clap::Args)]
#[command(after_help = "Example:\n  axiowl cancel 9d1b2a77")]
pub(crate) struct Args {
    /// The message's id, or its last 8 characters
    id: String,
    /// How long to wait for the node that holds it
    #[arg(long, value_name = "DURATION", default_value = "20s", value_parser = humantime::parse_duration)]
    timeout: Duration,
}

impl Args {
    pub(crate) fn run(self, node: &Node, output: &Output) -> Result<Exit> {
        let receipt = node.mail().cancel(node.store().message_id(&self.id)?, self.timeout)?;
        output.item(&receipt, || describe(&receipt))?;
        if receipt.has_failed() {
            return Ok(Exit::Done);
        }
        output.note(&format!(
            "hint: its holder is told when it can be reached; `axiowl trace {}` shows the answer",
            receipt.id
        ));
        Ok(Exit::StillOpen)
    }
}
