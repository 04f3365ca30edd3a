//! `axiowl create`: starting a new chat. `ask --new` shares its options, and the MCP tool its code.

use axiowl_core::{
    Agent, AgentName, AllowedCommand, Approvals, Author, Create, Draft, Node, NodeName, Receipt, Result, Role,
    provider::Access,
};
use clap::builder::TypedValueParser;
use serde::Serialize;

use super::word_parser;
use crate::{
    output::{Exit, Output},
    transfer_bar::TransferBar,
    words::describe,
};

/// Start a new chat, with no window, that can be messaged at once
#[derive(clap::Args)]
#[command(after_help = "Example:\n  axiowl create --provider mailbox --name results --node gpu")]
pub(crate) struct Args {
    /// One of `axiowl list providers`
    #[arg(long)]
    provider: String,
    /// What to call it
    #[arg(long)]
    name: AgentName,
    #[command(flatten)]
    chat: ChatOptions,
    /// A first message
    #[arg(long, value_name = "TEXT", allow_hyphen_values = true)]
    body: Option<String>,
}

/// The id of the argument group that `ChatOptions` forms.
pub(super) const CHAT_OPTIONS: &str = "chat_options";

#[derive(clap::Args)]
#[group(id = CHAT_OPTIONS)]
pub(super) struct ChatOptions {
    /// Where to create it [default: this node]
    #[arg(long)]
    pub node: Option<NodeName>,
    /// Its folder, on that node [default: the current folder here, the home folder on a peer]
    #[arg(long, value_name = "DIR")]
    cwd: Option<String>,
    /// Give it a copy of the repository that you are in, or that --cwd names here; each result brings its changes
    #[arg(long)]
    workspace: bool,
    /// Its model, as the provider spells it
    #[arg(long)]
    model: Option<String>,
    /// What its turns may do [default: what the provider is configured for, up to write; read if an agent asks]
    #[arg(long, value_parser = access_parser())]
    access: Option<Access>,
    /// Let it run the commands that begin with these words; may be repeated
    #[arg(long, value_name = "COMMAND")]
    allow: Vec<AllowedCommand>,
    /// Refuse whatever else it wants to do, or ask the person on this node [default: deny]
    #[arg(long, value_parser = approvals_parser())]
    approvals: Option<Approvals>,
    /// What it is for; it is told, and the list of agents shows it
    #[arg(long, value_name = "TEXT")]
    role: Option<Role>,
}

impl ChatOptions {
    pub(super) fn read(&self, node: &Node, provider: String, name: AgentName) -> Result<Create> {
        let cwd = match self.workspace || self.node.as_ref().is_none_or(|name| name == node.name()) {
            true => Some(std::path::absolute(self.cwd.as_deref().unwrap_or("."))?.display().to_string()),
            false => self.cwd.clone(),
        };
        Ok(Create {
            cwd,
            model: self.model.clone(),
            access: self.access,
            allow: self.allow.clone(),
            approvals: self.approvals,
            role: self.role.clone(),
            workspace: self.workspace,
            ..Create::new(provider, name)
        })
    }
}

pub(super) fn access_parser() -> impl TypedValueParser<Value = Access> {
    word_parser(&["read", "write", "full"])
}

pub(super) fn approvals_parser() -> impl TypedValueParser<Value = Approvals> {
    word_parser(&["deny", "ask"])
}

#[derive(Serialize)]
pub(crate) struct Created {
    #[serde(flatten)]
    agent: Agent,
    /// The receipt of the first message, if one was sent.
    #[serde(skip_serializing_if = "Option::is_none")]
    receipt: Option<Receipt>,
}

/// Creates a chat, and sends it its first message if there is one.
pub(crate) fn create(
    node: &Node,
    on: Option<&NodeName>,
    chat: Create,
    from: Author,
    body: Option<String>,
) -> Result<Created> {
    // The sender and the body are checked first, so that a refused message does not leave a chat behind.
    let sender = node.directory().sender(&from)?;
    if let Some(body) = &body {
        node.mail().check_body(body)?;
    }
    let agent = node.chats().create(on, chat, &sender, &TransferBar::default())?;
    let draft = |body| Draft { to: vec![agent.address.clone()], ..Draft::new(Author::Known(sender), body) };
    let sent = body.map(draft).map(|draft| node.mail().send(&draft)).transpose().map_err(|mut error| {
        error.detail = format!("{} was created, but its first message was refused: {}", agent.address, error.detail);
        error
    })?;
    Ok(Created { agent, receipt: sent.into_iter().flatten().next().map(|sent| sent.receipt) })
}

impl Args {
    pub(crate) fn run(self, node: &Node, output: &Output) -> Result<Exit> {
        let chat = self.chat.read(node, self.provider, self.name)?;
        let created = create(node, self.chat.node.as_ref(), chat, Author::Shell, self.body)?;
        output.item(&created, || {
            let Created { agent, receipt } = &created;
            let sent = receipt.as_ref().map(|receipt| format!("\n{}", describe(receipt))).unwrap_or_default();
            format!("created {} ({} {}){sent}", agent.address, agent.provider, agent.session_id)
        })?;
        Ok(Exit::Done)
    }
}
