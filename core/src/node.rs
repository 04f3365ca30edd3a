//! One node: a state root, its configuration, and the providers that this build has.

use std::{
    path::PathBuf,
    sync::{Arc, OnceLock},
};

use crate::{
    Environment, Error, Limits, NodeName, Party, Reason, Result, config::Config, mailbox::Mailbox, provider::Provider,
    root::Root, text,
};

#[derive(Clone)]
pub struct Node {
    pub(crate) environment: Arc<Environment>,
    pub(crate) providers: &'static [&'static dyn Provider],
    pub(crate) root: Root,
    pub(crate) config: Config,
    pub(crate) name: NodeName,
    pub(crate) shell: Shell,
    pub(crate) serves_a_model: bool,
}

/// Who owns this process's shell, each found out when it is first needed.
#[derive(Clone, Default)]
pub(crate) struct Shell {
    pub agents: OnceLock<Vec<String>>,
    pub party: OnceLock<Option<Party>>,
}

impl Node {
    /// Opens the root, creating it if need be. `providers` need not list the built-in `mailbox`.
    pub fn open(environment: Arc<Environment>, providers: &'static [&'static dyn Provider]) -> Result<Self> {
        let root = Root::open(&environment.root)?;
        root.check_machine()?;
        Self::configured(environment, providers, root)
    }

    /// The same node with its configuration read again, for processes that live long.
    pub fn reopen(&self) -> Result<Self> {
        let again =
            Self::configured(Arc::clone(&self.environment), self.providers, Root::open(&self.environment.root)?)?;
        Ok(Self { serves_a_model: self.serves_a_model, ..again })
    }

    fn configured(
        environment: Arc<Environment>,
        providers: &'static [&'static dyn Provider],
        root: Root,
    ) -> Result<Self> {
        let config = Config::load(&root.config())?;
        let name = config.name.clone().unwrap_or_else(default_name);
        Ok(Self { environment, providers, root, config, name, shell: Shell::default(), serves_a_model: false })
    }

    pub fn name(&self) -> &NodeName {
        &self.name
    }

    pub fn limits(&self) -> &Limits {
        &self.config.limits
    }

    pub fn environment(&self) -> &Environment {
        &self.environment
    }

    /// A path under the root.
    pub fn path(&self, relative: &str) -> PathBuf {
        self.root.join(relative)
    }

    pub fn providers(&self) -> impl Iterator<Item = &'static dyn Provider> + use<> {
        [&Mailbox as &dyn Provider].into_iter().chain(self.providers.iter().copied())
    }

    /// The providers of the same vendor, this one included. They share its program, its MCP server and its session ids.
    pub(crate) fn kin(&self, provider: &dyn Provider) -> impl Iterator<Item = &'static dyn Provider> + use<> {
        let short = provider.about().short;
        self.providers().filter(move |other| other.about().short == short)
    }

    /// Whether a provider's agents are a vendor's chats, and not mailboxes or programs.
    pub(crate) fn has_chats(&self, provider: &str) -> bool {
        self.provider(provider).is_ok_and(|it| it.can("discover"))
    }

    pub fn provider(&self, id: &str) -> Result<&'static dyn Provider> {
        self.providers().find(|provider| provider.id().eq_ignore_ascii_case(id)).ok_or_else(|| {
            let known: Vec<_> = self.providers().map(Provider::id).collect();
            Error::new(Reason::UnknownProvider, format!("{} has no provider `{}`", self.name, text::excerpt(id, 40)))
                .hint(format!("use one of {}; `axiowl list providers` describes them", known.join(", ")))
        })
    }
}

fn default_name() -> NodeName {
    let host = NodeName::from_host(&gethostname::gethostname().to_string_lossy());
    // WSL has the host name of the Windows around it, which is a node of its own.
    let kernel = fs_err::read_to_string("/proc/sys/kernel/osrelease").unwrap_or_default();
    if kernel.to_ascii_lowercase().contains("microsoft") { format!("{host}-wsl").parse().unwrap_or(host) } else { host }
}
