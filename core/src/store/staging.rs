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

/// Holds temporary folders. Each belongs to a running process, or was left by a killed one and goes in the next sweep.
pub(super) const SCRATCH: &str = "attachments/scratch";

impl Root {
    /// A temporary folder on the root's disk, which is removed when the result is dropped.
    pub(crate) fn scratch_folder(&self) -> Result<TempDir> {
        os::create_folders(&self.join(SCRATCH))?;
        Ok(TempDir::new_in(self.join(SCRATCH))?)
    }
}

/// The attachments that have been collected so far, in a temporary folder that is removed when this is dropped.
pub(crate) struct Staging {
    root: Root,
    folder: TempDir,
    pub files: Vec<Attachment>,
    bytes: u64,
    /// The hash of each file, by its case-folded name.
    named: HashMap<String, Digest>,
}

impl Staging {
    pub(crate) fn new(root: &Root) -> Result<Self> {
        Ok(Self { root: root.clone(), folder: root.scratch_folder()?, files: vec![], bytes: 0, named: HashMap::new() })
    }

    /// Fails if adding this many files and bytes would exceed a limit.
    pub(crate) fn check_room(&self, files: usize, bytes: u64) -> Result<()> {
        let files = self.files.len() + files;
        let bytes = self.bytes.saturating_add(bytes);
        self.root.limits().check_attachments(files, bytes, &self.root.name)
    }

    /// Copies a file in. If its name is taken by other content, it gets a number; the same file a second time is
    /// skipped.
    pub(crate) fn add(&mut self, name: &Path, executable: bool, content: impl Read) -> Result<()> {
        let wanted = FileName::sanitized(name)?;
        let draft = self.folder.path().join("new");
        let mut hasher = Sha256::default();
        let room = self.root.limits().attachment_bytes.saturating_sub(self.bytes);
        let target = EagerFile::from(fs_err::File::create(&draft)?);
        // One byte more than fits is enough for `check_room` to refuse the file.
        let size = copy_and_hash(content.take(room.saturating_add(1)), &mut hasher, target)?;
        let sha256 = Digest::from(hasher);
        let mut name = wanted.clone();
        let mut number = 1;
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

    /// Checks the names and syncs the files. That is slow, so it must be done before the transaction begins.
    pub(crate) fn seal(self) -> Result<Sealed> {
        attachment::check_names(&self.files)?;
        let paths: Vec<PathBuf> = self.contents().iter().map(|it| self.folder.path().join(it.as_str())).collect();
        os::sync_all(&paths)?;
        Ok(Sealed(self))
    }
}

/// Staged files that are synced, and ready to be stored with their message.
pub(crate) struct Sealed(Staging);

impl Sealed {
    pub(crate) fn files(&self) -> Vec<Attachment> {
        self.0.files.clone()
    }

    /// Moves the files into the store. Call this in the transaction that stores their message.
    pub(crate) fn keep(&self, tx: &Tx) -> Result<()> {
        tx.keep_contents(self.0.folder.path(), self.0.contents())
    }
}
