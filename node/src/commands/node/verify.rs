use std::thread;

use axiowl_core::{Node, NodeName, NodeRow, Result};
use axiowl_relay::DialError;
use serde_json::json;

use crate::output::{Exit, Output};

/// Dial peers now, all at once, and name the step that fails
#[derive(clap::Args)]
#[command(after_help = "Example:\n  axiowl node verify gpu")]
pub(crate) struct Args {
    /// Which peers [default: all that are enabled and can be dialled]
    #[arg(value_name = "NODE")]
    nodes: Vec<NodeName>,
}

/// Each peer's version, or why it could not be had.
pub(crate) fn verify_all(node: &Node, peers: &[NodeRow]) -> Vec<(NodeName, Result<String, DialError>)> {
    thread::scope(|scope| {
        let checks: Vec<_> =
            peers.iter().map(|row| scope.spawn(|| (row.name().clone(), axiowl_relay::verify(node, row)))).collect();
        checks.into_iter().filter_map(|check| check.join().ok()).collect()
    })
}

impl Args {
    pub(crate) fn run(self, node: &Node, output: &Output) -> Result<Exit> {
        let peers: Vec<NodeRow> = match self.nodes.is_empty() {
            true => node.directory().node_rows()?.into_iter().filter(|row| row.enabled && row.has_address()).collect(),
            false => self.nodes.iter().map(|name| node.directory().enabled_peer(name)).collect::<Result<_>>()?,
        };
        if peers.is_empty() {
            output.note("there is no peer to dial; `axiowl node add DESTINATION` joins one");
        }
        let mut exit = Exit::Done;
        for (name, outcome) in verify_all(node, &peers) {
            match outcome {
                Ok(version) => output.item(&json!({"name": name, "ok": true, "version": version}), || {
                    format!("{name}: ok (AxiOwl {version})")
                })?,
                Err(DialError { step, error, .. }) => {
                    let failed = json!({"name": name, "ok": false, "state": "failed", "step": step, "reason": error.reason, "detail": error.detail, "hint": error.hint});
                    output.item(&failed, || format!("{name}: failed at the {step} step"))?;
                    output.complain("error", &error);
                    exit = Exit::Failed;
                }
            }
        }
        Ok(exit)
    }
}
