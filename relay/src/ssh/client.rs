//! Our callbacks for russh's client: they check the server's host key and collect its banner.

use russh::{
    client,
    keys::{HashAlg, PublicKey, PublicKeyOrCertificate},
};
use tokio::sync::watch;

use super::host_keys::{self, KnownKeys, Verdict};

const LONGEST_BANNER: usize = 8 << 10;

/// A connection whose handshake is complete.
pub(super) type Handle = client::Handle<Client>;

/// The text that a server has sent so far for the person who logs in.
pub(super) type Banner = watch::Receiver<String>;

pub(super) struct Client {
    pub known: KnownKeys,
    /// The fingerprints given with `--host-key`. If there are any, the host key must match one, whatever `known_hosts`
    /// says.
    pub required: Vec<String>,
    pub banner: watch::Sender<String>,
    /// Gets the fingerprint of the key that the server has shown.
    pub shown: watch::Sender<String>,
}

#[derive(Debug)]
pub(super) enum HandshakeError {
    Ssh(russh::Error),
    Untrusted(Verdict, Box<PublicKey>),
}

impl From<russh::Error> for HandshakeError {
    fn from(error: russh::Error) -> Self {
        Self::Ssh(error)
    }
}

pub(super) fn fingerprint(key: &PublicKey) -> String {
    key.fingerprint(HashAlg::Sha256).to_string()
}

impl client::Handler for Client {
    type Error = HandshakeError;

    async fn auth_banner(&mut self, banner: &str, _session: &mut client::Session) -> Result<(), HandshakeError> {
        self.banner.send_modify(|said| {
            said.extend(banner.chars().take(LONGEST_BANNER.saturating_sub(said.len())));
        });
        Ok(())
    }

    async fn check_server_key(&mut self, offered: &PublicKeyOrCertificate) -> Result<bool, HandshakeError> {
        let key = host_keys::key_of(offered);
        self.shown.send_replace(fingerprint(&key));
        match self.known.judge(offered) {
            Verdict::Trusted if self.required.is_empty() || self.required.contains(&fingerprint(&key)) => Ok(true),
            verdict => Err(HandshakeError::Untrusted(verdict, Box::new(key))),
        }
    }
}
