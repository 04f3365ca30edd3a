//! Listing messages, and hearing of changes as they happen.

use std::{
    collections::HashSet,
    io::{Read, Seek, SeekFrom},
    path::Path,
};

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::{
    Error, MessageId, Node, Party, Reason, Receipt, Result, State,
    evidence::Log,
    os::{self, Bell},
    spool::Stored,
    text, time,
};

pub(crate) const WATCHERS: &str = "watch";
/// How many characters of an id's end are enough to name it.
const SHORT_ID: usize = 8;

/// A message in a list.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Listed {
    #[serde(flatten)]
    pub receipt: Receipt,
    pub sent_at: Timestamp,
    pub reply_to: Option<MessageId>,
    /// The start of the body, on one line. An agent's shell gets it only for its own mail.
    pub excerpt: String,
}

#[derive(Clone, Debug, Default)]
pub struct MessageFilter {
    agent: Option<Party>,
    states: Vec<State>,
}

impl MessageFilter {
    fn admits(&self, stored: &Stored) -> bool {
        let envelope = &stored.envelope;
        self.agent.as_ref().is_none_or(|agent| agent.is_same(&envelope.from) || agent.is_same(&envelope.to))
            && (self.states.is_empty() || self.states.contains(&stored.status.state))
    }
}

/// The place in the delivery log up to which changes have been told. The log only says which messages to read.
pub struct Changes(u64);

impl MessageId {
    /// Its end, which commands take in place of the whole.
    pub fn short(self) -> String {
        let mut id = self.to_string();
        id.split_off(id.len().saturating_sub(SHORT_ID))
    }
}

impl Node {
    /// Admits the messages from or to `agent` that are in one of `states`, or in any if there is none.
    pub fn message_filter(&self, agent: Option<&str>, states: Vec<State>) -> Result<MessageFilter> {
        Ok(MessageFilter { agent: agent.map(|agent| self.resolve(agent)).transpose()?.map(|it| it.party), states })
    }

    pub(crate) fn listed(&self, stored: &Stored) -> Listed {
        let envelope = &stored.envelope;
        let may_read = self.acts_for(&envelope.from) || self.acts_for(&envelope.to);
        let excerpt = if may_read { text::excerpt(&stored.body, 200) } else { String::new() };
        Listed { receipt: self.receipt(stored), sent_at: envelope.sent_at, reply_to: envelope.reply_to, excerpt }
    }

    /// The `most` matching messages that changed last, oldest first.
    pub fn messages(&self, filter: &MessageFilter, most: usize) -> Result<Vec<Listed>> {
        let mut history = self.history()?;
        history.sort_by_cached_key(|(_, path)| std::cmp::Reverse(time::modified(path)));
        let mut recent = vec![];
        for (id, _) in history {
            if recent.len() >= most {
                break;
            }
            let stored = self.stored(id)?.filter(|it| filter.admits(it));
            recent.extend(stored.map(|it| (it.envelope.stored_at, it.position, self.listed(&it))));
        }
        recent.sort_by_key(|(stored_at, position, _)| (*stored_at, *position));
        Ok(recent.into_iter().map(|(.., listed)| listed).collect())
    }

    /// A whole id, or the one stored here that ends with these characters.
    pub fn message_id(&self, written: &str) -> Result<MessageId> {
        let end = written.trim().to_ascii_lowercase();
        if end.len() != SHORT_ID || !end.bytes().all(|byte| byte.is_ascii_hexdigit()) {
            return end.parse();
        }
        let names = os::list(&self.shard(&end))?;
        match names.iter().filter(|name| name.ends_with(&end)).collect::<Vec<_>>().as_slice() {
            [name] => name.parse(),
            [] => Err(self.no_such_message(end)),
            _ => Err(Error::new(Reason::InvalidInput, format!("several ids end with {end}")).hint("give the whole id")),
        }
    }

    /// The bell rings when a message, an agent or a link changes.
    pub fn watch(&self) -> Result<(Bell, Changes)> {
        let bell = self.root.bells().listen(WATCHERS)?;
        Ok((bell, Changes(self.log_path(Log::Delivery, 0).metadata().map_or(0, |log| log.len()))))
    }

    pub(crate) fn tell_watchers(&self) {
        self.root.bells().ring(WATCHERS, os::Signal::Wake);
    }

    /// The matching messages that have changed since the last call.
    pub fn changed(&self, changes: &mut Changes, filter: &MessageFilter) -> Result<Vec<Listed>> {
        let (log, mut ids) = (self.log_path(Log::Delivery, 0), vec![]);
        if log.metadata().map_or(0, |log| log.len()) < changes.0 {
            ids = changes.read(&self.log_path(Log::Delivery, 1))?;
            changes.0 = 0;
        }
        ids.extend(changes.read(&log)?);
        let (mut seen, mut listed) = (HashSet::new(), vec![]);
        for id in ids.into_iter().filter(|id| seen.insert(*id)) {
            listed.extend(self.stored(id)?.filter(|it| filter.admits(it)).map(|it| self.listed(&it)));
        }
        Ok(listed)
    }
}

impl Changes {
    fn read(&mut self, log: &Path) -> Result<Vec<MessageId>> {
        #[derive(Deserialize)]
        struct Line {
            id: MessageId,
        }
        let Some(mut file) = os::optional(fs_err::File::open(log))? else { return Ok(vec![]) };
        let mut bytes = vec![];
        file.seek(SeekFrom::Start(self.0))?;
        file.read_to_end(&mut bytes)?;
        let lines = bytes.split_inclusive(|byte| *byte == b'\n').filter(|line| line.ends_with(b"\n"));
        let lines = lines.inspect(|line| self.0 += line.len() as u64);
        Ok(lines.filter_map(|line| serde_json::from_slice(line).ok().map(|line: Line| line.id)).collect())
    }
}
