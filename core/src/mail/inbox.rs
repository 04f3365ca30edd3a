//! Reading one's own mail. A chat that reads its inbox gets its queued messages as the result of that tool call.

use std::time::Duration;

use super::{Gate, Handout, Mail, POLL};
use crate::{
    directory::Sender,
    model::{Destination, Error, Message, MessageId, Phase, Result, State},
    os::time,
    store::{Selection, Stored, Topic},
};

const PAGE_MESSAGES: usize = 20;
/// The most bytes of bodies on one page. A single message may be longer.
const PAGE_BYTES: i64 = 64 << 10;

#[derive(Clone, Copy, Debug, Default)]
pub struct InboxFilter {
    /// Include the messages that were read before.
    pub all: bool,
    /// Only replies to this message, and notices about it.
    pub reply_to: Option<MessageId>,
    /// How long to wait if nothing matches.
    pub wait: Duration,
    pub most: Option<usize>,
    /// Leave the messages unread.
    pub peek: bool,
}

pub struct Page {
    pub messages: Vec<Message>,
    /// Further unread messages match.
    pub more: bool,
    pub handout: Handout,
    /// The position of the last message that was looked at.
    reached: i64,
    /// A message was skipped because someone else holds it, and no bell may ring when it is released.
    must_poll: bool,
}

impl Mail {
    /// Shows each matching message of `owner`, oldest first, and marks it read once `show` has returned.
    /// Returns how many there were. During a wait, notes and progress reports are shown, but are not counted and do not
    /// end the wait.
    pub fn inbox(
        &self,
        owner: &Sender,
        filter: InboxFilter,
        mut show: impl FnMut(Message) -> Result<()>,
    ) -> Result<usize> {
        self.directory.bring_up_links()?;
        let deadline = time::deadline(filter.wait);
        let bell = (!filter.wait.is_zero()).then(|| self.root.listen(&Topic::Queue(queue_of(owner)?))).transpose()?;
        let most = filter.most.unwrap_or(usize::MAX);
        let mut shown = 0;
        let mut after = 0;
        let counts = |message: &&Message| filter.wait.is_zero() || message.kind.wakes();
        if filter.all {
            // With a limit, unread mail takes precedence, and earlier mail fills what room is left.
            let unread = if filter.most.is_some() { self.store.read()?.size(&queue_of(owner)?)?.0 as usize } else { 0 };
            for number in self.read_before(owner, filter, most.saturating_sub(unread))? {
                let Some(message) = self.numbered(number)? else { continue };
                shown += usize::from(counts(&&message));
                show(message)?;
            }
        }
        loop {
            let page = self.unread(owner, filter, after, most - shown)?;
            shown += page.messages.iter().filter(counts).count();
            let failed = page.messages.into_iter().find_map(|message| Some((message.id, show(message).err()?)));
            page.handout.shown_until(failed.as_ref().map(|(id, _)| *id))?;
            if let Some((_, error)) = failed {
                return Err(error);
            }
            if page.more && shown < most {
                after = page.reached;
                continue;
            }
            let pause = time::left(deadline).min(if page.must_poll { POLL } else { time::DAY });
            let Some(bell) = bell.as_ref().filter(|_| shown == 0 && !pause.is_zero()) else { return Ok(shown) };
            bell.wait(pause);
            // Peeking leaves messages unread, so a pass from the start would show them again.
            after = if filter.peek { page.reached } else { 0 };
        }
    }

    /// One page of unread mail and, with `all`, as much of the newest earlier mail as fits beside it.
    pub fn inbox_page(&self, owner: &Sender, filter: InboxFilter) -> Result<Page> {
        self.directory.bring_up_links()?;
        let mut page = self.unread(owner, filter, 0, PAGE_MESSAGES)?;
        let earlier = if filter.all { self.read_before(owner, filter, PAGE_MESSAGES)? } else { vec![] };
        for number in earlier.into_iter().rev() {
            let Some(message) = self.numbered(number)? else { continue };
            let bytes: usize = page.messages.iter().chain([&message]).map(|it| it.body.len()).sum();
            if bytes as i64 > PAGE_BYTES && !page.messages.is_empty() {
                break;
            }
            page.messages.insert(0, message);
        }
        Ok(page)
    }

    fn numbered(&self, number: i64) -> Result<Option<Message>> {
        let db = self.store.read()?;
        let Some(stored) = db.numbered(number)? else { return Ok(None) };
        db.body(&stored)?.map(|body| self.opened(&stored, body)).transpose()
    }

    /// The numbers of the last `most` messages that `owner` has read, or that were delivered into its chat.
    fn read_before(&self, owner: &Sender, filter: InboxFilter, most: usize) -> Result<Vec<i64>> {
        let db = self.store.read()?;
        let Some(parent) = filter.reply_to else {
            let states = vec![State::AcceptedByProvider, State::Degraded];
            return db.latest(&Selection { agent: Some(owner.party.clone()), had: true, states }, i64::MAX, most);
        };
        let mut had = vec![];
        for stored in db.children(parent)?.into_iter().filter_map(|number| db.numbered(number).transpose()) {
            let Stored { number, envelope, life, .. } = stored?;
            let is_had = life.status.method.is_some() && life.phase != Phase::Unread;
            had.extend((is_had && envelope.to.is_same(&owner.party)).then_some(number));
        }
        Ok(had.split_off(had.len().saturating_sub(most)))
    }

    /// The next page of unread mail beyond the position `after`. Its messages are claimed, unless the filter only
    /// peeks.
    fn unread(&self, owner: &Sender, filter: InboxFilter, after: i64, most: usize) -> Result<Page> {
        let db = self.store.read()?;
        let queue = queue_of(owner)?;
        let mut gate = Gate::new(self, &db, &queue, false)?;
        let mut page = Page {
            messages: vec![],
            more: false,
            handout: Handout::new(self, "inbox"),
            reached: after,
            must_poll: false,
        };
        // A message that a worker has claimed may return to the queue, so later mail must not overtake it.
        let claimed = db.queue(&queue, Phase::Claimed, 0).next().transpose()?.map_or(i64::MAX, |it| it.position);
        let phase = if owner.party.is_mailbox() { Phase::Unread } else { Phase::Waiting };
        let mut bytes = 0;
        // Kept notes and waiting mail are two sequences, which are merged by position.
        let kept = db.queue_about(&queue, Phase::Kept, after, filter.reply_to).take(PAGE_MESSAGES + 1);
        let mut kept = kept.collect::<Result<Vec<_>>>()?.into_iter().map(Ok).peekable();
        let mut waiting = db.queue_about(&queue, phase, after, filter.reply_to).peekable();
        let position =
            |stored: Option<&Result<Stored>>| stored.map_or(i64::MAX, |it| it.as_ref().map_or(0, |it| it.position));
        let in_order = std::iter::from_fn(|| {
            if position(kept.peek()) < position(waiting.peek()) { kept.next() } else { waiting.next() }
        });
        for stored in in_order {
            let stored = stored?;
            if stored.position > claimed
                || stored.is_being_read()
                || stored.has_expired()
                || gate.skip_reason(&stored).is_some()
            {
                page.must_poll = true;
                continue;
            }
            bytes += stored.bytes;
            page.more =
                page.messages.len() >= most.min(PAGE_MESSAGES) || (bytes > PAGE_BYTES && !page.messages.is_empty());
            if page.more {
                break;
            }
            page.reached = stored.position;
            let body = self.store.body_to_pass_on(&stored)?;
            page.messages.extend(body.map(|body| self.opened(&stored, body)).transpose()?);
        }
        if !filter.peek {
            let taken = page.handout.take(self, &Vec::from_iter(page.messages.iter().map(|message| message.id)))?;
            page.messages.retain(|message| taken.contains(&message.id));
        }
        Ok(page)
    }
}

fn queue_of(owner: &Sender) -> Result<Destination> {
    owner
        .party
        .key
        .clone()
        .map(Destination::Chat)
        .ok_or_else(|| Error::invalid(format!("{} has no inbox", owner.party.name)))
}
