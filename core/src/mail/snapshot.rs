//! Recording a working tree as a git tree, to send its changes. The user's repository and index are only read.

use std::{
    io::{ErrorKind, Read},
    path::{Path, PathBuf},
};

use tempfile::TempDir;
use walkdir::WalkDir;

use super::AttachScope;
use crate::{
    model::{Error, ObjectId, Reason, Result},
    os::{self, git::Git},
    store::{Root, Staging},
};

const PATCH: &str = "changes.patch";
const ALL: &[&str] = &["."];
const ALL_BUT_HIDDEN: &[&str] = &[".", ":(exclude,glob)**/.*", ":(exclude,glob)**/.*/**"];

pub(crate) struct Snapshot {
    /// Git in the user's repository, for its branches and history. For a model it must not read a file of the working
    /// tree, because that could run a filter that the model has configured.
    pub repository: Git,
    /// Git in our scratch folder, which sees both the repository's objects and the newly recorded ones.
    pub git: Git,
    /// The top of the working tree.
    pub top: PathBuf,
    pub recorded: Recorded,
    paths: &'static [&'static str],
    _scratch: TempDir,
}

/// Copies a file if it exists, and keeps its modification time. Git compares each file's time with that of the index to
/// decide which files to read again.
fn copy(from: &Path, to: &Path) -> Result<()> {
    let Some(modified) =
        os::optional(fs_err::metadata(from))?.filter(|file| file.is_file()).map(|file| file.modified())
    else {
        return Ok(());
    };
    os::in_folder(to, |to| fs_err::copy(from, to))?;
    Ok(fs_err::File::options().write(true).open(to)?.file().set_modified(modified?)?)
}

impl Snapshot {
    /// Records the repository around `folder`. With a `reach`, only the files that the model could attach are updated.
    pub(crate) fn take(root: &Root, folder: &Path, reach: Option<&AttachScope>) -> Result<Self> {
        let repository = Git::new(&root.environment, folder).offline();
        let top = repository.text(&["rev-parse", "--show-toplevel"]).map_err(|error| match error.kind() {
            ErrorKind::Unsupported => {
                Error::new(Reason::Unsupported, error.to_string()).hint("without git, attach the files")
            }
            _ => Error::invalid(format!("{} is in no git repository: {error}", folder.display()))
                .hint("run it in one, or attach the files"),
        })?;
        let top = PathBuf::from(top);
        let scratch = root.scratch_folder()?;
        let ours = scratch.path();
        let index = repository.path_of("index")?;
        let (git, paths) = if reach.is_some() {
            check_self_contained(&repository, folder, &top)?;
            // The model may have edited the repository's configuration, so git runs in a bare repository of ours.
            let id_length = repository.text(&["hash-object", "--stdin", "--no-filters"])?.len();
            Git::new(&root.environment, ours).init(&["--bare"], id_length)?;
            copy(&repository.path_of("info/exclude")?, &ours.join("info/exclude"))?;
            for part in os::list(&index.with_file_name(""))?.iter().filter(|name| name.starts_with("sharedindex.")) {
                copy(&index.with_file_name(part), &ours.join(part))?;
            }
            (repository.clone().with("GIT_DIR", ours).with("GIT_WORK_TREE", &top), ALL_BUT_HIDDEN)
        } else {
            let git = Git::new(&root.environment, &top).with("GIT_INDEX_FILE", ours.join("index"));
            (git.with("GIT_OBJECT_DIRECTORY", ours.join("objects")), ALL)
        };
        let objects = repository.path_of("objects")?;
        os::overwrite(&ours.join("objects/info/alternates"), objects.as_os_str().as_encoded_bytes())?;
        copy(&index, &ours.join("index"))?;
        Ok(Self { recorded: record_tree(&git, paths)?, repository, git, top, paths, _scratch: scratch })
    }

    pub(crate) fn head(&self) -> Option<ObjectId> {
        self.repository.text(&["rev-parse", "--verify", "HEAD"]).ok()?.parse().ok()
    }

    /// Stages a patch of all changes since the branch forked from its upstream, or since HEAD if it has no upstream.
    pub(super) fn stage_changes(&self, staging: &mut Staging) -> Result<()> {
        let forked = self.repository.text(&["merge-base", "HEAD", "@{upstream}"]).ok().and_then(|id| id.parse().ok());
        let (label, base) = match forked.or_else(|| self.head()) {
            Some(commit) => ("base-commit", commit),
            None => ("base-tree", self.git.text(&["mktree"])?.parse()?),
        };
        let left_out = if self.paths == ALL { "" } else { "Hidden files are left out.\n" };
        let heading = format!("{label}: {base}\n{left_out}{}", self.recorded.remarks());
        if stage_patch(staging, &self.git, &heading, [&base, &self.recorded.tree], self.paths)? {
            return Ok(());
        }
        Err(Error::invalid(format!("nothing in {} differs from {base}", self.top.display()))
            .hint("send it without the changes"))
    }
}

/// Refuses a repository whose objects could be those of another. A model could otherwise read any repository by linking
/// to it from its own.
fn check_self_contained(repository: &Git, folder: &Path, top: &Path) -> Result<()> {
    let place = |option| fs_err::canonicalize(repository.folder().join(repository.text(&["rev-parse", option])?));
    let own = place("--git-dir")?;
    let common = place("--git-common-dir")?;
    let top = fs_err::canonicalize(top)?;
    // The repository's settings may name any folder as its working tree.
    if !fs_err::canonicalize(folder)?.starts_with(&top) {
        let cause = format!("the repository of {} has its working tree elsewhere", folder.display());
        return Err(Error::new(Reason::NotAllowed, cause).hint("attach the files, or ask your user to send it"));
    }
    let leads_to_top =
        |path: Option<PathBuf>| path.and_then(|path| own.join(path).canonicalize().ok()).is_some_and(|it| it == top);
    let is_linked_worktree = own.parent() == Some(&common.join("worktrees"))
        && leads_to_top(
            fs_err::read_to_string(own.join("gitdir")).ok().map(|path| Path::new(path.trim_end()).with_file_name("")),
        );
    let is_submodule = || leads_to_top(repository.text(&["config", "--local", "core.worktree"]).ok().map(Into::into));
    let files = [own.join("index"), common.join("objects")].map(|path| WalkDir::new(path).follow_root_links(false));
    let borrows = common.join("objects/info/alternates").exists()
        || files.into_iter().flatten().flatten().any(|it| it.file_type().is_symlink());
    if !borrows && (is_linked_worktree || (own == common && (own == top.join(".git") || is_submodule()))) {
        return Ok(());
    }
    let cause = format!("the repository of {} keeps its objects elsewhere", top.display());
    Err(Error::new(Reason::NotAllowed, cause).hint("attach the files, or ask your user to send it"))
}

/// A working tree as a git tree, without the repositories that are nested in it.
pub(crate) struct Recorded {
    pub tree: ObjectId,
    /// The paths of the nested repositories. A submodule is listed only if it has files.
    pub left_out: Vec<String>,
}

impl Recorded {
    pub(super) fn remarks(&self) -> String {
        self.left_out.iter().map(|path| format!("Left out, as a repository of its own: {path:?}\n")).collect()
    }
}

/// Updates the index from the working tree, and writes it as a tree. Nested repositories are excluded, because git
/// would run the filters that their own configuration names.
pub(super) fn record_tree(git: &Git, paths: &[&str]) -> Result<Recorded> {
    let tracked = git.text(&["ls-files", "-z", "--stage"])?;
    let others = git.text(&["ls-files", "-z", "--others", "--exclude-standard"])?;
    let submodules: Vec<&str> =
        tracked.split('\0').filter_map(|line| Some(line.strip_prefix("160000 ")?.split_once('\t')?.1)).collect();
    let nested: Vec<&str> = others.split('\0').filter_map(|path| path.strip_suffix('/')).collect();
    if let Some(odd) = submodules.iter().chain(&nested).find(|path| path.contains(char::REPLACEMENT_CHARACTER)) {
        return Err(Error::invalid(format!("the name of the repository {odd:?} is not UTF-8")).hint("rename it"));
    }
    let mut list: String = paths.iter().map(|path| format!("{path}\0")).collect();
    list.extend(nested.iter().map(|path| format!(":(exclude,literal){path}\0")));
    // Git refuses a literal path below an ignored folder, even as an exclusion, so submodules are spelled as patterns.
    let spelled = |c: char| if c.is_ascii() && c != '/' { format!("[\\{c}]") } else { c.into() };
    let as_pattern = |path: &str| String::from_iter(path.chars().map(spelled));
    list.extend(submodules.iter().map(|path| format!(":(exclude,glob){}\0", as_pattern(path))));
    git.feed(&["add", "--all", "--sparse", "--pathspec-from-file=-", "--pathspec-file-nul"], list.as_bytes())?;
    let has_files = |path: &&str| os::list(&git.folder().join(path)).is_ok_and(|names| !names.is_empty());
    let left_out = nested.into_iter().chain(submodules.into_iter().filter(has_files)).map(Into::into).collect();
    Ok(Recorded { tree: git.text(&["write-tree"])?.parse()?, left_out })
}

/// Stages the difference between two trees as a patch, and returns whether there is any.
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
