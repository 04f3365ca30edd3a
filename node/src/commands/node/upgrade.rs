use std::path::PathBuf;

use axiowl_core::{Error, Node, NodeName, NodeRow, Reason, Result};
use axiowl_relay::{Provision, Upgraded};
use serde_json::json;

use super::{
    add::{Installing, lasting_path},
    verify_all,
};
use crate::{
    VERSION,
    output::{Exit, Output},
    terminal,
};

/// Bring peers to this version of AxiOwl, with your own SSH access, and say which could not be
#[derive(clap::Args)]
#[command(after_help = "Examples:\n  axiowl node upgrade\n  axiowl node upgrade gpu --identity ~/.ssh/gpu")]
pub(crate) struct Args {
    /// Which peers [default: all that are enabled]
    #[arg(value_name = "NODE")]
    nodes: Vec<NodeName>,
    /// The private key to log in with first
    #[arg(long, value_name = "KEY")]
    identity: Option<PathBuf>,
    /// Copy this binary, built for those machines, instead of the one that AxiOwl has for each
    #[arg(long, value_name = "FILE", requires = "nodes")]
    from: Option<PathBuf>,
}

impl Args {
    pub(crate) fn run(self, node: &Node, output: &Output) -> Result<Exit> {
        let peers: Vec<NodeRow> = match self.nodes.is_empty() {
            true => node.directory().node_rows()?.into_iter().filter(|row| row.enabled).collect(),
            false => self.nodes.iter().map(|name| node.directory().enabled_peer(name)).collect::<Result<_>>()?,
        };
        if peers.is_empty() {
            output.note("there is no peer; `axiowl node add DESTINATION` joins one");
        }
        let (dialled, others): (Vec<_>, Vec<_>) = peers.into_iter().partition(NodeRow::has_address);
        let identity = lasting_path(self.identity)?;
        let mut exit = Exit::Done;
        // One at a time, since a login may ask the user.
        for (row, (_, checked)) in dialled.iter().zip(verify_all(node, &dialled)) {
            let install = Provision { from: self.from.as_deref(), progress: &Installing::new(output) };
            let outcome = axiowl_relay::upgrade(node, row, checked, install, identity.clone(), terminal::person());
            exit = exit.and(report(output, row, outcome)?);
        }
        for row in &others {
            exit = exit.and(report(output, row, without_a_way_there(node, row))?);
        }
        Ok(exit)
    }
}

fn without_a_way_there(node: &Node, row: &NodeRow) -> Result<Upgraded> {
    let name = row.name();
    let version = node.views().summarise(row.clone()).version;
    version.clone().and_then(Upgraded::if_current).ok_or_else(|| {
        let runs = version.map_or("an unknown version".into(), |version| format!("AxiOwl {version}"));
        Error::new(Reason::NodeUnreachable, format!("{name} runs {runs}, and this node has no way to log in there"))
            .hint(format!(
                "install AxiOwl {VERSION} there, or run `axiowl node upgrade {name}` on a node that added it"
            ))
    })
}

fn report(output: &Output, row: &NodeRow, outcome: Result<Upgraded>) -> Result<Exit> {
    let name = row.name();
    match outcome {
        Ok(Upgraded { version, was_older, .. }) => {
            output.item(&json!({"name": name, "ok": true, "version": version, "upgraded": was_older}), || {
                format!("{name}: {} AxiOwl {version}", if was_older { "upgraded to" } else { "already has" })
            })?;
            Ok(Exit::Done)
        }
        Err(error) => {
            let failed = json!({"name": name, "ok": false, "state": "failed", "reason": error.reason, "detail": error.detail, "hint": error.hint});
            output.item(&failed, || format!("{name}: not upgraded"))?;
            output.complain("error", &error);
            Ok(Exit::Failed)
        }
    }
}
