//! Collecting the files that a sender attaches, and limiting which files a model may attach.

use std::path::{Path, PathBuf};

use walkdir::WalkDir;

use super::Mail;
use crate::{
    directory::Sender,
    model::{Error, Party, Reason, Result},
    os,
    store::{Staging, Store, charge},
};

/// The files that a model may attach: those in its own folder and those that it was sent, unless they are hidden.
///
/// Our MCP server runs outside a model's sandbox, and must not read more for it than it could read itself.
pub(crate) struct AttachScope {
    /// The model's own folder, with links resolved.
    pub folder: PathBuf,
    root: PathBuf,
    model: Party,
    store: Store,
}

fn is_hidden(name: &std::ffi::OsStr) -> bool {
    name.as_encoded_bytes().starts_with(b".")
}

impl AttachScope {
    /// Refuses a path that the model may not attach. `real` must have its links resolved.
    ///
    /// AxiOwl's root holds keys and other agents' mail, so it is refused even if it lies in the model's folder.
    pub(crate) fn check(&self, real: &Path) -> Result<()> {
        let is_plainly_in = |folder: &PathBuf| {
            let passes_root = real.starts_with(&self.root) && (!folder.starts_with(&self.root) || *folder == self.root);
            real.strip_prefix(folder).is_ok_and(|rest| !passes_root && !rest.iter().any(is_hidden))
        };
        if is_plainly_in(&self.folder)
            || real.ancestors().filter_map(|above| self.received(above)).any(|it| is_plainly_in(&it))
        {
            return Ok(());
        }
        let cause = format!(
            "{} is hidden, or is neither in {} nor among what you were sent",
            real.display(),
            self.folder.display()
        );
        Err(Error::new(Reason::NotAllowed, cause).hint("ask your user to send it"))
    }

    /// If `path` ends in the id of a message that was sent to the model: the folder with its copies of the attachments.
    fn received(&self, path: &Path) -> Option<PathBuf> {
        let id = path.file_name()?.to_str()?.parse().ok()?;
        let db = self.store.read().ok()?;
        let message = db.message(id).ok()?.filter(|it| it.envelope.to.is_same(&self.model))?;
        let folder = db.folder_of(&message).ok()??;
        Some(folder.parent()?.canonicalize().ok()?.join(folder.file_name()?))
    }
}

/// A file that is to be attached.
struct ListedFile {
    name: PathBuf,
    path: PathBuf,
    size: u64,
}

impl Mail {
    /// What the sender may attach. `None` for a person or a script, who may attach any file.
    pub(crate) fn reach_of(&self, sender: &Sender) -> Result<Option<AttachScope>> {
        let is_chat = sender.party.provider.as_ref().is_some_and(|provider| self.directory.has_chats(provider));
        if !is_chat && !self.directory.shell.serves_a_model {
            return Ok(None);
        }
        sender.party.key.iter().try_for_each(|chat| self.check_confined(chat))?;
        let own = self.directory.local_row(&sender.party)?.and_then(|row| row.cwd);
        let folder = sender.bounds.as_ref().and_then(|bounds| bounds.folder.clone()).or(own).ok_or_else(|| {
            Error::new(Reason::NotAllowed, format!("{} has no folder to send files from", sender.party.name))
                .hint("its user can set `cwd` in its row of agents.tsv")
        })?;
        let folder = fs_err::canonicalize(folder)?;
        let root = fs_err::canonicalize(self.root.path())?;
        Ok(Some(AttachScope { folder, root, model: sender.party.clone(), store: self.store.clone() }))
    }

    /// Copies files and folders into `staging`. The limits are checked before anything is copied.
    pub(super) fn stage_paths(
        &self,
        staging: &mut Staging,
        paths: &[PathBuf],
        reach: Option<&AttachScope>,
    ) -> Result<()> {
        let mut files = vec![];
        for path in paths {
            let path = reach.map_or_else(|| path.clone(), |reach| reach.folder.join(path));
            list_files(&path, reach, &mut |file| {
                files.push(file);
                staging.check_room(files.len(), 0)
            })?;
        }
        staging.check_room(files.len(), files.iter().fold(0, |sum, file| file.size.saturating_add(sum)))?;
        self.root.check_disk_has(files.iter().map(|file| charge(file.size)).sum())?;
        for ListedFile { name, path, .. } in files {
            // The open file is checked again, because the path may have been replaced since it was listed.
            let (file, real) = os::open_and_locate(&path)?;
            if let Some(reach) = reach {
                reach.check(&real)?;
            }
            let metadata = file.metadata()?;
            if !metadata.is_file() {
                return Err(not_a_file(&path));
            }
            staging.add(&name, os::is_executable(&metadata), file)?;
        }
        Ok(())
    }
}

fn not_a_file(path: &Path) -> Error {
    Error::invalid(format!("{} is no ordinary file, or is a link that leads out of its folder", path.display()))
        .hint("attach the files that you mean by their own names, or an archive of them")
}

/// Calls `take` for the file at `path`, or for each file under it, with a name that begins with the folder's own.
/// A repository's `.git` is left out, and for a model so is everything hidden.
fn list_files(path: &Path, reach: Option<&AttachScope>, take: &mut dyn FnMut(ListedFile) -> Result<()>) -> Result<()> {
    let unreadable = |error: &dyn std::error::Error| {
        Error::invalid(format!("cannot attach {}: {error}", path.display())).hint("check the path")
    };
    let real = path.canonicalize().map_err(|error| unreadable(&error))?;
    if let Some(reach) = reach {
        reach.check(&real)?;
    }
    let top = Path::new(path.file_name().or(real.file_name()).unwrap_or("root".as_ref()));
    let is_left_out = |name: &std::ffi::OsStr| name == ".git" || (reach.is_some() && is_hidden(name));
    let walk = WalkDir::new(&real).sort_by_file_name().into_iter();
    let mut is_empty = true;
    for entry in walk.filter_entry(|entry| entry.depth() == 0 || !is_left_out(entry.file_name())) {
        let entry = entry.map_err(|error| unreadable(&error))?;
        if entry.file_type().is_dir() {
            continue;
        }
        let leads_out = entry.path_is_symlink() && !entry.path().canonicalize().is_ok_and(|it| it.starts_with(&real));
        let metadata = entry.path().metadata().ok().filter(|metadata| metadata.is_file() && !leads_out);
        let size = metadata.ok_or_else(|| not_a_file(entry.path()))?.len();
        let name = top.iter().chain(entry.path().strip_prefix(&real).into_iter().flatten()).collect();
        take(ListedFile { name, path: entry.into_path(), size })?;
        is_empty = false;
    }
    if is_empty {
        Err(Error::invalid(format!("{} holds no file to attach", path.display())).hint("check the path"))
    } else {
        Ok(())
    }
}
