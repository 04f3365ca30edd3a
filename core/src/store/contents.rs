//! The content of attachments, each stored once under its hash. Every file in the content folder is complete and
//! synced, and files are added and swept only within a transaction.

use std::{
    io::{self, Read, Write},
    path::{Path, PathBuf},
};

use rusqlite::types::Type;
use sha2::{Digest as _, Sha256};

use super::{Db, Root, Store, Stored, Tx};
use crate::{
    model::{Attachment, Digest, Error, NodeName, Reason, Result},
    os::{self, time},
};

const CONTENT: &str = "attachments/content";
/// The disk space that even the smallest file takes.
const BLOCK: u64 = 4096;
/// The disk space that attachments must leave free for the database.
const RESERVE: u64 = 16 << 20;

/// How much a file of this size counts against a quota or the free disk space.
pub(crate) fn charge(size: u64) -> u64 {
    size.max(BLOCK)
}

/// Copies all of `source` into `hasher` and `target`, and returns its size.
pub(crate) fn copy_and_hash(mut source: impl Read, hasher: &mut Sha256, mut target: impl Write) -> io::Result<u64> {
    let mut buffer = vec![0; 128 << 10];
    let mut size = 0;
    loop {
        let length = source.read(&mut buffer)?;
        let Some(bytes) = buffer.get(..length).filter(|bytes| !bytes.is_empty()) else {
            return target.flush().map(|()| size);
        };
        hasher.update(bytes);
        target.write_all(bytes)?;
        size += length as u64;
    }
}

impl Root {
    pub(crate) fn content_path(&self, content: &Digest) -> PathBuf {
        self.join(CONTENT).join(content.as_str())
    }

    pub(crate) fn check_disk_has(&self, bytes: u64) -> Result<()> {
        let free = fs4::available_space(self.path())?.saturating_sub(RESERVE);
        if bytes <= free {
            return Ok(());
        }
        let cause = format!("the files need {bytes} bytes, and the disk of {} has room for {free}", self.name);
        Err(Error::new(Reason::IoError, cause).hint("free some disk space there, then try again"))
    }
}

impl Db<'_> {
    pub(crate) fn attachments(&self, stored: &Stored) -> Result<Vec<Attachment>> {
        if stored.envelope.files == 0 {
            return Ok(vec![]);
        }
        let damaged = |error: Error| rusqlite::Error::FromSqlConversionFailure(0, Type::Text, error.into());
        let query = "SELECT name, size, sha256, is_executable FROM attachments WHERE message = ?1 ORDER BY place";
        self.rows(query, [stored.number], |row| {
            Ok(Attachment {
                name: row.get::<_, String>(0)?.parse().map_err(damaged)?,
                size: row.get::<_, i64>(1)?.unsigned_abs(),
                sha256: row.get::<_, String>(2)?.parse().map_err(damaged)?,
                executable: row.get(3)?,
            })
        })
    }

    /// Whether both we and the peer have this content.
    pub(crate) fn shares(&self, peer: &NodeName, file: &Attachment) -> Result<bool> {
        let query = "SELECT 1 FROM shared WHERE sha256 = ?1 AND peer = ?2";
        Ok(self.value::<i64>(query, (file.sha256.as_str(), peer.as_str()))?.is_some()
            && self.store.root.content_path(&file.sha256).metadata().is_ok_and(|it| it.len() == file.size))
    }

    /// What counts against a peer's quota: the bytes of its stored content, and the bytes of all its messages'
    /// attachments. The second counts a file once for each message, since each reader gets a copy.
    pub(crate) fn charged_to(&self, peer: &NodeName) -> Result<(u64, u64)> {
        let sum = |query| self.value::<i64>(query, [peer.as_str()]).map(|sum| sum.unwrap_or_default().unsigned_abs());
        Ok((
            sum("SELECT sum(charge) FROM shared WHERE peer = ?1")?,
            sum("SELECT sum(size) FROM attachments WHERE peer = ?1")?,
        ))
    }
}

impl Tx<'_> {
    /// Stores a message's list of attachments.
    pub(crate) fn attach(&self, stored: &Stored, files: &[Attachment]) -> Result<()> {
        let peer = stored.envelope.came_from.as_ref().map(NodeName::as_str);
        for (place, Attachment { name, size, sha256, executable }) in (0i64..).zip(files) {
            let values = (stored.number, place, name.as_str(), *size as i64, sha256.as_str(), executable, peer);
            self.execute("INSERT INTO attachments VALUES (?1, ?2, ?3, ?4, ?5, ?6, ?7)", values)?;
        }
        Ok(())
    }

    /// Moves the files of `folder` that are named by these hashes into the content folder. They must have been synced.
    pub(crate) fn keep_contents<'a>(
        &self,
        folder: &Path,
        contents: impl IntoIterator<Item = &'a Digest>,
    ) -> Result<()> {
        let root = &self.store.root;
        os::create_folders(&root.join(CONTENT))?;
        for content in contents {
            os::rename(&folder.join(content.as_str()), &root.content_path(content))?;
        }
        Ok(os::sync_folder(&root.join(CONTENT))?)
    }

    /// Notes that the peer has this content. That keeps it from the sweep for a day.
    pub(crate) fn share(&self, peer: &NodeName, content: &Digest, charge: u64) -> Result<()> {
        let statement = "INSERT INTO shared VALUES (?1, ?2, ?3, ?4) ON CONFLICT DO UPDATE SET at = ?4";
        self.execute(statement, (content.as_str(), peer.as_str(), charge as i64, time::now().as_millisecond()))
            .map(drop)
    }
}

impl Store {
    /// Removes the content that no message has, and that no peer is about to attach.
    pub(super) fn sweep_contents(&self) -> Result<()> {
        let folder = self.root.join(CONTENT);
        let since = time::ago(time::DAY).as_millisecond();
        let is_unused = |db: &Db, name: &str| {
            let query = "SELECT 1 FROM attachments WHERE sha256 = ?1 UNION ALL
                SELECT 1 FROM shared WHERE sha256 = ?1 AND at > ?2 LIMIT 1";
            db.value::<i64>(query, (name, since)).is_ok_and(|found| found.is_none())
        };
        let mut unused = os::list(&folder)?;
        let db = self.read()?;
        unused.retain(|name| is_unused(&db, name));
        unused.chunks(500).try_for_each(|names| {
            self.write(|tx| {
                // A message may have attached the content meanwhile, so check again under the write lock.
                names.iter().filter(|name| is_unused(tx, name)).try_for_each(|name| {
                    tx.execute("DELETE FROM shared WHERE sha256 = ?1", [name])?;
                    Ok(fs_err::remove_file(folder.join(name))?)
                })
            })
        })
    }
}
