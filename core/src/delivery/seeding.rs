//! Getting a repository to the node that makes a workspace of it. That node keeps the objects, so that the next
//! workspace of the same project needs only what is new.

use std::{
    path::{Path, PathBuf},
    time::Instant,
};

use sha2::{Digest as _, Sha256};

use super::{
    Chats,
    workspace::{NewWorkspace, measure, pack},
};
use crate::{
    directory::Sender,
    mail::{Asker, POLL, Prepared, Snapshot, cancelled},
    model::{
        Destination, Digest, Envelope, Error, Event, Kind, Manner, MessageId, NodeName, ObjectId, Party, Reason,
        Request, Result, Seed, State,
    },
    os::{self, git::Git, time},
    store::{PROJECTS, Staging, Stored, Topic},
};

fn ids(lines: &str) -> Vec<ObjectId> {
    lines.lines().filter_map(|line| line.parse().ok()).collect()
}

impl Chats<'_> {
    /// Takes a snapshot of the repository that contains `folder`, and describes it as the seed of a workspace.
    pub(super) fn read_seed(&self, folder: &Path, by: &Sender) -> Result<(Snapshot, Seed)> {
        let root = &self.0.root;
        let reach = self.0.reach_of(by)?;
        if let Some(reach) = &reach {
            reach.check(&fs_err::canonicalize(folder)?)?;
        }
        let snapshot = Snapshot::take(root, folder, reach.as_ref())?;
        if let Some(reach) = &reach {
            reach.check(&fs_err::canonicalize(&snapshot.top)?)?;
        }
        let git = &snapshot.repository;
        let head = snapshot.head();
        let shallow = os::optional(fs_err::read_to_string(git.path_of("shallow")?))?.unwrap_or_default();
        let first = head
            .iter()
            .map(|head| git.text(&["rev-list", "--max-parents=0", head.as_str()]))
            .collect::<std::io::Result<String>>()?;
        // A project is identified by its root commits, where its history is cut off, and the length of its hashes.
        let project = Digest::from(Sha256::new_with_prefix(format!(
            "{first} {shallow} {}",
            snapshot.recorded.tree.as_str().len()
        )));
        let seed = Seed {
            name: snapshot.top.file_name().unwrap_or_default().to_string_lossy().into(),
            project: project.as_str().parse()?,
            head,
            branch: git
                .text(&["symbolic-ref", "HEAD"])
                .ok()
                .and_then(|name| Some(name.strip_prefix("refs/heads/")?.into())),
            shallow: ids(&shallow),
            tree: snapshot.recorded.tree.clone(),
            pack: None,
        };
        Ok((snapshot, seed))
    }

    /// Sends a peer the objects that it lacks, and returns the id of that message once the peer has it.
    pub(super) fn send_objects(
        &self,
        peer: &NodeName,
        git: &Git,
        seed: &Seed,
        asker: &impl Asker,
    ) -> Result<MessageId> {
        let mail = self.0;
        let root = &self.0.root;
        let theirs =
            self.ask(peer, &Request::Commits { project: seed.project.clone() }, root.limits().connect)?.commits;
        measure(root, git, &seed.tree)?;
        let theirs: String = theirs.iter().map(|commit| format!("{commit}\n")).collect();
        let common = ids(&git.feed(&["cat-file", "--batch-check=%(objectname)"], theirs.as_bytes())?);
        let mut revisions: String = seed.head.iter().chain([&seed.tree]).map(|id| format!("{id}\n")).collect();
        revisions.extend(common.iter().map(|commit| format!("^{commit}\n^{commit}^{{tree}}\n")));
        let mut staging = Staging::new(root)?;
        pack(git, seed, &revisions, |pack| staging.add(Path::new("workspace.pack"), false, pack))?;

        let sealed = staging.seal()?;
        let person = Party { node: Some(peer.clone()), ..Party::me() };
        let id = MessageId::fresh();
        let envelope = Envelope {
            manner: Manner { kind: Kind::Note, is_seed: true, ..Manner::default() },
            ..Envelope::plain(id, Party::me(), person, Destination::Peer(peer.clone()), time::now())
        };
        let body = format!("The repository {:?}, for a workspace", seed.name);
        let message = Prepared { envelope, body, files: sealed.files(), ttl: root.limits().expiry, retry: 0 };
        let bell = root.listen(&Topic::Waiter(id))?;
        mail.store.write(|tx| mail.store_new(tx, message).and_then(|_| sealed.keep(tx)))?;
        let began = Instant::now();
        // Any transfer counts as progress, since ours may be waiting behind another.
        let has_stalled = || root.since_any_transfer().min(began.elapsed()) > root.limits().acceptance;
        let status = loop {
            let status = mail.store.known(id)?.life.status;
            if !status.is_open() || has_stalled() || !asker.still_waits() {
                break status;
            }
            asker.transferred(id, root.read_meter(id));
            bell.wait(POLL);
        };
        asker.transferred(id, None);
        if status.state == State::AcceptedByProvider {
            return Ok(id);
        }
        mail.store.apply(id, Event::Cancelled(cancelled(&root.name)))?;
        let cause = format!(
            "{peer} did not get the repository: {}",
            status.detail.as_deref().unwrap_or("its transfer stopped")
        );
        Err(Error::new(status.reason.unwrap_or(Reason::NodeUnreachable), cause))
    }

    fn project_path(&self, peer: &NodeName, project: &ObjectId) -> PathBuf {
        self.0.root.join(PROJECTS).join(peer.as_str()).join(project.as_str())
    }

    fn project(&self, path: &Path) -> Git {
        Git::new(&self.0.root.environment, path).unconfigured().with("GIT_DIR", path)
    }

    /// The newest commits of a project that we have whole from this peer.
    pub(crate) fn commits_from(&self, peer: &NodeName, project: &ObjectId) -> Vec<ObjectId> {
        let path = self.project_path(peer, project);
        let list = ["for-each-ref", "--sort=-committerdate", "--count=50", "--format=%(objectname)"];
        let commits = path.exists().then(|| self.project(&path).text(&list).ok()).flatten();
        // Unused projects are swept away by their folder's modification time, so this marks the project as used.
        if commits.is_some() {
            os::overwrite(&path.join("used"), b"").ok();
        }
        ids(&commits.unwrap_or_default())
    }

    /// Makes a workspace from the objects that the peer has sent, now and before.
    pub(crate) fn workspace_from(&self, peer: &NodeName, seed: &Seed) -> Result<NewWorkspace> {
        let root = &self.0.root;
        let db = self.0.store.read()?;
        let is_theirs = |it: &Stored| it.envelope.manner.is_seed && it.envelope.came_from.as_ref() == Some(peer);
        let message = seed.pack.map(|id| db.message(id)).transpose()?.flatten().filter(is_theirs);
        let file = message.map(|message| db.attachments(&message)).transpose()?.and_then(|mut files| files.pop());
        let file = file.ok_or_else(|| {
            Error::invalid(format!("{} has not been sent the repository", root.name)).hint("try again")
        })?;
        root.check_disk_has(file.size.saturating_mul(2))?;
        let path = self.project_path(peer, &seed.project);
        let git = self.project(&path);
        let lock = root.lock("projects")?;
        os::create_folders(&path)?;
        git.init(&["--bare"], seed.tree.as_str().len())?;
        drop(lock);
        git.feed(&["index-pack", "--stdin"], fs_err::File::open(root.content_path(&file.sha256))?)?;
        let workspace = NewWorkspace::make(root, &git, seed).inspect_err(|error| {
            // The objects that we kept may be damaged. With them deleted, the peer sends everything on the next try.
            if error.reason == Reason::IoError {
                fs_err::remove_dir_all(&path).ok();
            }
        })?;
        if let Some(head) = &seed.head {
            git.text(&["update-ref", &format!("refs/whole/{head}"), head.as_str()]).ok();
        }
        Ok(workspace)
    }
}
