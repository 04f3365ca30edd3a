//! Logging in: which methods are tried in what order, and what a failure means.

mod attempt;
mod keys;
mod typed;

use std::{path::PathBuf, pin::pin, time::Duration};

use attempt::{Attempt, Stop, TRIES};
use axiowl_core::text;
use russh::MethodKind;
use tokio::time::{Instant, timeout_at};

use super::{
    client::{Banner, Handle},
    config::Host,
    dialler::Dialler,
};
use crate::{
    failure::{DialError, Step},
    node_key,
};

/// How long a person gets to visit the address that a server's banner names.
const BROWSER_PATIENCE: Duration = Duration::from_mins(4);

/// Which keys a login offers.
pub(crate) enum Keys {
    /// Only this key file. A password or code is given only if the server demands a second factor.
    Only(PathBuf),
    /// The key file `first`, then whatever `ssh` would try. With `then_ours`, this node's own key is tried last, since
    /// an AxiOwl listener may trust it.
    Users { first: Option<PathBuf>, then_ours: bool },
}

impl Dialler<'_> {
    /// Logs in, and returns whether it was this node's own key that the server accepted.
    pub(super) async fn authenticate(
        &mut self,
        handle: &mut Handle,
        banner: Banner,
        host: &Host,
        keys: &Keys,
    ) -> Result<bool, DialError> {
        let our_key = node_key::key_path(self.node);
        let mut attempt = Attempt::new(self, handle, banner, host);
        let mut used_our_key = matches!(keys, Keys::Only(_));
        let mut outcome = attempt.run(keys).await;
        if outcome.is_ok() && matches!(keys, Keys::Users { then_ours: true, .. }) {
            // The user did not ask for our key, so an error says nothing about it.
            let notes = attempt.notes.len();
            outcome = attempt.key_file(&our_key).await;
            used_our_key = true;
            attempt.notes.truncate(notes);
        }
        match outcome {
            Err(Stop::Accepted) => Ok(used_our_key),
            outcome => Err(attempt.failure(outcome.err(), keys)),
        }
    }
}

/// The web address in a banner, which the user may have to visit to complete the login.
fn login_address(banner: &str) -> Option<&str> {
    banner.split_whitespace().find(|word| word.starts_with("https://") || word.starts_with("http://"))
}

impl Attempt<'_, '_> {
    /// Explains why the login failed. `stop` is `None` if the server refused everything that we had to offer.
    fn failure(&self, stop: Option<Stop>, keys: &Keys) -> DialError {
        let host = self.host;
        let who = format!("{}@{host}", host.user);
        let banner = self.banner.borrow().clone();
        let address = login_address(&banner).map(|address| text::excerpt(address, 300));
        let mut notes = if self.notes.is_empty() { "there was no key to offer".into() } else { self.notes.join("; ") };
        if let Some(address) = &address {
            notes += &format!("; its banner names {address}");
        }
        let broke = |cause: &str| {
            DialError::at(Step::Tcp, format!("the connection to {host} broke during the login: {cause}"), "try again")
        };
        let needs_a_person = |why: &str| {
            let hint = "run the command at a terminal, or hold the link there with `axiowl node connect NODE`";
            DialError::at(Step::Login, format!("the login to {who} needs a person: {why}"), hint)
        };
        let is_unattended = self.dialler.terminal.is_none();
        match (stop, address) {
            (Some(Stop::Unanswered), Some(address)) => needs_a_person(&format!("it asks for a visit to {address}")),
            (Some(Stop::Unanswered), None) => broke("the server did not answer"),
            // Servers hang up after several refused keys, so only an earlier break counts as a fault of the connection.
            (Some(Stop::Broken(cause)), _) if self.offered.len() < TRIES => broke(&cause),
            _ if is_unattended && self.needs_person(keys) => needs_a_person(&notes),
            _ if is_unattended && self.offered.is_empty() && !self.allows(MethodKind::Password) => {
                let hint = "load one into ssh-agent, or pass --identity KEY to `axiowl node add DESTINATION`";
                let failure = DialError::at(Step::Login, format!("nothing could log in to {who}: {notes}"), hint);
                DialError { had_no_key: true, ..failure }
            }
            _ => DialError::at(
                Step::Login,
                format!("{who} refused the login: {notes}"),
                "make `ssh DESTINATION` work, or pass --identity KEY, and run `axiowl node add DESTINATION`",
            ),
        }
    }

    fn needs_person(&self, keys: &Keys) -> bool {
        let could_type = self.allows(MethodKind::Password) || self.allows(MethodKind::KeyboardInteractive);
        (could_type && (self.partial || matches!(keys, Keys::Users { .. })))
            || self.notes.iter().any(|note| note.ends_with("passphrase"))
    }

    /// Tries each way of logging in. `Ok` means that all were refused; success is `Stop::Accepted`.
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

    /// Asks which login methods the server allows, and shows the banner that it sends meanwhile. Some servers name a
    /// web address in the banner, and answer only once the user has visited it.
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
                    self.patience = BROWSER_PATIENCE;
                    deadline = Instant::now() + BROWSER_PATIENCE;
                }
                if !self.dialler.banners.contains(&said) {
                    terminal.tell(said.trim_end());
                    self.dialler.banners.push(said);
                }
            }
        };
        self.judge(answer, None)
    }
}
