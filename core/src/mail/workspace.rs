//! What a chat has changed in its workspace since its last result.
//!
//! The chat may rewrite its own `.git`, and git would run the programs that are configured there. So the comparison
//! uses a repository of ours that lies beside the chat's folder, called the ledger.

use std::{
    collections::BTreeMap,
    path::{Path, PathBuf},
};

use serde::{Deserialize, Serialize};

use super::{
    Mail,
    snapshot::{record_tree, stage_patch},
};
use crate::{
    model::{AgentKey, Destination, Error, Feature, MessageId, ObjectId, Party, Phase, Result},
    os::{self, Lock, git::Git},
    store::{Db, Mark, Root, Staging, Tx},
};

pub(crate) const WORKSPACES: &str = "workspaces";
/// Up to this many new binary files, such as plots, are attached by themselves as well as being in the patch.
const MOST_BINARIES: usize = 20;

#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Workspace {
    /// The name of the folder that holds both the ledger and the chat's folder.
    pub home: String,
    /// The name of the chat's folder.
    pub name: String,
    /// The tree that the chat started with.
    pub given: ObjectId,
    /// By the label of each reader: the messages that carry patches to it, each with the tree that its patch leads to.
    /// A list begins with the last message that is known to have arrived.
    pub sent: BTreeMap<String, Vec<(MessageId, ObjectId)>>,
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

    /// The patches that a reader has or may still get. The list stops at a failed one, so that the next patch repeats
    /// its changes.
    fn patches_for(&self, db: &Db, reader: &Party) -> Result<Vec<(MessageId, ObjectId)>> {
        let mut patches = vec![];
        for patch in self.sent.get(&reader.label()).into_iter().flatten() {
            match PatchState::of(db, patch.0)? {
                PatchState::Failed => break,
                PatchState::Arrived => patches = vec![patch.clone()],
                PatchState::Waiting => patches.push(patch.clone()),
            }
        }
        Ok(patches)
    }
}

/// The state of a message that carries a patch.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum PatchState {
    Waiting,
    /// The message has reached its reader's node.
    Arrived,
    Failed,
}

impl PatchState {
    pub(crate) fn of(db: &Db, id: MessageId) -> Result<Self> {
        Ok(match db.message(id)? {
            Some(stored) if stored.life.status.is_failure() && stored.life.status.method.is_none() => Self::Failed,
            Some(stored) if stored.envelope.is_for_peer() && stored.life.phase == Phase::Waiting => Self::Waiting,
            // The sweep spares a failed one, so one that is gone had arrived.
            _ => Self::Arrived,
        })
    }
}

/// The changes in a workspace that one reader has not been sent. It holds the workspace's lock until it is dropped.
pub(crate) struct Changes {
    chat: AgentKey,
    workspace: Workspace,
    pub reader: Party,
    /// The reader's earlier patches, which these follow.
    pub earlier: Vec<(MessageId, ObjectId)>,
    /// The workspace's current tree, or `None` if nothing has changed.
    now: Option<ObjectId>,
    pub has_other_repository: bool,
    _lock: Lock,
}

impl Changes {
    /// Records the changes as sent. Call it in the transaction that stores the message which carries them.
    pub(crate) fn count_as_sent(&self, tx: &Tx, carrier: MessageId) -> Result<()> {
        let patches = self.earlier.iter().cloned().chain(self.now.clone().map(|tree| (carrier, tree)));
        let mut workspace = self.workspace.clone();
        workspace.sent.insert(self.reader.label(), patches.collect());
        tx.set_mark(Mark::Workspace, self.chat.as_str(), "", workspace)
    }
}

/// A result's body, with a remark that its changes could not be attached. A later result will carry them.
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

    /// Stages the changes in a chat's workspace that `reader` has not been sent. `None` if the chat has no workspace.
    pub(crate) fn stage_unsent(&self, chat: &AgentKey, reader: &Party) -> Result<Option<(Staging, Changes)>> {
        let Some(home) = self.workspace_of(chat)?.map(|workspace| workspace.home(&self.root)) else { return Ok(None) };
        let lock = Lock::wait(&home.join(".lock"))?;
        // The record is read again, because the previous holder of the lock may have changed it.
        let Some(workspace) = self.workspace_of(chat)? else { return Ok(None) };
        // A git process that was killed leaves its lock file behind.
        os::optional(fs_err::remove_file(workspace.ledger_path(&self.root).join("index.lock")))?;
        let ledger = workspace.ledger(&self.root);
        let mut staging = Staging::new(&self.root)?;
        add_tracked_despite_ignore(&ledger)?;
        let recorded = record_tree(&ledger, &["."])?;
        let earlier = workspace.patches_for(&self.store.read()?, reader)?;
        let trees = [earlier.last().map_or(&workspace.given, |(_, tree)| tree), &recorded.tree];
        let follows = "It follows the files that the chat was given, and its earlier patches to you.";
        let heading = format!("base-tree: {}\n{follows}\n{}", trees[0], recorded.remarks());
        let has_changed = stage_patch(&mut staging, &ledger, &heading, trees, &[])?;
        if has_changed {
            stage_new_binaries(&mut staging, &ledger, trees)?;
        }
        let changes = Changes {
            chat: chat.clone(),
            workspace,
            reader: reader.clone(),
            earlier,
            has_other_repository: !recorded.left_out.is_empty(),
            now: has_changed.then_some(recorded.tree),
            _lock: lock,
        };
        Ok(Some((staging, changes)))
    }
}

/// Adds to the ledger the ignored files that the chat tracks all the same, as after `git mv` or `git add -f`. Only the
/// chat's index is read, with the ledger's configuration.
fn add_tracked_despite_ignore(ledger: &Git) -> Result<()> {
    let index = ledger.folder().join(".git/index");
    if !index.is_file() {
        return Ok(());
    }
    let chats = ledger.clone().with("GIT_INDEX_FILE", index);
    let tracked = chats.text(&["ls-files", "-z", "--cached", "--ignored", "--exclude-standard"])?;
    let is_file = |path: &&str| ledger.folder().join(path).symlink_metadata().is_ok_and(|it| !it.is_dir());
    let paths = String::from_iter(tracked.split_terminator('\0').filter(is_file).map(|path| format!("{path}\0")));
    if !paths.is_empty() {
        ledger.feed(&["update-index", "--add", "--replace", "-z", "--stdin"], paths.as_bytes())?;
    }
    Ok(())
}

/// Stages the binary files that are new in the second tree. One that does not fit is skipped, since the patch has it
/// too.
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
