//! `axiowl relay-session`: the receiving end of a peer's link.

use std::io;

use axiowl_core::{Node, NodeName, Result};

use crate::output::Exit;

/// Speak the relay protocol on standard input and output; a peer runs this over SSH
#[derive(clap::Args)]
#[command(after_help = "Example:\n  ssh gpu axiowl relay-session --stdio")]
pub(crate) struct Args {
    /// Use standard input and output, the only transport
    #[arg(long, required = true)]
    stdio: bool,
    /// The peer at the other end; without it, the other end is this account's owner
    #[arg(long, value_name = "NAME")]
    peer: Option<NodeName>,
}

impl Args {
    pub(crate) fn run(self, node: &Node) -> Result<Exit> {
        super::shutdown::until_asked_to_end(node, |node| {
            axiowl_relay::accept(node, self.peer, io::stdin(), io::stdout())
        })
        .map(|()| Exit::Done)
    }
}
