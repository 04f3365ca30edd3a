//! `axiowl trace`: the history of one message.

use axiowl_core::{Node, Result};

use crate::{
    output::{Exit, Output},
    timeline,
    words::describe,
};

/// Show a message's path, its thread, and what to do if it is stuck
#[derive(clap::Args)]
#[command(after_help = "Example:\n  axiowl trace 019b56f0-7c1e-7d52-a3c4-5f0e9d1b2a77")]
pub(crate) struct Args {
    /// The id that `send` printed, or its last 8 characters
    id: String,
}

impl Args {
    pub(crate) fn run(self, node: &Node, output: &Output) -> Result<Exit> {
        node.directory().bring_up_links()?;
        let trace = node.views().trace(node.store().message_id(&self.id)?)?;
        output.item(&trace, || format!("{}\n{}", describe(&trace.receipt), timeline::lines(&trace).join("\n")))?;
        Ok(Exit::Done)
    }
}
