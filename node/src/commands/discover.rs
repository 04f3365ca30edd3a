//! `axiowl discover`: looking for chats now, on this node or on peers.

use axiowl_core::{Node, NodeName, Result};

use crate::output::{Exit, Output};

/// Look for chats now, here or on peers
#[derive(clap::Args)]
#[command(after_help = "Examples:\n  axiowl discover\n  axiowl discover --node gpu --node ci")]
pub(crate) struct Args {
    /// One provider, or all; a peer always asks all of its own
    #[arg(default_value = "all")]
    provider: String,
    /// Ask this node instead of this one; may be repeated, or be `all`
    #[arg(long = "node", value_name = "NODE")]
    nodes: Vec<NodeName>,
}

impl Args {
    pub(crate) fn run(self, node: &Node, output: &Output) -> Result<Exit> {
        let provider =
            Some(&self.provider).filter(|name| *name != "all").map(|name| node.providers().get(name)).transpose()?;
        let everywhere = self.nodes.iter().any(|name| name.as_str() == "all" && node.directory().peer(name).is_err());
        let peers = match everywhere {
            true => node.directory().node_rows()?.into_iter().filter(|row| row.enabled).collect(),
            false => self
                .nodes
                .iter()
                .filter(|name| *name != node.name())
                .map(|name| node.directory().peer(name))
                .collect::<Result<Vec<_>>>()?,
        };
        let here = everywhere || self.nodes.is_empty() || self.nodes.contains(node.name());
        let local = if here { node.directory().discover(provider.map(|provider| provider.about())) } else { vec![] };

        let mut exit = Exit::Done;
        for found in local.into_iter().chain(node.directory().discover_peers(&peers)) {
            let asked = found
                .provider
                .map_or_else(|| found.node.to_string(), |provider| format!("{provider} on {}", found.node));
            output.item(&found, || match &found.error {
                None => format!("{asked}: {} agents", found.agents),
                Some(_) => format!("{asked}: failed"),
            })?;
            if let Some(error) = &found.error {
                output.complain("error", error);
                exit = Exit::Failed;
            }
        }
        Ok(exit)
    }
}
