use axiowl_core::{Node, NodeName, Result};

use crate::{
    letter,
    output::{Exit, Output},
};

/// Print a whole message, or the conversation that it is part of
#[derive(clap::Args)]
#[command(after_help = "Example:\n  axiowl show 9d1b2a77 --thread")]
pub(crate) struct Args {
    /// The message's id, or its last 8 characters
    id: String,
    /// Also all that it answers and all that answers those, oldest first
    #[arg(long)]
    thread: bool,
    /// Read it on this node, where we may create [default: this node]
    #[arg(long)]
    node: Option<NodeName>,
}

impl Args {
    pub(crate) fn run(self, node: &Node, output: &Output) -> Result<Exit> {
        node.views().show(self.node.as_ref(), &self.id, self.thread, letter::printer(output)).map(|()| Exit::Done)
    }
}
