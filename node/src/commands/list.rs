use std::time::Duration;

use axiowl_core::{
    Agent, Criteria, Error, Listed, Node, NodeName, NodeSummary, Result, Search, provider::Ability, text, time,
};
use serde::Serialize;

use super::draft::CriteriaOptions;
use crate::{
    output::{Exit, Output},
    words::{age, agent_state, lacks_tools},
};

/// List agents, nodes, messages or providers
#[derive(clap::Args)]
#[command(after_help = "Example:\n  axiowl list agents --all")]
pub(crate) struct Args {
    #[command(subcommand)]
    what: What,
}

#[derive(clap::Subcommand)]
enum What {
    /// Every node's agents; no peer is dialled
    #[command(after_help = "Example:\n  axiowl list agents")]
    Agents {
        /// Include old and stale chats
        #[arg(long)]
        all: bool,
        #[command(flatten)]
        criteria: CriteriaOptions,
    },
    /// This node's peers
    #[command(after_help = "Example:\n  axiowl list nodes")]
    Nodes,
    /// Recent messages, with their states and first words, oldest first
    #[command(after_help = "Example:\n  axiowl list messages --agent reviewer --state failed,unknown")]
    Messages(Messages),
    /// What each provider can do, and whether it is set up
    #[command(after_help = "Example:\n  axiowl list providers --json")]
    Providers,
}

#[derive(clap::Args, Default)]
struct Messages {
    /// Only those from or to this agent
    #[arg(long, value_name = "AGENT")]
    agent: Option<String>,
    /// Only those in one of these states
    #[arg(long, value_delimiter = ',', value_parser = STATES)]
    state: Vec<String>,
    /// Only those whose body has each of these words
    #[arg(long, value_name = "WORDS", allow_hyphen_values = true)]
    search: Option<String>,
    /// Only those sent within this time, such as 1d
    #[arg(long, value_name = "DURATION", value_parser = humantime::parse_duration)]
    since: Option<Duration>,
    /// List the mail of this node, where we may create [default: this node]
    #[arg(long, conflicts_with = "follow")]
    node: Option<NodeName>,
    /// How many at most, of those sent last
    #[arg(long, default_value_t = 50)]
    limit: usize,
    /// Go on, with a line for each message that is stored or changes
    #[arg(long)]
    follow: bool,
}

const STATES: [&str; 5] = ["accepted_by_axiowl", "accepted_by_provider", "degraded", "failed", "unknown"];
/// A narrower terminal gets short ids.
const ROOM_FOR_IDS: u16 = 130;

#[derive(Serialize)]
struct ListedProvider {
    provider: &'static str,
    title: &'static str,
    abilities: &'static [Ability],
    folder: Option<&'static str>,
    /// Its program is on this machine, or it needs none.
    found: bool,
    installed: bool,
    caveat: Option<&'static str>,
}

impl Args {
    pub(crate) fn run(self, node: &Node, output: &Output) -> Result<Exit> {
        match self.what {
            What::Agents { all, criteria } => agents(node, output, all, &criteria.into())?,
            What::Nodes => nodes(output, &node.views().nodes()?)?,
            What::Messages(which) => messages(node, output, which)?,
            What::Providers => providers(node, output)?,
        }
        for problem in node.directory().registry_problems()? {
            output.warn(&Error::invalid(problem).hint("that row is kept, and ignored until it is corrected"));
        }
        Ok(Exit::Done)
    }
}

fn agents(node: &Node, output: &Output, all: bool, criteria: &Criteria) -> Result<()> {
    let mut problems: Vec<_> = node.directory().discover(None).into_iter().filter_map(|found| found.error).collect();
    // A registry that cannot be read stops every provider alike.
    problems.dedup();
    problems.iter().for_each(|error| output.warn(error));
    let (listed, hidden) =
        if criteria.is_empty() { node.directory().agents(all)? } else { (node.directory().agents_by(criteria)?, 0) };
    agent_table(output, &listed)?;
    if hidden > 0 && !output.json {
        output.note(&format!("{hidden} older chats are left out; --all shows them"));
    }
    listed.iter().filter(|agent| agent.lacks_tools).for_each(|agent| output.warn(&lacks_tools(agent)));
    Ok(())
}

fn agent_table(output: &Output, agents: &[Agent]) -> Result<()> {
    output.list(agents, ["ADDRESS", "PROVIDER", "STATE", "ACTIVE", "NODE SEEN", "ABOUT"], |agent| {
        let title = Some(agent.name.to_string()).filter(|name| !agent.address.starts_with(&format!("{name}@")));
        let folder = || agent.cwd.as_ref().map(|cwd| cwd.display().to_string());
        let about = agent.role.as_ref().map(ToString::to_string).or(title).or_else(folder).unwrap_or_default();
        [
            agent.address.clone(),
            agent.provider.clone(),
            agent_state(agent),
            age(agent.last_seen_at),
            age(agent.node_seen_at),
            about,
        ]
    })
}

pub(super) fn nodes(output: &Output, nodes: &[NodeSummary]) -> Result<()> {
    output.list(nodes, ["NODE", "LINK", "VERSION", "REACHED", "SEEN", "LAST ERROR"], |node| {
        let via = node.via.as_ref().map(|hub| format!("by way of {hub}"));
        let reached =
            node.destination.clone().or(node.command.clone()).or(via).unwrap_or_else(|| "when it calls".into());
        [
            node.name.to_string(),
            node.link.to_string(),
            node.version.clone().unwrap_or_default(),
            reached,
            age(node.last_seen_at),
            node.last_error.clone().unwrap_or_default(),
        ]
    })
}

fn messages(node: &Node, output: &Output, which: Messages) -> Result<()> {
    let search = Search {
        agent: which.agent,
        states: serde_json::from_value(which.state.into())?,
        words: which.search,
        max_age_ms: which.since.map(|age| u64::try_from(age.as_millis()).unwrap_or(u64::MAX)),
    };
    let is_narrow = output.width().is_some_and(|width| width < ROOM_FOR_IDS);
    let row = |listed @ Listed { receipt, summary }: &Listed| {
        let id = if is_narrow { receipt.id.short() } else { receipt.id.to_string() };
        let parties = format!("{} -> {}", receipt.from, receipt.to);
        let start = text::excerpt(&summary.excerpt, 60);
        [id, age(Some(summary.sent_at)), parties, listed.plain_state().into(), start]
    };
    let table = |listed: &[Listed]| output.list(listed, ["ID", "SENT", "FROM -> TO", "STATE", "BEGINS"], row);
    if let Some(peer) = which.node.filter(|name| name != node.name()) {
        return table(&node.views().messages_on(&peer, search, which.limit)?);
    }
    let filter = node.views().message_filter(&search)?;
    let watch = which.follow.then(|| node.views().watch()).transpose()?;
    let mut listed = node.views().messages(&filter, which.limit)?;
    table(&listed)?;
    let Some((bell, mut changes)) = watch else { return Ok(()) };
    node.directory().bring_up_links()?;
    loop {
        let changed = node.views().changed(&mut changes, &filter)?;
        // A change that came just after the clock was read has been listed already.
        let is_told = |it: &&Listed| {
            listed.iter().any(|told| (told.receipt.id, told.receipt.revision) == (it.receipt.id, it.receipt.revision))
        };
        let news: Vec<Listed> = changed.iter().filter(|it| !is_told(it)).cloned().collect();
        news.iter().try_for_each(|it| output.item(it, || row(it).join("  ")))?;
        output.was_shown()?;
        listed.extend(news);
        listed.drain(..listed.len().saturating_sub(1000));
        bell.wait(time::DAY);
    }
}

pub(super) fn follow(node: &Node, output: &Output) -> Result<Exit> {
    messages(node, output, Messages { follow: true, ..Messages::default() }).map(|()| Exit::Done)
}

fn providers(node: &Node, output: &Output) -> Result<()> {
    let installed = axiowl_installer::installed(node)?;
    let listed = node.providers().all().map(|provider| {
        let about = provider.about();
        ListedProvider {
            provider: about.id,
            title: about.title,
            abilities: about.abilities,
            folder: about.launcher.as_ref().map(|launcher| launcher.folder),
            found: about.launcher.is_none() || provider.locate(&node.providers().host(provider)).is_ok(),
            installed: !provider.can(Ability::Install) || installed.contains(about.id),
            caveat: provider.caveat(),
        }
    });
    let listed: Vec<_> = listed.collect();
    output.list(&listed, ["PROVIDER", "SET UP", "CAN", "ABOUT"], |listed| {
        let set_up = match (listed.found, listed.installed) {
            (false, _) => "not found",
            (_, false) => "no",
            _ => "yes",
        };
        [
            listed.provider.into(),
            set_up.into(),
            listed.abilities.iter().fold("deliver".into(), |all, ability| format!("{all}, {ability}")),
            listed.title.into(),
        ]
    })?;
    listed
        .iter()
        .filter_map(|it| Some(format!("{}: {}", it.provider, it.caveat?)))
        .try_for_each(|line| output.text(&line))
}
