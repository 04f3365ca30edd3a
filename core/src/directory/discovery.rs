//! Asking the providers for their chats, and storing what has changed.

use std::{
    collections::{HashMap, HashSet},
    sync::LazyLock,
    thread,
};

use serde::Serialize;

use super::{
    AgentRow, Directory, Scan,
    merge::{can_be_forgotten, give_handles, merge, refresh, take_over},
    registry::{FEW_ROWS, Row, hash},
    scan::Digest,
};
use crate::{
    model::{Ability, About, Destination, Error, Found, NodeName, Result},
    store::Mark,
};

/// The outcome of asking one provider, or one peer.
#[derive(Debug, Serialize)]
#[non_exhaustive]
pub struct Discovered {
    pub node: NodeName,
    pub provider: Option<&'static str>,
    pub agents: usize,
    pub error: Option<Error>,
}

impl Discovered {
    pub(crate) fn new(node: &NodeName, provider: Option<&'static str>, outcome: Result<usize>) -> Self {
        Self { node: node.clone(), provider, agents: outcome.clone().unwrap_or(0), error: outcome.err() }
    }
}

/// Runs `job` on every item at once, so that a slow one delays no other.
pub(crate) fn in_parallel<T: Send, R: Send>(items: impl IntoIterator<Item = T>, job: impl Fn(T) -> R + Sync) -> Vec<R> {
    thread::scope(|scope| {
        let threads: Vec<_> = items.into_iter().map(|item| scope.spawn(|| job(item))).collect();
        threads.into_iter().filter_map(|thread| thread.join().ok()).collect()
    })
}

impl Directory {
    /// Asks one provider, or all that can, for this node's chats.
    pub fn discover(&self, only: Option<&'static About>) -> Vec<Discovered> {
        let all = || self.vendors.abouts().into_iter().filter(|about| about.can(Ability::Discover)).collect();
        self.discover_among(only.map_or_else(all, |only| vec![only]))
    }

    pub(super) fn discover_among(&self, providers: Vec<&'static About>) -> Vec<Discovered> {
        // Most providers have neither a chat nor a row here, and need not each read the registry to learn that.
        let ids: Vec<&str> = providers.iter().map(|provider| provider.id).collect();
        let with_rows = LazyLock::new(|| {
            let rows = self.agent_rows_about(&ids).ok()?;
            Some(rows.into_iter().map(|row| row.provider).collect::<HashSet<_>>())
        });
        let may_have_rows = |id: &str| with_rows.as_ref().is_none_or(|ids| ids.contains(id));
        let outcomes = in_parallel(providers, |provider| (provider, self.discover_one(provider, may_have_rows)));
        // A chat may have moved to another of its vendor's providers, so all of those must have answered.
        let has_answered =
            |about: &&About| outcomes.iter().any(|(asked, outcome)| asked.id == about.id && outcome.is_ok());
        for (provider, _) in outcomes.iter().filter(|(_, outcome)| matches!(outcome, Ok((_, true)))) {
            if self.same_vendor(provider).iter().all(has_answered) {
                // The next discovery tries again.
                self.forget_gone_chats(provider).ok();
            }
        }
        let report = |(provider, outcome): (&About, Result<_>)| {
            Discovered::new(&self.root.name, Some(provider.id), outcome.map(|(count, _)| count))
        };
        outcomes.into_iter().map(report).collect()
    }

    /// Returns how many chats the provider has, and whether a row could be forgotten.
    fn discover_one(&self, provider: &'static About, may_have_rows: impl Fn(&str) -> bool) -> Result<(usize, bool)> {
        // Scans take turns: an older one that merged after a newer one would mark the newest chats as gone.
        let _in_turn = self.root.lock(&format!("discover-{}", provider.id))?;
        let scan = self.vendors.scan(provider)?;
        if scan.chats.is_empty() && !may_have_rows(provider.id) {
            return Ok((0, false));
        }
        let digest = scan.digest(hash((self.agents_stamp(), self.store.read()?.instance()?)));
        let digest_file = self.root.join("runtime/scans").join(provider.id);
        let saved = Digest::load(&digest_file);
        let can_forget = match scan.changes(&digest, &saved) {
            Some(changed) if self.merge_presence(provider, &scan, &changed)? => false,
            _ => self.merge_all(provider, &scan)?,
        };
        // While a row is still to be forgotten, each discovery has to look at all of them.
        if !can_forget && digest != saved {
            digest.save(&digest_file);
        }
        self.clear_lacks_tools(provider, |_| false).map(|()| (scan.chats.len(), can_forget))
    }

    /// Stores the presence of a few chats, if nothing else of theirs has changed. Says whether that is so.
    fn merge_presence(&self, provider: &About, scan: &Scan, changed: &[&Found]) -> Result<bool> {
        if changed.len() > FEW_ROWS {
            return Ok(false);
        }
        let rows = self.agent_rows_about(&Vec::from_iter(changed.iter().map(|chat| chat.session_id.as_str())))?;
        let (mut before, mut after) = (vec![], vec![]);
        for chat in changed {
            let is_it = |row: &&AgentRow| {
                row.is_local() && row.provider == provider.id && row.provider_session_id == chat.session_id
            };
            let Some(row) = rows.iter().find(is_it) else { return Ok(false) };
            let mut refreshed = AgentRow { profile: scan.profile_of(chat), ..row.clone() };
            refresh(&mut refreshed, chat);
            if refreshed.write() != row.write() {
                return Ok(false);
            }
            before.push(row.clone());
            after.push(refreshed);
        }
        self.publish_presence(&before, &after).map(|()| true)
    }

    /// Says whether a row could be forgotten.
    fn merge_all(&self, provider: &'static About, scan: &Scan) -> Result<bool> {
        let db = self.store.read()?;
        let earlier_owner = |handle: &str| Some(db.mark(Mark::Handle, handle, "").ok()??.0);
        self.update_agents(|rows| {
            take_over(rows, provider, &scan.chats, |id| self.has_chats(id));
            merge(rows, provider, &scan.chats);
            let chats: HashMap<_, _> = scan.chats.iter().map(|chat| (&chat.session_id, chat)).collect();
            for row in rows.iter_mut().filter(|row| row.is_local() && row.provider == provider.id) {
                row.profile =
                    chats.get(&row.provider_session_id).map_or(row.profile.take(), |chat| scan.profile_of(chat));
            }
            give_handles(rows, provider, earlier_owner);
            Ok(rows.iter().any(|row| can_be_forgotten(row, provider)))
        })
    }

    /// Drops the rows of chats that are gone, unless mail waits for them. Their handles are remembered, so that no other
    /// chat gets one.
    fn forget_gone_chats(&self, provider: &About) -> Result<()> {
        self.update_agents(|rows| {
            self.store.write(|tx| {
                let has_mail = |row: &AgentRow| !matches!(tx.due(&Destination::Chat(row.key())), Ok(None));
                for row in rows.extract_if(.., |row| can_be_forgotten(row, provider) && !has_mail(row)) {
                    row.handle
                        .iter()
                        .try_for_each(|handle| tx.set_mark(Mark::Handle, handle.as_str(), "", row.key()))?;
                }
                Ok(())
            })
        })
    }

    /// Looks for chats in another process, so that a long-lived one stays small. Open links pass on what changes.
    pub fn discover_in_background(&self) {
        self.root.start_worker(&["--discover"]);
    }
}
