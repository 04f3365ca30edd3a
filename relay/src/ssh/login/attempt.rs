//! The state of one login in progress, which all of its methods share.

use std::time::Duration;

use russh::{MethodKind, MethodSet, client::AuthResult, keys::ssh_key::public::KeyData};

use crate::ssh::{
    client::{Banner, Handle},
    config::Host,
    dialler::Dialler,
};

/// How often a person is asked for one password or passphrase.
pub(super) const TRIES: usize = 3;

pub(super) struct Attempt<'a, 'b> {
    pub dialler: &'a mut Dialler<'b>,
    pub handle: &'a mut Handle,
    pub banner: Banner,
    /// How long the server may take over each answer.
    pub patience: Duration,
    pub host: &'a Host,
    /// The login methods that the server still allows.
    pub methods: MethodSet,
    /// Whether the server has accepted one factor and wants another.
    pub partial: bool,
    /// The keys that the server has been offered.
    pub offered: Vec<KeyData>,
    /// What was tried, or could not be tried, for the error message.
    pub notes: Vec<String>,
}

/// Why no further method is tried. Success is among these, so that `?` ends the login then too.
pub(super) enum Stop {
    Accepted,
    Broken(String),
    Unanswered,
}

impl<'a, 'b> Attempt<'a, 'b> {
    pub(super) fn new(dialler: &'a mut Dialler<'b>, handle: &'a mut Handle, banner: Banner, host: &'a Host) -> Self {
        Self {
            patience: dialler.patience(),
            dialler,
            handle,
            banner,
            host,
            methods: MethodSet::empty(),
            partial: false,
            offered: vec![],
            notes: vec![],
        }
    }

    pub(super) fn allows(&self, method: MethodKind) -> bool {
        self.methods.contains(&method)
    }

    /// A password or passphrase to try. Round 0 uses one that we already know; later rounds ask the person.
    pub(super) fn secret(&mut self, label: &str, round: usize) -> Option<String> {
        match round {
            0 => self.dialler.recall(label).inspect_err(|error| self.notes.push(error.to_string())).ok()?,
            _ => self.dialler.terminal?.ask(&format!("Enter the {label}: "), false).filter(|typed| !typed.is_empty()),
        }
    }

    /// Records the server's answer to one try. `what` names what was offered, for the notes. `Ok` means to try more.
    pub(super) fn judge<E: std::fmt::Display>(
        &mut self,
        result: Result<Result<AuthResult, E>, tokio::time::error::Elapsed>,
        what: Option<&str>,
    ) -> Result<(), Stop> {
        match result {
            Ok(Ok(AuthResult::Success)) => Err(Stop::Accepted),
            Ok(Ok(AuthResult::Failure { remaining_methods, .. }))
                if remaining_methods.is_empty() && self.handle.is_closed() =>
            {
                Err(Stop::Broken("the server hung up".into()))
            }
            Ok(Ok(AuthResult::Failure { remaining_methods, partial_success })) => {
                self.methods = remaining_methods;
                self.partial |= partial_success;
                let verdict = if partial_success { "was accepted, but is not enough" } else { "was refused" };
                self.notes.extend(what.map(|what| format!("{what} {verdict}")));
                Ok(())
            }
            Ok(Err(error)) => Err(Stop::Broken(error.to_string())),
            Err(_) => Err(Stop::Unanswered),
        }
    }
}
