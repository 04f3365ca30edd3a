//! The tools that list, create and manage agents.

use std::path::Path;

use axiowl_core::{Agent, AgentName, Author, Create, NodeName, Result, Role, provider::Access, text};
use serde::Deserialize;
use serde_json::{Value, json};

use super::call::{Call, OneOrMore};
use crate::{
    VERSION,
    commands::{self, agent_show::Shown},
    words::agent_state,
};

/// The most bytes that one agent may take in the short list, including the comma after it.
const LINE_BYTES: usize = 119;

pub(super) fn list(call: &Call) -> Result<Value> {
    #[derive(Default, Deserialize)]
    #[serde(default)]
    struct Arguments {
        all: bool,
        details: bool,
    }
    // Only a known sender may see the list.
    call.sender()?;
    let Arguments { all, details } = call.parse()?;
    call.node.directory().discover(None);
    let (agents, _) = call.node.directory().agents(all)?;
    let home = &call.node.environment().home;
    let entries: Vec<Value> = agents.iter().map(|it| if details { json!(it) } else { short_entry(it, home) }).collect();
    Ok(json!({"agents": entries}))
}

/// An agent's entry in the short list. Until it fits, the folder's leading components are dropped, then the role is
/// cut, and then the rest of the folder.
fn short_entry(agent: &Agent, home: &Path) -> Value {
    let in_home = |cwd: &Path| cwd.strip_prefix(home).map_or_else(|_| cwd.into(), |rest| Path::new("~").join(rest));
    let mut folder = agent.cwd.as_deref().map(|cwd| in_home(cwd).display().to_string()).unwrap_or_default();
    let mut role = agent.role.as_ref().map(Role::to_string).unwrap_or_default();
    let state = agent.presence.map(|_| agent_state(agent)).unwrap_or_default();
    loop {
        let fields = [
            ("address", &agent.address),
            ("provider", &agent.provider),
            ("state", &state),
            ("folder", &folder),
            ("role", &role),
        ];
        let line: Value = fields
            .into_iter()
            .filter(|(_, value)| !value.is_empty())
            .map(|(name, value)| (name, value.as_str()))
            .collect();
        if line.to_string().len() < LINE_BYTES || (folder.is_empty() && role.is_empty()) {
            return line;
        }
        match folder.split_once(['/', '\\']) {
            Some((_, rest)) => folder = rest.into(),
            None if role.chars().count() > 2 => role = text::excerpt(&role, role.chars().count() - 1),
            None if folder.chars().count() > 2 => folder = text::excerpt(&folder, folder.chars().count() - 1),
            None => {
                folder.clear();
                role.clear();
            }
        }
    }
}

pub(super) fn whoami(call: &Call) -> Result<Value> {
    Ok(json!(call.node.directory().whoami(&call.sender()?)?))
}

pub(super) fn create(call: &Call) -> Result<Value> {
    #[derive(Deserialize)]
    struct Arguments {
        provider: String,
        name: AgentName,
        node: Option<NodeName>,
        cwd: Option<String>,
        model: Option<String>,
        access: Option<Access>,
        allow: Option<OneOrMore>,
        role: Option<Role>,
        #[serde(default)]
        workspace: bool,
        body: Option<String>,
    }
    let sender = call.sender()?;
    let Arguments { provider, name, node, mut cwd, model, access, allow, role, workspace, body } = call.parse()?;
    let is_here = workspace || node.as_ref().is_none_or(|node| node == call.node.name());
    if let Some(own) = call.node.directory().whoami(&sender)?.cwd.filter(|_| is_here) {
        cwd = Some(own.join(cwd.unwrap_or_default()).display().to_string());
    }
    let allow =
        allow.map(Vec::from).unwrap_or_default().iter().map(|command| command.parse()).collect::<Result<_>>()?;
    let chat = Create { cwd, model, access, allow, role, workspace, ..Create::new(provider, name) };
    let body = body.filter(|it| !it.is_empty());
    Ok(json!(commands::create::create(call.node, node.as_ref(), chat, Author::Known(sender), body)?))
}

pub(super) fn manage(call: &Call) -> Result<Value> {
    #[derive(Deserialize)]
    #[serde(rename_all = "snake_case")]
    enum Action {
        Show,
        Stop,
        Remove,
    }
    #[derive(Deserialize)]
    struct Arguments {
        agent: String,
        action: Action,
    }
    let lead = call.sender()?;
    let Arguments { agent, action } = call.parse()?;
    let chats = call.node.chats();
    Ok(match action {
        Action::Show => chats.show_own(&agent, &lead).map(|(agent, look)| json!(Shown { agent, look }))?,
        Action::Stop => json!({"stopped": chats.stop_own(&agent, &lead)?.address}),
        Action::Remove => json!({"removed": chats.remove_own(&agent, &lead)?.address}),
    })
}

pub(super) fn version(call: &Call) -> Result<Value> {
    let providers: Vec<_> = call.node.providers().all().map(|provider| provider.id()).collect();
    Ok(json!({"version": VERSION, "node": call.node.name(), "providers": providers}))
}

pub(super) fn set_name(call: &Call) -> Result<Value> {
    #[derive(Deserialize)]
    struct Arguments {
        name: AgentName,
    }
    Ok(json!(call.node.directory().set_own_name(&call.sender()?, call.parse::<Arguments>()?.name)?))
}
