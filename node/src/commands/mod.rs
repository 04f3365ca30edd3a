//! The commands. Each has a file with its arguments and the call to the library that does the work.

mod agent;
pub(crate) mod agent_show;
pub(crate) mod approvals;
mod ask;
mod cancel;
pub(crate) mod create;
mod delivery_worker;
mod demo;
mod discover;
mod doctor;
mod draft;
mod hook;
mod inbox;
mod install;
mod list;
mod manual;
mod mcp_server;
mod node;
mod print_environment;
mod relay_session;
mod retry;
mod send;
mod serve;
mod show;
mod shutdown;
mod status;
mod trace;
mod watch;

use std::sync::Arc;

use axiowl_core::{Environment, Node, Result, os::terminal::REPORT_COMMAND};
use clap::builder::{PossibleValuesParser, TypedValueParser};
use serde::de::DeserializeOwned;

use crate::output::{Exit, Output};

/// A parser that accepts one of `words`, and turns it into the value that has this name in JSON.
fn word_parser<T>(words: &'static [&'static str]) -> impl TypedValueParser<Value = T>
where
    T: DeserializeOwned + Clone + Send + Sync + 'static,
{
    PossibleValuesParser::new(words).try_map(|word| serde_json::from_value::<T>(word.into()))
}

#[derive(clap::Subcommand)]
#[command(defer = true)]
pub(crate) enum Command {
    Send(send::Args),
    Ask(ask::Args),
    Inbox(inbox::Args),
    Show(show::Args),
    Trace(trace::Args),
    Retry(retry::Args),
    Cancel(cancel::Args),
    Approvals(approvals::List),
    Approve(approvals::Approve),
    Deny(approvals::Deny),
    List(list::Args),
    Discover(discover::Args),
    Create(create::Args),
    Agent(agent::Args),
    Node(node::Args),
    /// Set up providers, so that their chats can send and be reached
    #[command(after_help = "Example:\n  axiowl install --dry-run")]
    Install(install::InstallArgs),
    /// Undo `install`; messages and registries stay
    #[command(after_help = "Example:\n  axiowl uninstall --dry-run")]
    Uninstall(install::Args),
    Status(status::Args),
    Doctor(doctor::Args),
    Watch(watch::Args),
    Serve(serve::Args),
    Shutdown(shutdown::Args),
    Demo(demo::Args),
    Completions(manual::Completions),
    ManPages(manual::ManPages),
    McpServer(mcp_server::Args),
    RelaySession(relay_session::Args),
    DeliveryWorker(delivery_worker::Args),
    Hook(hook::Args),
    #[command(name = REPORT_COMMAND, hide = true)]
    PrintEnvironment,
}

impl Command {
    /// Whether the command runs unattended, in the background.
    pub(crate) fn is_background(&self) -> bool {
        matches!(self, Self::DeliveryWorker(_) | Self::RelaySession(_) | Self::Serve(_))
    }

    /// Whether the command acts on requests from other nodes.
    pub(crate) fn serves_peers(&self) -> bool {
        match self {
            Self::RelaySession(_) => true,
            Self::Serve(args) => args.listen.is_some(),
            Self::DeliveryWorker(args) => args.is_link(),
            _ => false,
        }
    }

    pub(crate) fn run(self, environment: Environment, output: &Output) -> Result<Exit> {
        let environment = Arc::new(environment);
        let open = || {
            print_environment::refuse_in_start_up_file(&environment)?;
            Node::open(Arc::clone(&environment), axiowl_providers::ALL).inspect(crate::logging::keep_evidence_in)
        };
        // No daemon resumes the queues after a reboot, so most commands restart overdue work.
        let node = || open().inspect(|node| node.store().restart_overdue().unwrap_or_else(|error| output.warn(&error)));
        match self {
            Self::Send(args) => args.run(&node()?, output),
            Self::Ask(args) => args.run(&node()?, output),
            Self::Inbox(args) => args.run(&node()?, output),
            Self::Show(args) => args.run(&node()?, output),
            Self::Trace(args) => args.run(&node()?, output),
            Self::Retry(args) => args.run(&node()?, output),
            Self::Cancel(args) => args.run(&node()?, output),
            Self::Approvals(args) => args.run(&node()?, output),
            Self::Approve(args) => args.run(&node()?, output),
            Self::Deny(args) => args.run(&node()?, output),
            Self::List(args) => args.run(&node()?, output),
            Self::Discover(args) => args.run(&node()?, output),
            Self::Create(args) => args.run(&node()?, output),
            Self::Agent(args) => args.run(&node()?, output),
            Self::Node(args) => args.run(&node()?, output),
            Self::Install(args) => args.run(&node()?, output),
            Self::Uninstall(args) => args.uninstall(&node()?, output),
            // These two show what was overdue before they restart it.
            Self::Status(args) => args.run(&open()?, output),
            Self::Doctor(args) => args.run(open(), output),
            Self::Watch(args) => args.run(&node()?, output),
            Self::Serve(args) => args.run(&node()?, output),
            Self::Shutdown(args) => args.run(&open()?, output),
            Self::Demo(args) => args.run(&environment, output),
            Self::Completions(args) => args.run(output),
            Self::ManPages(args) => args.run(),
            Self::McpServer(args) => args.run(&node()?),
            Self::RelaySession(args) => args.run(&node()?),
            Self::DeliveryWorker(args) => args.run(&open()?),
            Self::Hook(args) => Ok(args.run(open(), output)),
            Self::PrintEnvironment => print_environment::run(&environment, output),
        }
    }
}
