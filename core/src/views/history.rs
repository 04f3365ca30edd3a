//! Listing and searching messages, and following changes to them.

use std::time::Duration;

use super::Views;
use crate::{
    model::{Error, Kind, Listed, Receipt, Result, Search, Summary, text},
    os::{Bell, time},
    store::{Db, Selection, Stored, Topic, has_words},
};

/// How many messages are read from the store in one query.
const PAGE: usize = 200;
const LONGEST_SEARCH: usize = 1000;

/// A [`Search`] whose agent has been resolved.
#[derive(Clone, Debug, Default)]
pub struct MessageFilter {
    selection: Selection,
    words: Option<String>,
    max_age: Option<Duration>,
}

/// A cursor for [`Views::changed`]: the store's clock up to which changes have been returned.
pub struct ChangeCursor(i64);

impl Views<'_> {
    pub fn message_filter(&self, search: &Search) -> Result<MessageFilter> {
        if search.words.as_ref().is_some_and(|it| text::excerpt(it, 9).is_empty() || it.len() > LONGEST_SEARCH) {
            return Err(Error::invalid(format!("a search needs a word, and takes up to {LONGEST_SEARCH} bytes")));
        }
        let agent =
            search.agent.as_deref().map(|agent| self.0.directory.resolve(agent)).transpose()?.map(|it| it.party);
        Ok(MessageFilter {
            selection: Selection { agent, states: search.states.clone(), had: false },
            words: search.words.clone(),
            max_age: search.max_age_ms.map(Duration::from_millis),
        })
    }

    pub(super) fn may_read(&self, Stored { envelope, .. }: &Stored) -> bool {
        self.0.directory.acts_for(&envelope.from) || self.0.directory.acts_for(&envelope.to)
    }

    /// Another agent's receipt comes without the fields that may quote its turn's commands.
    pub(super) fn receipt(&self, db: &Db, stored: &Stored) -> Result<Receipt> {
        let receipt = db.receipt(stored)?;
        Ok(if self.may_read(stored) { receipt } else { Receipt { detail: None, denied: vec![], ..receipt } })
    }

    pub(super) fn listed(&self, db: &Db, stored: &Stored) -> Result<Listed> {
        let envelope = &stored.envelope;
        let body = self.may_read(stored).then(|| db.body(stored)).transpose()?.flatten();
        let summary = Summary {
            sent_at: envelope.sent_at,
            reply_to: envelope.reply_to,
            kind: envelope.manner.kind,
            excerpt: text::excerpt(&body.unwrap_or_default(), 200),
            answered: envelope.manner.kind == Kind::Request && db.answer_to(envelope)?.is_some(),
        };
        Ok(Listed { receipt: self.receipt(db, stored)?, summary })
    }

    fn admits(&self, db: &Db, filter: &MessageFilter, stored: &Stored) -> Result<bool> {
        let is_recent = filter.max_age.is_none_or(|age| time::since(stored.envelope.sent_at) <= age);
        Ok(match &filter.words {
            _ if !is_recent || !filter.selection.admits(stored) => false,
            Some(words) => self.may_read(stored) && db.body(stored)?.is_some_and(|body| has_words(&body, words)),
            None => true,
        })
    }

    /// The `most` matching messages that were sent last, oldest first.
    pub fn messages(&self, filter: &MessageFilter, most: usize) -> Result<Vec<Listed>> {
        let mut listed: Vec<Listed> = self.newest(filter, i64::MAX, most)?.into_iter().rev().map(|it| it.1).collect();
        listed.sort_by_key(|it| it.summary.sent_at);
        Ok(listed)
    }

    /// Up to `most` matching messages with a number below `before`, newest first, each with its number.
    pub(super) fn newest(&self, filter: &MessageFilter, mut before: i64, most: usize) -> Result<Vec<(i64, Listed)>> {
        if filter.words.is_some() {
            self.0.store.index_new_messages()?;
        }
        let db = self.0.store.read()?;
        let mut found = vec![];
        loop {
            let numbers = match &filter.words {
                Some(words) => db.matching(words, before, PAGE)?,
                None => db.latest(&filter.selection, before, PAGE.min(most - found.len()))?,
            };
            let Some(first) = numbers.first() else { return Ok(found) };
            before = *first;
            for stored in numbers.into_iter().rev().filter_map(|number| db.numbered(number).transpose()) {
                let stored = stored?;
                let is_past = filter.max_age.is_some_and(|age| time::since(stored.envelope.stored_at) > age);
                if is_past || found.len() == most {
                    return Ok(found);
                }
                if self.admits(&db, filter, &stored)? {
                    found.push((stored.number, self.listed(&db, &stored)?));
                }
            }
        }
    }

    /// Starts to follow changes. The bell rings when a message, an agent or a link changes.
    pub fn watch(&self) -> Result<(Bell, ChangeCursor)> {
        Ok((self.0.root.listen(&Topic::Watchers)?, ChangeCursor(self.0.store.read()?.clock()?)))
    }

    /// The matching messages that have changed since the last call.
    pub fn changed(&self, changes: &mut ChangeCursor, filter: &MessageFilter) -> Result<Vec<Listed>> {
        let db = self.0.store.read()?;
        let mut listed = vec![];
        let since = std::mem::replace(&mut changes.0, db.clock()?);
        for stored in db.changed_since(since)?.into_iter().filter_map(|it| db.numbered(it).transpose()) {
            let stored = stored?;
            if self.admits(&db, filter, &stored)? {
                listed.push(self.listed(&db, &stored)?);
            }
        }
        Ok(listed)
    }
}
