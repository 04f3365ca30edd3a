//! A reader's own copies of a message's files. Changing one changes nothing that is stored.

use std::{
    collections::BTreeSet,
    path::{Path, PathBuf},
};

use sha2::Sha256;

use super::{Db, Mark, Root, Store, Stored, copy_and_hash};
use crate::{
    model::{AgentKey, Attachment, Digest, Error, Message, Reason, Received, Result, attachment},
    os,
};

impl Root {
    /// The folder for the files that an agent has received, with a subfolder for each message. A provider may have a
    /// place of its own instead.
    pub(crate) fn received_by(&self, agent: &AgentKey) -> PathBuf {
        self.join("received").join(agent.as_str())
    }

    /// Copies an attachment to `path`, which must not exist. Returns whether the stored content matched its hash.
    fn copy_out(&self, file: &Attachment, path: &Path) -> Result<bool> {
        let Some(content) = os::optional(fs_err::File::open(self.content_path(&file.sha256)))? else {
            return Ok(false);
        };
        path.parent().map_or(Ok(()), fs_err::create_dir_all)?;
        let copy = fs_err::File::create_new(path)?;
        let mut hasher = Sha256::default();
        if file.executable {
            os::make_executable(&copy)?;
        }
        let is_sound = copy_and_hash(content, &mut hasher, copy).map(|_| Digest::from(hasher) == file.sha256);
        if !matches!(is_sound, Ok(true)) {
            fs_err::remove_file(path)?;
        }
        if matches!(is_sound, Ok(false)) {
            // Remove the damaged content, or a peer that offers it again would be told that we have it already.
            fs_err::remove_file(self.content_path(&file.sha256)).ok();
        }
        Ok(is_sound?)
    }
}

impl Db<'_> {
    /// Where the reader's copies are, if they have been made and are still there.
    pub(crate) fn folder_of(&self, stored: &Stored) -> Result<Option<PathBuf>> {
        if stored.envelope.files == 0 {
            return Ok(None);
        }
        let mark = self.mark::<PathBuf>(Mark::Unpacked, "", &stored.id().to_string())?;
        Ok(mark.map(|(folder, _)| folder).filter(|folder| folder.exists()))
    }
}

impl Store {
    /// Makes the reader's copies in a new folder within `parent`, which appears only once it is complete. Returns
    /// whether all the stored content matched its hashes.
    pub(crate) fn unpack(&self, stored: &Stored, parent: &Path) -> Result<bool> {
        let files = self.read()?.attachments(stored)?;
        let id = stored.id().to_string();
        self.root.check_disk_has(attachment::total_size(&files))?;
        os::create_folders(parent)?;
        let draft = tempfile::TempDir::new_in(parent)?;
        let folder = parent.join(&id);
        let mut written = BTreeSet::new();
        for file in &files {
            let path = file.name.below(draft.path());
            if !self.root.copy_out(file, &path)? {
                return Ok(false);
            }
            written.extend(path.ancestors().take_while(|it| it.starts_with(draft.path())).map(PathBuf::from));
        }
        os::sync_all(&Vec::from_iter(written))?;
        // Another reader may have been quicker.
        os::rename(draft.path(), &folder).or_else(|error| if folder.exists() { Ok(()) } else { Err(error) })?;
        os::sync_folder(parent)?;
        self.write(|tx| tx.set_mark(Mark::Unpacked, "", &id, &folder)).map(|()| true)
    }

    /// A message with the paths that its files have in `folder`.
    pub(crate) fn described(&self, stored: &Stored, body: String, folder: Option<&Path>) -> Result<Message> {
        let received = |file: Attachment| Received { path: folder.map(|folder| file.name.below(folder)), file };
        let files = if stored.envelope.files > 0 { self.read()?.attachments(stored)? } else { vec![] };
        Ok(Message::of(&stored.envelope, body, files.into_iter().map(received).collect(), &self.root.names))
    }

    /// Copies a message's files, as they were sent, into a folder of the user's. If one is in the way, none is copied.
    pub(crate) fn save(&self, stored: &Stored, folder: &Path) -> Result<()> {
        let files = self.read()?.attachments(stored)?;
        for path in files.iter().map(|file| file.name.below(folder)) {
            // Anything at the file's own path is in the way. So is a symbolic link on the way there, which could lead
            // out of the folder.
            let is_in_the_way = |it: &&Path| it.symlink_metadata().is_ok_and(|found| *it == path || !found.is_dir());
            if let Some(taken) = path.ancestors().take_while(|it| *it != folder).find(is_in_the_way) {
                let cause = format!("{} exists, so nothing was saved", taken.display());
                return Err(Error::invalid(cause).hint("move it away, or give another folder"));
            }
        }
        for file in &files {
            if !self.root.copy_out(file, &file.name.below(folder))? {
                let cause = format!("the attachment `{}` was damaged on disk", file.name);
                return Err(Error::new(Reason::IoError, cause).hint("ask its sender to send it again"));
            }
        }
        Ok(())
    }
}
