//! The options that `send` and `ask` share.

use std::{
    io::{self, Read},
    path::PathBuf,
    time::Duration,
};

use axiowl_core::{Author, Draft, Error, MessageId, Node, Result, text};

use crate::output::Output;

#[derive(clap::Args)]
pub(super) struct Drafts {
    /// Whom to: NAME, NAME@NODE or PROVIDER:SESSION-ID; may be repeated
    #[arg(long, value_name = "AGENT", num_args = 1.., required_unless_present = "reply_to")]
    to: Vec<String>,
    #[command(flatten)]
    body: Body,
    /// Send as this agent of this node, by name or session id [default: me]
    #[arg(long, value_name = "AGENT")]
    from: Option<String>,
    /// The message that this answers; its sender is the default target
    #[arg(long, value_name = "ID")]
    reply_to: Option<MessageId>,
    /// Use this id, so that running the command again cannot send twice
    #[arg(long, value_name = "UUID")]
    id: Option<MessageId>,
    /// Give up if no provider has it after this long [default: 24h; replies and mailbox mail 30d]
    #[arg(long, value_name = "DURATION", value_parser = humantime::parse_duration)]
    ttl: Option<Duration>,
}

#[derive(clap::Args)]
#[group(required = true, multiple = false)]
struct Body {
    /// The text
    #[arg(long = "body", value_name = "TEXT", allow_hyphen_values = true)]
    text: Option<String>,
    /// Read the text from standard input
    #[arg(long)]
    stdin: bool,
    /// Read the text from a file, in UTF-8 or UTF-16
    #[arg(long, value_name = "FILE")]
    body_file: Option<PathBuf>,
}

impl Body {
    fn read(self, node: &Node) -> Result<String> {
        let (source, name): (Box<dyn Read>, String) = match (self.text, self.body_file) {
            (Some(text), _) => return Ok(text),
            (_, Some(path)) => (Box::new(fs_err::File::open(&path)?), path.display().to_string()),
            _ => (Box::new(io::stdin()), "standard input".into()),
        };
        // UTF-16 may take twice the room, and its mark.
        let (most, mut bytes) = ((node.limits().body_bytes as u64).saturating_mul(2).saturating_add(4), vec![]);
        if source.take(most).read_to_end(&mut bytes)? as u64 == most {
            return Err(node.mail().too_large());
        }
        text::decode(&bytes, &name)
    }
}

impl Drafts {
    /// One for each target. `None` after a complaint about the usage.
    pub(super) fn read(self, node: &Node, output: &Output) -> Result<Option<Vec<Draft>>> {
        if self.id.is_some() && self.to.len() > 1 {
            output.error(
                &Error::invalid("--id names one message, and there are several targets").hint("send to each by itself"),
            );
            return Ok(None);
        }
        let draft = Draft {
            id: self.id,
            from: self.from.map_or(Author::Shell, Author::Named),
            to: None,
            body: self.body.read(node)?,
            reply_to: self.reply_to,
            ttl: self.ttl,
            will_wait: false,
        };
        let addressed: Vec<Draft> = self.to.into_iter().map(|to| Draft { to: Some(to), ..draft.clone() }).collect();
        Ok(Some(if addressed.is_empty() { vec![draft] } else { addressed }))
    }
}
