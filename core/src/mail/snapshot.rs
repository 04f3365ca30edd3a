//! A working tree as it is now, as a git tree. The user's repository and index are only read.

use std::{
    io::Read,
    path::{Path, PathBuf},
};

use tempfile::TempDir;

use super::Reach;
use crate::{
    model::{Error, ObjectId, Result},
    os::{self, git::Git},
    store::{Root, Staging},
};

const PATCH: &str = "changes.patch";
const ALL: &[&str] = &["."];
const ALL_BUT_HIDDEN: &[&str] = &[".", ":(exclude,glob)**/.*", ":(exclude,glob)**/.*/**"];

pub(crate) struct Snapshot {
    /// It sees the repository's objects, and the new ones.
    pub git: Git,
    /// The top of the working tree.
    pub top: PathBuf,
    pub tree: ObjectId,
    paths: &'static [&'static str],
    _scratch: TempDir,
}

impl Snapshot {
    /// Of the repository around `folder`. For a model, only what it could attach is brought up to date.
    pub(crate) fn take(root: &Root, folder: &Path, reach: Option<&Reach>) -> Result<Self> {
        let around = Git::new(&root.environment, folder);
        let top = PathBuf::from(around.text(&["rev-parse", "--show-toplevel"]).map_err(|error| {
            Error::invalid(format!("{} is in no git repository: {error}", folder.display()))
                .hint("run it in one, or attach the files")
        })?);
        let place = |name| around.text(&["rev-parse", "--git-path", name]).map(|path| folder.join(path));
        let scratch = root.scratch_folder()?;
        let (index, objects) = (scratch.path().join("index"), scratch.path().join("objects"));
        os::overwrite(&objects.join("info/alternates"), place("objects")?.as_os_str().as_encoded_bytes())?;
        if let Some(mut own) = os::optional(fs_err::File::open(place("index")?))? {
            let mut copy = fs_err::File::create(&index)?;
            std::io::copy(&mut own, &mut copy)?;
            // Git reads again each file that is as new as the index.
            copy.file().set_modified(own.metadata()?.modified()?)?;
        }
        let (start, paths) = if reach.is_some() { (folder, ALL_BUT_HIDDEN) } else { (top.as_path(), ALL) };
        let git =
            Git::new(&root.environment, start).with("GIT_INDEX_FILE", index).with("GIT_OBJECT_DIRECTORY", objects);
        Ok(Self { tree: record_tree(&git, paths)?.0, git, top, paths, _scratch: scratch })
    }

    pub(crate) fn head(&self) -> Option<ObjectId> {
        self.git.text(&["rev-parse", "--verify", "HEAD"]).ok()?.parse().ok()
    }

    /// Adds what differs from the upstream, less what is new there, or else from HEAD.
    pub(super) fn stage_changes(&self, staging: &mut Staging) -> Result<()> {
        let forked = self.git.text(&["merge-base", "HEAD", "@{upstream}"]).ok().and_then(|id| id.parse().ok());
        let (label, base) = match forked.or_else(|| self.head()) {
            Some(commit) => ("base-commit", commit),
            None => ("base-tree", self.git.text(&["mktree"])?.parse()?),
        };
        let left_out = if self.paths == ALL { "" } else { "Hidden files are left out.\n" };
        let heading = format!("{label}: {base}\n{left_out}");
        if stage_patch(staging, &self.git, &heading, [&base, &self.tree], self.paths)? {
            return Ok(());
        }
        Err(Error::invalid(format!("nothing in {} differs from {base}", self.top.display()))
            .hint("send it without the changes"))
    }
}

/// Brings the index up to date with the files, and writes it as a tree. Also says whether it passed over a repository
/// within this one that is no submodule. Git would run the filters of such a one's own settings.
pub(super) fn record_tree(git: &Git, paths: &[&str]) -> Result<(ObjectId, bool)> {
    let (tracked, others) =
        (git.text(&["ls-files", "-z", "--stage"])?, git.text(&["ls-files", "-z", "--others", "--exclude-standard"])?);
    let submodules = tracked.split('\0').filter_map(|line| Some(line.strip_prefix("160000 ")?.split_once('\t')?.1));
    let nested: Vec<&str> = others.split('\0').filter_map(|path| path.strip_suffix('/')).collect();
    let excluded: Vec<&str> = submodules.chain(nested.iter().copied()).collect();
    if let Some(odd) = excluded.iter().find(|path| path.contains(char::REPLACEMENT_CHARACTER)) {
        return Err(Error::invalid(format!("the name of the repository {odd:?} is not UTF-8")).hint("rename it"));
    }
    let excluded = excluded.iter().map(|path| format!(":(exclude,literal){path}\0"));
    let list: String = paths.iter().map(|path| format!("{path}\0")).chain(excluded).collect();
    git.feed(&["add", "--all", "--pathspec-from-file=-", "--pathspec-file-nul"], list.as_bytes())?;
    Ok((git.text(&["write-tree"])?.parse()?, !nested.is_empty()))
}

/// Adds the difference between two trees as a patch, and says whether there is any.
pub(super) fn stage_patch(
    staging: &mut Staging,
    git: &Git,
    heading: &str,
    [old, new]: [&ObjectId; 2],
    paths: &[&str],
) -> Result<bool> {
    let diff = ["diff-tree", "-r", "--patch", "--binary", "--find-renames", old.as_str(), new.as_str(), "--"];
    git.stream(&[&diff, paths].concat(), std::io::empty(), |patch| {
        let mut first = vec![];
        if patch.take(1).read_to_end(&mut first)? == 0 {
            return Ok(false);
        }
        staging
            .add(Path::new(PATCH), false, heading.as_bytes().chain(&b"\n"[..]).chain(&first[..]).chain(patch))
            .map(|()| true)
    })
}
