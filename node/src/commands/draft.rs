//! The options that `send` and `ask` share.

use std::{
    io::{self, Read},
    path::PathBuf,
    time::Duration,
};

use axiowl_core::{Author, Criteria, Draft, Error, Kind, MessageId, Node, Result, text};

use super::word_parser;
use crate::output::Output;

/// The group of the options that say whom a message goes to.
pub(super) const TARGETS: &str = "targets";
pub(super) const NAMED_TARGETS: [&str; 4] = ["to", "pattern", "folder", "reply_to"];

#[derive(clap::Args)]
#[command(group = clap::ArgGroup::new(TARGETS).args(NAMED_TARGETS).required(true).multiple(true))]
pub(super) struct DraftOptions {
    /// Whom to: NAME, NAME@NODE or PROVIDER:SESSION-ID; may be repeated
    #[arg(long, value_name = "AGENT", num_args = 1..)]
    to: Vec<String>,
    #[command(flatten)]
    criteria: CriteriaOptions,
    #[command(flatten)]
    body: Body,
    /// Send this file or folder along; may be repeated
    #[arg(long, value_name = "PATH")]
    attach: Vec<PathBuf>,
    /// Attach what differs in this repository from its upstream, or else from HEAD, as changes.patch
    #[arg(long)]
    changes: bool,
    /// Send as this agent of this node, by name or session id [default: me]
    #[arg(long, value_name = "AGENT")]
    from: Option<String>,
    /// The message that this answers; its sender is the default target
    #[arg(long, value_name = "ID", value_parser = written_id)]
    reply_to: Option<String>,
    /// Progress and notes wake nobody [default: request, or answer for a reply]
    #[arg(long, value_parser = word_parser::<Kind>(&["request", "answer", "progress", "note"]))]
    kind: Option<Kind>,
    /// Overtake the queue, and steer or stop a turn that AxiOwl runs
    #[arg(long)]
    urgent: bool,
    /// Use this id, so that running the command again cannot send twice
    #[arg(long, value_name = "UUID")]
    id: Option<MessageId>,
    /// Give up if no provider has it after this long [default: 24h; replies and mailbox mail 30d]
    #[arg(long, value_name = "DURATION", value_parser = humantime::parse_duration)]
    ttl: Option<Duration>,
}

/// Checks that an argument has the form of a whole or a short message id. It is looked up later.
pub(super) fn written_id(written: &str) -> Result<String> {
    if MessageId::is_short(written) { Ok(written.into()) } else { written.parse().map(|id: MessageId| id.to_string()) }
}

#[derive(clap::Args)]
pub(super) struct CriteriaOptions {
    /// The agents with a name that was set and matches, such as 'w*' or 'w*@gpu'
    #[arg(long = "match", value_name = "GLOB")]
    pattern: Option<String>,
    /// The open chats in this folder, or in its git worktrees
    #[arg(long = "in", value_name = "DIR")]
    folder: Option<PathBuf>,
}

impl From<CriteriaOptions> for Criteria {
    fn from(CriteriaOptions { pattern, folder }: CriteriaOptions) -> Self {
        Self { pattern, folder }
    }
}

#[derive(clap::Args)]
#[group(required = true, multiple = true)]
struct Body {
    /// The text
    #[arg(long = "body", value_name = "TEXT", allow_hyphen_values = true)]
    text: Option<String>,
    /// Read the text from standard input; it follows that of --body
    #[arg(long)]
    stdin: bool,
    /// Read the text from a file, in UTF-8 or UTF-16
    #[arg(long, value_name = "FILE", conflicts_with_all = ["text", "stdin"])]
    body_file: Option<PathBuf>,
}

impl Body {
    fn read(self, node: &Node) -> Result<String> {
        let read = match self.body_file {
            Some(path) => Some(read_text(node, fs_err::File::open(&path)?, &path.display().to_string())?),
            None => self.stdin.then(|| read_text(node, io::stdin(), "standard input")).transpose()?,
        };
        let parts: Vec<String> = self.text.into_iter().chain(read).filter(|part| !part.is_empty()).collect();
        Ok(parts.join("\n\n"))
    }
}

fn read_text(node: &Node, source: impl Read, name: &str) -> Result<String> {
    // UTF-16 may take twice as many bytes as UTF-8, plus its byte order mark.
    let most = (node.limits().body_bytes as u64).saturating_mul(2).saturating_add(4);
    let mut bytes = vec![];
    if source.take(most).read_to_end(&mut bytes)? as u64 == most {
        return Err(node.mail().too_large());
    }
    text::decode(&bytes, name).map_err(|error| error.hint("attach it with --attach, or save it as UTF-8"))
}

impl DraftOptions {
    /// Builds the draft. `None` means that a usage error has been printed.
    pub(super) fn read(self, node: &Node, output: &Output) -> Result<Option<Draft>> {
        let from = self.from.map_or(Author::Shell, Author::Named);
        let mut to = self.to;
        let criteria = Criteria::from(self.criteria);
        if !criteria.is_empty() {
            let picked = node.directory().targets_by(&criteria, &node.directory().sender(&from)?)?;
            output.note(&format!("picked {}", picked.join(", ")));
            to.extend(picked);
        }
        if self.id.is_some() && to.len() > 1 {
            output.error(
                &Error::invalid("--id names one message, and there are several targets").hint("send to each by itself"),
            );
            return Ok(None);
        }
        Ok(Some(Draft {
            id: self.id,
            to,
            attach: self.attach.iter().map(std::path::absolute).collect::<io::Result<_>>()?,
            changes: self.changes.then(std::env::current_dir).transpose()?,
            reply_to: self.reply_to.map(|id| node.store().message_id(&id)).transpose()?,
            kind: self.kind,
            urgent: self.urgent,
            ttl: self.ttl,
            ..Draft::new(from, self.body.read(node)?)
        }))
    }
}
