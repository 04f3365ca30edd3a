//! Shell completion. The shell's script runs `axiowl` for each completion, so that it can offer the current names.

use std::sync::Arc;

use axiowl_core::{Node, Result};
use clap_complete::{ArgValueCandidates, CompleteEnv, CompletionCandidate};

use crate::{Cli, setup};

pub(crate) const VARIABLE: &str = "AXIOWL_COMPLETE";

/// If this process was started for a completion, prints the candidates and exits.
pub(crate) fn answer_shell() {
    CompleteEnv::with_factory(command).var(VARIABLE).complete();
}

fn command() -> clap::Command {
    with_names(Cli::whole())
}

/// Adds candidates to each argument whose placeholder shows that it takes an agent, a node or a provider.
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
        // The handle stands in for a name that is not safe on a command line.
        let name = agent.address.rsplit_once('@').map(|(name, _)| name.to_owned()).filter(|name| is_shell_safe(name));
        let names = name
            .or(agent.handle.map(|it| it.to_string()))
            .into_iter()
            .chain(agent.aliases.into_iter().map(|it| it.to_string()));
        names.map(move |name| if agent.node == *node.name() { name } else { format!("{name}@{}", agent.node) })
    });
    Ok(names.collect())
}

/// Shells insert a candidate without quoting it, and a name may have been chosen by a model or a peer.
fn is_shell_safe(name: &str) -> bool {
    !name.starts_with('-') && name.chars().all(|c| c.is_alphanumeric() || "._-@".contains(c))
}

fn candidates(names: fn(&Node) -> Result<Vec<String>>) -> Result<Vec<CompletionCandidate>> {
    let node = Node::open(Arc::new(setup::environment(None)?), axiowl_providers::ALL)?;
    Ok(names(&node)?.into_iter().filter(|name| is_shell_safe(name)).map(CompletionCandidate::new).collect())
}
