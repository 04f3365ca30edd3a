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

    /// The chats that are open, or differ from those whose digest is saved in `file`. `None` if a chat has come or gone
    /// since, or the state has changed. `digest` is this scan's.
    pub(super) fn changes(&self, digest: &Digest, file: &Path) -> Option<Vec<&Found>> {
        let saved = fs_err::read(file).ok()?;
        let (ids, hashes) = saved.as_chunks().0.split_first()?;
        let has_changed =
            |chat: &&Found| chat.presence != Presence::Closed || hashes.binary_search(&self.hash_of(chat)).is_err();
        (digest.0.first() == Some(ids)).then(|| self.chats.iter().filter(has_changed).collect())
    }
}

impl Digest {
    /// If this fails, the next discovery is only slower.
    pub(super) fn save(&self, file: &Path) {
        let bytes = self.0.as_flattened();
        if fs_err::read(file).ok().as_deref() != Some(bytes) {
            os::overwrite(file, bytes).ok();
        }
    }
}
