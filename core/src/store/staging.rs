//! The files of a message that is about to be stored. Copying them here fixes their content.

use std::{
    collections::{BTreeSet, HashMap},
    io::Read,
    path::{Path, PathBuf},
};

use sha2::Sha256;
use tempfile::TempDir;

use super::{Root, Tx, copy_and_hash};
use crate::{
    model::{Attachment, Digest, FileName, Result, attachment},
    os::{self, EagerFile},
};

/// What is there belongs to a process that still runs, or is left for the sweep.
pub(super) const SCRATCH: &str = "attachments/scratch";

impl Root {
    /// A folder on the root's disk that goes when the result is dropped.
    pub(crate) fn scratch_folder(&self) -> Result<TempDir> {
        os::create_folders(&self.join(SCRATCH))?;
        Ok(TempDir::new_in(self.join(SCRATCH))?)
    }
}

/// Dropping it leaves nothing behind.
pub(crate) struct Staging {
    root: Root,
    folder: TempDir,
    pub files: Vec<Attachment>,
    bytes: u64,
    /// By folded name.
    named: HashMap<String, Digest>,
}

impl Staging {
    pub(crate) fn new(root: &Root) -> Result<Self> {
        Ok(Self { root: root.clone(), folder: root.scratch_folder()?, files: vec![], bytes: 0, named: HashMap::new() })
    }

    /// Refuses so many further files and bytes, if they would pass a limit.
    pub(crate) fn check_room(&self, files: usize, bytes: u64) -> Result<()> {
        let (files, bytes) = (self.files.len() + files, self.bytes.saturating_add(bytes));
        self.root.limits().check_attachments(files, bytes, &self.root.name)
    }

    /// A name that is taken gets a number, unless it is the same file again.
    pub(crate) fn add(&mut self, name: &Path, executable: bool, content: impl Read) -> Result<()> {
        let (wanted, draft, mut hasher) =
            (FileName::harmless(name)?, self.folder.path().join("new"), Sha256::default());
        let room = self.root.limits().attachment_bytes.saturating_sub(self.bytes);
        let size = copy_and_hash(
            content.take(room.saturating_add(1)),
            &mut hasher,
            EagerFile::from(fs_err::File::create(&draft)?),
        )?;
        let (sha256, mut name, mut number) = (Digest::from(hasher), wanted.clone(), 1);
        while let Some(other) = self.named.get(&name.folded()) {
            if *other == sha256 {
                return Ok(());
            }
            number += 1;
            name = wanted.numbered(number)?;
        }
        self.check_room(1, size)?;
        os::rename(&draft, &self.folder.path().join(sha256.as_str()))?;
        self.bytes += size;
        self.named.insert(name.folded(), sha256.clone());
        self.files.push(Attachment { name, size, sha256, executable });
        Ok(())
    }

    fn contents(&self) -> BTreeSet<&Digest> {
        self.files.iter().map(|file| &file.sha256).collect()
    }

    /// Checks the list and syncs the files, which must not be done in a transaction.
    pub(crate) fn seal(self) -> Result<Sealed> {
        attachment::check_names(&self.files)?;
        let paths: Vec<PathBuf> = self.contents().iter().map(|it| self.folder.path().join(it.as_str())).collect();
        os::sync_all(&paths)?;
        Ok(Sealed(self))
    }
}

pub(crate) struct Sealed(Staging);

impl Sealed {
    pub(crate) fn files(&self) -> Vec<Attachment> {
        self.0.files.clone()
    }

    /// To be called in the transaction that stores their message.
    pub(crate) fn keep(&self, tx: &Tx) -> Result<()> {
        tx.keep_contents(self.0.folder.path(), self.0.contents())
    }
}
