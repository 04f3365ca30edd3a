//! What a chat has changed in its workspace since its last result.
//!
//! The chat may rewrite its own `.git`, and git would run what that names. So we compare through a repository of ours
//! beside the folder: the ledger.

use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use super::{
    Mail,
    snapshot::{record_tree, stage_patch},
};
use crate::{
    model::{AgentKey, Destination, Error, Feature, ObjectId, Result},
    os::{self, Lock, git::Git},
    store::{Mark, Root, Staging, Tx},
};

pub(crate) const WORKSPACES: &str = "workspaces";
/// So many new files that are not text, such as plots, come by themselves as well as in the patch.
const MOST_BINARIES: usize = 20;

#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Workspace {
    /// The name of the folder that holds the ledger and the chat's folder, and the name of the latter.
    pub home: String,
    pub name: String,
    /// The files as they were given, or last sent back.
    pub sent: ObjectId,
}

impl Workspace {
    pub(crate) fn home(&self, root: &Root) -> PathBuf {
        root.join(WORKSPACES).join(&self.home)
    }

    pub(crate) fn folder(&self, root: &Root) -> PathBuf {
        self.home(root).join(&self.name)
    }

    pub(crate) fn ledger_path(&self, root: &Root) -> PathBuf {
        self.home(root).join(".ledger")
    }

    pub(crate) fn ledger(&self, root: &Root) -> Git {
        let git = Git::new(&root.environment, &self.folder(root)).unconfigured();
        git.with("GIT_DIR", self.ledger_path(root)).with("GIT_WORK_TREE", self.folder(root))
    }
}

/// A look at a workspace. Until it is dropped, nobody else takes one.
pub(crate) struct Changes {
    chat: AgentKey,
    now: Workspace,
    pub has_nested_repository: bool,
    _lock: Lock,
}

impl Changes {
    /// To be called in the transaction that stores the message which carries them.
    pub(crate) fn count_as_sent(&self, tx: &Tx) -> Result<()> {
        tx.set_mark(Mark::Workspace, self.chat.as_str(), "", &self.now)
    }
}

/// What is added to a result whose changes stay behind. They go with a later one.
pub(crate) fn without_changes(body: &str, why: &Error) -> String {
    format!("{body}\n\n(The changes in the workspace could not be attached, and are kept there: {why})")
}

impl Mail {
    pub(crate) fn workspace_of(&self, chat: &AgentKey) -> Result<Option<Workspace>> {
        Ok(self.store.read()?.mark(Mark::Workspace, chat.as_str(), "")?.map(|(workspace, _)| workspace))
    }

    /// Whether a message in this queue may have files, as far as is known without asking.
    pub(crate) fn takes_files(&self, queue: &Destination) -> bool {
        match queue {
            Destination::Chat(_) => true,
            Destination::Peer(peer) => self.directory.is_known_to_have(peer, Feature::Attachments).unwrap_or_default(),
        }
    }

    /// A chat's unsent changes, as the files of a new message. `None` if it has no workspace.
    pub(crate) fn stage_unsent(&self, chat: &AgentKey) -> Result<Option<(Staging, Changes)>> {
        let Some(home) = self.workspace_of(chat)?.map(|workspace| workspace.home(&self.root)) else { return Ok(None) };
        let lock = Lock::wait(&home.join(".lock"))?;
        let Some(workspace) = self.workspace_of(chat)? else { return Ok(None) };
        // A git that was killed leaves this behind.
        os::optional(fs_err::remove_file(workspace.ledger_path(&self.root).join("index.lock")))?;
        let (ledger, mut staging) = (workspace.ledger(&self.root), Staging::new(&self.root)?);
        let (tree, has_nested_repository) = record_tree(&ledger, &["."])?;
        let heading = format!(
            "base-tree: {}\nIt follows the files that the chat was given, and its earlier patches.\n",
            workspace.sent
        );
        if stage_patch(&mut staging, &ledger, &heading, [&workspace.sent, &tree], &[])? {
            stage_new_binaries(&mut staging, &ledger, [&workspace.sent, &tree])?;
        }
        let now = Workspace { sent: tree, ..workspace };
        Ok(Some((staging, Changes { chat: chat.clone(), now, has_nested_repository, _lock: lock })))
    }
}

/// The patch has them too, so one that does not fit is left out.
fn stage_new_binaries(staging: &mut Staging, ledger: &Git, [old, new]: [&ObjectId; 2]) -> Result<()> {
    let added = ledger.text(&[
        "diff-tree",
        "-r",
        "-z",
        "--numstat",
        "--find-renames",
        "--diff-filter=A",
        old.as_str(),
        new.as_str(),
    ])?;
    for path in added.split('\0').filter_map(|line| line.strip_prefix("-\t-\t")).take(MOST_BINARIES) {
        let blob = format!("{new}:{path}");
        if ledger.text(&["cat-file", "-e", &blob]).is_ok() {
            let add = |content: &mut (dyn std::io::Read + Send)| staging.add(Path::new(path), false, content);
            ledger.stream(&["cat-file", "blob", &blob], std::io::empty(), add).ok();
        }
    }
    Ok(())
}
