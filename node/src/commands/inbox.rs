//! `axiowl inbox`: printing a mailbox's messages, or waiting for one.

use std::{num::NonZeroUsize, time::Duration};

use axiowl_core::{InboxFilter, Node, Result, time};

use super::draft::written_id;
use crate::{
    letter,
    output::{Exit, Output},
};

/// Print a mailbox's unread messages, then mark them read
#[derive(clap::Args)]
#[command(after_help = "Example:\n  axiowl inbox --wait --timeout 10m")]
pub(crate) struct Args {
    /// A mailbox of this node [default: me; in an agent's shell, that agent's own mail]
    mailbox: Option<String>,
    /// Include messages that were read before
    #[arg(long)]
    all: bool,
    /// Only replies to this message, and notices about it
    #[arg(long, value_name = "ID", value_parser = written_id)]
    reply_to: Option<String>,
    /// Leave them unread
    #[arg(long)]
    peek: bool,
    /// Print at most this many; the others stay unread
    #[arg(long, value_name = "N")]
    limit: Option<NonZeroUsize>,
    /// If there is nothing, wait for a message
    #[arg(long)]
    wait: bool,
    /// How long --wait waits
    #[arg(long, value_name = "DURATION", default_value = "60s", value_parser = humantime::parse_duration)]
    timeout: Duration,
}

impl Args {
    pub(crate) fn run(self, node: &Node, output: &Output) -> Result<Exit> {
        let wait = if self.wait { self.timeout } else { Duration::ZERO };
        let filter = InboxFilter {
            all: self.all,
            reply_to: self.reply_to.map(|id| node.store().message_id(&id)).transpose()?,
            wait,
            most: self.limit.map(Into::into),
            peek: self.peek,
        };
        let owner = node.directory().inbox_owner(self.mailbox.as_deref())?;
        let shown = node.mail().inbox(&owner, filter, letter::printer(output))?;
        if shown > 0 {
            return Ok(Exit::Done);
        }
        if self.wait {
            output.note(&format!("no message came within {}", time::span(wait)));
        } else if !output.json {
            output.note("no unread messages");
        }
        Ok(if self.wait { Exit::StillOpen } else { Exit::Done })
    }
}
