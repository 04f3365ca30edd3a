//! Reading a message's file of format 1. It has one JSON value on each line: the envelope, the body, and then a record
//! for each thing that happened to the message.

use std::path::Path;

use jiff::Timestamp;
use serde::Deserialize;

use crate::{
    model::{Claim, Claimer, Envelope, Kind, Life, MessageId, Phase, Reason, Record, Result, State, Status},
    store::Logged,
};

/// Appended to an imported file. It is not a valid record, so an old process that opened the file just before the
/// import can no longer claim the message.
pub(super) const SEAL: &[u8] = b"\nimported\n";

/// The fields that the first line holds beside the envelope.
#[derive(Deserialize)]
pub(super) struct Head {
    pub expires_at: Timestamp,
    pub position: u64,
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

/// A message, with the state that results from replaying its records.
pub(super) struct MessageFile {
    pub envelope: Envelope,
    /// `None` if the file is damaged past its first line.
    pub body: Option<String>,
    pub head: Head,
    pub life: Life,
    is_claimed: bool,
    /// When the message last joined its queue.
    pub queued_at: Timestamp,
    pub trace: Vec<(Timestamp, Logged)>,
}

impl MessageFile {
    /// Reads a message's file. Returns `None` if not even its first line can be read.
    pub(super) fn read(path: &Path) -> Result<Option<Self>> {
        Ok(Self::parse(&fs_err::read(path)?))
    }

    pub(super) fn parse(bytes: &[u8]) -> Option<Self> {
        let bytes = bytes.strip_suffix(SEAL).unwrap_or(bytes);
        // An unfinished last line was never acknowledged to anyone, so it is ignored.
        let mut lines = bytes.split_inclusive(|byte| *byte == b'\n').filter(|line| line.ends_with(b"\n"));
        let first = lines.next()?;
        let mut envelope: Envelope = serde_json::from_slice(first).ok()?;
        let head: Head = serde_json::from_slice(first).ok()?;
        envelope.manner.kind = Kind::default_for(envelope.parent());
        envelope.manner.is_unmarked = true;
        let body = lines.next().and_then(|line| serde_json::from_slice(line).ok());
        let life = Life::begin(&envelope, head.retry);
        let mut file =
            Self { queued_at: envelope.stored_at, envelope, body, head, life, is_claimed: false, trace: vec![] };
        for line in lines {
            match serde_json::from_slice(line) {
                Ok(line) => file.replay(line),
                Err(_) => {
                    file.body = None;
                    file.life.may_have_gone = true;
                }
            }
        }
        Some(file)
    }

    fn replay(&mut self, Line { mut at, record }: Line) {
        let life = &mut self.life;
        let mut logged = Logged { record: Record::Status, status: None, reply: None };
        match record {
            OldRecord::Status { status, peer_revision, happened_at, awaited } => {
                life.cancelled |= status.reason == Some(Reason::Cancelled) && status.held_by.is_none();
                life.notified = awaited || (life.cancelled && status.reason == Some(Reason::Cancelled));
                life.peer_revision = peer_revision.unwrap_or(life.peer_revision);
                life.revision += 1;
                life.status = status.clone();
                logged.status = Some(status);
                self.is_claimed = false;
                at = happened_at.unwrap_or(at);
            }
            OldRecord::Retried { retry, position, expires_at } => {
                life.retry = retry;
                life.revision += 1;
                logged.record = Record::Retried;
                if let Some(position) = position {
                    let may_have_gone =
                        life.status.state != State::Failed && (life.may_have_gone || !life.status.is_open());
                    *life = Life { revision: life.revision, may_have_gone, ..Life::begin(&self.envelope, retry) };
                    self.head.position = position;
                    self.head.expires_at = expires_at;
                    self.is_claimed = false;
                    self.queued_at = at;
                }
            }
            OldRecord::Claimed { hook } => {
                let session_id = self.envelope.to.session_id.clone().unwrap_or_default();
                let by = hook.map_or(Claimer::Worker { session_id, hosts: false }, |method| Claimer::Hook { method });
                life.claim = Some(Claim { by, at });
                self.is_claimed = true;
                logged.record = Record::Attempted;
            }
            OldRecord::Released => {
                self.is_claimed = false;
                return;
            }
            OldRecord::Offered => {
                life.may_have_gone = true;
                logged.record = Record::Offered;
            }
            OldRecord::Reply { id } => {
                logged.record = Record::Replied;
                logged.reply = Some(id);
            }
            OldRecord::Read => {
                life.phase = Phase::Done;
                logged.record = Record::Read;
            }
        }
        self.trace.push((at, logged));
    }

    /// The key by which messages are sorted for the import: when they last joined their queues, and then their
    /// positions.
    pub(super) fn import_order(&self) -> (Timestamp, u64) {
        (self.queued_at, self.head.position)
    }

    /// Whether an old worker may be delivering the message, and so may still append a record.
    pub(super) fn is_in_flight(&self) -> bool {
        self.is_claimed || self.life.status.method.is_some()
    }

    /// The message's phase in the store. `is_queued` and `is_cancelling` say whether the spool lists it as such.
    pub(super) fn phase(&self, is_queued: bool, is_cancelling: bool) -> Phase {
        let status = &self.life.status;
        match status.method {
            _ if self.envelope.is_for_local_mailbox() => self.life.phase,
            _ if self.is_claimed => Phase::Claimed,
            _ if is_cancelling && self.life.may_wait_on_a_peer(&self.envelope) => Phase::Cancelling,
            _ if status.held_by.is_some() && status.is_open() => Phase::AtPeer,
            _ if status.held_by.is_some() || status.is_failure() => Phase::Done,
            None => Phase::Waiting,
            Some(_) if status.is_open() || (is_queued && status.captured.is_none()) => Phase::Running,
            Some(_) => Phase::Done,
        }
    }
}
