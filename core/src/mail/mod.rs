//! What senders and readers do: accept, send, ask, inbox, cancel and retry, under the loop guard.

mod accept;
mod access;
mod amend;
mod approvals;
mod ask;
mod attach;
mod chain;
mod enclosure;
mod gate;
mod handout;
mod inbox;
mod jobs;
mod send;
mod snapshot;
mod unpack;
mod workspace;

use std::sync::Arc;

use crate::{
    directory::{Directory, Shell},
    model::Result,
    provider::{Provider, Providers},
    store::{Root, Store},
};

pub(crate) use accept::{Parties, Prepared, Submission};
pub(crate) use access::only_a_person_gives_full_access;
pub(crate) use amend::cancelled;
pub use approvals::Approval;
pub(crate) use approvals::verdict_on;
pub(crate) use ask::POLL;
pub use ask::{Answer, Asker, Outcome, Question};
pub(crate) use attach::AttachScope;
pub(crate) use enclosure::Enclosure;
pub(crate) use gate::{Gate, Skip};
pub use handout::Handout;
pub use inbox::{InboxFilter, Page};
pub(crate) use jobs::{job_of, waits_on_own_request};
pub use send::{Draft, Sent};
pub(crate) use snapshot::Snapshot;
pub(crate) use workspace::{Changes, PatchState, WORKSPACES, Workspace, without_changes};

/// The pipeline, with all that it stands on. The command line, the MCP server and the relay share it.
#[derive(Clone)]
pub struct Mail {
    pub(crate) root: Root,
    pub(crate) store: Store,
    pub(crate) directory: Directory,
    pub(crate) providers: Providers,
}

impl Mail {
    pub(crate) fn new(mut store: Store, built: &'static [&'static dyn Provider], shell: Shell) -> Self {
        store.root.names = Directory::node_names(&store.root);
        let providers = Providers::new(&store.root, built);
        let directory = Directory::new(&store, Arc::new(providers.clone()), shell);
        Self { root: store.root.clone(), store, directory, providers }
    }

    /// The same, with the configuration read again, for processes that live long.
    pub(crate) fn reopen(&self) -> Result<Self> {
        Ok(Self::new(self.store.reopen()?, self.providers.built, Shell::new(self.directory.shell.serves_a_model)))
    }
}
