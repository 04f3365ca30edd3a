//! A spool of format 1: a file for each message, with a second name in a queue's folder while it is not done.

use std::io::{Read, Write};
use std::{
    collections::HashMap,
    path::{Path, PathBuf},
    thread,
    time::Duration,
};

use jiff::Timestamp;
use serde::Deserialize;

use crate::{
    model::{
        Claim, Claimer, Destination, Envelope, Error, Event, Kind, Life, MessageId, NodeName, Phase, Reason, Record,
        Result, State, Status, notice,
    },
    os::{self, time},
    store::{Due, Logged, Mark, Stored, Tx},
};

/// No record, so that an old process which opened the file just before it was imported can no longer claim it.
pub(super) const SEAL: &[u8] = b"\nimported\n";

pub(super) struct Spool {
    pub folder: PathBuf,
    pub files: Vec<PathBuf>,
    /// The queues and positions under which each message is listed.
    entries: HashMap<MessageId, Vec<(Destination, u64)>>,
}

#[derive(Deserialize)]
struct Head {
    expires_at: Timestamp,
    position: u64,
    #[serde(default)]
    retry: u32,
}

#[derive(Deserialize)]
struct Line {
    at: Timestamp,
    #[serde(flatten)]
    record: OldRecord,
}

#[derive(Deserialize)]
#[serde(tag = "record", rename_all = "snake_case")]
enum OldRecord {
    Status {
        #[serde(flatten)]
        status: Status,
        peer_revision: Option<u64>,
        happened_at: Option<Timestamp>,
        #[serde(default)]
        awaited: bool,
    },
    Retried {
        retry: u32,
        position: Option<u64>,
        expires_at: Timestamp,
    },
    Claimed {
        hook: Option<String>,
    },
    Released,
    Offered,
    Reply {
        id: MessageId,
    },
    Read,
}

/// A message with its records added up.
pub(super) struct MessageFile {
    pub envelope: Envelope,
    /// `None` if the file is damaged past its first line.
    body: Option<String>,
    head: Head,
    life: Life,
    is_claimed: bool,
    /// When it last joined its queue.
    queued_at: Timestamp,
    trace: Vec<(Timestamp, Logged)>,
}

impl MessageFile {
    pub(super) fn parse(bytes: &[u8]) -> Option<Self> {
        let bytes = bytes.strip_suffix(SEAL).unwrap_or(bytes);
        // A last line with no end was never acknowledged.
        let mut lines = bytes.split_inclusive(|byte| *byte == b'\n').filter(|line| line.ends_with(b"\n"));
        let first = lines.next()?;
        let (mut envelope, head): (Envelope, Head) =
            (serde_json::from_slice(first).ok()?, serde_json::from_slice(first).ok()?);
        (envelope.manner.kind, envelope.manner.is_unmarked) = (Kind::default_for(envelope.parent()), true);
        let (body, life) =
            (lines.next().and_then(|line| serde_json::from_slice(line).ok()), Life::begin(&envelope, head.retry));
        let mut file =
            Self { queued_at: envelope.stored_at, envelope, body, head, life, is_claimed: false, trace: vec![] };
        for line in lines {
            match serde_json::from_slice(line) {
                Ok(line) => file.take(line),
                Err(_) => (file.body, file.life.may_have_gone) = (None, true),
            }
        }
        Some(file)
    }

    fn take(&mut self, Line { mut at, record }: Line) {
        let life = &mut self.life;
        let mut logged = Logged { record: Record::Status, status: None, reply: None };
        match record {
            OldRecord::Status { status, peer_revision, happened_at, awaited } => {
                life.cancelled |= status.reason == Some(Reason::Cancelled) && status.held_by.is_none();
                life.notified = awaited || (life.cancelled && status.reason == Some(Reason::Cancelled));
                life.peer_revision = peer_revision.unwrap_or(life.peer_revision);
                life.revision += 1;
                (life.status, logged.status) = (status.clone(), Some(status));
                (self.is_claimed, at) = (false, happened_at.unwrap_or(at));
            }
            OldRecord::Retried { retry, position, expires_at } => {
                (life.retry, life.revision, logged.record) = (retry, life.revision + 1, Record::Retried);
                if let Some(position) = position {
                    let may_have_gone =
                        life.status.state != State::Failed && (life.may_have_gone || !life.status.is_open());
                    *life = Life { revision: life.revision, may_have_gone, ..Life::begin(&self.envelope, retry) };
                    (self.head.position, self.head.expires_at) = (position, expires_at);
                    (self.is_claimed, self.queued_at) = (false, at);
                }
            }
            OldRecord::Claimed { hook } => {
                let session_id = self.envelope.to.session_id.clone().unwrap_or_default();
                let by = hook.map_or(Claimer::Worker { session_id, hosts: false }, |method| Claimer::Hook { method });
                (life.claim, self.is_claimed, logged.record) = (Some(Claim { by, at }), true, Record::Attempted);
            }
            OldRecord::Released => return self.is_claimed = false,
            OldRecord::Offered => (life.may_have_gone, logged.record) = (true, Record::Offered),
            OldRecord::Reply { id } => (logged.record, logged.reply) = (Record::Replied, Some(id)),
            OldRecord::Read => (life.phase, logged.record) = (Phase::Done, Record::Read),
        }
        self.trace.push((at, logged));
    }

    /// Whether a worker may still have something to record of it.
    pub(super) fn is_in_hand(&self) -> bool {
        self.is_claimed || self.life.status.method.is_some()
    }

    fn phase(&self, is_queued: bool, is_cancelling: bool) -> Phase {
        let status = &self.life.status;
        match status.method {
            _ if self.envelope.is_for_local_mailbox() => self.life.phase,
            _ if self.is_claimed => Phase::Claimed,
            _ if is_cancelling && self.life.may_wait_on_a_peer(&self.envelope) => Phase::Cancelling,
            _ if status.held_by.is_some() && status.is_open() => Phase::AtPeer,
            _ if status.held_by.is_some() || status.is_bad_news() => Phase::Done,
            None => Phase::Waiting,
            Some(_) if status.is_open() || (is_queued && status.captured.is_none()) => Phase::Running,
            Some(_) => Phase::Done,
        }
    }
}

impl Spool {
    pub(super) fn read(folder: PathBuf) -> Result<Self> {
        let mut spool = Self { folder, files: vec![], entries: HashMap::new() };
        for shard in spool.children("messages") {
            let names = if shard.is_dir() { os::list(&shard)? } else { vec![] };
            spool
                .files
                .extend(names.iter().filter(|name| name.parse::<MessageId>().is_ok()).map(|name| shard.join(name)));
        }
        for queue in spool.queues() {
            for (name, _) in spool.markers(&format!("queues/{queue}/waiting")) {
                let entry = name
                    .split_once('.')
                    .and_then(|(position, rest)| Some((position.parse().ok()?, rest.split_once('.')?.1.parse().ok()?)));
                entry
                    .into_iter()
                    .for_each(|(position, id)| spool.entries.entry(id).or_default().push((queue.clone(), position)));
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

    /// `None` if not even its first line can be read.
    pub(super) fn open(&self, path: &Path) -> Result<Option<MessageFile>> {
        Ok(MessageFile::parse(&fs_err::read(path)?))
    }

    /// Like `open`, under the file's own lock, and so that nobody can start on the message afterwards.
    pub(super) fn seal(&self, path: &Path) -> Result<Option<MessageFile>> {
        let (mut file, mut bytes) = (fs_err::File::options().read(true).write(true).open(path)?, vec![]);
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

    /// The order in which to import: the time at which it last joined its queue.
    pub(super) fn place_of(&self, file: &MessageFile) -> (Timestamp, u64) {
        (file.queued_at, file.head.position)
    }

    /// A clock may have jumped, so each queue's messages share out their places again by position.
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

    fn is_marked(&self, peer: Option<&NodeName>, kind: &str, id: MessageId) -> bool {
        peer.is_some_and(|peer| self.folder.join(format!("queues/node-{peer}/{kind}/{id}")).exists())
    }

    pub(super) fn import(&self, tx: &mut Tx, file: MessageFile, path: &Path) -> Result<()> {
        let (id, queue) = (file.envelope.id, file.envelope.queue.clone());
        if let Some(stored) = tx.message(id)? {
            return take_late_records(tx, stored, file);
        }
        let is_queued =
            self.entries.get(&id).is_some_and(|entries| entries.contains(&(queue.clone(), file.head.position)));
        let next_hop = if let Destination::Peer(peer) = &queue { Some(peer) } else { None };
        let phase = file.phase(is_queued, self.is_marked(next_hop, "cancels", id));
        let MessageFile { envelope, body, head, mut life, trace, .. } = file;
        // One that is still listed may be so because its worker died before it stored the notice.
        let lacks_notice = is_queued
            && life.status.is_bad_news()
            && !life.notified
            && envelope.came_from.is_none()
            && envelope.notice_of.is_none();
        life.notified = life.status.is_bad_news() && !life.cancelled;
        life.claim = life.claim.filter(|_| matches!(phase, Phase::Claimed | Phase::Running));
        life.phase = phase;
        let changes = trace.iter().filter(|(_, it)| matches!(it.record, Record::Status | Record::Retried));
        let happened_at = changes.map(|(at, _)| *at).max().unwrap_or(envelope.stored_at);
        let (number, text) = (tx.tick(), body.as_deref().unwrap_or_default());
        let (bytes, expires_at) = (text.len() as i64, head.expires_at);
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
        let notice = notice::id_for(id, stored.life.retry).to_string();
        if lacks_notice
            && !self.folder.join("messages").join(notice.get(34..).unwrap_or_default()).join(&notice).exists()
        {
            tx.notify(&stored)?;
        }
        if body.is_none() {
            tx.set_aside(id)?;
            super::keep_damaged(tx.store, path)?;
        }
        Ok(())
    }

    /// Takes in the replies and the small files, once the messages are in.
    pub(super) fn import_marks(&self, tx: &mut Tx) -> Result<()> {
        tx.execute(
            "UPDATE messages SET is_reply = 1 WHERE NOT is_reply AND id IN
                (SELECT event ->> 'reply' FROM events WHERE ?1 AND event ->> 'record' = 'replied')",
            [!self.folder.join(super::REMNANT_MARK).exists()],
        )?;
        for queue in self.queues() {
            let Destination::Peer(peer) = &queue else { continue };
            // Such a right had no end, and now lasts for a day. That day starts now.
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
                tx.apply(
                    &mut stored,
                    Event::Cancelled(Error::new(Reason::Cancelled, "it was withdrawn before any provider had it")),
                )?;
            }
        }
        Ok(())
    }
}

/// Takes in what an old worker recorded of a message after that was imported.
fn take_late_records(tx: &mut Tx, mut stored: Stored, file: MessageFile) -> Result<()> {
    let Some(claim) = stored.life.claim.clone().filter(|claim| Some(claim) == file.life.claim.as_ref()) else {
        return Ok(());
    };
    match file.phase(true, false) {
        Phase::Claimed => Ok(()),
        // The worker may have died before the turn ended, so that is looked into.
        Phase::Running => tx.apply(&mut stored, Event::Handed(claim, file.life.status)),
        _ => tx.apply(&mut stored, Event::Settled(Some(claim), file.life.status)),
    }
}
