//! One node: the layers, wired together over one state root.

use std::{path::PathBuf, sync::Arc};

use crate::store::migration;
use crate::{
    delivery::{Chats, Workers},
    directory::{Directory, Shell},
    mail::Mail,
    model::{Limits, NodeName, Result},
    os::Environment,
    peer::Peers,
    provider::{Provider, Providers},
    store::Store,
    views::Views,
};

#[derive(Clone)]
pub struct Node(Mail);

impl Node {
    /// Opens the root, creating or migrating it if need be. `providers` need not list the built-in `mailbox`.
    pub fn open(environment: Arc<Environment>, providers: &'static [&'static dyn Provider]) -> Result<Self> {
        let mail = Mail::new(Store::open(environment)?, providers, Shell::default());
        migration::run(&mail.store, || mail.directory.take_presence_columns())?;
        Ok(Self(mail))
    }

    /// The same node with its configuration read again, for processes that live long.
    pub fn reopen(&self) -> Result<Self> {
        self.0.reopen().map(Self)
    }

    /// The same node, for a process whose answers go to a model wherever it was started.
    #[must_use]
    pub fn serving_a_model(self) -> Self {
        Self(Mail::new(self.0.store, self.0.providers.built, Shell::new(true)))
    }

    /// The same node, with only the variables that a worker would have.
    pub fn as_a_worker(&self) -> Result<Self> {
        let environment = self.environment();
        Self::open(environment.with_variables(environment.kept_by_workers()).into(), self.0.providers.built)
    }

    /// Names this node, and returns it under that name.
    pub fn set_name(&self, name: &NodeName) -> Result<Self> {
        self.0.directory.set_name(name).and_then(|()| self.reopen())
    }

    pub fn name(&self) -> &NodeName {
        &self.0.root.name
    }

    pub fn limits(&self) -> &Limits {
        self.0.root.limits()
    }

    pub fn environment(&self) -> &Environment {
        &self.0.root.environment
    }

    /// A path under the root.
    pub fn path(&self, relative: &str) -> PathBuf {
        self.0.root.join(relative)
    }

    pub fn store(&self) -> &Store {
        &self.0.store
    }

    pub fn directory(&self) -> &Directory {
        &self.0.directory
    }

    pub fn providers(&self) -> &Providers {
        &self.0.providers
    }

    pub fn mail(&self) -> &Mail {
        &self.0
    }

    pub fn workers(&self) -> Workers<'_> {
        Workers(&self.0)
    }

    pub fn chats(&self) -> Chats<'_> {
        Chats(&self.0)
    }

    pub fn peers(&self) -> Peers<'_> {
        Peers(&self.0)
    }

    pub fn views(&self) -> Views<'_> {
        Views(&self.0)
    }
}
