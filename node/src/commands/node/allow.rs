use axiowl_core::{
    Node, NodeName, NodeRow, NodeSummary, Result,
    peer::{GrantChange, Writer},
};
use serde::Serialize;

use crate::output::{Exit, Output};

/// Show or change what a peer may do on this node; grants add up
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  axiowl node allow gpu
  axiowl node allow gpu 'review*' planner
  axiowl node allow gpu --forward ci
  axiowl node allow gpu planner --revoke")]
pub(crate) struct Args {
    node: NodeName,
    /// Agents of this node that it may see and write to; `*` is any text and `?` one character
    #[arg(value_name = "GLOB")]
    patterns: Vec<String>,
    /// Let it create agents here
    #[arg(long)]
    create: bool,
    /// Pass its messages on to this other peer, and the replies back
    #[arg(long, value_name = "NODE")]
    forward: Vec<NodeName>,
    /// Believe this hub when it speaks for the node; needed only if the hub may not write to `*` here
    #[arg(long, value_name = "HUB", conflicts_with = "revoke")]
    via: Option<NodeName>,
    /// Take these grants away instead; with none named, all of them
    #[arg(long)]
    revoke: bool,
}

impl Args {
    pub(crate) fn run(self, node: &Node, output: &Output) -> Result<Exit> {
        let Self { patterns, create, forward, via, revoke, .. } = self;
        let mut change = GrantChange { patterns, create, forward, via, revoke, writers: false };
        if revoke && change.patterns.is_empty() && !create && change.forward.is_empty() {
            let row = node.directory().peer(&self.node)?;
            change.patterns = row.allow;
            change.create = true;
            change.forward = row.forward;
            change.writers = true;
        }
        let row = node.directory().change_grants(&self.node, &change)?;
        if !change.forward.is_empty() && !revoke {
            // Each end learns of the other now, so that the next command there can name it.
            let mut ends = change.forward.iter().map(|name| node.directory().peer(name)).collect::<Result<Vec<_>>>()?;
            ends.push(row.clone());
            for error in node.directory().discover_peers(&ends).into_iter().filter_map(|found| found.error) {
                output.warn(&error.hint("it learns of the route when its link is next up"));
            }
        }
        show(node, row, output).map(|()| Exit::Done)
    }
}

#[derive(Serialize)]
struct Shown {
    #[serde(flatten)]
    peer: NodeSummary,
    writers: Vec<Writer>,
    leads: Vec<String>,
}

/// Prints all that a peer may do here.
pub(super) fn show(node: &Node, row: NodeRow, output: &Output) -> Result<()> {
    let writers = node.directory().writers(&row.node_id)?;
    let leads = node.directory().leads(&row.node_id)?;
    let shown = Shown { writers, leads, peer: node.views().summarise(row) };
    output.item(&shown, || {
        let Shown { peer, writers, leads } = &shown;
        let mut lines = vec![format!("{} may write to: me, and answer what it was sent", peer.name)];
        lines.extend(peer.allow.iter().map(|pattern| format!("  and to: {pattern}")));
        lines.extend(
            writers.iter().map(|it| format!("  and to: {}, which wrote to it, until {:.0}", it.agent, it.until)),
        );
        lines.extend(leads.iter().map(|lead| format!("  and to: {lead}, from the agents that it created there")));
        lines.extend(peer.allow_create.then(|| "  and create agents".into()));
        lines.extend(peer.forward.iter().map(|beyond| format!("  and reach {beyond} through this node")));
        lines.join("\n")
    })
}
