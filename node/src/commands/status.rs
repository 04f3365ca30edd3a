use axiowl_core::{Node, Overview, QueueSummary, Result};
use serde::Serialize;

use crate::{
    VERSION,
    output::{Exit, Output},
};

const COMMIT: &str = env!("AXIOWL_COMMIT");

/// Show the version, commit, root, queues, links and overdue work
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
        let status = Status { version: VERSION, commit: COMMIT, overview: node.views().overview()? };
        node.store().restart_overdue()?;
        let overview = &status.overview;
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

fn state(queue: &QueueSummary) -> &'static str {
    match queue {
        QueueSummary { mailbox: true, .. } => "unread",
        QueueSummary { overdue: true, .. } => "overdue, restarted now",
        QueueSummary { worker: true, detail: None, .. } => "delivering",
        _ => "waiting",
    }
}
