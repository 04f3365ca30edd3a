use std::path::PathBuf;

use axiowl_core::{Agent, AgentChange, AgentName, Look, NewAgent, Node, Result, provider::Access};
use serde::Serialize;

use super::create::access_parser;
use crate::{
    output::{Exit, Output},
    words::{age, agent_state, or_dash},
};

/// Add, name, limit, show, stop, disable or remove an agent
#[derive(clap::Args)]
#[command(after_help = "Example:\n  axiowl agent add results --provider mailbox")]
pub(crate) struct Args {
    #[command(subcommand)]
    action: Action,
}

#[derive(clap::Subcommand)]
enum Action {
    /// Make a mailbox or a command agent, or name a chat that exists
    #[command(after_help = "Example:\n  axiowl agent add notify --provider command --session ./notify.sh")]
    Add {
        /// What to call it
        name: AgentName,
        /// One of `axiowl list providers`
        #[arg(long)]
        provider: String,
        /// The chat's session id; for `command`, the program
        #[arg(long, value_name = "ID")]
        session: Option<String>,
        /// The folder to run in
        #[arg(long, value_name = "DIR")]
        cwd: Option<PathBuf>,
    },
    /// Give an agent of this node a new name; its mail follows it
    #[command(after_help = "Example:\n  axiowl agent rename \"Fix the login page\" frontend")]
    Rename { agent: String, name: AgentName },
    /// Give an agent a further name
    #[command(after_help = "Example:\n  axiowl agent alias reviewer@gpu rev")]
    Alias {
        agent: String,
        alias: AgentName,
        /// Take the alias away instead
        #[arg(long)]
        remove: bool,
    },
    /// Change what the turns that AxiOwl starts in a chat may do
    #[command(after_help = "Example:\n  axiowl agent set helper --access write")]
    Set {
        agent: String,
        /// Read and answer; also edit its folder; or do anything
        #[arg(long, value_parser = access_parser())]
        access: Access,
    },
    /// Show an agent's state, its last output, and the command that opens it
    #[command(after_help = "Example:\n  axiowl agent show reviewer")]
    Show { agent: String },
    /// End the turn that AxiOwl is running in a closed chat
    #[command(after_help = "Example:\n  axiowl agent stop trainer@gpu")]
    Stop { agent: String },
    /// Let a disabled agent send and receive again
    #[command(after_help = "Example:\n  axiowl agent enable reviewer")]
    Enable { agent: String },
    /// Refuse new messages to and from an agent; those already accepted wait
    #[command(after_help = "Example:\n  axiowl agent disable reviewer")]
    Disable { agent: String },
    /// Forget an agent; the chat itself stays, and discovery does not bring it back
    #[command(after_help = "Example:\n  axiowl agent remove reviewer")]
    Remove { agent: String },
}

impl Args {
    pub(crate) fn run(self, node: &Node, output: &Output) -> Result<Exit> {
        let change = |agent: &str, change| node.directory().change_agent(agent, &change);
        let (done, agent) = match self.action {
            Action::Add { name, provider, session, cwd } => {
                let cwd = cwd.map(fs_err::canonicalize).transpose()?;
                ("added", node.directory().add_agent(&NewAgent { name, provider, session_id: session, cwd })?)
            }
            Action::Rename { agent, name } => ("renamed to", change(&agent, AgentChange::Rename(name))?),
            Action::Alias { agent, alias, remove: false } => {
                ("added an alias of", change(&agent, AgentChange::AddAlias(alias))?)
            }
            Action::Alias { agent, alias, remove: true } => {
                ("removed an alias of", change(&agent, AgentChange::RemoveAlias(alias))?)
            }
            Action::Set { agent, access } => ("changed", change(&agent, AgentChange::SetAccess(access))?),
            Action::Enable { agent } => ("enabled", change(&agent, AgentChange::Enable(true))?),
            Action::Disable { agent } => ("disabled", change(&agent, AgentChange::Enable(false))?),
            Action::Remove { agent } => ("removed", change(&agent, AgentChange::Remove)?),
            Action::Show { agent } => {
                let (agent, look) = node.chats().show_agent(&agent)?;
                let shown = Shown { agent, look };
                return output.item(&shown, || details(&shown)).map(|()| Exit::Done);
            }
            Action::Stop { agent } => ("stopped the turn of", node.chats().stop_agent(&agent)?),
        };
        output.item(&agent, || format!("{done} {}", agent.address))?;
        Ok(Exit::Done)
    }
}

#[derive(Serialize)]
struct Shown {
    #[serde(flatten)]
    agent: Agent,
    #[serde(flatten)]
    look: Look,
}

fn details(Shown { agent, look }: &Shown) -> String {
    let aliases: Vec<&str> = agent.aliases.iter().chain(&agent.handle).map(AgentName::as_str).collect();
    let fields = [
        ("address", agent.address.clone()),
        ("name", agent.name.to_string()),
        ("aliases", or_dash(Some(aliases.join(", ")).filter(|aliases| !aliases.is_empty()))),
        ("provider", agent.provider.clone()),
        ("session", agent.session_id.clone()),
        (
            "state",
            agent_state(agent) + if look.hosted_turn { ", in a turn that `axiowl agent stop` can end" } else { "" },
        ),
        ("folder", or_dash(agent.cwd.as_ref().map(|cwd| cwd.display()))),
        ("access", or_dash(agent.access)),
        ("active", age(agent.last_seen_at)),
        ("problem", or_dash(agent.last_error.as_ref())),
        ("open", or_dash(look.open_command.as_ref())),
        ("said", or_dash(look.last_output.as_ref().map(|text| text.trim().replace('\n', "\n          ")))),
    ];
    fields.map(|(label, value)| format!("{label:<9} {value}")).join("\n")
}
