//! Reaching a machine: through its proxies, past its host key, to a logged-in connection.

use std::{sync::Arc, time::Duration};

use axiowl_core::{Node, text};
use russh::{
    client,
    keys::{HashAlg, PublicKeyOrCertificate},
};
use tokio::{runtime::Runtime, sync::watch, time::timeout};

use super::{
    DialError, Step, Terminal, algorithms,
    config::{self, Address, Host},
    host_keys::{self, KnownKeys, Verdict},
    login::Keys,
    secrets::Secret,
};

/// Enough for any real chain of bastions, and an end to one that loops.
const MOST_HOPS: usize = 8;
const LONGEST_BANNER: usize = 8 << 10;

pub(super) type Handle = client::Handle<Guard>;

/// What a server has said to whoever logs in.
pub(super) type Banner = watch::Receiver<String>;

pub(crate) struct Dialler<'a> {
    pub node: &'a Node,
    pub(super) terminal: Option<&'a dyn Terminal>,
    /// Fingerprints that the user vouches for.
    pub host_keys: Vec<String>,
    /// What the user typed and a server accepted, so that one command asks only once.
    pub(super) secrets: Vec<Secret>,
    /// The banners that the user has been shown.
    pub(super) banners: Vec<String>,
}

/// A logged-in connection.
pub(crate) struct Login {
    pub(super) host: Host,
    pub(super) handle: Handle,
    pub(super) used_our_key: bool,
    /// The bastions on the way, which must stay open.
    _earlier: Vec<Handle>,
    pub(super) runtime: Background,
}

/// A runtime that does not wait for its tasks, such as a name lookup that hangs, when it is dropped.
pub(super) struct Background(Option<Runtime>, pub tokio::runtime::Handle);

impl Background {
    pub(super) fn new() -> std::io::Result<Self> {
        let runtime = tokio::runtime::Builder::new_multi_thread().worker_threads(1).enable_all().build()?;
        let handle = runtime.handle().clone();
        Ok(Self(Some(runtime), handle))
    }
}

impl Drop for Background {
    fn drop(&mut self) {
        self.0.take().into_iter().for_each(Runtime::shutdown_background);
    }
}

/// Checks the host key during the handshake.
pub(super) struct Guard {
    known: KnownKeys,
    /// If not empty, the key must be one of these, whatever is recorded.
    required: Vec<String>,
    banner: watch::Sender<String>,
}

#[derive(Debug)]
pub(super) enum Handshake {
    Ssh(russh::Error),
    Untrusted(Verdict, Box<russh::keys::PublicKey>),
}

impl From<russh::Error> for Handshake {
    fn from(error: russh::Error) -> Self {
        Self::Ssh(error)
    }
}

fn fingerprint(key: &russh::keys::PublicKey) -> String {
    key.fingerprint(HashAlg::Sha256).to_string()
}

impl client::Handler for Guard {
    type Error = Handshake;

    async fn auth_banner(&mut self, banner: &str, _session: &mut client::Session) -> Result<(), Handshake> {
        self.banner.send_modify(|said| {
            said.extend(banner.chars().take(LONGEST_BANNER.saturating_sub(said.len())));
        });
        Ok(())
    }

    async fn check_server_key(&mut self, offered: &PublicKeyOrCertificate) -> Result<bool, Handshake> {
        let key = host_keys::key_of(offered);
        match self.known.judge(offered) {
            Verdict::Trusted if self.required.is_empty() || self.required.contains(&fingerprint(&key)) => Ok(true),
            verdict => Err(Handshake::Untrusted(verdict, Box::new(key))),
        }
    }
}

impl<'a> Dialler<'a> {
    pub(crate) fn new(node: &'a Node, terminal: Option<&'a dyn Terminal>) -> Self {
        Self { node, terminal, host_keys: vec![], secrets: vec![], banners: vec![] }
    }

    /// The same, for this node as it is after a change of its configuration.
    pub(crate) fn for_node(self, node: &'a Node) -> Self {
        Self { node, ..self }
    }

    pub(super) fn patience(&self) -> Duration {
        self.node.limits().connect
    }

    pub(crate) fn login(&mut self, address: &Address, keys: &Keys) -> Result<Login, DialError> {
        let _span = tracing::info_span!("dial", to = %address).entered();
        let mut hops = self.route(address).map_err(|error| DialError::new(Step::NameLookup, error))?;
        let runtime = Background::new().map_err(|error| DialError::new(Step::Tcp, error.into()))?;
        let target = hops.remove(0);
        let reached = runtime.1.block_on(async {
            let mut earlier: Vec<Handle> = vec![];
            for bastion in hops.iter().rev() {
                let (mut handle, banner) = self.handshake(bastion, earlier.last(), false).await?;
                self.authenticate(&mut handle, banner, bastion, &Keys::Users { first: None, then_ours: false }).await?;
                earlier.push(handle);
            }
            let (mut handle, banner) = self.handshake(&target, earlier.last(), true).await?;
            tracing::debug!(host = %target, "its host key is trusted");
            let used_our_key = self.authenticate(&mut handle, banner, &target, keys).await?;
            tracing::debug!(used_our_key, "logged in");
            Ok::<_, DialError>((handle, earlier, used_our_key))
        });
        let (handle, earlier, used_our_key) =
            reached.map_err(|failure| failure.fill("DESTINATION", &text::shell_word(&address.to_string())))?;
        Ok(Login { host: target, handle, used_our_key, _earlier: earlier, runtime })
    }

    /// The machines on the way, from the destination back to the first bastion.
    fn route(&self, address: &Address) -> axiowl_core::Result<Vec<Host>> {
        let mut hops = vec![config::resolve(self.node, address)?];
        // Only the first of a list of jumps is reached by its own configuration.
        while let Some(jumps) = hops.last().map(Host::jumps).transpose()?.filter(|jumps| !jumps.is_empty()) {
            if hops.len() + jumps.len() > MOST_HOPS {
                return Err(axiowl_core::Error::invalid(format!(
                    "the ProxyJump chain of {address} loops or is too long"
                ))
                .hint("give the bastion a Host block with `ProxyJump none`"));
            }
            for jump in jumps.iter().rev() {
                hops.push(config::resolve(self.node, jump)?);
            }
        }
        Ok(hops)
    }

    async fn handshake(
        &self,
        host: &Host,
        through: Option<&Handle>,
        is_target: bool,
    ) -> Result<(Handle, Banner), DialError> {
        if let Some(setting) = host.beyond_our_client() {
            let detail = format!("only the ssh program can honour {setting} for {host}, and it did not get in");
            return Err(DialError::at(Step::Tcp, detail, "make `ssh DESTINATION true` work without asking anything"));
        }
        let mut pinned = false;
        loop {
            let known = KnownKeys::load(self.node, host);
            let mut config = client::Config::default();
            config.preferred = algorithms::for_host(host, &known);
            // These end a stalled copy. A relay session notices silence sooner, by itself.
            config.keepalive_interval = Some(Duration::from_secs(30));
            config.inactivity_timeout = Some(Duration::from_mins(5));
            let (banner, said) = watch::channel(String::new());
            let guard = Guard { known, required: if is_target { self.host_keys.clone() } else { vec![] }, banner };
            let stream = self.stream(host, through).await?;
            let cause = match timeout(self.patience(), client::connect_stream(Arc::new(config), stream, guard)).await {
                Ok(Ok(handle)) => return Ok((handle, said)),
                // The connection is given up before anyone is asked, so that no deadline runs while they think.
                Ok(Err(Handshake::Untrusted(verdict, key))) if !pinned => {
                    self.vouch(host, verdict, &key, is_target)?;
                    host_keys::pin(self.node, &host.key_name(), Some(&key))
                        .map_err(|error| DialError::new(Step::HostKey, error))?;
                    pinned = true;
                    continue;
                }
                Ok(Err(Handshake::Untrusted(..))) => "its host key changed from one connection to the next".into(),
                Ok(Err(Handshake::Ssh(error))) => error.to_string(),
                Err(_) => format!("no answer came within {}", axiowl_core::time::span(self.patience())),
            };
            let proxy = host.proxy_command().map(|command| format!(" through `{command}`")).unwrap_or_default();
            let detail = format!("{host} did not complete an SSH handshake{proxy}: {cause}");
            return Err(DialError::at(
                Step::Tcp,
                detail,
                "check that an SSH server listens there, as with `ssh DESTINATION true`",
            ));
        }
    }

    /// Succeeds if the user vouches for a key that no file does.
    fn vouch(
        &self,
        host: &Host,
        verdict: Verdict,
        key: &russh::keys::PublicKey,
        is_target: bool,
    ) -> Result<(), DialError> {
        let (print, kind) = (fingerprint(key), key.algorithm());
        let check = "check it on that machine with `ssh-keygen -lf` on its host key in /etc/ssh";
        let asked = |terminal: &dyn Terminal| {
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
            _ if self.host_keys.contains(&print) => return Ok(()),
            _ if is_target && !self.host_keys.is_empty() => (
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
            _ if host.accepts_new_keys() || self.terminal.is_some_and(asked) => return Ok(()),
            _ => (
                format!("{host} is not a known host; its {kind} key is {print}"),
                format!("{check}, then run `axiowl node add DESTINATION --host-key {print}`"),
            ),
        };
        Err(DialError { is_distrusted, ..DialError::at(Step::HostKey, detail, hint) })
    }
}
