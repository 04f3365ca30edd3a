//! `axiowl status`: what needs the person, and the state of the queues and links.

use axiowl_core::{Attention, Node, Overview, QueueSummary, Result};
use serde::Serialize;

use super::approvals;
use crate::{
    VERSION,
    output::{Exit, Output},
};

const COMMIT: &str = env!("AXIOWL_COMMIT");

/// Show what needs you, then the version, root, queues and links
#[derive(clap::Args)]
#[command(after_help = "Example:\n  axiowl status")]
pub(crate) struct Args {}

#[derive(Serialize)]
struct Status {
    version: &'static str,
    commit: &'static str,
    #[serde(flatten)]
    overview: Overview,
}

impl Args {
    pub(crate) fn run(self, node: &Node, output: &Output) -> Result<Exit> {
        if !output.json {
            node.directory().discover(None);
        }
        let status = Status { version: VERSION, commit: COMMIT, overview: node.views().overview()? };
        node.store().restart_overdue()?;
        let overview = &status.overview;
        output.text(&needs_you(&overview.needs_you))?;
        output.item(&status, || {
            format!("AxiOwl {VERSION} ({COMMIT}) on {}\nroot: {}", overview.node, overview.root.display())
        })?;
        if output.json {
            return Ok(Exit::Done);
        }
        output.text(if overview.queues.is_empty() { "no message waits" } else { "" })?;
        if !overview.queues.is_empty() {
            output.list(&overview.queues, ["QUEUE", "MESSAGES", "STATE", "WHY"], |queue| {
                [
                    queue.destination.clone(),
                    queue.waiting.to_string(),
                    state(queue).into(),
                    queue.detail.clone().unwrap_or_default(),
                ]
            })?;
        }
        output.text(if overview.links.is_empty() { "no peers" } else { "" })?;
        if !overview.links.is_empty() {
            super::list::nodes(output, &overview.links)?;
        }
        overview.problems.iter().try_for_each(|problem| output.text(&format!("problem: {problem}")))?;
        Ok(Exit::Done)
    }
}

fn needs_you(Attention { approvals, windows, unread, .. }: &Attention) -> String {
    let mut lines: Vec<String> = approvals.iter().map(approvals::in_words).collect();
    lines.extend(approvals.first().map(|_| "`axiowl approve ID` or `axiowl deny ID` answers".into()));
    lines.extend(windows.iter().map(approvals::window_in_words));
    lines.extend((*unread > 0).then(|| format!("{unread} unread; `axiowl inbox` shows your mail")));
    if lines.is_empty() { "Nothing needs you.\n".into() } else { format!("Needs you:\n{}\n", lines.join("\n")) }
}

fn state(queue: &QueueSummary) -> &'static str {
    match queue {
        QueueSummary { mailbox: true, .. } => "unread",
        QueueSummary { overdue: true, .. } => "overdue, restarted now",
        QueueSummary { worker: true, detail: None, .. } => "delivering",
        _ => "waiting",
    }
}
