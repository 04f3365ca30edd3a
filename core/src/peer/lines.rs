//! Mail that waits for files to reach a peer. Each target has a line of its own, so mail for other agents passes.

use std::collections::{HashMap, VecDeque};

use super::{Addressee, upload::Upload};
use crate::{
    model::{Digest, MessageId, Phase, Result},
    store::{Db, Stored},
};

/// How many transfers run at once.
pub const MOST_TRANSFERS: usize = 8;

pub(super) struct Entry {
    pub id: MessageId,
    position: i64,
    parent: Option<MessageId>,
    /// The hash of its largest file, if it has any.
    largest: Option<Digest>,
}

impl Entry {
    /// The message, unless it has ended or has been put elsewhere in the queue.
    pub(super) fn still_waiting(&self, db: &Db) -> Result<Option<Stored>> {
        Ok(db.message(self.id)?.filter(|it| it.life.phase == Phase::Waiting && it.position == self.position))
    }
}

/// How far the files of a line's first message are.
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

    fn is_released(&self) -> bool {
        matches!(self.stage, Stage::Arrived) || self.first().is_some_and(|first| first.largest.is_none())
    }
}

#[derive(Default)]
pub(super) struct Lines(pub HashMap<Addressee, Line>);

impl Lines {
    /// Puts a message in its target's line, if it has files or that has one. Says whether it did.
    pub(super) fn hold(&mut self, db: &Db, to: Addressee, stored: &Stored) -> Result<bool> {
        if stored.envelope.files == 0 && self.0.get(&to).is_none_or(|line| line.entries.is_empty()) {
            return Ok(false);
        }
        let entries = &mut self.0.entry(to).or_default().entries;
        // Each round comes through the whole queue again.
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

    /// The next message that has nothing more to wait for.
    pub(super) fn release(&mut self) -> Option<Entry> {
        self.0.retain(|_, line| !line.entries.is_empty());
        self.0.values_mut().find(|line| line.is_released())?.pop()
    }

    /// The line whose files are to be proposed next. The same file for several agents is sent only for the first.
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
