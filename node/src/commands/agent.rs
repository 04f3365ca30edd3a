//! `axiowl agent`: adding, changing, stopping and removing agents.

use std::path::PathBuf;

use axiowl_core::{
    AgentChange, AgentName, AllowedCommand, Approvals, NewAgent, Node, Result, Role, Settings, provider::Access,
};

use super::create::{access_parser, approvals_parser};
use crate::output::{Exit, Output};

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
    /// Give an agent a new name, on its own node; its mail follows it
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
        #[command(flatten)]
        settings: SettingsOptions,
    },
    /// Show what an agent is doing, and the command that opens it
    #[command(after_help = "Example:\n  axiowl agent show reviewer")]
    Show {
        agent: String,
        /// Go on, with what changes
        #[arg(long)]
        follow: bool,
    },
    /// End the turn that AxiOwl is running in a closed chat
    #[command(after_help = "Example:\n  axiowl agent stop trainer@gpu")]
    Stop { agent: String },
    /// Let a disabled agent send and receive again
    #[command(after_help = "Example:\n  axiowl agent enable reviewer")]
    Enable { agent: String },
    /// Refuse new messages to and from an agent; those already accepted wait
    #[command(after_help = "Example:\n  axiowl agent disable reviewer")]
    Disable { agent: String },
    /// Remove agents, on their own nodes, and stop their turns; a chat itself stays, and is not discovered again
    #[command(after_help = "Example:\n  axiowl agent remove reviewer")]
    Remove {
        #[arg(required = true, value_name = "AGENT")]
        agents: Vec<String>,
    },
}

#[derive(clap::Args)]
#[group(required = true, multiple = true)]
struct SettingsOptions {
    /// Read and answer; also edit its folder; or do anything
    #[arg(long, value_parser = access_parser())]
    access: Option<Access>,
    /// Also let it run the commands that begin with these words; may be repeated
    #[arg(long, value_name = "COMMAND")]
    allow: Vec<AllowedCommand>,
    /// Take a command off that list; may be repeated
    #[arg(long, value_name = "COMMAND")]
    revoke: Vec<AllowedCommand>,
    /// Refuse whatever else it wants to do, or ask the person on the node that created it
    #[arg(long, value_parser = approvals_parser())]
    approvals: Option<Approvals>,
    /// What it is for; an empty text takes its role away
    #[arg(long, value_name = "TEXT")]
    role: Option<Role>,
}

impl Args {
    pub(crate) fn run(self, node: &Node, output: &Output) -> Result<Exit> {
        let change = |agent: &str, change| node.chats().change_agent(agent, &change);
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
            Action::Set { agent, settings: SettingsOptions { access, allow, revoke, approvals, role } } => {
                ("changed", change(&agent, AgentChange::Set(Settings { access, allow, revoke, approvals, role }))?)
            }
            Action::Enable { agent } => ("enabled", change(&agent, AgentChange::Enable(true))?),
            Action::Disable { agent } => ("disabled", change(&agent, AgentChange::Enable(false))?),
            Action::Remove { agents } => {
                node.directory().check_all_known(&agents)?;
                let remove = |agent: &String| {
                    let removed = change(agent, AgentChange::Remove)?;
                    output.item(&removed, || format!("removed {}", removed.address)).map(|()| Exit::Done)
                };
                let exits = agents.iter().map(|agent| remove(agent).unwrap_or_else(|error| output.error(&error)));
                return Ok(exits.fold(Exit::Done, Exit::and));
            }
            Action::Show { agent, follow } => return super::agent_show::run(node, output, &agent, follow),
            Action::Stop { agent } => ("stopped the turn of", node.chats().stop_agent(&agent)?),
        };
        output.item(&agent, || format!("{done} {}", agent.address))?;
        Ok(Exit::Done)
    }
}
