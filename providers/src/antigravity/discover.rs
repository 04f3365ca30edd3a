//! Finding chats in Antigravity's files. It has no command that lists them.

use std::collections::{BTreeSet, HashMap};

use axiowl_core::{
    Result, envelope,
    provider::{Found, Host, Presence, Said, Title},
    text,
};
use serde::{Deserialize, Serialize};

use super::{
    Surface, history,
    holders::Seen,
    home::{self, Conversation},
    index, sidecar,
};
use crate::kit::summaries::{self, Summary};

/// The start of the first prompt, for a chat that the index has no title for.
#[derive(Clone, Default, Serialize, Deserialize)]
struct Opening(Option<String>);

impl Summary for Opening {
    fn take_in(&mut self, line: &str) {
        if let Some(Said::Prompt { text, .. }) = history::said(line) {
            self.0 =
                text.lines().nth(usize::from(envelope::header_id(&text).is_some())).map(|it| text::excerpt(it, 60));
        }
    }

    fn is_complete(&self) -> bool {
        self.0.is_some()
    }
}

pub(super) fn chats(host: &Host, surface: Surface) -> Result<Vec<Found>> {
    let (mut ids, mut entries) = (BTreeSet::new(), HashMap::new());
    for root in home::roots(host, surface) {
        ids.extend(home::ids(&root)?);
        entries.extend(index::read(&root)?);
    }
    let conversations = ids.iter().filter_map(|id| Conversation::find(host, id)).filter(|it| it.surface == surface);
    // Without a transcript, no delivery could be proved.
    let mut conversations: HashMap<_, _> = conversations.filter_map(|it| Some((it.transcripts().pop()?, it))).collect();
    if conversations.is_empty() {
        return Ok(vec![]);
    }
    let cache = host.runtime_folder().join("transcripts.json");
    let transcripts = summaries::scan::<Opening>(&cache, conversations.keys().cloned().collect());
    let is_app_open = surface == Surface::App && sidecar::is_running(host);

    let found = transcripts.into_iter().filter_map(|transcript| {
        let conversation = conversations.remove(&transcript.path)?;
        let entry = Some(entries.remove(&conversation.id).unwrap_or_default()).filter(|it| it.parent.is_none())?;
        let seen = Seen::last(host, &conversation);
        let presence = match seen.presence(&conversation) {
            Presence::Closed if is_app_open && sidecar::reaches(host, &conversation) => Presence::Idle,
            presence => presence,
        };
        Some(Found {
            session_id: conversation.id,
            title: entry.title.map(|title| text::excerpt(&title, 60)).or(transcript.summary.0).map(Title::Private),
            cwd: entry.cwd.or(seen.cwd),
            presence,
            updated_at: transcript.modified,
            earlier_ids: vec![],
        })
    });
    Ok(found.collect())
}
