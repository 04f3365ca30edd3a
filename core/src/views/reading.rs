//! Reading whole messages and threads, on this node or on a peer. A peer answers in pages, each called a [`QueryPage`].

use std::{collections::BTreeSet, path::Path};

use super::Views;
use crate::{
    delivery::Chats,
    model::{Error, Listed, Message, NodeName, Query, QueryPage, Reason, Request, Result, Search},
    store::{Db, Stored},
};

/// The most bytes of messages on one sheet. A single message may be longer.
const SHEET_BYTES: usize = 256 << 10;
const SHEET_ROWS: usize = 200;

impl Views<'_> {
    /// Calls `show` for one message or, with `thread`, for each message of its thread, oldest first.
    pub fn show(
        &self,
        on: Option<&NodeName>,
        id: &str,
        thread: bool,
        mut show: impl FnMut(Message) -> Result<()>,
    ) -> Result<()> {
        let query = Query::Show { id: id.into(), thread, skip: 0 };
        match on.filter(|node| **node != self.0.root.name) {
            Some(peer) => self.read_peer(peer, query, |sheet| sheet.messages.into_iter().try_for_each(&mut show)),
            None => self.numbers(id, thread)?.into_iter().try_for_each(|number| {
                self.whole(number)?.map_or(Ok(()), |(stored, body)| show(self.0.opened(&stored, body)?))
            }),
        }
    }

    /// Copies a message's attachments into a folder, and returns the message with the paths of the copies.
    pub fn save(&self, id: &str, folder: &Path) -> Result<Message> {
        let found = self.numbers(id, false)?.first().map(|number| self.whole(*number)).transpose()?.flatten();
        let (stored, body) = found.filter(|(stored, _)| stored.envelope.files > 0).ok_or_else(|| {
            Error::invalid(format!("message {id} has no attachments")).hint("`axiowl show ID --thread` shows which has")
        })?;
        self.0.store.save(&stored, folder)?;
        self.0.store.described(&stored, body, Some(folder))
    }

    /// Like `messages`, for a peer's mail.
    pub fn messages_on(&self, peer: &NodeName, search: Search, limit: usize) -> Result<Vec<Listed>> {
        let mut listed = vec![];
        self.read_peer(peer, Query::List { search, limit, before: None }, |sheet| {
            listed.extend(sheet.listed.into_iter().map(|(receipt, summary)| Listed { receipt, summary }));
            if listed.len() > limit {
                return Err(Error::invalid(format!("{peer} lists more than was asked")));
            }
            Ok(())
        })?;
        listed.reverse();
        listed.sort_by_key(|it| it.summary.sent_at);
        Ok(listed)
    }

    /// Sends a query to a peer, and calls `take` for each sheet of the answer.
    fn read_peer(&self, peer: &NodeName, query: Query, mut take: impl FnMut(QueryPage) -> Result<()>) -> Result<()> {
        self.0.directory.require_person("read another node's mail")?;
        let limits = self.0.root.limits();
        let mut next = Some(query);
        while let Some(query) = next {
            let answer =
                Chats(self.0).ask(peer, &Request::Read { query }, limits.connect.saturating_add(limits.acceptance))?;
            let mut sheet = answer.sheet.unwrap_or_default();
            next = sheet.next.take().filter(|_| sheet.listed.len() + sheet.messages.len() > 0);
            take(sheet)?;
        }
        Ok(())
    }

    /// Answers a peer's query.
    pub fn sheet(&self, query: &Query) -> Result<QueryPage> {
        let mut sheet = QueryPage::default();
        match query {
            Query::List { search, limit, before } => {
                let found =
                    self.newest(&self.message_filter(search)?, before.unwrap_or(i64::MAX), SHEET_ROWS.min(*limit))?;
                let rest = found.last().filter(|_| found.len() == SHEET_ROWS && *limit > SHEET_ROWS);
                sheet.next = rest.map(|(last, _)| Query::List {
                    search: search.clone(),
                    limit: limit - SHEET_ROWS,
                    before: Some(*last),
                });
                sheet.listed = found.into_iter().map(|(_, it)| (it.receipt, it.summary)).collect();
            }
            Query::Show { id, thread, skip } => {
                let mut bytes = 0;
                for (index, number) in self.numbers(id, *thread)?.into_iter().enumerate().skip(*skip) {
                    let Some((stored, body)) = self.whole(number)? else { continue };
                    let message = self.0.store.described(&stored, body, None)?;
                    bytes += serde_json::to_vec(&message)?.len();
                    if bytes > SHEET_BYTES && !sheet.messages.is_empty() {
                        sheet.next = Some(Query::Show { id: id.clone(), thread: *thread, skip: index });
                        break;
                    }
                    sheet.messages.push(message);
                }
            }
        }
        Ok(sheet)
    }

    /// The number of a message, or those of its whole thread. In an agent's shell, a message between others is reported
    /// as not existing.
    fn numbers(&self, id: &str, thread: bool) -> Result<BTreeSet<i64>> {
        let id = self.0.store.message_id(id)?;
        let db = self.0.store.read()?;
        let stored = db.message(id)?.filter(|it| self.may_read(it)).ok_or_else(|| db.no_such_message(id))?;
        if thread { thread_of(&db, stored) } else { Ok([stored.number].into()) }
    }

    /// A message and its body, if this process may read it.
    fn whole(&self, number: i64) -> Result<Option<(Stored, String)>> {
        let db = self.0.store.read()?;
        let Some(stored) = db.numbered(number)?.filter(|it| self.may_read(it)) else { return Ok(None) };
        let body = db.body(&stored)?.ok_or_else(|| {
            Error::new(Reason::IoError, format!("message {} is damaged", stored.id())).hint("run `axiowl doctor`")
        })?;
        Ok(Some((stored, body)))
    }
}

fn thread_of(db: &Db, member: Stored) -> Result<BTreeSet<i64>> {
    let mut thread = BTreeSet::from([member.number]);
    let mut next = vec![member.number];
    while let Some(number) = next.pop() {
        let Some(Stored { envelope, .. }) = db.numbered(number)? else { continue };
        let parent = envelope.parent().map(|id| db.message(id)).transpose()?.flatten().map(|it| it.number);
        next.extend(db.children(envelope.id)?.into_iter().chain(parent).filter(|other| thread.insert(*other)));
    }
    Ok(thread)
}
