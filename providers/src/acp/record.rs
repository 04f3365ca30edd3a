//! Our own record of each chat, since the protocol gives no list of sessions.

use std::path::PathBuf;

use axiowl_core::{
    Error, Reason, Result, os,
    provider::{Found, Host, Presence, Said},
    time,
};
use serde::{Deserialize, Serialize};

use crate::kit::{self, errors::PICK_ANOTHER, files, headless};

#[derive(Default, Serialize, Deserialize)]
pub(super) struct Record {
    /// The chat's session id in the registry.
    pub id: String,
    /// The agent's own id for the session, which it has from its first message on.
    pub session: Option<String>,
    /// The session has had a turn, so it must not be replaced by a new one if it fails to load.
    pub has_history: bool,
    /// The latest turn's prompt. The next two fields are of that turn too.
    pub prompt: Option<String>,
    pub last_words: Option<String>,
    pub last_tool: Option<String>,
}

fn path(host: &Host, id: &str) -> PathBuf {
    host.data_folder().join(files::name_for(id))
}

impl Record {
    pub(super) fn load(host: &Host, id: &str) -> Result<Self> {
        let path = path(host, id);
        let missing =
            || Error::new(Reason::StaleTarget, format!("{} is missing or damaged", path.display())).hint(PICK_ANOTHER);
        files::read_json(&path).ok_or_else(missing)
    }

    pub(super) fn save(&self, host: &Host) -> Result<()> {
        Ok(os::replace(&path(host, &self.id), &serde_json::to_vec(self)?)?)
    }

    pub(super) fn last_turn(self) -> Vec<Said> {
        let prompt = self.prompt.map(|text| Said::Prompt { text, at: None, joined: false });
        prompt.into_iter().chain(self.last_tool.map(Said::Tool)).chain(self.last_words.map(Said::Answer)).collect()
    }
}

pub(super) fn chats(host: &Host) -> Vec<Found> {
    let found = |path: PathBuf| {
        let Record { id, .. } = files::read_json(&path)?;
        let presence = if headless::is_hosted(host, &id) { Presence::Busy } else { Presence::Closed };
        Some(Found { presence, updated_at: time::modified(&path), ..kit::bare_chat(id) })
    };
    files::children(&host.data_folder()).into_iter().filter_map(found).collect()
}
