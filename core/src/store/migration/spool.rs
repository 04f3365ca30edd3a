//! Importing a spool of format 1. It has a file for each message, with a hard link in a queue's folder for as long as
//! the message is not done.

use std::{
    collections::HashMap,
    io::{Read, Write},
    path::{Path, PathBuf},
    thread,
    time::Duration,
};

use jiff::Timestamp;

use super::format_1::{MessageFile, SEAL};
use crate::{
    model::{Destination, Error, Event, MessageId, NodeName, Phase, Reason, Record, Result, notice},
    os::{self, time},
    store::{Due, Mark, Stored, Tx},
};

pub(super) struct Spool {
    pub folder: PathBuf,
    pub files: Vec<PathBuf>,
    /// The queues and positions under which each message is listed.
    entries: HashMap<MessageId, Vec<(Destination, u64)>>,
}

impl Spool {
    pub(super) fn read(folder: PathBuf) -> Result<Self> {
        let mut spool = Self { folder, files: vec![], entries: HashMap::new() };
        for shard in spool.children("messages") {
            let names = if shard.is_dir() { os::list(&shard)? } else { vec![] };
            let names = names.iter().filter(|name| name.parse::<MessageId>().is_ok());
            spool.files.extend(names.map(|name| shard.join(name)));
        }
        for queue in spool.queues() {
            for (name, _) in spool.markers(&format!("queues/{queue}/waiting")) {
                if let Some((position, id)) = parse_entry(&name) {
                    spool.entries.entry(id).or_default().push((queue.clone(), position));
                }
            }
        }
        Ok(spool)
    }

    fn children(&self, folder: &str) -> Vec<PathBuf> {
        let folder = self.folder.join(folder);
        os::list(&folder).unwrap_or_default().iter().map(|name| folder.join(name)).collect()
    }

    /// The names in a folder, each with the time of its file.
    fn markers(&self, folder: &str) -> Vec<(String, Timestamp)> {
        let read = |path: PathBuf| Some((path.file_name()?.to_str()?.to_owned(), time::modified(&path)?));
        self.children(folder).into_iter().filter_map(read).collect()
    }

    fn queues(&self) -> Vec<Destination> {
        self.markers("queues").iter().filter_map(|(name, _)| name.parse().ok()).collect()
    }

    fn id_of(path: &Path) -> Option<MessageId> {
        path.file_name()?.to_str()?.parse().ok()
    }

    pub(super) fn queued_in(&self, queue: &Destination) -> Vec<PathBuf> {
        let is_in_it = |path: &&PathBuf| {
            Self::id_of(path).and_then(|id| self.entries.get(&id)).is_some_and(|it| it.iter().any(|it| it.0 == *queue))
        };
        self.files.iter().filter(is_in_it).cloned().collect()
    }

    /// Like `MessageFile::read`, but under the file's own lock. A waiting message is sealed, so that no old process can start on it.
    pub(super) fn seal(&self, path: &Path) -> Result<Option<MessageFile>> {
        let mut file = fs_err::File::options().read(true).write(true).open(path)?;
        let mut bytes = vec![];
        // A stopped process may hold the lock for ever. What it has written by now is all that counts.
        let deadline = time::deadline(Duration::from_secs(2));
        while file.file().try_lock().is_err() && !time::left(deadline).is_zero() {
            thread::sleep(Duration::from_millis(5));
        }
        file.read_to_end(&mut bytes)?;
        let parsed = MessageFile::parse(&bytes);
        let waits = |it: &MessageFile| {
            it.phase(true, false) == Phase::Waiting && !self.folder.join(super::REMNANT_MARK).exists()
        };
        if parsed.as_ref().is_some_and(waits) && !bytes.ends_with(SEAL) {
            file.write_all(SEAL)?;
        }
        Ok(parsed)
    }

    /// The clock may have jumped between two messages. So within each queue, the messages swap their places in `order`
    /// until they follow the queue's own positions.
    pub(super) fn restore_queue_order(&self, order: &mut [&PathBuf]) {
        let mut queues = HashMap::<_, (Vec<usize>, Vec<_>)>::new();
        for (place, path) in order.iter().enumerate() {
            let entry =
                Self::id_of(path).and_then(|id| self.entries.get(&id)?.iter().max_by_key(|(_, position)| *position));
            if let Some((queue, position)) = entry {
                let (places, members) = queues.entry(queue).or_default();
                places.push(place);
                members.push((*position, *path));
            }
        }
        for (places, mut members) in queues.into_values() {
            members.sort();
            for (place, (_, path)) in places.into_iter().zip(members) {
                order[place] = path;
            }
        }
    }

    /// A message's file is in the folder that is named after the last two characters of its id.
    fn has_message(&self, id: MessageId) -> bool {
        let name = id.to_string();
        self.folder.join("messages").join(name.get(34..).unwrap_or_default()).join(&name).exists()
    }

    fn is_marked(&self, peer: Option<&NodeName>, kind: &str, id: MessageId) -> bool {
        peer.is_some_and(|peer| self.folder.join(format!("queues/node-{peer}/{kind}/{id}")).exists())
    }

    pub(super) fn import(&self, tx: &mut Tx, file: MessageFile, path: &Path) -> Result<()> {
        let id = file.envelope.id;
        let queue = file.envelope.queue.clone();
        if let Some(stored) = tx.message(id)? {
            return import_late_records(tx, stored, file);
        }
        let is_queued =
            self.entries.get(&id).is_some_and(|entries| entries.contains(&(queue.clone(), file.head.position)));
        let next_hop = if let Destination::Peer(peer) = &queue { Some(peer) } else { None };
        let phase = file.phase(is_queued, self.is_marked(next_hop, "cancels", id));
        let MessageFile { envelope, body, head, mut life, trace, .. } = file;
        // A failed message that is still in its queue may be there because its worker died before it stored the notice.
        let lacks_notice = is_queued
            && life.status.is_failure()
            && !life.notified
            && envelope.came_from.is_none()
            && envelope.notice_of.is_none();
        life.notified = life.status.is_failure() && !life.cancelled;
        life.claim = life.claim.filter(|_| matches!(phase, Phase::Claimed | Phase::Running));
        life.phase = phase;
        let changes = trace.iter().filter(|(_, it)| matches!(it.record, Record::Status | Record::Retried));
        let happened_at = changes.map(|(at, _)| *at).max().unwrap_or(envelope.stored_at);
        let number = tx.tick();
        let text = body.as_deref().unwrap_or_default();
        let bytes = text.len() as i64;
        let expires_at = head.expires_at;
        let stored =
            Stored { number, envelope, life, position: number, bytes, expires_at, happened_at, is_damaged: false };
        tx.add_row(&stored, text, time::modified(path).unwrap_or(happened_at))?;
        trace.iter().try_for_each(|(at, logged)| tx.log(number, *at, logged))?;
        if !matches!(phase, Phase::Done | Phase::Unread) {
            tx.set_due(&queue, Some(&Due::new(time::now(), None)))?;
        }
        if self.is_marked(stored.envelope.came_from.as_ref(), "results", id) {
            tx.owe_result(&stored)?;
        }
        if lacks_notice && !self.has_message(notice::id_for(id, stored.life.retry)) {
            tx.notify(&stored)?;
        }
        if body.is_none() {
            tx.set_aside(id)?;
            super::keep_damaged(tx.store, path)?;
        }
        Ok(())
    }

    /// Imports the links to replies and the spool's marker files. Call this after the messages have been imported.
    pub(super) fn import_marks(&self, tx: &mut Tx) -> Result<()> {
        tx.execute(
            "UPDATE messages SET is_reply = 1 WHERE NOT is_reply AND id IN
                (SELECT event ->> 'reply' FROM events WHERE ?1 AND event ->> 'record' = 'replied')",
            [!self.folder.join(super::REMNANT_MARK).exists()],
        )?;
        for queue in self.queues() {
            let Destination::Peer(peer) = &queue else { continue };
            // In format 1, a peer could answer an agent that wrote to it at any later time. That right now lasts a day,
            // which starts with the import.
            let writers = self.markers(&format!("queues/{queue}/writers"));
            writers.iter().try_for_each(|(key, _)| tx.set_mark(Mark::PeerWriter, peer.as_str(), key, ()))?;
            for (name, kind) in [("contact", Mark::Contact), ("removed", Mark::Removed)] {
                let at = time::modified(&self.folder.join(format!("queues/{queue}/{name}")));
                at.map_or(Ok(()), |at| tx.set_mark_at(kind, peer.as_str(), "", (), at))?;
            }
        }
        for (name, at) in self.markers("cancelled") {
            let [id, retry, peer] = name.splitn(3, '.').collect::<Vec<_>>()[..] else { continue };
            tx.set_mark_at(Mark::Cancelled, peer, &format!("{id}.{retry}"), (), at)?;
            let is_meant = |it: &Stored| {
                it.life.retry.to_string() == retry
                    && it.envelope.came_from.as_ref().is_some_and(|it| it.as_str() == peer)
            };
            if let Some(mut stored) = id.parse().ok().map(|id| tx.message(id)).transpose()?.flatten().filter(is_meant) {
                let cause = Error::new(Reason::Cancelled, "it was withdrawn before any provider had it");
                tx.apply(&mut stored, Event::Cancelled(cause))?;
            }
        }
        Ok(())
    }
}

/// The position and the message id in the name of a queue's entry, which are the first and last of its three parts.
fn parse_entry(name: &str) -> Option<(u64, MessageId)> {
    let (position, rest) = name.split_once('.')?;
    let (_, id) = rest.split_once('.')?;
    Some((position.parse().ok()?, id.parse().ok()?))
}

/// Imports what an old worker recorded about a message after the message itself was imported.
fn import_late_records(tx: &mut Tx, mut stored: Stored, file: MessageFile) -> Result<()> {
    let Some(claim) = stored.life.claim.clone().filter(|claim| Some(claim) == file.life.claim.as_ref()) else {
        return Ok(());
    };
    match file.phase(true, false) {
        Phase::Claimed => Ok(()),
        // The old worker may have died before the turn ended, so a new worker follows the turn from here.
        Phase::Running => tx.apply(&mut stored, Event::Handed(claim, file.life.status)),
        _ => tx.apply(&mut stored, Event::Settled(Some(claim), file.life.status)),
    }
}
