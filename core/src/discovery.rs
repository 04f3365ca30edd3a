//! Merging what providers find into the registry, without touching what the user set.

use std::{
    collections::{HashMap, HashSet},
    thread,
};

use serde::Serialize;

use crate::{
    AgentKey, AgentName, Error, Node, NodeName, Result, names,
    provider::{Found, Presence, Provider, Title},
    registry::{AgentRow, Namer, Source},
    text, time,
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

impl Node {
    /// Asks one provider, or all that can, for this node's chats.
    pub fn discover(&self, only: Option<&'static dyn Provider>) -> Vec<Discovered> {
        let asked = self.providers().filter(|it| only.map_or(it.can("discover"), |only| only.id() == it.id()));
        in_parallel(asked, |provider| Discovered::new(&self.name, Some(provider.id()), self.discover_one(provider)))
    }

    fn discover_one(&self, provider: &'static dyn Provider) -> Result<usize> {
        // An older scan that merged after a newer one would downgrade the chats that it missed.
        let _in_turn = self.root.lock(&format!("discover-{}", provider.id()))?;
        let found = provider.discover(&self.host(provider))?;
        let count = found.len();
        self.update_agents(|rows| {
            take_over(rows, provider, &found, |id| self.has_chats(id));
            merge(rows, provider, found);
            Ok(count)
        })
    }
}

fn merge(rows: &mut Vec<AgentRow>, provider: &dyn Provider, found: Vec<Found>) {
    follow(rows, provider, &found);
    let mut unmatched: HashMap<&str, &Found> = found.iter().map(|chat| (chat.session_id.as_str(), chat)).collect();
    for row in rows.iter_mut().filter(|row| row.is_local() && row.provider == provider.id()) {
        match unmatched.remove(row.provider_session_id.as_str()) {
            _ if row.removed => {}
            Some(chat) => refresh(row, chat),
            None => downgrade(row, provider),
        }
    }
    let moved_keys: HashSet<AgentKey> =
        rows.iter().filter(|row| row.is_local()).filter_map(|row| row.key.clone()).collect();
    for chat in found.iter().filter(|chat| unmatched.remove(chat.session_id.as_str()).is_some()) {
        let untitled = AgentName::from_title("");
        let mut row = AgentRow::new(untitled.clone(), provider.id(), &chat.session_id, Source::Discovery);
        row.title = Some(untitled);
        // The chat that once had this id has moved on, and took the key along.
        row.key = moved_keys.contains(&row.key()).then(AgentKey::fresh);
        refresh(&mut row, chat);
        rows.push(row);
    }
    give_handles(rows, provider);
}

/// Moves a row to the provider that has its chat now, as when a terminal's session is opened in an editor.
fn take_over(rows: &mut [AgentRow], provider: &dyn Provider, found: &[Found], has_chats: impl Fn(&str) -> bool) {
    let mut new: HashSet<&str> = found.iter().map(|chat| chat.session_id.as_str()).collect();
    for row in rows.iter().filter(|row| row.is_local() && row.provider == provider.id()) {
        new.remove(row.provider_session_id.as_str());
    }
    for row in rows.iter_mut().filter(|row| row.is_local()) {
        if new.contains(row.provider_session_id.as_str()) && has_chats(&row.provider) {
            new.remove(row.provider_session_id.as_str());
            (row.key, row.provider) = (Some(row.key()), provider.id().into());
        }
    }
}

/// Moves a row to the id that its chat has now.
fn follow(rows: &mut [AgentRow], provider: &dyn Provider, found: &[Found]) {
    let position = |rows: &[AgentRow], id: &str| {
        rows.iter().position(|row| row.is_local() && row.provider == provider.id() && row.provider_session_id == id)
    };
    for chat in found.iter().filter(|chat| !chat.earlier_ids.is_empty()) {
        let earlier = chat.earlier_ids.iter().find_map(|id| position(rows, id));
        let earlier = earlier.filter(|_| position(rows, &chat.session_id).is_none());
        if let Some(row) = earlier.and_then(|index| rows.get_mut(index)).filter(|row| !row.removed) {
            (row.key, row.provider_session_id) = (Some(row.key()), chat.session_id.clone());
        }
    }
}

fn refresh(row: &mut AgentRow, chat: &Found) {
    if let Some(title @ (Title::Chosen(text) | Title::Private(text))) = &chat.title {
        row.retitle(AgentName::from_title(text));
        row.title_chosen = matches!(title, Title::Chosen(_));
    }
    if row.source == Source::Discovery || row.cwd.is_none() {
        row.cwd = chat.cwd.clone().or(row.cwd.take());
    }
    if row.source == Source::Discovery && !row.sendable {
        (row.sendable, row.last_error, row.last_verified_at) = (true, None, None);
    }
    row.last_verified_at.get_or_insert_with(time::now);
    (row.presence, row.unstarted) = (Some(chat.presence), false);
    row.last_seen_at = chat.updated_at.or(row.last_seen_at);
}

fn downgrade(row: &mut AgentRow, provider: &dyn Provider) {
    row.presence = Some(Presence::Closed);
    if row.source == Source::Discovery {
        row.sendable = false;
        row.last_error =
            Some(format!("{} no longer lists this chat; it was archived or deleted", provider.about().title));
    }
}

/// Rows that have had a handle are never deleted, so a handle that no row has was never given.
fn give_handles(rows: &mut [AgentRow], provider: &dyn Provider) {
    let needs_one = |row: &AgentRow| row.is_local() && row.provider == provider.id() && row.handle.is_none();
    if !rows.iter().any(needs_one) {
        return;
    }
    let firm = rows.iter().filter(|row| row.is_local()).flat_map(|row| row.names_from(Namer::Model));
    let mut taken: HashSet<String> = firm.map(|name| names::fold(name.as_str())).collect();
    for row in rows.iter_mut().filter(|row| needs_one(row)) {
        let folder = row.cwd.as_deref().and_then(|cwd| cwd.file_name()).unwrap_or_default();
        let stem = text::slug(&format!("{} {}", provider.about().short, folder.display()), 28);
        let key: AgentKey = row.key();
        let candidates = (4..).map_while(|digits| key.as_str().get(..digits)).map(|digits| format!("{stem}-{digits}"));
        row.handle = candidates.into_iter().find(|handle| taken.insert(handle.clone())).and_then(|it| it.parse().ok());
        if row.display_name == AgentName::from_title("") {
            row.handle.clone().into_iter().for_each(|handle| row.retitle(handle));
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::mailbox::Mailbox;

    fn found(id: &str, title: &str) -> Found {
        let (title, cwd) = (Some(Title::Private(title.into())), Some("/srv/My API".into()));
        Found { session_id: id.into(), title, cwd, presence: Presence::Idle, updated_at: None, earlier_ids: vec![] }
    }

    #[test]
    fn discovery_refreshes_titles_but_not_names_that_the_user_set() {
        let mut rows = vec![];
        merge(&mut rows, &Mailbox, vec![found("1", "one"), found("2", "two")]);
        rows[1].display_name = "mine".parse().unwrap();
        for title in ["new", "mine", "newer"] {
            merge(&mut rows, &Mailbox, vec![found("1", title), found("2", title)]);
        }
        assert_eq!([rows[0].display_name.as_str(), rows[1].display_name.as_str()], ["newer", "mine"]);
        assert!(rows[0].handle.as_ref().unwrap().as_str().starts_with("mailbox-my-api-"));
    }

    #[test]
    fn discovery_downgrades_only_its_own_rows_and_leaves_removed_ones() {
        let mut rows = vec![AgentRow::new("mine".parse().unwrap(), "mailbox", "0", Source::User)];
        merge(&mut rows, &Mailbox, vec![found("1", "one"), found("2", "two")]);
        rows[2].removed = true;
        merge(&mut rows, &Mailbox, vec![found("2", "two")]);
        let states: Vec<_> = rows.iter().map(|row| (row.sendable, row.removed)).collect();
        assert_eq!(states, [(true, false), (false, false), (true, true)]);
        merge(&mut rows, &Mailbox, vec![found("1", "one")]);
        assert!(rows[1].sendable && rows[1].last_error.is_none());
    }

    #[test]
    fn a_row_follows_its_chat_to_a_new_id_once() {
        let mut rows = vec![];
        merge(&mut rows, &Mailbox, vec![found("old", "one")]);
        rows[0].display_name = "mine".parse().unwrap();
        let key = rows[0].key();
        let cleared = Found { earlier_ids: vec!["unseen".into(), "old".into()], ..found("new", "two") };
        for _ in 0..2 {
            merge(&mut rows, &Mailbox, vec![found("old", "one"), cleared.clone()]);
        }
        let seen: Vec<_> =
            rows.iter().map(|it| (it.display_name.as_str(), &*it.provider_session_id, it.key() == key)).collect();
        assert_eq!(seen, [("mine", "new", true), ("one", "old", false)]);
    }

    #[test]
    fn no_two_chats_get_one_handle() {
        let mut rows = vec![];
        merge(&mut rows, &Mailbox, (0..2000).map(|id| found(&id.to_string(), "same")).collect());
        let handles: HashSet<_> = rows.iter().map(|row| row.handle.clone().unwrap()).collect();
        assert_eq!(handles.len(), 2000);
    }
}
