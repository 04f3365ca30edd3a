//! Sending a message's files to a peer. The message is offered once the peer has them all.

use std::{
    collections::VecDeque,
    io::{self, Read, Seek, SeekFrom, Take},
};

use super::{Outbox, Parcel, Part, lines::Stage};
use crate::{
    model::{Attachment, Error, MessageId, Reason, Result, Status, attachment},
    store::{Meter, Root},
};

pub(super) struct Upload {
    /// Each file with the offset from which the peer wants it.
    wanted: VecDeque<(Attachment, u64)>,
    reading: Option<Take<fs_err::File>>,
    meter: Meter,
}

impl Upload {
    /// The next bytes of the stream.
    fn read(&mut self, root: &Root, most: usize) -> io::Result<Vec<u8>> {
        let mut chunk = Vec::with_capacity(most);
        while chunk.len() < most {
            if let Some(file) = self.reading.as_mut().filter(|file| file.limit() > 0) {
                if file.take((most - chunk.len()) as u64).read_to_end(&mut chunk)? == 0 {
                    return Err(io::ErrorKind::UnexpectedEof.into());
                }
                continue;
            }
            let Some((next, offset)) = self.wanted.pop_front() else { break };
            let mut file = fs_err::File::open(root.content_path(&next.sha256))?;
            file.seek(SeekFrom::Start(offset))?;
            self.reading = Some(file.take(next.size - offset));
        }
        self.meter.advance(chunk.len());
        Ok(chunk)
    }
}

impl Outbox {
    /// The next message whose files should start on their way.
    pub fn propose(&mut self) -> Result<Option<Parcel>> {
        let store = &self.mail.store;
        while let Some(line) = self.lines.next_to_propose() {
            let db = store.read()?;
            let stored = line.first().map(|first| first.still_waiting(&db)).transpose()?.flatten();
            let body = stored.as_ref().map(|stored| store.body_to_pass_on(stored)).transpose()?.flatten();
            if let Some((stored, body)) = stored.zip(body) {
                line.stage = Stage::Proposed;
                let files = db.attachments(&stored)?;
                return Ok(Some(Parcel::of(stored, body, files, &self.peer, 0)));
            }
            line.pop();
        }
        Ok(None)
    }

    /// Starts the upload of the `parts` of a proposed message's files that the peer has asked for.
    pub fn want(&mut self, id: MessageId, parts: &[Part]) -> Result<()> {
        let Some((_, line)) = self.lines.transferring(id) else {
            // We have given up this upload, but the peer may have heard that before it got the proposal. Tell it again.
            self.abandoned.push(id);
            return Ok(());
        };
        let files = self.mail.store.read().and_then(|db| db.attachments(&db.known(id)?))?;
        let part = |Part(number, offset): &Part| {
            Some((files.get(*number).filter(|file| *offset <= file.size)?.clone(), *offset))
        };
        let wanted: Option<VecDeque<_>> = parts.iter().map(part).collect();
        let Some(wanted) = wanted.filter(|_| parts.is_sorted_by(|one, next| one.0 < next.0)) else {
            return self.refuse_files(
                id,
                &Error::invalid(format!("{} asks for files that the message does not have", self.peer)),
            );
        };
        let total = attachment::total_size(&files);
        let lacking: u64 = wanted.iter().map(|(file, offset)| file.size - offset).sum();
        let meter = self.mail.root.meter(id, total - lacking, total);
        line.stage = Stage::Sending(Upload { wanted, reading: None, meter }.into());
        Ok(())
    }

    /// The next bytes of the upload that has the least left to send, so that a small one overtakes a large one.
    pub fn next_chunk(&mut self, most: usize) -> Result<Option<(MessageId, Vec<u8>)>> {
        let uploads = self.lines.0.values_mut().filter_map(|line| match (line.first()?.id, &mut line.stage) {
            (id, Stage::Sending(upload)) if upload.meter.left() > 0 => Some((id, upload)),
            _ => None,
        });
        let Some((id, upload)) = uploads.min_by_key(|(_, upload)| upload.meter.left()) else { return Ok(None) };
        match upload.read(&self.mail.root, most) {
            Ok(chunk) => Ok(Some((id, chunk))),
            Err(error) if matches!(error.kind(), io::ErrorKind::NotFound | io::ErrorKind::UnexpectedEof) => {
                // The stored content is missing or cut short, so the message is damaged.
                self.mail.store.write(|tx| tx.set_aside(id).and_then(|()| tx.wake(&self.queue))).map(|()| None)
            }
            Err(error) => Err(error.into()),
        }
    }

    /// Notes that the peer has stored all of a message's files. They are now shared, so neither side sends them again.
    pub fn files_arrived(&mut self, id: MessageId) -> Result<()> {
        let Some((_, line)) = self.lines.transferring(id) else { return Ok(()) };
        line.stage = Stage::Arrived;
        self.mail.store.write(|tx| {
            tx.attachments(&tx.known(id)?)?.iter().try_for_each(|file| tx.share(&self.peer, &file.sha256, 0))
        })
    }

    /// Handles the peer's error about an upload: an interruption defers the message, and anything else fails it.
    pub fn refuse_files(&mut self, id: MessageId, error: &Error) -> Result<()> {
        let Some((to, line)) = self.lines.transferring(id) else { return Ok(()) };
        if error.reason == Reason::Interrupted {
            let to = to.clone();
            self.defer(to, Status::waiting(error));
            return Ok(());
        }
        let db = self.mail.store.read()?;
        let stored = line.pop().map(|first| first.still_waiting(&db)).transpose()?.flatten();
        stored.map_or(Ok(()), |stored| self.refuse(id, stored.life.retry, error))
    }

    /// The uploads that the peer must be told to drop, because their messages were cancelled, expired or deferred.
    pub fn withdrawn(&mut self) -> Result<Vec<MessageId>> {
        for line in self.lines.0.values_mut().filter(|line| line.is_transferring()) {
            let db = self.mail.store.read()?;
            if line.first().map(|first| first.still_waiting(&db)).transpose()?.flatten().is_none() {
                self.abandoned.extend(line.pop().map(|first| first.id));
            }
        }
        Ok(std::mem::take(&mut self.abandoned))
    }

    pub fn is_transferring(&self) -> bool {
        self.lines.0.values().any(super::lines::Line::is_transferring)
    }
}
