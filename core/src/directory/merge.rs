//! Merging the chats that a provider has found into the registry's rows, without touching what the user set.

use std::collections::{HashMap, HashSet};

use super::{AgentRow, Namer, Source};
use crate::{
    model::{About, AgentKey, AgentName, Found, Presence, Title, names, text},
    os::time,
};

/// Whether its chat is gone, and nobody has named it or set anything for it.
pub(super) fn can_be_forgotten(row: &AgentRow, provider: &About) -> bool {
    let is_gone = row.is_local() && row.provider == provider.id && row.source == Source::Discovery && !row.sendable;
    let is_unnamed = !row.has_given_name() && row.aliases.is_empty();
    let is_untouched = is_unnamed && row.access.is_none() && row.role.is_none() && row.enabled && !row.removed;
    is_gone && is_untouched && row.foreign.iter().all(String::is_empty)
}

/// Refreshes the provider's rows, marks those whose chats are gone, and adds a row for each new chat.
pub(super) fn merge(rows: &mut Vec<AgentRow>, provider: &About, found: &[Found]) {
    follow_new_ids(rows, provider, found);
    let mut unmatched: HashMap<&str, &Found> = found.iter().map(|chat| (chat.session_id.as_str(), chat)).collect();
    for row in rows.iter_mut().filter(|row| row.is_local() && row.provider == provider.id) {
        match unmatched.remove(row.provider_session_id.as_str()) {
            _ if row.removed => {}
            Some(chat) => refresh(row, chat),
            None => mark_gone(row, provider),
        }
    }
    let moved_keys: HashSet<AgentKey> =
        rows.iter().filter(|row| row.is_local()).filter_map(|row| row.key.clone()).collect();
    for chat in found.iter().filter(|chat| unmatched.remove(chat.session_id.as_str()).is_some()) {
        let untitled = AgentName::from_title("");
        let mut row = AgentRow::new(untitled.clone(), provider.id, &chat.session_id, Source::Discovery);
        row.title = Some(untitled);
        // A chat that once had this session id has a new id now, and has kept the key that is derived from the old one.
        row.key = moved_keys.contains(&row.key()).then(AgentKey::fresh);
        refresh(&mut row, chat);
        rows.push(row);
    }
}

/// Moves a row to the provider that has its chat now, as when a terminal's session is opened in an editor.
pub(super) fn take_over(rows: &mut [AgentRow], provider: &About, found: &[Found], has_chats: impl Fn(&str) -> bool) {
    let mut new: HashSet<&str> = found.iter().map(|chat| chat.session_id.as_str()).collect();
    for row in rows.iter().filter(|row| row.is_local() && row.provider == provider.id) {
        new.remove(row.provider_session_id.as_str());
    }
    for row in rows.iter_mut().filter(|row| row.is_local()) {
        if new.contains(row.provider_session_id.as_str()) && has_chats(&row.provider) {
            new.remove(row.provider_session_id.as_str());
            // The key is derived from the provider unless it is written down, and mail is bound to it.
            row.key = Some(row.key());
            row.provider = provider.id.into();
        }
    }
}

/// Moves a row to the id that its chat has now.
fn follow_new_ids(rows: &mut [AgentRow], provider: &About, found: &[Found]) {
    let position = |rows: &[AgentRow], id: &str| {
        rows.iter().position(|row| row.is_local() && row.provider == provider.id && row.provider_session_id == id)
    };
    for chat in found.iter().filter(|chat| !chat.earlier_ids.is_empty()) {
        let earlier = chat.earlier_ids.iter().find_map(|id| position(rows, id));
        let earlier = earlier.filter(|_| position(rows, &chat.session_id).is_none());
        if let Some(row) = earlier.and_then(|index| rows.get_mut(index)).filter(|row| !row.removed) {
            row.key = Some(row.key());
            row.provider_session_id = chat.session_id.clone();
        }
    }
}

fn refresh(row: &mut AgentRow, chat: &Found) {
    if let Some(title @ (Title::Chosen(text) | Title::Private(text))) = &chat.title {
        row.retitle(AgentName::from_title(text));
        row.title_chosen = matches!(title, Title::Chosen(_));
    }
    row.cwd = chat.cwd.clone().or(row.cwd.take());
    if row.source == Source::Discovery && !row.sendable {
        row.sendable = true;
        row.last_error = None;
        row.last_verified_at = None;
    }
    row.last_verified_at.get_or_insert_with(time::now);
    row.presence = Some(chat.presence);
    row.unstarted = false;
    row.last_seen_at = chat.updated_at.or(row.last_seen_at);
}

fn mark_gone(row: &mut AgentRow, provider: &About) {
    row.presence = Some(Presence::Closed);
    if row.source == Source::Discovery {
        row.sendable = false;
        row.last_error = Some(format!("{} no longer lists this chat; it was archived or deleted", provider.title));
    }
}

/// Gives each new chat a handle that no other chat has had. `is_free` knows of the rows that are not among `rows`.
pub(super) fn give_handles(rows: &mut [AgentRow], provider: &About, is_free: impl Fn(&str, &AgentKey) -> bool) {
    let needs_one = |row: &AgentRow| row.is_local() && row.provider == provider.id && row.handle.is_none();
    if !rows.iter().any(needs_one) {
        return;
    }
    let firm = rows.iter().filter(|row| row.is_local()).flat_map(|row| row.names_from(Namer::Model));
    let mut taken: HashSet<String> = firm.map(|name| names::fold(name.as_str())).collect();
    for row in rows.iter_mut().filter(|row| needs_one(row)) {
        let folder = row.cwd.as_deref().and_then(|cwd| cwd.file_name()).unwrap_or_default();
        let stem = text::slug(&format!("{} {}", provider.short, folder.display()), 28);
        let key: AgentKey = row.key();
        let candidates = (4..).map_while(|digits| key.as_str().get(..digits)).map(|digits| format!("{stem}-{digits}"));
        let mut free = candidates.filter(|handle| is_free(handle, &key));
        row.handle = free.find(|handle| taken.insert(handle.clone())).and_then(|it| it.parse().ok());
        if row.display_name == AgentName::from_title("") {
            row.handle.clone().into_iter().for_each(|handle| row.retitle(handle));
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const ABOUT: About =
        About { id: "mailbox", title: "", short: "mailbox", launcher: None, abilities: &[], session_variables: &[] };

    fn merge(rows: &mut Vec<AgentRow>, found: Vec<Found>) {
        super::merge(rows, &ABOUT, &found);
        give_handles(rows, &ABOUT, |_, _| true);
    }

    fn found(id: &str, title: &str) -> Found {
        let (title, cwd) = (Some(Title::Private(title.into())), Some("/srv/My API".into()));
        Found { session_id: id.into(), title, cwd, presence: Presence::Idle, updated_at: None, earlier_ids: vec![] }
    }

    #[test]
    fn discovery_refreshes_titles_but_not_names_that_the_user_set() {
        let mut rows = vec![];
        merge(&mut rows, vec![found("1", "one"), found("2", "two")]);
        rows[1].display_name = "mine".parse().unwrap();
        for title in ["new", "mine", "newer"] {
            merge(&mut rows, vec![found("1", title), found("2", title)]);
        }
        assert_eq!([rows[0].display_name.as_str(), rows[1].display_name.as_str()], ["newer", "mine"]);
        assert!(rows[0].handle.as_ref().unwrap().as_str().starts_with("mailbox-my-api-"));
    }

    #[test]
    fn discovery_downgrades_only_its_own_rows_and_leaves_removed_ones() {
        let mut rows = vec![AgentRow::new("mine".parse().unwrap(), "mailbox", "0", Source::User)];
        merge(&mut rows, vec![found("1", "one"), found("2", "two")]);
        rows[2].removed = true;
        merge(&mut rows, vec![found("2", "two")]);
        let states: Vec<_> = rows.iter().map(|row| (row.sendable, row.removed)).collect();
        assert_eq!(states, [(true, false), (false, false), (true, true)]);
        merge(&mut rows, vec![found("1", "one")]);
        assert!(rows[1].sendable && rows[1].last_error.is_none());
    }

    #[test]
    fn a_row_follows_its_chat_to_a_new_id_once() {
        let mut rows = vec![];
        merge(&mut rows, vec![found("old", "one")]);
        rows[0].display_name = "mine".parse().unwrap();
        let key = rows[0].key();
        let cleared = Found { earlier_ids: vec!["unseen".into(), "old".into()], ..found("new", "two") };
        for _ in 0..2 {
            merge(&mut rows, vec![found("old", "one"), cleared.clone()]);
        }
        let seen: Vec<_> =
            rows.iter().map(|it| (it.display_name.as_str(), &*it.provider_session_id, it.key() == key)).collect();
        assert_eq!(seen, [("mine", "new", true), ("one", "old", false)]);
    }

    #[test]
    fn no_two_chats_get_one_handle() {
        let mut rows = vec![];
        merge(&mut rows, (0..2000).map(|id| found(&id.to_string(), "same")).collect());
        let handles: HashSet<_> = rows.iter().map(|row| row.handle.clone().unwrap()).collect();
        assert_eq!(handles.len(), 2000);
    }
}
