//! Logging in: which methods are tried in what order, and what a failure means.

mod keys;
mod typed;

use std::{path::PathBuf, pin::pin, time::Duration};

use axiowl_core::text;
use russh::{MethodKind, MethodSet, client::AuthResult, keys::ssh_key::public::KeyData};
use tokio::time::{Instant, timeout_at};

use super::{
    DialError, Step,
    config::Host,
    dial::{Banner, Dialler, Handle},
};
use crate::node_key;

const TRIES: usize = 3;
/// How long a person gets to visit the address that a server's banner names.
const BROWSER_PATIENCE: Duration = Duration::from_mins(4);

pub(crate) enum Keys {
    /// This file, and after it only what the server demands as a second factor.
    Only(PathBuf),
    /// `first`, then whatever `ssh` would try. `then_ours` ends with this node's key, which a listener may trust.
    Users { first: Option<PathBuf>, then_ours: bool },
}

/// One login in progress.
struct Attempt<'a, 'b> {
    dialler: &'a mut Dialler<'b>,
    handle: &'a mut Handle,
    banner: Banner,
    /// How long the server may take over each answer.
    patience: Duration,
    host: &'a Host,
    /// What the server will still consider.
    methods: MethodSet,
    /// It has accepted one factor and wants another.
    partial: bool,
    offered: Vec<KeyData>,
    /// What was tried or could not be, for the error.
    notes: Vec<String>,
}

/// Ends the login early, one way or the other.
enum Stop {
    Accepted,
    Broken(String),
    Unanswered,
}

impl Dialler<'_> {
    /// Says whether it was this node's own key that got in.
    pub(super) async fn authenticate(
        &mut self,
        handle: &mut Handle,
        banner: Banner,
        host: &Host,
        keys: &Keys,
    ) -> Result<bool, DialError> {
        let (methods, our_key) = (MethodSet::empty(), node_key::key_path(self.node));
        let patience = self.patience();
        let mut attempt = Attempt {
            dialler: self,
            handle,
            banner,
            patience,
            host,
            methods,
            partial: false,
            offered: vec![],
            notes: vec![],
        };
        let mut used_our_key = matches!(keys, Keys::Only(_));
        let mut outcome = attempt.run(keys).await;
        if outcome.is_ok() && matches!(keys, Keys::Users { then_ours: true, .. }) {
            let notes = attempt.notes.len();
            (outcome, used_our_key) = (attempt.key_file(&our_key).await, true);
            attempt.notes.truncate(notes);
        }
        let who = format!("{}@{host}", host.user);
        let notes =
            if attempt.notes.is_empty() { "there was no key to offer".into() } else { attempt.notes.join("; ") };
        let banner = attempt.banner.borrow().clone();
        let address = login_address(&banner).map(|address| text::excerpt(address, 300));
        let notes = address.iter().fold(notes, |notes, address| format!("{notes}; its banner names {address}"));
        match (outcome, address) {
            (Err(Stop::Accepted), _) => Ok(used_our_key),
            (Err(Stop::Unanswered), Some(address)) => Err(DialError::at(
                Step::Login,
                format!("the login to {who} needs a person: it asks for a visit to {address}"),
                "run the command at a terminal, or hold the link there with `axiowl node connect NODE`",
            )),
            (Err(Stop::Unanswered), None) => Err(DialError::at(
                Step::Tcp,
                format!("the connection to {host} broke during the login: the server did not answer"),
                "try again",
            )),
            // A server that hangs up after many refusals has refused us; a line that breaks at once has not.
            (Err(Stop::Broken(cause)), _) if attempt.offered.len() < TRIES => Err(DialError::at(
                Step::Tcp,
                format!("the connection to {host} broke during the login: {cause}"),
                "try again",
            )),
            _ if attempt.dialler.terminal.is_none() && attempt.needs_person(keys) => Err(DialError::at(
                Step::Login,
                format!("the login to {who} needs a person: {notes}"),
                "run the command at a terminal, or hold the link there with `axiowl node connect NODE`",
            )),
            _ if attempt.offered.is_empty()
                && !attempt.allows(MethodKind::Password)
                && attempt.dialler.terminal.is_none() =>
            {
                Err(DialError {
                    empty_handed: true,
                    ..DialError::at(
                        Step::Login,
                        format!("nothing could log in to {who}: {notes}"),
                        "load one into ssh-agent, or pass --identity KEY to `axiowl node add DESTINATION`",
                    )
                })
            }
            _ => Err(DialError::at(
                Step::Login,
                format!("{who} refused the login: {notes}"),
                "make `ssh DESTINATION` work, or pass --identity KEY, and run `axiowl node add DESTINATION`",
            )),
        }
    }
}

fn login_address(banner: &str) -> Option<&str> {
    banner.split_whitespace().find(|word| word.starts_with("https://") || word.starts_with("http://"))
}

impl Attempt<'_, '_> {
    fn allows(&self, method: MethodKind) -> bool {
        self.methods.contains(&method)
    }

    fn needs_person(&self, keys: &Keys) -> bool {
        let could_type = self.allows(MethodKind::Password) || self.allows(MethodKind::KeyboardInteractive);
        (could_type && (self.partial || matches!(keys, Keys::Users { .. })))
            || self.notes.iter().any(|note| note.ends_with("passphrase"))
    }

    /// `Ok` means that everything was tried in vain.
    async fn run(&mut self, keys: &Keys) -> Result<(), Stop> {
        self.ask_for_methods().await?;
        match keys {
            Keys::Only(path) => self.key_file(path).await?,
            Keys::Users { first, .. } => self.users_keys(first.as_deref()).await?,
        }
        if self.partial || matches!(keys, Keys::Users { .. }) {
            self.typed().await?;
        }
        Ok(())
    }

    /// A server sends its banner now. Some name an address in it, and let the user in once that has been visited.
    async fn ask_for_methods(&mut self) -> Result<(), Stop> {
        let mut deadline = Instant::now() + self.patience;
        let answer = {
            let mut asking = pin!(self.handle.authenticate_none(&self.host.user));
            let mut shown = 0;
            loop {
                tokio::select! {
                    biased;
                    Ok(()) = self.banner.changed() => {}
                    answer = timeout_at(deadline, &mut asking) => break answer,
                }
                let said = self.banner.borrow_and_update().get(shown..).unwrap_or_default().to_owned();
                shown += said.len();
                let Some(terminal) = self.dialler.terminal else { continue };
                if login_address(&said).is_some() {
                    (self.patience, deadline) = (BROWSER_PATIENCE, Instant::now() + BROWSER_PATIENCE);
                }
                if !self.dialler.banners.contains(&said) {
                    terminal.tell(said.trim_end());
                    self.dialler.banners.push(said);
                }
            }
        };
        self.judge(answer, None)
    }

    fn judge<E: std::fmt::Display>(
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
                (self.methods, self.partial) = (remaining_methods, self.partial || partial_success);
                let verdict = if partial_success { "was accepted, but is not enough" } else { "was refused" };
                self.notes.extend(what.map(|what| format!("{what} {verdict}")));
                Ok(())
            }
            Ok(Err(error)) => Err(Stop::Broken(error.to_string())),
            Err(_) => Err(Stop::Unanswered),
        }
    }
}
