//! `axiowl show`: printing a message or its thread, or saving its attachments.

use std::path::PathBuf;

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
    /// Copy its attachments into this folder, overwriting nothing
    #[arg(long, value_name = "DIR", conflicts_with_all = ["thread", "node"])]
    save: Option<PathBuf>,
}

impl Args {
    pub(crate) fn run(self, node: &Node, output: &Output) -> Result<Exit> {
        if let Some(folder) = &self.save {
            return letter::printer(output)(node.views().save(&self.id, folder)?).map(|()| Exit::Done);
        }
        node.views().show(self.node.as_ref(), &self.id, self.thread, letter::printer(output)).map(|()| Exit::Done)
    }
}
