//! Making a workspace: a chat's own copy of a repository, and beside it the ledger, a bare repository in which we track
//! the chat's changes.

use std::{io::Read, path::PathBuf};

use tempfile::TempDir;

use crate::{
    directory::AgentRow,
    mail::{Mail, WORKSPACES, Workspace},
    model::{Error, FileName, ObjectId, Reason, Result, Seed, text},
    os::{self, git::Git},
    store::{Mark, Root, charge},
};

/// A workspace that has no chat yet. It is deleted if it is dropped before `keep`.
pub(crate) struct NewWorkspace {
    home: TempDir,
    workspace: Workspace,
}

/// Streams to `take` a git pack of every object that `revisions` reach. `revisions` has one revision a line.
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

/// Returns how much disk space the files of `tree` take. Refuses a tree with more than `limits.workspace_files`.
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
    /// Checks out `seed` in a new workspace. `source` must have its objects.
    pub(super) fn make(root: &Root, source: &Git, seed: &Seed) -> Result<Self> {
        // Room is needed three times: for the files, and for their objects in both repositories.
        root.check_disk_has(measure(root, source, &seed.tree)?.saturating_mul(3))?;
        os::create_folders(&root.join(WORKSPACES))?;
        let home = tempfile::Builder::new().prefix("").rand_bytes(8).tempdir_in(root.join(WORKSPACES))?;
        let workspace = Workspace {
            home: home.path().file_name().unwrap_or_default().to_string_lossy().into(),
            name: Some(text::slug(&seed.name, 40))
                .filter(|name| name.parse::<FileName>().is_ok())
                .unwrap_or("project".into()),
            given: seed.tree.clone(),
            sent: [].into(),
        };
        let folder = workspace.folder(root);
        let ledger_path = workspace.ledger_path(root);
        [&folder, &ledger_path].into_iter().try_for_each(fs_err::create_dir)?;
        let copy = |to: &Git, what: &ObjectId| {
            pack(source, seed, &format!("{what}\n"), |pack| Ok(to.feed(&["index-pack", "--stdin"], pack)?))
        };

        let own = Git::new(&root.environment, &folder).unconfigured();
        let ledger = workspace.ledger(root);
        Git::new(&root.environment, &ledger_path).unconfigured().init(&["--bare"], seed.tree.as_str().len())?;
        // Files are compared byte for byte, so that a patch has no line end that the chat did not change.
        os::replace(&ledger_path.join("info/attributes"), b"* -text -eol -ident -filter -working-tree-encoding\n")?;
        ledger.text(&["config", "core.fsync", "all"])?;
        ledger.text(&["config", "core.fsyncMethod", "batch"])?;
        copy(&ledger, &seed.tree)?;
        ledger.text(&["read-tree", "--reset", "-u", seed.tree.as_str()])?;

        own.init(&[], seed.tree.as_str().len())?;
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
        // The files are synced, because any that a power cut left empty would count as the chat's changes.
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
