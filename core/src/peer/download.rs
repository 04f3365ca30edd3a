//! Downloading the files of a peer's message, which come before the message itself. A download that is interrupted
//! resumes where it stopped.

use std::{
    collections::{BTreeMap, VecDeque},
    io::{self, Seek, Write},
    path::PathBuf,
};

use serde::{Deserialize, Serialize};
use sha2::{Digest as _, Sha256};

use crate::{
    mail::{Mail, Prepared},
    model::{Attachment, Digest, Error, MessageId, NodeName, Reason, Result, attachment},
    os::{self, EagerFile, Lock},
    store::{INCOMING, Mark, Meter, Tx, charge, copy_and_hash},
};

/// Finished files move into the store in batches of this size, because each batch blocks other writers while it
/// commits.
const BATCH_FILES: usize = 250;
const BATCH_BYTES: u64 = 8 << 20;

/// A part of an attachment that is missing here: the attachment's index in its message, and the offset to start from.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Part(pub usize, pub u64);

/// The file that is being written.
struct Receiving {
    file: EagerFile,
    hasher: Sha256,
    length: u64,
    is_resumed: bool,
}

/// The download of one message's files.
pub struct Download {
    mail: Mail,
    peer: NodeName,
    id: MessageId,
    folder: PathBuf,
    parts: Vec<Part>,
    /// The files that are not complete yet, in the order of the stream. `receiving` is the first of them.
    lacking: VecDeque<Attachment>,
    receiving: Option<Receiving>,
    /// The files that are complete and have the right hash, but are not in the store yet, each with its size.
    checked: BTreeMap<Digest, u64>,
    meter: Meter,
    _lock: Lock,
}

/// An error after which the sender proposes the message again.
fn try_again(cause: String) -> Error {
    Error::new(Reason::Interrupted, cause)
}

impl Download {
    /// Starts or resumes a download. It refuses files that would exceed the peer's quota or fill the disk.
    pub(super) fn begin(mail: &Mail, peer: &NodeName, Prepared { envelope, files, .. }: &Prepared) -> Result<Self> {
        mail.check_files(files)?;
        let id = envelope.id;
        let root = &mail.root;
        let folder = root.join(INCOMING).join(peer.as_str()).join(id.to_string());
        let lock = Lock::attempt(&folder.join("lock"))?
            .ok_or_else(|| try_again("an earlier transfer of its files has yet to end".into()))?;
        let mut download = Self {
            mail: mail.clone(),
            peer: peer.clone(),
            id,
            folder,
            parts: vec![],
            lacking: VecDeque::new(),
            receiving: None,
            checked: BTreeMap::new(),
            meter: root.meter(id, 0, 0),
            _lock: lock,
        };
        let copies = if envelope.is_for_peer() { 0 } else { attachment::total_size(files) };
        let missing = mail
            .store
            .write(|tx| download.plan(tx, files))
            .and_then(|missing| root.check_disk_has(missing.saturating_add(copies)).map(|()| missing))
            .inspect_err(|_| download.discard())?;
        let total = attachment::total_size(files);
        download.meter = root.meter(envelope.reply_to.unwrap_or(id), total.saturating_sub(missing), total);
        Ok(download)
    }

    /// Works out which parts are missing, reserves quota for them, and returns their size in bytes.
    fn plan(&mut self, tx: &Tx, files: &[Attachment]) -> Result<u64> {
        let mut sizes = BTreeMap::new();
        let mut bytes = 0;
        for (number, file) in files.iter().enumerate() {
            match sizes.insert(&file.sha256, file.size) {
                Some(size) if size == file.size => {}
                Some(_) => {
                    return Err(Error::invalid(format!("`{}` has another file's hash, and not its size", file.name)));
                }
                None if tx.shares(&self.peer, file)? => tx.share(&self.peer, &file.sha256, 0)?,
                None => {
                    let had =
                        self.folder.join(file.sha256.as_str()).metadata().map_or(0, |part| part.len().min(file.size));
                    self.parts.push(Part(number, had));
                    self.lacking.push_back(file.clone());
                    bytes += file.size - had;
                }
            }
        }
        self.reserve(tx)?;
        let incoming = tx.marks::<u64>(Mark::Incoming, self.peer.as_str())?.values().map(|(bytes, _)| bytes).sum();
        // A message that is stored already is exempt from the quota, or its sender would be told that it had failed.
        if tx.message(self.id)?.is_none() {
            self.mail.check_quota(tx, &self.peer, files, incoming)?;
        }
        Ok(bytes)
    }

    /// Counts the missing files against the peer's quota.
    fn reserve(&self, tx: &Tx) -> Result<()> {
        let needed: u64 = self.lacking.iter().map(|file| charge(file.size)).sum();
        tx.set_mark(Mark::Incoming, self.peer.as_str(), &self.id.to_string(), needed)
    }

    /// The parts that the peer must send, one after the other, as a single stream.
    pub fn wanted(&self) -> Vec<Part> {
        self.parts.clone()
    }

    /// Takes the next bytes of the stream, and returns whether all files are now stored.
    /// An error discards the files that are not in the store yet.
    pub fn take(&mut self, bytes: &[u8]) -> Result<bool> {
        let is_whole = self.write(bytes).and_then(|()| self.keep_checked()).map(|()| self.lacking.is_empty());
        if is_whole != Ok(false) {
            self.discard();
        }
        is_whole
    }

    fn write(&mut self, mut bytes: &[u8]) -> Result<()> {
        self.meter.advance(bytes.len());
        while let Some(wanted) = self.lacking.front() {
            let mut part = self.receiving.take().map_or_else(|| self.open(wanted), Ok)?;
            let room = usize::try_from(wanted.size.saturating_sub(part.length)).unwrap_or(usize::MAX);
            let now = bytes.split_off(..room.min(bytes.len())).unwrap_or_default();
            part.file.write_all(now)?;
            part.hasher.update(now);
            part.length += now.len() as u64;
            if part.length < wanted.size {
                self.receiving = Some(part);
                return Ok(());
            }
            part.file.flush()?;
            match Digest::from(part.hasher) == wanted.sha256 && part.length == wanted.size {
                true => self.checked.extend(self.lacking.pop_front().map(|file| (file.sha256, file.size))),
                // A power cut may have damaged the part that an earlier download wrote.
                false if part.is_resumed => {
                    return Err(try_again(format!("the start of `{}` was damaged", wanted.name)));
                }
                false => {
                    let cause = format!("the content of `{}` does not have its hash", wanted.name);
                    return Err(Error::invalid(cause).hint("send it again, as a new message"));
                }
            }
        }
        if bytes.is_empty() { Ok(()) } else { Err(Error::invalid("more came than the files hold")) }
    }

    fn open(&self, wanted: &Attachment) -> Result<Receiving> {
        let path = self.folder.join(wanted.sha256.as_str());
        let mut file = fs_err::File::options().read(true).write(true).create(true).truncate(false).open(path)?;
        let mut hasher = Sha256::new();
        let is_resumed = file.metadata()?.len() > 0;
        if is_resumed {
            copy_and_hash(&mut file, &mut hasher, io::sink())?;
        }
        let length = file.stream_position()?;
        Ok(Receiving { file: file.into(), hasher, length, is_resumed })
    }

    /// Moves the checked files into the store, once they make a full batch or the download is complete.
    fn keep_checked(&mut self) -> Result<()> {
        let is_batch = self.checked.len() >= BATCH_FILES || self.checked.values().sum::<u64>() >= BATCH_BYTES;
        if self.checked.is_empty() || !(is_batch || self.lacking.is_empty()) {
            return Ok(());
        }
        let checked = std::mem::take(&mut self.checked);
        os::sync_all(&Vec::from_iter(checked.keys().map(|content| self.folder.join(content.as_str()))))?;
        self.mail.store.write(|tx| {
            tx.keep_contents(&self.folder, checked.keys())?;
            self.reserve(tx)?;
            checked.iter().try_for_each(|(content, size)| tx.share(&self.peer, content, charge(*size)))
        })
    }

    /// Deletes the partial files and releases their quota. Whatever cannot be deleted now is left to the sweep.
    pub fn discard(&mut self) {
        self.receiving = None;
        fs_err::remove_dir_all(&self.folder).ok();
        self.mail.store.write(|tx| tx.unmark(Mark::Incoming, self.peer.as_str(), Some(&self.id.to_string()))).ok();
    }
}
