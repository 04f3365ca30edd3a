//! The providers of this build, and the built-in `mailbox`.

use std::{borrow::Borrow, collections::HashSet, ops::ControlFlow};

use super::{Delivery, Host, NewChat, Provider, Said, Undelivered};
use crate::{
    directory::{AgentRow, Scan, Vendors},
    model::{Ability, About, AgentName, Found, MAILBOX, Presence, Result, names},
    store::Root,
};

/// Mail for a person, a script or any MCP host. Storing it is delivering it.
struct Mailbox;

impl Provider for Mailbox {
    fn about(&self) -> &'static About {
        &About {
            id: MAILBOX,
            title: "Stores messages for a person, a script or any MCP host",
            short: MAILBOX,
            launcher: None,
            abilities: &[Ability::Create],
            session_variables: &[],
        }
    }

    fn deliver(&self, _: &Host, _: &Delivery) -> Result<(), Undelivered> {
        Err(Undelivered::Rejected(self.unsupported("take mail that was accepted for another provider")))
    }

    fn create(&self, host: &Host, chat: &NewChat) -> Result<String> {
        self.adopt(host, &chat.name, None)
    }

    fn adopt(&self, _: &Host, name: &AgentName, session_id: Option<&str>) -> Result<String> {
        Ok(session_id.map_or_else(|| names::fold(name.as_str()), Into::into))
    }
}

#[derive(Clone)]
pub struct Providers {
    pub(super) root: Root,
    pub(crate) built: &'static [&'static dyn Provider],
}

impl Providers {
    pub(crate) fn new(root: &Root, built: &'static [&'static dyn Provider]) -> Self {
        Self { root: root.clone(), built }
    }

    /// The mailbox, the providers of this build, and one for each `acp` entry in `config.toml`.
    pub fn all(&self) -> impl Iterator<Item = &'static dyn Provider> + use<> {
        let mut all: Vec<_> = [&Mailbox as &dyn Provider].into_iter().chain(self.built.iter().copied()).collect();
        for (id, _) in self.root.config.providers.iter().filter(|(_, settings)| !settings.acp.is_empty()) {
            let id: &str = id.borrow();
            if all.iter().all(|provider| provider.id() != id) {
                all.extend(self.built.iter().find_map(|provider| provider.for_entry(id)));
            }
        }
        all.into_iter()
    }

    pub fn get(&self, id: &str) -> Result<&'static dyn Provider> {
        let about = self.about(id, &self.root.name)?;
        Ok(self.all().find(|provider| provider.id() == about.id).unwrap_or(&Mailbox))
    }

    /// Passes a chat's record to `visit`, newest first. If the record cannot be read, `visit` simply gets nothing more.
    pub(crate) fn read_back(&self, row: &AgentRow, mut visit: impl FnMut(Said) -> ControlFlow<()>) {
        if let Ok(provider) = self.get(&row.provider) {
            provider.read_back(&self.host_of(provider, row), &row.chat(), &mut visit).ok();
        }
    }
}

impl Vendors for Providers {
    fn abouts(&self) -> Vec<&'static About> {
        self.all().map(Provider::about).collect()
    }

    fn scan(&self, provider: &About) -> Result<Scan> {
        let provider = self.get(provider.id)?;
        let mut scan = Scan::default();
        for host in self.hosts(provider) {
            let mut chats = provider.discover(&host)?;
            // If two profiles list the same chat, keep the entry in which it is open, or else the first.
            let open: HashSet<_> =
                chats.iter().filter(|it| it.presence != Presence::Closed).map(|it| &it.session_id).collect();
            scan.chats.retain(|chat| chat.presence != Presence::Closed || !open.contains(&chat.session_id));
            let known: HashSet<_> = scan.chats.iter().map(|chat| &chat.session_id).collect();
            chats.retain(|chat| !known.contains(&chat.session_id));
            let profile_of = |chat: &Found| Some((chat.session_id.clone(), host.profile_name()?.into()));
            scan.profiles.extend(chats.iter().filter_map(profile_of));
            if scan.chats.is_empty() { scan.chats = chats } else { scan.chats.extend(chats) }
        }
        Ok(scan)
    }

    fn adopt(&self, provider: &About, name: &AgentName, session_id: Option<&str>) -> Result<String> {
        self.get(provider.id).and_then(|provider| provider.adopt(&self.host(provider), name, session_id))
    }

    fn shell_sessions(&self) -> Vec<String> {
        self.all().filter_map(|provider| provider.shell_session(&self.host(provider))).collect()
    }
}
