//! What one discovery has found of a provider's chats, and how that differs from the last time. Most discoveries find
//! that only a few chats have come, gone or had a turn, and then need not read the whole registry.

use std::{
    collections::{HashMap, HashSet},
    path::Path,
};

use super::registry::{FEW_WORDS, WordHash, hash};
use crate::{
    model::{About, AgentKey, Found, Presence},
    os,
};

#[derive(Default)]
pub(crate) struct Scan {
    pub chats: Vec<Found>,
    /// By session id, the profile of each chat that is not in the first one.
    pub profiles: HashMap<String, String>,
}

/// What is kept of a scan, to tell what has changed by the next.
#[derive(PartialEq)]
pub(super) struct Digest {
    /// Stands for the registry and the store that the scan was merged into.
    state: u64,
    /// For each chat, a hash of all that was found, and that of its session id. They are sorted.
    chats: Vec<(u64, WordHash)>,
}

/// How a scan differs from the last.
pub(super) struct Changes<'a> {
    /// The session ids of the chats that are new, changed or open.
    pub session_ids: HashSet<&'a str>,
    /// These find the rows of those chats, and of the chats that have gone.
    pub words: Vec<WordHash>,
}

impl Scan {
    pub(super) fn profile_of(&self, chat: &Found) -> Option<String> {
        self.profiles.get(&chat.session_id).cloned()
    }

    fn fingerprint(&self, chat: &Found) -> (u64, WordHash) {
        (hash((chat, self.profile_of(chat))), WordHash::of(&chat.session_id))
    }

    /// This scan's digest, and how it differs from the `saved` one. That is `None` if much has changed, or the `state` has.
    pub(super) fn compare(&self, provider: &About, state: u64, saved: &Digest) -> (Digest, Option<Changes<'_>>) {
        let mut digest = Digest { state, chats: self.chats.iter().map(|chat| self.fingerprint(chat)).collect() };
        let changed = self.chats.iter().zip(&digest.chats).filter(|(chat, fingerprint)| {
            chat.presence != Presence::Closed || saved.chats.binary_search(fingerprint).is_err()
        });
        let changed: Vec<&Found> = changed.map(|(chat, _)| chat).take(FEW_WORDS + 1).collect();
        digest.chats.sort_unstable();

        let gone = saved.chats.iter().filter(|fingerprint| digest.chats.binary_search(fingerprint).is_err());
        let mut words: Vec<WordHash> = gone.map(|(_, session_id)| *session_id).collect();
        for chat in &changed {
            words.extend(chat.earlier_ids.iter().chain([&chat.session_id]).map(|id| WordHash::of(id)));
            words.push(WordHash::of(AgentKey::of(provider.id, &chat.session_id).as_str()));
        }
        let session_ids = changed.iter().map(|chat| chat.session_id.as_str()).collect();
        let is_small = saved.state == state && words.len() <= FEW_WORDS;
        (digest, is_small.then_some(Changes { session_ids, words }))
    }
}

impl Digest {
    /// Makes the next scan look at the rows of these chats again, although they have gone.
    pub(super) fn look_again(&mut self, session_ids: &[WordHash]) {
        self.chats.extend(session_ids.iter().map(|session_id| (0, *session_id)));
        self.chats.sort_unstable();
    }

    /// A file that cannot be read gives a digest that matches no scan.
    pub(super) fn load(file: &Path) -> Self {
        let bytes = fs_err::read(file).unwrap_or_default();
        let (state, chats) = bytes.split_first_chunk().unwrap_or((&[0; 8], &[]));
        let decode = |&[ref chat @ .., a, b, c, d]: &[u8; 12]| (u64::from_le_bytes(*chat), WordHash([a, b, c, d]));
        Self { state: u64::from_le_bytes(*state), chats: chats.as_chunks().0.iter().map(decode).collect() }
    }

    /// If this fails, the next discovery is only slower.
    pub(super) fn save(&self, file: &Path) {
        let mut bytes = self.state.to_le_bytes().to_vec();
        for (chat, session_id) in &self.chats {
            bytes.extend(chat.to_le_bytes());
            bytes.extend(session_id.0);
        }
        os::overwrite(file, &bytes).ok();
    }
}
