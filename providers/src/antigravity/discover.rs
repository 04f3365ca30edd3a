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
    fn add_line(&mut self, line: &str) {
        if let Some(Said::Prompt { text, .. }) = history::said(line) {
            // A message of ours begins with a header line, which would make a poor title.
            let header_lines = usize::from(envelope::header_id(&text).is_some());
            self.0 = text.lines().nth(header_lines).map(|line| text::excerpt(line, 60));
        }
    }

    fn is_complete(&self) -> bool {
        self.0.is_some()
    }
}

pub(super) fn chats(host: &Host, surface: Surface) -> Result<Vec<Found>> {
    let mut ids = BTreeSet::new();
    let mut entries = HashMap::new();
    for root in home::roots(host, surface) {
        ids.extend(home::ids(&root)?);
        entries.extend(index::read(&root)?);
    }
    let conversations = ids.iter().filter_map(|id| Conversation::find(host, id)).filter(|it| it.surface == surface);
    // A chat without a transcript is left out, since no delivery to it could be confirmed.
    let mut conversations: HashMap<_, _> = conversations.filter_map(|it| Some((it.transcripts().pop()?, it))).collect();
    if conversations.is_empty() {
        return Ok(vec![]);
    }
    let cache = host.runtime_folder().join("transcripts.jsonl");
    let transcripts = summaries::scan::<Opening>(&cache, conversations.keys().cloned().collect());
    let is_app_open = surface == Surface::App && sidecar::is_running(host);

    let found = transcripts.into_iter().filter_map(|transcript| {
        let conversation = conversations.remove(&transcript.path)?;
        let entry = entries.remove(&conversation.id).unwrap_or_default();
        let is_subagent = entry.parent.is_some();
        if is_subagent {
            return None;
        }
        let seen = Seen::load(host, &conversation);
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
