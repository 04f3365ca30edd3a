//! `axiowl retry`: sending a message again.

use std::time::Duration;

use axiowl_core::{Node, Result, time};

use super::send::report;
use crate::output::{Exit, Output};

/// Send a failed or unknown message again, unless its chat's record shows it
#[derive(clap::Args)]
#[command(after_help = "Example:\n  axiowl retry 9d1b2a77 --wait")]
pub(crate) struct Args {
    /// The message's id, or its last 8 characters
    id: String,
    /// Wait until the provider has it, or never will
    #[arg(long)]
    wait: bool,
    /// How long --wait waits
    #[arg(long, value_name = "DURATION", default_value = "60s", value_parser = humantime::parse_duration)]
    timeout: Duration,
}

impl Args {
    pub(crate) fn run(self, node: &Node, output: &Output) -> Result<Exit> {
        let sent = node.mail().retry(node.store().message_id(&self.id)?, self.wait)?;
        report(node, output, sent, self.wait.then(|| time::deadline(self.timeout)))
    }
}
