use std::{num::NonZeroUsize, time::Duration};

use axiowl_core::{InboxFilter, Kind, Message, Node, Result, envelope, time};

use super::draft::written_id;
use crate::{
    output::{Exit, Output},
    words::age,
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
        let mut separator = "";
        let shown = node.mail().inbox(&node.directory().inbox_owner(self.mailbox.as_deref())?, filter, |message| {
            if output.json {
                return output.object(&message).and_then(|()| output.was_shown());
            }
            output.text(&format!("{}{}", std::mem::replace(&mut separator, "\n"), heading(&message)))?;
            output.body(&envelope::quote_lines(&message.body, could_pass_for_heading))?;
            output.was_shown()
        })?;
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

fn could_pass_for_heading(line: &str) -> bool {
    let words = line.trim_start_matches(|c: char| !c.is_ascii_alphanumeric());
    let is_from = words.starts_with("From ") && ["(verified)", "(claimed)"].iter().any(|word| line.contains(word));
    is_from || envelope::could_pass_for_ours(line)
}

fn heading(message: &Message) -> String {
    let via = message.via.as_ref().map(|hub| format!(" by way of {hub}")).unwrap_or_default();
    let answers = message.reply_to.map(|parent| format!(", in reply to {parent}")).unwrap_or_default();
    let manner = match message.kind {
        _ if message.captured => "\nCaptured: the last words of its turn".into(),
        Kind::Progress | Kind::Note => format!("\nKind: {}", message.kind),
        Kind::Request | Kind::Answer => String::new(),
    };
    let denied: String = message.denied.iter().map(|denial| format!("\nDenied: {denial}")).collect();
    format!(
        "From {}{via} ({}), {}\nId {}{answers}{manner}{denied}",
        message.from,
        message.identity,
        age(Some(message.sent_at)),
        message.id
    )
}
