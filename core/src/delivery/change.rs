//! Changing or removing an agent, here or on its own node.

use super::{Chats, closing::close_workspace};
use crate::{
    directory::{Agent, AgentRow, Namer, Resolved, Sender},
    model::{Access, AgentChange, Approvals, Error, MOST_ALLOWED, Presence, Reason, Request, Result, Settings},
    provider::Provider,
};

impl Chats<'_> {
    pub fn change_agent(&self, address: &str, change: &AgentChange) -> Result<Agent> {
        let directory = &self.0.directory;
        match change {
            AgentChange::Set(_) => directory.require_person("change an agent's settings")?,
            AgentChange::AddAlias(_) | AgentChange::RemoveAlias(_) => directory.require_person("change an alias")?,
            _ => directory.require_watched("change an agent")?,
        }
        self.change(directory.resolve(address)?, change, directory.namer())
    }

    /// Removes an agent that `by` has created.
    pub fn remove_own(&self, address: &str, by: &Sender) -> Result<Agent> {
        let namer = if by.party.is_person() { Namer::Person } else { Namer::Model };
        self.change(self.created_by(address, by)?, &AgentChange::Remove, namer)
    }

    /// Resolves `address`, and refuses it unless `by` created that agent.
    pub(super) fn created_by(&self, address: &str, by: &Sender) -> Result<Resolved> {
        let found = self.0.directory.resolve(address)?;
        let names = &self.0.root.names;
        if self.0.directory.creator_of(&found.row)?.is_some_and(|creator| creator.is_same(&by.party)) {
            return Ok(found);
        }
        let cause = format!("{} did not create {}", by.party.address(names), found.party.address(names));
        Err(Error::new(Reason::NotAllowed, cause).hint("send it a message instead, or ask your user"))
    }

    fn change(&self, Resolved { row, party }: Resolved, change: &AgentChange, by: Namer) -> Result<Agent> {
        let directory = &self.0.directory;
        let Some(node) = &row.node_id else { return self.change_here(&row, change, by) };
        // Some changes to a peer's agent concern only our own row for it, and its node is not asked.
        let is_only_ours = match change {
            AgentChange::AddAlias(_) | AgentChange::RemoveAlias(_) | AgentChange::Enable(_) => true,
            AgentChange::Remove => !row.is_listed_by_its_node(),
            AgentChange::Rename(_) | AgentChange::Set(_) => false,
        };
        if is_only_ours || party.is_person() {
            return directory.change_row(&party, change, by);
        }
        let request = Request::Change { key: row.key(), change: change.clone(), by_agent: by == Namer::Model };
        let Some(listing) = self.ask(node, &request, self.0.root.limits().connect)?.agent else {
            return directory.forget_agent(node, &row.key()).map(|()| directory.agent(&row, party));
        };
        let changed = directory.remember_agent(node, listing, true)?;
        Ok(directory.agent(&changed, changed.party(|_| false)))
    }

    pub(crate) fn change_here(&self, row: &AgentRow, change: &AgentChange, by: Namer) -> Result<Agent> {
        if let AgentChange::Set(settings) = change {
            self.check_settings(self.0.providers.get(&row.provider)?, row, settings)?;
        }
        let is_in_a_window = matches!(change, AgentChange::Remove) && self.has_workspace_in_a_window(row)?;
        let changed = self.0.directory.change_row(&row.party(|_| false), change, by)?;
        let must_end = |_: &_| matches!(change, AgentChange::Remove) && self.0.directory.access_of(row).is_some();
        if let Some(turn) = self.0.directory.hosted_turn(&row.key()).filter(must_end) {
            self.0.directory.end_turn(&row.key(), &turn)?;
        }
        if matches!(change, AgentChange::Remove) {
            close_workspace(self.0, row, is_in_a_window)?;
        }
        Ok(changed)
    }

    fn has_workspace_in_a_window(&self, row: &AgentRow) -> Result<bool> {
        let is_hosted = || self.0.directory.hosted_turn(&row.key()).is_some();
        if self.0.workspace_of(&row.key())?.is_none() || is_hosted() {
            return Ok(false);
        }
        self.0.directory.discover(Some(self.0.providers.get(&row.provider)?.about()));
        let presence = self.0.directory.local_row(&row.party(|_| false))?.and_then(|row| row.presence);
        Ok(presence.is_some_and(|presence| presence != Presence::Closed) && !is_hosted())
    }

    /// Refuses settings that the chat's provider could not enforce.
    pub(super) fn check_settings(
        &self,
        provider: &'static dyn Provider,
        row: &AgentRow,
        settings: &Settings,
    ) -> Result<()> {
        let mut changed = row.clone();
        changed.apply(settings);
        let name = &row.display_name;
        match self.0.directory.access_of(&changed) {
            None if settings.access.is_some() || !settings.allow.is_empty() => {
                Err(Error::new(Reason::Unsupported, format!("{name} is no chat, and has no access"))
                    .hint("`axiowl agent disable` keeps mail from it"))
            }
            _ if settings.approvals == Some(Approvals::Ask) && !provider.asks() => Err(provider
                .unsupported("ask for approvals")
                .hint("leave out --approvals, and give it --allow or more access")),
            Some(Access::Read) if !settings.allow.is_empty() => {
                Err(Error::invalid(format!("{name} has read access, so it can be allowed no command"))
                    .hint("give it write access too"))
            }
            _ if changed.allow.len() > MOST_ALLOWED => {
                Err(Error::new(Reason::TooLarge, format!("a chat can be allowed at most {MOST_ALLOWED} commands"))
                    .hint("give shorter ones, such as `git` for all of git"))
            }
            _ => {
                let host = self.0.providers.host_of(provider, row);
                settings.allow.iter().try_for_each(|command| provider.check_allowed(&host, command))
            }
        }
    }
}
