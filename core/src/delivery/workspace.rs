//! Making a chat's own repository, and removing it with the chat.

use std::{
    io::Read,
    path::{Path, PathBuf},
};

use tempfile::TempDir;

use crate::{
    directory::AgentRow,
    mail::{Enclosure, Mail, Prepared, WORKSPACES, Workspace},
    model::{Envelope, Error, Kind, Manner, MessageId, ObjectId, Party, Reason, Result, Seed, text},
    os::{self, git::Git, time},
    store::{Mark, Root, charge},
};

/// Dropping it before `keep` leaves nothing behind.
pub(crate) struct NewWorkspace {
    home: TempDir,
    workspace: Workspace,
}

/// Makes an empty repository for objects of the kind that `sample` names.
pub(super) fn init(git: &Git, options: &[&str], sample: &ObjectId) -> Result<()> {
    let format: &[&str] = if sample.as_str().len() > 40 { &["--object-format=sha256"] } else { &[] };
    Ok(git.text(&[&["init", "--quiet", "--template="], options, format].concat()).map(drop)?)
}

/// Has `take` read a pack of all that `revisions` reach, each of which is on a line.
pub(super) fn pack<T>(
    source: &Git,
    seed: &Seed,
    revisions: &str,
    take: impl FnOnce(&mut (dyn Read + Send)) -> Result<T>,
) -> Result<T> {
    let shallow: String = seed.shallow.iter().map(|commit| format!("--shallow {commit}\n")).collect();
    let arguments = ["pack-objects", "--revs", "--stdout", "--delta-base-offset", "--quiet"];
    source.stream(&arguments, format!("{shallow}{revisions}").as_bytes(), take)
}

/// Refuses too many files, and returns how much of a disk they take.
pub(super) fn measure(root: &Root, source: &Git, tree: &ObjectId) -> Result<u64> {
    let most = root.limits().workspace_files;
    source.stream(&["ls-tree", "-r", "-z", "--long", "--full-tree", tree.as_str()], std::io::empty(), |listing| {
        let mut bytes = 0u64;
        for (count, line) in std::io::BufRead::split(std::io::BufReader::new(listing), 0).enumerate() {
            if count >= most {
                let cause =
                    format!("the repository has more than the {most} files that {} takes in a workspace", root.name);
                return Err(
                    Error::new(Reason::TooLarge, cause).hint("raise `limits.workspace_files` in config.toml there")
                );
            }
            let size = String::from_utf8_lossy(&line?).split_whitespace().nth(3).and_then(|size| size.parse().ok());
            bytes = bytes.saturating_add(charge(size.unwrap_or_default()));
        }
        Ok(bytes)
    })
}

impl NewWorkspace {
    /// `source` has the seed's objects.
    pub(super) fn make(root: &Root, source: &Git, seed: &Seed) -> Result<Self> {
        // The files, and their objects in both repositories.
        root.check_disk_has(measure(root, source, &seed.tree)?.saturating_mul(3))?;
        os::create_folders(&root.join(WORKSPACES))?;
        let home = tempfile::Builder::new().prefix("").rand_bytes(8).tempdir_in(root.join(WORKSPACES))?;
        let workspace = Workspace {
            home: home.path().file_name().unwrap_or_default().to_string_lossy().into(),
            name: Some(text::slug(&seed.name, 40))
                .filter(|name| name.parse::<crate::model::FileName>().is_ok())
                .unwrap_or("project".into()),
            sent: seed.tree.clone(),
        };
        let (folder, ledger_path) = (workspace.folder(root), workspace.ledger_path(root));
        [&folder, &ledger_path].into_iter().try_for_each(fs_err::create_dir)?;
        let copy = |to: &Git, what: &ObjectId| {
            pack(source, seed, &format!("{what}\n"), |pack| Ok(to.feed(&["index-pack", "--stdin"], pack)?))
        };

        let (own, ledger) = (Git::new(&root.environment, &folder).unconfigured(), workspace.ledger(root));
        init(&Git::new(&root.environment, &ledger_path).unconfigured(), &["--bare"], &seed.tree)?;
        ledger.text(&["config", "core.fsync", "all"])?;
        ledger.text(&["config", "core.fsyncMethod", "batch"])?;
        copy(&ledger, &seed.tree)?;
        ledger.text(&["read-tree", "--reset", "-u", seed.tree.as_str()])?;

        init(&own, &[], &seed.tree)?;
        let branch = format!("refs/heads/{}", seed.branch.as_deref().unwrap_or("work"));
        own.text(&["check-ref-format", &branch])?;
        own.text(&["symbolic-ref", "HEAD", &branch])?;
        if let Some(head) = &seed.head {
            copy(&own, head)?;
            if !seed.shallow.is_empty() {
                fs_err::write(
                    folder.join(".git/shallow"),
                    String::from_iter(seed.shallow.iter().map(|it| format!("{it}\n"))),
                )?;
            }
            own.text(&["update-ref", "HEAD", head.as_str()])?;
            own.text(&["reset", "--quiet"])?;
        }
        // Files that a power cut had emptied would count as the chat's changes.
        let entries = walkdir::WalkDir::new(&folder).into_iter().filter_entry(|entry| entry.file_name() != ".git");
        os::sync_all(&Vec::from_iter(entries.flatten().filter(|it| !it.path_is_symlink()).map(|it| it.into_path())))?;
        Ok(Self { home, workspace })
    }

    pub(super) fn folder(&self, root: &Root) -> PathBuf {
        self.workspace.folder(root)
    }

    pub(super) fn keep(self, mail: &Mail, chat: &AgentRow) -> Result<()> {
        let _kept = self.home.keep();
        mail.store.write(|tx| tx.set_mark(Mark::Workspace, chat.key().as_str(), "", &self.workspace))
    }
}

/// Removes the workspace of a chat that has been removed. What it has not sent back goes to the person who had it made.
/// A folder with more in it than a patch can carry stays, and that person is told.
pub(super) fn close(mail: &Mail, chat: &AgentRow, is_open: bool) -> Result<()> {
    let Some(workspace) = mail.workspace_of(&chat.key())? else { return Ok(()) };
    let (root, person) = (&mail.root, Party { node: chat.created_from.clone(), ..Party::me() });
    let (to, queue) = match mail.directory.route(&person) {
        Ok(queue) => (person, queue),
        Err(_) => (Party::me(), mail.directory.route(&Party::me())?),
    };
    let folder = workspace.folder(root);
    let unsent = if folder.exists() { mail.stage_unsent(&chat.key()) } else { Ok(None) };
    let unsent = unsent.and_then(|it| {
        it.map(|(staging, changes)| Ok(Enclosure { files: staging.seal()?, changes: Some(changes) })).transpose()
    });
    let why_kept = match &unsent {
        Err(error) => Some(format!("its changes could not be attached: {error}")),
        Ok(_) if is_open => Some("its chat is open in a window".into()),
        Ok(Some(Enclosure { changes: Some(changes), .. })) if changes.has_nested_repository => {
            Some("it holds another repository".into())
        }
        Ok(Some(_)) if has_side_commits(root, &folder) => Some("it has a stash, or commits that its HEAD lacks".into()),
        Ok(_) => None,
    };
    let enclosure = unsent.unwrap_or_default();
    let files = enclosure.as_ref().map(|it| it.files.files()).unwrap_or_default();
    let mut body = format!("{} was removed.", chat.party(|_| false).address(&root.name));
    body.extend((!files.is_empty()).then_some(" These are the changes that it had not sent back."));
    body.extend(why_kept.iter().map(|why| format!(" Its folder {} stays, since {why}.", folder.display())));
    mail.store.write(|tx| {
        if !files.is_empty() || why_kept.is_some() {
            let plain = Envelope::plain(MessageId::fresh(), Party::me(), to, queue, time::now());
            let envelope = Envelope { manner: Manner { kind: Kind::Note, ..Manner::default() }, ..plain };
            mail.store_new(tx, Prepared { envelope, body, files, ttl: root.limits().history, retry: 0 })?;
            enclosure.iter().try_for_each(|enclosure| enclosure.keep(tx))?;
        }
        tx.unmark(Mark::Workspace, chat.key().as_str(), None)
    })?;
    drop(enclosure);
    if why_kept.is_none() {
        os::optional(fs_err::remove_dir_all(workspace.home(root)))?;
    }
    Ok(())
}

/// This command runs nothing that the chat's own settings name. A repository that cannot be read may have some.
fn has_side_commits(root: &Root, folder: &Path) -> bool {
    let own = Git::new(&root.environment, folder).unconfigured().with("GIT_DIR", folder.join(".git"));
    let others = own.text(&["rev-list", "--max-count=1", "--ignore-missing", "--all", "--not", "HEAD", "--"]);
    folder.join(".git").exists() && others.map_or(true, |commit| !commit.is_empty())
}
