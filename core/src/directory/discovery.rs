//! Asking the providers for their chats, and storing what has changed.

use std::{
    collections::{HashMap, HashSet},
    num::NonZeroU64,
    thread,
};

use serde::Serialize;

use super::{
    AgentRow, Directory, Namer, Scan,
    merge::{can_be_forgotten, give_handles, merge, take_over},
    registry::{WordHash, hash},
    scan::{Changes, Digest},
};
use crate::{
    model::{Ability, About, AgentKey, Destination, Error, Found, NodeName, Result},
    os,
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

/// What came of merging one provider's chats.
struct Merged {
    chats: usize,
    /// The session ids of the rows whose chats are gone, and which nobody has named.
    to_forget: Vec<WordHash>,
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
        let outcomes = in_parallel(providers, |provider| (provider, self.discover_one(provider)));
        // A chat may have moved to another of its vendor's providers, so all of those must have answered.
        let has_answered =
            |about: &&About| outcomes.iter().any(|(asked, outcome)| asked.id == about.id && outcome.is_ok());
        for (provider, outcome) in &outcomes {
            if let Ok(Merged { to_forget, .. }) = outcome
                && !to_forget.is_empty()
                && self.same_vendor(provider).iter().all(has_answered)
            {
                // The next discovery tries again.
                self.forget_gone_chats(provider, to_forget).ok();
            }
        }
        let report = |(provider, outcome): (&About, Result<Merged>)| {
            Discovered::new(&self.root.name, Some(provider.id), outcome.map(|merged| merged.chats))
        };
        outcomes.into_iter().map(report).collect()
    }

    fn discover_one(&self, provider: &'static About) -> Result<Merged> {
        // Scans take turns: an older one that merged after a newer one would mark the newest chats as gone.
        let _in_turn = self.root.lock(&format!("discover-{}", provider.id))?;
        let scan = self.vendors.scan(provider)?;
        // Most providers have neither a chat nor a row here.
        if scan.chats.is_empty() && self.may_have_rows(provider.id) == Ok(false) {
            return Ok(Merged { chats: 0, to_forget: vec![] });
        }
        let to_forget = match self.agents_edition()? {
            Some(edition) => self.merge_since_last_scan(provider, &scan, edition)?,
            None => self.merge_all(provider, &scan)?,
        };
        self.clear_lacks_tools(provider, |_| false)?;
        Ok(Merged { chats: scan.chats.len(), to_forget })
    }

    /// Merges only what has changed, if the last scan was merged into the same edition of the registry.
    fn merge_since_last_scan(&self, provider: &About, scan: &Scan, edition: NonZeroU64) -> Result<Vec<WordHash>> {
        let file = self.root.join("runtime/scans").join(provider.id);
        let saved = Digest::load(&file);
        let (mut digest, changes) = scan.compare(provider, hash((edition, self.store.read()?.instance()?)), &saved);
        // The saved digest stops being true with the merge, and must not outlast a kill in the middle of it.
        let is_outdated = digest != saved;
        drop(saved);
        if is_outdated {
            os::optional(fs_err::remove_file(&file))?;
        }
        let to_forget = match changes {
            Some(changes) => self.merge_changes(provider, scan, &changes)?,
            None => self.merge_all(provider, scan)?,
        };
        if is_outdated || !to_forget.is_empty() {
            digest.look_again(&to_forget);
            digest.save(&file);
        }
        Ok(to_forget)
    }

    fn merge_changes(&self, provider: &About, scan: &Scan, changes: &Changes) -> Result<Vec<WordHash>> {
        // The rows that `merge_rows` is not given may have a name that it would choose as a handle.
        let is_taken = |handle: &str| {
            let has_it = |row: &AgentRow| row.is_local() && row.names_from(Namer::Model).any(|it| it.matches(handle));
            self.agent_rows_named(handle).is_ok_and(|rows| rows.iter().any(has_it))
        };
        self.update_agents_among(&changes.words, |rows| {
            // Any row that came with the others needs its chat too, or it would be marked as gone.
            let own_rows = rows.iter().filter(|row| row.is_local() && row.provider == provider.id);
            let with_rows: HashSet<&str> = own_rows.map(|row| row.provider_session_id.as_str()).collect();
            let is_needed = |id: &str| changes.session_ids.contains(id) || with_rows.contains(id);
            let chats: Vec<Found> = scan.chats.iter().filter(|chat| is_needed(&chat.session_id)).cloned().collect();
            self.merge_rows(rows, provider, scan, &chats, is_taken)
        })
    }

    fn merge_all(&self, provider: &About, scan: &Scan) -> Result<Vec<WordHash>> {
        self.update_agents(|rows| self.merge_rows(rows, provider, scan, &scan.chats, |_| false))
    }

    /// Merges `chats`, which are of `scan`, and returns the session ids of the rows that could be forgotten.
    fn merge_rows(
        &self,
        rows: &mut Vec<AgentRow>,
        provider: &About,
        scan: &Scan,
        chats: &[Found],
        is_taken: impl Fn(&str) -> bool,
    ) -> Result<Vec<WordHash>> {
        take_over(rows, provider, chats, |id| self.has_chats(id));
        merge(rows, provider, chats);
        let chats: HashMap<_, _> = chats.iter().map(|chat| (&chat.session_id, chat)).collect();
        for row in rows.iter_mut().filter(|row| row.is_local() && row.provider == provider.id) {
            row.profile = chats.get(&row.provider_session_id).map_or(row.profile.take(), |chat| scan.profile_of(chat));
        }
        let db = self.store.read()?;
        let earlier_owner = |handle: &str| Some(db.mark::<AgentKey>(Mark::Handle, handle, "").ok()??.0);
        give_handles(rows, provider, |handle, key| {
            earlier_owner(handle).is_none_or(|owner| owner == *key) && !is_taken(handle)
        });
        let gone = rows.iter().filter(|row| can_be_forgotten(row, provider));
        Ok(gone.map(|row| WordHash::of(&row.provider_session_id)).collect())
    }

    /// Drops the rows of chats that are gone, unless mail waits for them. Their handles are remembered, so that no other
    /// chat gets one.
    fn forget_gone_chats(&self, provider: &About, session_ids: &[WordHash]) -> Result<()> {
        self.update_agents_among(session_ids, |rows| {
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
