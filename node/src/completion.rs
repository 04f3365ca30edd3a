//! Completing a command line. The shell's script calls us back, so that it can offer today's names.

use std::sync::Arc;

use axiowl_core::{Node, Result};
use clap_complete::{ArgValueCandidates, CompleteEnv, CompletionCandidate};

use crate::{Cli, setup};

pub(crate) const VARIABLE: &str = "AXIOWL_COMPLETE";

/// If a shell is asking, answers it and exits.
pub(crate) fn answer_shell() {
    CompleteEnv::with_factory(command).var(VARIABLE).complete();
}

fn command() -> clap::Command {
    with_names(Cli::whole())
}

/// An argument's placeholder says what it names.
fn with_names(command: clap::Command) -> clap::Command {
    command.mut_subcommands(with_names).mut_args(|argument| {
        let placeholder = argument.get_value_names().and_then(<[_]>::first).map(ToString::to_string);
        let names: fn(&Node) -> Result<Vec<String>> = match placeholder.as_deref() {
            Some("AGENT" | "MAILBOX") => agents,
            Some("NODE" | "NODES") => {
                |node| Ok(node.directory().node_rows()?.iter().map(|row| row.node_id.to_string()).collect())
            }
            Some("PROVIDER") => |node| Ok(node.providers().all().map(|provider| provider.id().into()).collect()),
            _ => return argument,
        };
        argument.add(ArgValueCandidates::new(move || candidates(names).unwrap_or_default()))
    })
}

fn agents(node: &Node) -> Result<Vec<String>> {
    let agents = node.directory().agents(false)?.0.into_iter().filter(|agent| agent.sendable);
    let names = agents.flat_map(|agent| {
        let spoken = agent.address.rsplit_once('@').map(|(name, _)| name.to_owned()).filter(|name| is_word(name));
        let names = spoken
            .or(agent.handle.map(|it| it.to_string()))
            .into_iter()
            .chain(agent.aliases.into_iter().map(|it| it.to_string()));
        names.map(move |name| if agent.node == *node.name() { name } else { format!("{name}@{}", agent.node) })
    });
    Ok(names.collect())
}

/// Shells put a candidate on the command line as it is, and a name is anybody's text.
fn is_word(name: &str) -> bool {
    !name.starts_with('-') && name.chars().all(|c| c.is_alphanumeric() || "._-@".contains(c))
}

fn candidates(names: fn(&Node) -> Result<Vec<String>>) -> Result<Vec<CompletionCandidate>> {
    let node = Node::open(Arc::new(setup::environment(None)?), axiowl_providers::ALL)?;
    Ok(names(&node)?.into_iter().filter(|name| is_word(name)).map(CompletionCandidate::new).collect())
}
