//! Mail that waits while files are uploaded to a peer.
//!
//! Each target has its own line, in which later messages wait behind one with files. That keeps the target's mail in
//! order, and does not delay mail for other agents.

use std::collections::{HashMap, VecDeque};

use super::{Addressee, upload::Upload};
use crate::{
    model::{Digest, MessageId, Phase, Result},
    store::{Db, Stored},
};

/// How many transfers run at once.
pub const MOST_TRANSFERS: usize = 8;

/// A message in a line.
pub(super) struct Entry {
    pub id: MessageId,
    position: i64,
    parent: Option<MessageId>,
    /// The hash of its largest file, if it has any.
    largest: Option<Digest>,
}

impl Entry {
    /// The stored message, unless it has ended or a retry has moved it to another position in the queue.
    pub(super) fn still_waiting(&self, db: &Db) -> Result<Option<Stored>> {
        Ok(db.message(self.id)?.filter(|it| it.life.phase == Phase::Waiting && it.position == self.position))
    }
}

/// How far the upload of a line's first message has got.
#[derive(Default)]
pub(super) enum Stage {
    #[default]
    Unproposed,
    Proposed,
    Sending(Box<Upload>),
    Arrived,
}

#[derive(Default)]
pub(super) struct Line {
    entries: VecDeque<Entry>,
    pub stage: Stage,
}

impl Line {
    pub(super) fn first(&self) -> Option<&Entry> {
        self.entries.front()
    }

    pub(super) fn is_transferring(&self) -> bool {
        matches!(self.stage, Stage::Proposed | Stage::Sending(_))
    }

    pub(super) fn pop(&mut self) -> Option<Entry> {
        self.stage = Stage::Unproposed;
        self.entries.pop_front()
    }

    /// Whether the first message can be offered, because the peer has its files or it has none.
    fn is_released(&self) -> bool {
        matches!(self.stage, Stage::Arrived) || self.first().is_some_and(|first| first.largest.is_none())
    }
}

#[derive(Default)]
pub(super) struct Lines(pub HashMap<Addressee, Line>);

impl Lines {
    /// Adds a message to its target's line, if it has files or that line is not empty. Returns whether it must wait
    /// there.
    pub(super) fn hold(&mut self, db: &Db, to: Addressee, stored: &Stored) -> Result<bool> {
        if stored.envelope.files == 0 && self.0.get(&to).is_none_or(|line| line.entries.is_empty()) {
            return Ok(false);
        }
        let entries = &mut self.0.entry(to).or_default().entries;
        // Each round goes through the whole queue again, so the message may be in the line already.
        if entries.back().is_none_or(|last| last.position < stored.position) {
            let largest = db.attachments(stored)?.into_iter().max_by_key(|file| file.size).map(|file| file.sha256);
            entries.push_back(Entry {
                id: stored.id(),
                position: stored.position,
                parent: stored.envelope.reply_to,
                largest,
            });
        }
        Ok(true)
    }

    /// Removes and returns the next message that has nothing more to wait for.
    pub(super) fn release(&mut self) -> Option<Entry> {
        self.0.retain(|_, line| !line.entries.is_empty());
        self.0.values_mut().find(|line| line.is_released())?.pop()
    }

    /// The line whose files are to be proposed next. A line waits while another uploads the same largest file, so that
    /// a file for several agents is sent only once.
    pub(super) fn next_to_propose(&mut self) -> Option<&mut Line> {
        let largest = |line: &Line| line.first()?.largest.clone();
        let running: Vec<Digest> = self.0.values().filter(|line| line.is_transferring()).filter_map(largest).collect();
        let may_start = |line: &&mut Line| {
            matches!(line.stage, Stage::Unproposed) && largest(line).is_some_and(|it| !running.contains(&it))
        };
        let waiting = self.0.values_mut().filter(may_start).filter(|_| running.len() < MOST_TRANSFERS);
        waiting.min_by_key(|line| line.first().map(|first| first.position))
    }

    pub(super) fn transferring(&mut self, id: MessageId) -> Option<(&Addressee, &mut Line)> {
        self.0.iter_mut().find(|(_, line)| line.is_transferring() && line.first().is_some_and(|first| first.id == id))
    }

    pub(super) fn holds_reply_to(&self, parent: MessageId) -> bool {
        self.0.values().flat_map(|line| &line.entries).any(|entry| entry.parent == Some(parent))
    }
}
