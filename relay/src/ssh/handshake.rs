//! The SSH handshake with one machine, and the decision whether to trust a host key that is not on record.

use std::{sync::Arc, time::Duration};

use russh::{client, keys::PublicKey};
use tokio::{sync::watch, time::timeout};

use super::{
    algorithms,
    client::{Banner, Client, Handle, HandshakeError, fingerprint},
    config::Host,
    dialler::Dialler,
    host_keys::{self, KnownKeys, Verdict},
    terminal::Terminal,
};
use crate::failure::{DialError, Step};

impl Dialler<'_> {
    /// Connects to `host`, by way of the bastion `through` if there is one. `is_target` is false for a bastion.
    ///
    /// `vouched` holds the fingerprints of `--host-key` that no earlier hop has used. Each counts for one machine, so that
    /// a bastion cannot pass for the machine behind it.
    pub(super) async fn handshake(
        &self,
        host: &Host,
        through: Option<&Handle>,
        is_target: bool,
        vouched: &mut Vec<String>,
    ) -> Result<(Handle, Banner), DialError> {
        if let Some(setting) = host.unsupported_setting() {
            let detail = format!("only the ssh program can honour {setting} for {host}, and it did not get in");
            return Err(DialError::at(Step::Tcp, detail, "make `ssh DESTINATION true` work without asking anything"));
        }
        let mut pinned = false;
        loop {
            let known = KnownKeys::load(self.node, host);
            let mut config = client::Config::default();
            config.preferred = algorithms::for_host(host, &known);
            // These timeouts end a file copy that has stalled. A relay session notices silence sooner, with its own
            // pings.
            config.keepalive_interval = Some(Duration::from_secs(30));
            config.inactivity_timeout = Some(Duration::from_mins(5));
            let (banner, said) = watch::channel(String::new());
            let required = if is_target { vouched.clone() } else { vec![] };
            let (shown, shown_key) = watch::channel(String::new());
            let handler = Client { known, required, banner, shown };
            let stream = self.stream(host, through).await?;
            let cause = match timeout(self.patience(), client::connect_stream(Arc::new(config), stream, handler)).await
            {
                Ok(Ok(handle)) => {
                    if let Some(used) = vouched.iter().position(|print| *print == *shown_key.borrow()) {
                        vouched.remove(used);
                    }
                    return Ok((handle, said));
                }
                // The connection is closed before the user is asked about the key, so that no timeout runs while they
                // think. We then connect again.
                Ok(Err(HandshakeError::Untrusted(verdict, key))) if !pinned => {
                    self.confirm_host_key(host, verdict, &key, is_target, vouched)?;
                    host_keys::pin(self.node, &host.key_name(), Some(&key))
                        .map_err(|error| DialError::new(Step::HostKey, error))?;
                    pinned = true;
                    continue;
                }
                Ok(Err(HandshakeError::Untrusted(..))) => "its host key changed from one connection to the next".into(),
                Ok(Err(HandshakeError::Ssh(error))) => error.to_string(),
                Err(_) => format!("no answer came within {}", axiowl_core::time::span(self.patience())),
            };
            // The command is not quoted, since it may hold a password, and this text goes into receipts.
            let proxy = if host.proxy_command().is_some() { " through its ProxyCommand" } else { "" };
            let detail = format!("{host} did not complete an SSH handshake{proxy}: {cause}");
            return Err(DialError::at(
                Step::Tcp,
                detail,
                "check that an SSH server listens there, as with `ssh DESTINATION true`",
            ));
        }
    }

    /// Succeeds if the user accepts a key that `known_hosts` does not: with `--host-key`, through
    /// `StrictHostKeyChecking`, or when asked. A revoked key is never accepted.
    fn confirm_host_key(
        &self,
        host: &Host,
        verdict: Verdict,
        key: &PublicKey,
        is_target: bool,
        vouched: &[String],
    ) -> Result<(), DialError> {
        let print = fingerprint(key);
        let kind = key.algorithm();
        let check = "check it on that machine with `ssh-keygen -lf` on its host key in /etc/ssh";
        let user_accepts = |terminal: &dyn Terminal| {
            terminal.tell(&format!("{host} is a new host. Its {kind} key has the fingerprint\n  {print}"));
            let answer = terminal.ask("Trust it (yes/no)? ", true).unwrap_or_default();
            answer.trim().eq_ignore_ascii_case("yes") || answer.trim() == print
        };
        let is_distrusted = !matches!(verdict, Verdict::Unknown);
        let (detail, hint) = match verdict {
            Verdict::Revoked(place) => (
                format!("the host key of {host}, {print}, is revoked at {place}"),
                "give that machine a new host key, then run `axiowl node add DESTINATION --host-key SHA256:…`".into(),
            ),
            _ if vouched.contains(&print) => return Ok(()),
            _ if is_target && !vouched.is_empty() => (
                format!("the host key of {host} is {print} ({kind}), which is not what --host-key gave"),
                format!("someone may be in between; {check}"),
            ),
            Verdict::Changed(place) => (
                format!("the host key of {host} has changed: it is {print}, and {place} records another"),
                format!(
                    "someone may be in between; if the machine was rebuilt, {check}, then run \
                     `axiowl node add DESTINATION --host-key {print} --replace`"
                ),
            ),
            _ if host.accepts_new_keys() || self.terminal.is_some_and(user_accepts) => return Ok(()),
            _ => (
                format!("{host} is not a known host; its {kind} key is {print}"),
                format!("{check}, then run `axiowl node add DESTINATION --host-key {print}`"),
            ),
        };
        Err(DialError { is_distrusted, ..DialError::at(Step::HostKey, detail, hint) })
    }
}
