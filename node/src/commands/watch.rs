//! `axiowl watch`: starting the full-screen interface or, with `--json`, a stream of changes.

use std::io::{self, IsTerminal};

use axiowl_core::{Error, Node, Result};

use crate::output::{Exit, Output};

/// A live desk: see what needs you, read, search, write, approve and stop
#[derive(clap::Args)]
#[command(after_help = "Example:\n  ssh -t gpu axiowl watch")]
pub(crate) struct Args {}

impl Args {
    pub(crate) fn run(self, node: &Node, output: &Output) -> Result<Exit> {
        if output.json {
            return super::list::follow(node, output);
        }
        if !io::stdout().is_terminal() {
            return Err(Error::invalid("`watch` needs a terminal")
                .hint("over SSH use `ssh -t`; in a script use `axiowl list messages --follow`"));
        }
        crate::watch::run(node, output.colour).map(|()| Exit::Done)
    }
}
