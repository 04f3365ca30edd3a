//! The state root: its format version, the machine that it belongs to, its configuration and its locks.

use std::{
    path::{Path, PathBuf},
    sync::Arc,
};

use super::{CONFIG_FILE, Config};
use crate::{
    model::{Destination, Error, Limits, NodeName, NodeNames, Reason, Result, text},
    os::{self, Environment, Lock},
};

const FORMAT: u32 = 2;
pub(super) const FORMAT_FILE: &str = "format";
/// The entries that a folder may hold before it becomes a root, and still count as AxiOwl's alone. `bin` is where the
/// MSI puts the program.
const OWN_ENTRIES: [&str; 7] = ["bin", CONFIG_FILE, FORMAT_FILE, "keys", "logs", "registry", "runtime"];

/// The folder that holds a node's state, with the configuration that was read from it.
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
        // On Windows, format 1 left the root and the folder of the node's key with the permissions that they inherited.
        os::make_private(self.path())?;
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

    /// The file whose modification time says when the last sweep was started.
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

/// The root's format version, or `None` if the folder is not a root yet. A format newer than ours is an error.
fn format_of(folder: &Path) -> Result<Option<u32>> {
    let written = text::read(&folder.join(FORMAT_FILE))?;
    match written.trim().parse() {
        _ if written.is_empty() => Ok(None),
        Ok(format @ ..=FORMAT) => Ok(Some(format)),
        _ => {
            let folder = folder.display();
            let found = text::excerpt(&written, 20);
            let cause = format!("{folder} holds format {found}, and this AxiOwl reads up to format {FORMAT}");
            Err(Error::new(Reason::Unsupported, cause).hint("upgrade AxiOwl; nothing was changed"))
        }
    }
}

/// Makes a folder ready to become a root. A folder that also holds other files keeps its permissions, so it must be
/// private already.
fn prepare(folder: &Path) -> Result<()> {
    os::create_folders(folder)?;
    if os::list(folder)?.iter().all(|name| OWN_ENTRIES.contains(&name.as_str())) {
        os::make_private(folder)?;
    } else if !os::is_private(folder)? {
        return Err(Error::invalid(format!("{} holds other files, and other users can read it", folder.display()))
            .hint("keep AxiOwl's state in a folder of its own"));
    }
    for name in ["registry", "logs", "keys"] {
        os::create_folders(&folder.join(name))?;
    }
    Ok(())
}

/// Binds the root to the first machine that opens it, and refuses any other. Sockets, SQLite's shared memory and, on
/// many file servers, locks do not work between machines that share a folder.
fn check_machine(folder: &Path) -> Result<()> {
    let path = folder.join("machine");
    let ours = os::machine_id();
    match text::read(&path)?.trim() {
        "" => Ok(os::replace(&path, format!("{ours}\n").as_bytes())?),
        theirs if theirs == ours => Ok(()),
        _ => {
            let cause = format!("{} belongs to another machine", folder.display());
            Err(Error::new(Reason::NotAllowed, cause).hint(format!(
                "set AXIOWL_HOME to a folder on this machine's own disk; if the root has moved here for good, delete {}",
                path.display()
            )))
        }
    }
}

fn default_name() -> NodeName {
    let host = NodeName::from_host(&gethostname::gethostname().to_string_lossy());
    // WSL has the host name of the Windows around it, which is a node of its own.
    let kernel = fs_err::read_to_string("/proc/sys/kernel/osrelease").unwrap_or_default();
    if kernel.to_ascii_lowercase().contains("microsoft") { format!("{host}-wsl").parse().unwrap_or(host) } else { host }
}
