//! Listing messages, and hearing of changes as they happen.

use jiff::Timestamp;
use serde::Serialize;

use super::Views;
use crate::{
    model::{MessageId, Receipt, Result, State, text},
    os::Bell,
    store::{Db, Selection, Stored, Topic},
};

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
pub struct MessageFilter(Selection);

/// The store's clock, up to which changes have been told.
pub struct Changes(i64);

impl Views<'_> {
    /// Admits the messages from or to `agent` that are in one of `states`, or in any if there is none.
    pub fn message_filter(&self, agent: Option<&str>, states: Vec<State>) -> Result<MessageFilter> {
        let agent = agent.map(|agent| self.0.directory.resolve(agent)).transpose()?.map(|it| it.party);
        Ok(MessageFilter(Selection { agent, states, had: false }))
    }

    pub(super) fn listed(&self, db: &Db, stored: &Stored) -> Result<Listed> {
        let (envelope, directory) = (&stored.envelope, &self.0.directory);
        let may_read = directory.acts_for(&envelope.from) || directory.acts_for(&envelope.to);
        let excerpt = if may_read { text::excerpt(&db.body(stored)?.unwrap_or_default(), 200) } else { String::new() };
        Ok(Listed { receipt: db.receipt(stored)?, sent_at: envelope.sent_at, reply_to: envelope.reply_to, excerpt })
    }

    /// The `most` matching messages that changed last, oldest first.
    pub fn messages(&self, filter: &MessageFilter, most: usize) -> Result<Vec<Listed>> {
        self.changed(&mut Changes(0), filter, most)
    }

    /// The bell rings when a message, an agent or a link changes.
    pub fn watch(&self) -> Result<(Bell, Changes)> {
        Ok((self.0.root.listen(&Topic::Watchers)?, Changes(self.0.store.read()?.clock()?)))
    }

    /// The matching messages that have changed since the last call; if there are more than `most`, the latest.
    pub fn changed(&self, changes: &mut Changes, filter: &MessageFilter, most: usize) -> Result<Vec<Listed>> {
        let db = self.0.store.read()?;
        let since = std::mem::replace(&mut changes.0, db.clock()?);
        let found = db.latest(&filter.0, since, most)?.into_iter().filter_map(|number| db.numbered(number).transpose());
        found.map(|stored| self.listed(&db, &stored?)).collect()
    }
}
