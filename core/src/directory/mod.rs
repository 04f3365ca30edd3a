//! Who is there: the two registries, names, discovery, senders and grants.

mod agents;
mod discovery;
mod grants;
mod listing;
mod merge;
mod node_names;
mod nodes;
pub(crate) mod registry;
mod resolve;
mod scan;
mod selection;
mod sender;
mod shell;
mod toolless;
mod turns;

use std::sync::Arc;

use crate::{
    model::{Ability, About, AgentName, Error, NodeName, Reason, Result, text},
    store::{Root, Store},
};

pub use agents::{Agent, NewAgent};
pub use discovery::Discovered;
pub(crate) use discovery::in_parallel;
pub(crate) use grants::Grants;
pub use grants::{Caller, GrantChange, Writer};
pub use listing::{AgentList, Listing};
pub use registry::NodeRow;
pub(crate) use registry::{AgentRow, Namer, Source};
pub(crate) use resolve::{Match, Place, Resolved, pick};
pub(crate) use scan::Scan;
pub use selection::Criteria;
pub(crate) use selection::MOST_TARGETS;
pub(crate) use sender::{AGENT_VARIABLE, MESSAGE_VARIABLE};
pub use sender::{Author, Sender};
pub(crate) use shell::Shell;
pub(crate) use turns::HostedTurn;

/// What the directory needs of the providers. It is a trait because they are in a later layer.
pub(crate) trait Vendors: Send + Sync {
    fn abouts(&self) -> Vec<&'static About>;
    fn scan(&self, provider: &About) -> Result<Scan>;
    /// Checks and normalises the session id that a user gives to `agent add`.
    fn adopt(&self, provider: &About, name: &AgentName, session_id: Option<&str>) -> Result<String>;
    /// The sessions in whose shells this process runs.
    fn shell_sessions(&self) -> Vec<String>;

    /// Finds a provider by its id, or by its vendor's short name, which stands for that vendor's first provider.
    fn about(&self, id: &str, node: &NodeName) -> Result<&'static About> {
        let by =
            |name: fn(&About) -> &str| self.abouts().into_iter().find(|about| name(about).eq_ignore_ascii_case(id));
        by(|about| about.id).or_else(|| by(|about| about.short)).ok_or_else(|| {
            let known: Vec<_> = self.abouts().iter().map(|about| about.id).collect();
            Error::new(Reason::UnknownProvider, format!("{node} has no provider `{}`", text::excerpt(id, 40)))
                .hint(format!("use one of {}; `axiowl list providers` describes them", known.join(", ")))
        })
    }
}

#[derive(Clone)]
pub struct Directory {
    root: Root,
    store: Store,
    vendors: Arc<dyn Vendors>,
    pub(crate) shell: Shell,
}

impl Directory {
    pub(crate) fn new(store: &Store, vendors: Arc<dyn Vendors>, shell: Shell) -> Self {
        Self { root: store.root.clone(), store: store.clone(), vendors, shell }
    }

    fn about(&self, provider: &str) -> Result<&'static About> {
        self.vendors.about(provider, &self.root.name)
    }

    /// The providers of the same vendor, this one included. They share its program, its MCP server and its session ids.
    fn same_vendor(&self, provider: &About) -> Vec<&'static About> {
        self.vendors.abouts().into_iter().filter(|other| other.short == provider.short).collect()
    }

    /// Whether a provider's agents are a vendor's chats, and not mailboxes or programs.
    pub(crate) fn has_chats(&self, provider: &str) -> bool {
        self.about(provider).is_ok_and(|about| about.can(Ability::Discover))
    }
}
