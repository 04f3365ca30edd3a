//! `agent show`: what an agent is, and what it is doing.

use std::{thread, time::Duration};

use axiowl_core::{Agent, AgentName, AllowedCommand, ChatDetails, CurrentRequest, Node, Result, time};
use serde::Serialize;

use crate::{
    output::{Exit, Output},
    words::{age, agent_state, or_dash},
};

/// How often `--follow` polls, since nothing signals a change in a vendor's record.
const LOOK_EVERY: Duration = Duration::from_secs(1);

#[derive(Serialize)]
pub(crate) struct Shown {
    #[serde(flatten)]
    pub agent: Agent,
    #[serde(flatten)]
    pub look: ChatDetails,
}

/// A label, and what follows it.
type Field = (&'static str, String);

pub(super) fn run(node: &Node, output: &Output, address: &str, follow: bool) -> Result<Exit> {
    let look = || node.chats().show_agent(address).map(|(agent, look)| Shown { agent, look });
    let first = look()?;
    let mut told = activity(&first);
    output.item(&first, || lines(&[facts(&first), told.clone()].concat()))?;
    while follow && output.was_shown().is_ok() {
        thread::sleep(LOOK_EVERY);
        let now = look()?;
        let before = std::mem::replace(&mut told, activity(&now));
        let news: Vec<Field> = told.iter().filter(|field| !before.contains(field)).cloned().collect();
        if !news.is_empty() {
            output.item(&now, || lines(&news))?;
        }
    }
    Ok(Exit::Done)
}

fn lines(fields: &[Field]) -> String {
    let line = |(label, value): &Field| format!("{label:<9} {}", value.trim().replace('\n', "\n          "));
    fields.iter().map(line).collect::<Vec<_>>().join("\n")
}

fn joined<'a>(items: impl Iterator<Item = &'a str>) -> String {
    or_dash(Some(items.collect::<Vec<_>>().join(", ")).filter(|all| !all.is_empty()))
}

fn facts(Shown { agent, look }: &Shown) -> Vec<Field> {
    let running = |request: &CurrentRequest| time::span(Duration::from_secs(request.running_ms / 1000));
    vec![
        ("address", agent.address.clone()),
        ("name", agent.name.to_string()),
        ("aliases", joined(agent.aliases.iter().chain(&agent.handle).map(AgentName::as_str))),
        ("role", or_dash(agent.role.as_ref())),
        ("provider", agent.provider.clone()),
        ("session", agent.session_id.clone()),
        ("folder", or_dash(agent.cwd.as_ref().map(|cwd| cwd.display()))),
        ("access", or_dash(agent.access)),
        ("allow", joined(agent.allow.iter().map(AllowedCommand::as_str))),
        ("approvals", or_dash(agent.approvals)),
        ("problem", or_dash(agent.last_error.as_ref())),
        ("open", or_dash(look.open_command.as_ref())),
        ("active", age(agent.last_seen_at)),
        ("running", or_dash(look.request.as_ref().map(running))),
    ]
}

/// The fields that change while the agent works, and that `--follow` prints again.
fn activity(Shown { agent, look }: &Shown) -> Vec<Field> {
    let stoppable = if look.hosted_turn { ", in a turn that `axiowl agent stop` can end" } else { "" };
    let request = look.request.as_ref().map(|it| format!("{} from {}: {}", it.id.short(), it.from, it.excerpt));
    let mut fields = vec![("state", agent_state(agent) + stoppable), ("request", or_dash(request))];
    fields.extend(look.request.iter().flat_map(|it| &it.detail).map(|why| ("waits", why.clone())));
    fields.extend(look.request.iter().flat_map(|it| &it.denied).map(|denial| ("denied", denial.to_string())));
    fields.extend([("tool", or_dash(look.last_tool.as_ref())), ("said", or_dash(look.last_output.as_ref()))]);
    fields
}
