//! Reaching a machine: through its proxies, past its host key, to a logged-in connection.

use std::{borrow::Cow, pin::Pin, process::Stdio, sync::Arc, time::Duration};

use axiowl_core::{Node, text};
use russh::{
    Preferred, cipher, client,
    keys::{Algorithm, HashAlg, PublicKeyOrCertificate},
};
use tokio::{
    io::{AsyncRead, AsyncWrite},
    net::TcpStream,
    runtime::Runtime,
    time::timeout,
};

use super::{
    DialError, Step, Terminal,
    config::{self, Address, Host},
    host_keys::{self, KnownKeys, Verdict},
    login::Keys,
    secrets::Secret,
};

/// Enough for any real chain of bastions, and an end to one that loops.
const MOST_HOPS: usize = 8;

pub(super) type Handle = client::Handle<Guard>;

trait Stream: AsyncRead + AsyncWrite + Send {}
impl<T: AsyncRead + AsyncWrite + Send> Stream for T {}

pub(crate) struct Dialler<'a> {
    pub node: &'a Node,
    pub(super) terminal: Option<&'a dyn Terminal>,
    /// Fingerprints that the user vouches for.
    pub host_keys: Vec<String>,
    /// What the user typed and a server accepted, so that one command asks only once.
    pub(super) secrets: Vec<Secret>,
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
        Self { node, terminal, host_keys: vec![], secrets: vec![] }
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
                let mut handle = self.handshake(bastion, earlier.last(), false).await?;
                self.authenticate(&mut handle, bastion, &Keys::Users { first: None, then_ours: false }).await?;
                earlier.push(handle);
            }
            let mut handle = self.handshake(&target, earlier.last(), true).await?;
            tracing::debug!(host = %target, "its host key is trusted");
            let used_our_key = self.authenticate(&mut handle, &target, keys).await?;
            tracing::debug!(used_our_key, "logged in");
            Ok::<_, DialError>((handle, earlier, used_our_key))
        });
        let (handle, earlier, used_our_key) =
            reached.map_err(|failure| failure.fill("DESTINATION", &address.to_string()))?;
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

    async fn handshake(&self, host: &Host, through: Option<&Handle>, is_target: bool) -> Result<Handle, DialError> {
        let mut pinned = false;
        loop {
            let known = KnownKeys::load(self.node, host);
            let config = Arc::new(self.client_config(&known));
            let guard = Guard { known, required: if is_target { self.host_keys.clone() } else { vec![] } };
            let stream = self.stream(host, through).await?;
            let cause = match timeout(self.patience(), client::connect_stream(config, stream, guard)).await {
                Ok(Ok(handle)) => return Ok(handle),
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

    fn client_config(&self, known: &KnownKeys) -> client::Config {
        // Plain `ssh-rsa` signs with SHA-1.
        let mut kinds: Vec<Algorithm> =
            Preferred::DEFAULT.key.iter().filter(|it| **it != Algorithm::Rsa { hash: None }).cloned().collect();
        kinds.sort_by_key(|kind| !known.has_kind(kind));
        let certificates = if known.has_authority() { kinds.clone() } else { vec![] };
        let mut config = client::Config::default();
        // These end a stalled copy. A relay session notices silence sooner, by itself.
        (config.keepalive_interval, config.inactivity_timeout) =
            (Some(Duration::from_secs(30)), Some(Duration::from_mins(5)));
        (config.preferred.key, config.preferred.host_key_certificates) = (Cow::Owned(kinds), Cow::Owned(certificates));
        // Processors have instructions for these, so files pass several times as fast.
        let quickest = [cipher::AES_256_GCM, cipher::AES_128_GCM];
        let others: Vec<_> = Preferred::DEFAULT.cipher.iter().copied().filter(|it| !quickest.contains(it)).collect();
        config.preferred.cipher = [&quickest[..], &others].concat().into();
        config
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
        Err(DialError::at(Step::HostKey, detail, hint))
    }

    async fn stream(&self, host: &Host, through: Option<&Handle>) -> Result<Pin<Box<dyn Stream>>, DialError> {
        let unreached = |cause: &dyn std::fmt::Display| {
            let hint = "check that it is up and that its SSH server listens on that port";
            DialError::at(
                Step::Tcp,
                format!("{host} cannot be reached: {}", text::excerpt(&cause.to_string(), 200)),
                hint,
            )
        };
        if let Some(bastion) = through {
            let opening = bastion.channel_open_direct_tcpip(host.name.clone(), host.port.into(), "127.0.0.1", 0);
            let channel = timeout(self.patience(), opening).await.map_err(|error| unreached(&error))?;
            return Ok(Box::pin(
                channel.map_err(|error| unreached(&format!("the bastion says: {error}")))?.into_stream(),
            ));
        }
        if let Some(line) = host.proxy_command() {
            let (shell, flag, line) =
                if cfg!(windows) { ("cmd", "/C", line) } else { ("/bin/sh", "-c", format!("exec {line}")) };
            let mut command = tokio::process::Command::new(shell);
            // A link has few variables of its own, and a proxy may need the user's, such as a cloud profile and a PATH.
            command.env_clear().envs(&self.node.environment().variables);
            if self.terminal.is_none() {
                command.envs(self.node.providers().terminal_variables());
            }
            command.args([flag, &line]).kill_on_drop(true);
            let stderr = if self.terminal.is_some() { Stdio::inherit() } else { Stdio::null() };
            let mut proxy = command
                .stdin(Stdio::piped())
                .stdout(Stdio::piped())
                .stderr(stderr)
                .spawn()
                .map_err(|error| unreached(&error))?;
            let pipes = proxy
                .stdout
                .take()
                .zip(proxy.stdin.take())
                .ok_or_else(|| unreached(&"its ProxyCommand has no pipes"))?;
            tokio::spawn(async move { proxy.wait().await });
            return Ok(Box::pin(tokio::io::join(pipes.0, pipes.1)));
        }
        let found = timeout(self.patience(), tokio::net::lookup_host((host.name.as_str(), host.port))).await;
        let addresses: Vec<_> =
            found.unwrap_or_else(|late| Err(late.into())).map(Iterator::collect).map_err(|error| {
                let hint = "check the spelling, the network, and HostName in ~/.ssh/config";
                DialError::at(Step::NameLookup, format!("the name {} was not found: {error}", host.name), hint)
            })?;
        let mut failure = unreached(&"it has no address");
        // An address that swallows packets, as IPv6 often does, must leave time for the next.
        let each = self.patience() / addresses.len().clamp(1, 3) as u32;
        for address in addresses {
            match timeout(each, TcpStream::connect(address)).await.unwrap_or_else(|late| Err(late.into())) {
                Ok(socket) => {
                    return socket.set_nodelay(true).map(|()| Box::pin(socket) as _).map_err(|error| unreached(&error));
                }
                Err(error) => failure = unreached(&error),
            }
        }
        Err(failure)
    }
}
