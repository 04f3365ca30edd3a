//! The state root: its format version, the machine that it belongs to, its configuration and its locks.

use std::{
    path::{Path, PathBuf},
    sync::Arc,
    time::SystemTime,
};

use super::{CONFIG_FILE, Config};
use crate::{
    model::{Destination, Error, Limits, NodeName, NodeNames, Reason, Result, text},
    os::{self, Environment, Lock},
};

const FORMAT: u32 = 2;
pub(super) const FORMAT_FILE: &str = "format";
/// What may be there before the root is made. `bin` is where the MSI puts the program.
const CONTENTS: [&str; 7] = ["bin", CONFIG_FILE, FORMAT_FILE, "keys", "logs", "registry", "runtime"];

#[derive(Clone)]
pub(crate) struct Root {
    pub environment: Arc<Environment>,
    pub config: Arc<Config>,
    /// This node's name.
    pub name: NodeName,
    pub names: NodeNames,
}

impl Root {
    pub(super) fn open(environment: Arc<Environment>) -> Result<Self> {
        let folder = &environment.root;
        if format_of(folder)?.is_none() {
            prepare(folder)?;
        }
        check_machine(folder)?;
        let config = Config::load(&folder.join(CONFIG_FILE))?;
        let name = config.name.clone().unwrap_or_else(default_name);
        Ok(Self { names: NodeNames::new(name.clone(), Default::default()), name, config: config.into(), environment })
    }

    pub(super) fn is_current(&self) -> Result<bool> {
        Ok(format_of(self.path())? == Some(FORMAT))
    }

    pub(super) fn mark_current(&self) -> Result<()> {
        // Format 1 left the folder of the node's key as it was inherited, on Windows.
        os::optional(os::make_private(&self.join("keys")))?;
        os::touch(&self.sweep_stamp())?;
        Ok(os::replace(&self.join(FORMAT_FILE), format!("{FORMAT}\n").as_bytes())?)
    }

    pub(crate) fn path(&self) -> &Path {
        &self.environment.root
    }

    pub(crate) fn join(&self, path: impl AsRef<Path>) -> PathBuf {
        self.path().join(path)
    }

    pub(crate) fn limits(&self) -> &Limits {
        &self.config.limits
    }

    pub(crate) fn sweep_stamp(&self) -> PathBuf {
        self.join("runtime/swept")
    }

    pub(crate) fn lock_path(&self, name: &str) -> PathBuf {
        self.join("runtime/locks").join(name)
    }

    pub(crate) fn lock(&self, name: &str) -> Result<Lock> {
        Ok(Lock::wait(&self.lock_path(name))?)
    }

    /// The lock of the one process that works on a queue.
    pub(crate) fn worker_lock_path(&self, queue: &Destination) -> PathBuf {
        self.lock_path(&format!("{queue}.worker"))
    }
}

/// `None` if the folder is no root yet. A later format is an error.
fn format_of(folder: &Path) -> Result<Option<u32>> {
    let written = text::read(&folder.join(FORMAT_FILE))?;
    match written.trim().parse() {
        _ if written.is_empty() => Ok(None),
        Ok(format @ ..=FORMAT) => Ok(Some(format)),
        _ => {
            let (folder, found) = (folder.display(), text::excerpt(&written, 20));
            let cause = format!("{folder} holds format {found}, and this AxiOwl reads up to format {FORMAT}");
            Err(Error::new(Reason::Unsupported, cause).hint("upgrade AxiOwl; nothing was changed"))
        }
    }
}

fn prepare(folder: &Path) -> Result<()> {
    os::create_folders(folder)?;
    if os::list(folder)?.iter().all(|name| CONTENTS.contains(&name.as_str())) {
        os::make_private(folder)?;
    } else if !os::is_private(folder)? {
        return Err(Error::invalid(format!("{} holds other files, and other users can read it", folder.display()))
            .hint("keep AxiOwl's state in a folder of its own"));
    }
    Ok(["registry", "logs", "keys"].iter().try_for_each(|name| os::create_folders(&folder.join(name)).map(drop))?)
}

/// Sockets, SQLite's shared memory, and on many servers locks, do not work between machines that share a folder.
fn check_machine(folder: &Path) -> Result<()> {
    let (path, ours) = (folder.join("machine"), os::machine_id());
    match text::read(&path)?.trim() {
        "" => Ok(os::replace(&path, format!("{ours}\n").as_bytes())?),
        theirs if theirs == ours => Ok(()),
        _ => Err(Error::new(Reason::NotAllowed, format!("{} belongs to another machine", folder.display())).hint(
            format!(
                "set AXIOWL_HOME to a folder on this machine's own disk; if the root has moved here for good, delete {}",
                path.display()
            ),
        )),
    }
}

fn default_name() -> NodeName {
    let host = NodeName::from_host(&gethostname::gethostname().to_string_lossy());
    // WSL has the host name of the Windows around it, which is a node of its own.
    let kernel = fs_err::read_to_string("/proc/sys/kernel/osrelease").unwrap_or_default();
    if kernel.to_ascii_lowercase().contains("microsoft") { format!("{host}-wsl").parse().unwrap_or(host) } else { host }
}

/// The program file as it was when this process began.
pub(crate) struct Installed {
    path: PathBuf,
    stamp: Option<(u64, SystemTime)>,
}

impl Installed {
    pub(crate) fn now(root: &Root) -> Self {
        let path = root.environment.program.clone();
        Self { stamp: stamp(&path), path }
    }

    pub(crate) fn was_replaced(&self) -> bool {
        stamp(&self.path).is_some_and(|now| Some(now) != self.stamp)
    }
}

fn stamp(path: &Path) -> Option<(u64, SystemTime)> {
    let file = path.metadata().ok()?;
    Some((file.len(), file.modified().ok()?))
}
