//! `axiowl mcp-server`: working out whose calls the server takes, and starting it.

use axiowl_core::{AgentName, Error, Node, Result};

use crate::{
    mcp::{self, Client},
    output::Exit,
};

/// Serve the AxiOwl tools to an MCP client on standard input and output
#[derive(clap::Args)]
#[command(after_help = "Example:\n  axiowl mcp-server --provider mailbox --name desktop")]
pub(crate) struct Args {
    /// The MCP client
    #[arg(long)]
    host: Option<String>,
    /// The provider that says who is calling [default: the host's]
    #[arg(long)]
    provider: Option<String>,
    /// With `--provider mailbox`: the mailbox that every call speaks as; it is made if need be
    #[arg(long)]
    name: Option<AgentName>,
}

impl Args {
    pub(crate) fn run(self, node: &Node) -> Result<Exit> {
        let provider = match (&self.provider, &self.host) {
            (Some(name), _) => Some(node.providers().get(name)?),
            (None, host) => host.as_ref().and_then(|host| node.providers().get(host).ok()),
        };
        let client = match (provider, self.name) {
            (Some(provider), Some(name)) if provider.id() == "mailbox" => {
                node.directory().mailbox_caller(&name).map(|_| Client::Mailbox(name))?
            }
            (_, Some(_)) => return Err(Error::invalid("--name is for a mailbox").hint("add `--provider mailbox`")),
            (Some(provider), None) if provider.id() != "mailbox" => Client::Chats(provider),
            _ => Client::Unknown,
        };
        node.directory().bring_up_links().ok();
        if let Client::Chats(provider) = client {
            // A chat has just opened. Discover it now, before its session id can change, and let peers hear of it.
            provider.mcp_started(&node.providers().host(provider));
            let folder = std::env::current_dir().unwrap_or_default();
            node.directory().note_server_started(provider.about(), &folder).ok();
            node.directory().discover_in_background();
        }
        mcp::serve(node, client).map(|()| Exit::Done)
    }
}
