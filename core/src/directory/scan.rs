//! What one discovery has found of a provider's chats, and how that differs from the last time. Most discoveries find
//! only that a few chats have had a turn, and then need not read the whole registry.

use std::{collections::HashMap, path::Path};

use super::registry::hash;
use crate::{
    model::{Found, Presence},
    os,
};

#[derive(Default)]
pub(crate) struct Scan {
    pub chats: Vec<Found>,
    /// By session id, the profile of each chat that is not in the first one.
    pub profiles: HashMap<String, String>,
}

/// A hash of each chat of a scan, after one hash of all their ids and of the state that they were merged into.
#[derive(PartialEq)]
pub(super) struct Digest(Vec<[u8; 8]>);

impl Scan {
    pub(super) fn profile_of(&self, chat: &Found) -> Option<String> {
        self.profiles.get(&chat.session_id).cloned()
    }

    fn hash_of(&self, chat: &Found) -> [u8; 8] {
        hash((chat, self.profile_of(chat))).to_le_bytes()
    }

    /// `state` stands for the registry and the store as they are now.
    pub(super) fn digest(&self, state: u64) -> Digest {
        let ids = self.chats.iter().map(|chat| hash(&chat.session_id)).fold(state, u64::wrapping_add);
        let mut hashes: Vec<_> = self.chats.iter().map(|chat| self.hash_of(chat)).collect();
        hashes.sort_unstable();
        hashes.insert(0, ids.to_le_bytes());
        Digest(hashes)
    }

    /// The chats that are open, or differ from those of the `saved` digest. `None` if a chat has come or gone since, or the
    /// state has changed. `digest` is this scan's.
    pub(super) fn changes(&self, digest: &Digest, saved: &Digest) -> Option<Vec<&Found>> {
        let (ids, hashes) = saved.0.split_first()?;
        let has_changed =
            |chat: &&Found| chat.presence != Presence::Closed || hashes.binary_search(&self.hash_of(chat)).is_err();
        (digest.0.first() == Some(ids)).then(|| self.chats.iter().filter(has_changed).collect())
    }
}

impl Digest {
    /// A file that cannot be read gives a digest that matches no scan.
    pub(super) fn load(file: &Path) -> Self {
        Self(fs_err::read(file).unwrap_or_default().as_chunks().0.to_vec())
    }

    /// If this fails, the next discovery is only slower.
    pub(super) fn save(&self, file: &Path) {
        os::overwrite(file, self.0.as_flattened()).ok();
    }
}
