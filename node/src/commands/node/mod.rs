//! `axiowl node`: this node's name, and its peers.

mod add;
mod allow;
mod upgrade;
mod verify;

use axiowl_core::{Node, NodeName, Result};
use serde_json::json;
pub(super) use verify::verify_all;

use crate::{
    output::{Exit, Output},
    terminal,
};

/// Name this node, and join or manage others
#[derive(clap::Args)]
#[command(after_help = "Example:\n  axiowl node add dev@gpu.example.org --name gpu")]
pub(crate) struct Args {
    #[command(subcommand)]
    action: Action,
}

#[derive(clap::Subcommand)]
enum Action {
    /// Print this node's name, or change it; its peers learn the new one, and the old one goes on working there
    #[command(after_help = "Example:\n  axiowl node name laptop")]
    Name {
        name: Option<NodeName>,
    },
    Add(add::Args),
    Allow(allow::Args),
    Verify(verify::Args),
    Upgrade(upgrade::Args),
    /// Hold the link to a peer in this terminal, where its login can ask you
    #[command(after_help = "Example:\n  axiowl node connect gpu")]
    Connect {
        node: NodeName,
    },
    /// Talk to a disabled peer again; this also clears a refused login
    #[command(after_help = "Example:\n  axiowl node enable gpu")]
    Enable {
        node: NodeName,
    },
    /// Refuse all that a peer sends, and send it nothing; accepted mail waits
    #[command(after_help = "Example:\n  axiowl node disable gpu")]
    Disable {
        node: NodeName,
    },
    /// Print this node's public key, which is also the host key of `serve --listen`
    #[command(after_help = "Example:\n  axiowl node key")]
    Key,
    /// Let a node log in to `serve --listen`, and see, message and create agents here
    #[command(after_help = "Example:\n  axiowl node trust laptop 'ssh-ed25519 AAAAC3Nza…'")]
    Trust {
        name: NodeName,
        /// What `axiowl node key` prints on that node
        #[arg(required = true, num_args = 1..)]
        key: Vec<String>,
        /// Let it take the place of a different node that has this name
        #[arg(long)]
        replace: bool,
    },
    /// Forget a peer, take its key's line out, and settle the mail that waits for it
    #[command(after_help = "Example:\n  axiowl node remove gpu")]
    Remove {
        node: NodeName,
    },
}

impl Args {
    pub(crate) fn run(self, node: &Node, output: &Output) -> Result<Exit> {
        if !matches!(self.action, Action::Name { name: None } | Action::Key | Action::Verify(_)) {
            node.directory().require_watched("change this node's peers")?;
        }
        match self.action {
            Action::Name { name } => {
                let node = name.map_or_else(|| Ok(node.clone()), |name| rename(node, &name, output))?;
                output.item(&json!({"name": node.name()}), || node.name().to_string())?;
            }
            Action::Add(args) => return args.run(node, output),
            Action::Allow(args) => return args.run(node, output),
            Action::Verify(args) => return args.run(node, output),
            Action::Upgrade(args) => return args.run(node, output),
            Action::Connect { node: name } => {
                axiowl_relay::connect(node, &name, terminal::person(), |line| output.note(line))?
            }
            Action::Enable { node: name } => output
                .item(&node.views().summarise(node.directory().enable_peer(&name, true)?), || {
                    format!("enabled {name}")
                })?,
            Action::Disable { node: name } => output
                .item(&node.views().summarise(node.directory().enable_peer(&name, false)?), || {
                    format!("disabled {name}")
                })?,
            Action::Key => {
                let key = axiowl_relay::public_key(node)?;
                let fingerprint = axiowl_relay::fingerprint(&key)?;
                output.item(&json!({"name": node.name(), "key": key, "fingerprint": fingerprint}), || key.clone())?;
            }
            Action::Trust { name, key, replace } => {
                node.directory().require_person("trust a node")?;
                allow::show(node, axiowl_relay::trust(node, &name, &key.join(" "), replace)?, output)?;
            }
            Action::Remove { node: name } => remove(node, &name, output)?,
        }
        Ok(Exit::Done)
    }
}

fn rename(node: &Node, name: &NodeName, output: &Output) -> Result<Node> {
    let node = node.set_name(name)?;
    node.directory().announce_name()?.iter().for_each(|trouble| output.warn(trouble));
    Ok(node)
}

fn remove(node: &Node, name: &NodeName, output: &Output) -> Result<()> {
    let parted = axiowl_relay::part(node, name, terminal::person())?;
    if let Err(mut error) = parted.told.clone() {
        error.detail = format!("{name} could not be told, and may still accept this node's key: {}", error.detail);
        output.warn(&error.hint(format!("run `axiowl node remove {}` there", node.name())));
    }
    parted.tidied.unwrap_or_else(|error| output.warn(&error));
    let name = parted.row.name();
    let told = parted.row.has_address() && parted.told.is_ok();
    output.item(&json!({"name": name, "removed": true, "peer_told": told}), || format!("removed {name}"))
}
