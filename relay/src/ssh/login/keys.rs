//! Public-key logins: identity files, their certificates, and the agent.

use std::{
    path::{Path, PathBuf},
    sync::Arc,
};

use axiowl_core::{os, text};
use russh::{
    MethodKind,
    keys::{
        Algorithm, Certificate, HashAlg, PrivateKey, PrivateKeyWithHashAlg, PublicKey,
        agent::{
            AgentIdentity,
            client::{AgentClient, AgentStream},
        },
        ssh_key::public::KeyData,
    },
};
use tokio::time::timeout;

use super::attempt::{Attempt, Stop, TRIES};

type Agent = AgentClient<Box<dyn AgentStream + Send + Unpin>>;

impl Attempt<'_, '_> {
    /// Offers the user's keys in OpenSSH's order, which matters because a server hangs up after a few: the configured
    /// keys that the agent holds, the agent's other keys, and then the key files. `first`, which the user named for
    /// this node, goes before all. Files that need a passphrase go last.
    pub(super) async fn users_keys(&mut self, first: Option<&Path>) -> Result<(), Stop> {
        let first = first.map(|path| self.host.path(path));
        if first.is_none() && !self.host.permits("publickey", "pubkeyauthentication") {
            return Ok(());
        }
        if let Some(missing) = first.as_ref().filter(|path| !path.exists()) {
            self.notes.push(format!("{} does not exist", missing.display()));
        }
        let is_there = |path: &PathBuf| path.exists() || with_suffix(path, ".pub").exists();
        let files: Vec<PathBuf> = first.iter().cloned().chain(self.host.identity_files()).filter(is_there).collect();
        let (mut agent, in_agent) = self.agent().await.unzip();
        let mut in_agent = in_agent.unwrap_or_default();
        let mut only_on_disk = vec![];
        for path in &files {
            let public = public_half(path);
            let held: Vec<_> = in_agent.extract_if(.., |it| Some(identity_key(it)) == public.as_ref()).collect();
            match agent.as_mut().filter(|_| !held.is_empty()) {
                Some(agent) => {
                    let certificates = self.certificates(path, public.as_ref()).into_iter();
                    let certified = certificates
                        .map(|certificate| AgentIdentity::Certificate { certificate, comment: String::new() });
                    for identity in certified.chain(held) {
                        self.agent_key(agent, identity).await?;
                    }
                }
                None if first.as_ref() == Some(path) && !is_encrypted(path) => self.key_file(path).await?,
                None => only_on_disk.push(path),
            }
        }
        if let Some(agent) = agent.as_mut().filter(|_| !self.host.identities_only()) {
            for identity in in_agent {
                self.agent_key(agent, identity).await?;
            }
        }
        only_on_disk.sort_by_cached_key(|path| is_encrypted(path));
        for path in only_on_disk {
            self.key_file(path).await?;
        }
        Ok(())
    }

    async fn agent(&self) -> Option<(Agent, Vec<AgentIdentity>)> {
        let path = self.host.agent(self.dialler.node)?;
        let listing = async {
            #[cfg(unix)]
            let mut agent = AgentClient::connect_uds(path).await.ok()?.dynamic();
            #[cfg(windows)]
            let mut agent = AgentClient::connect_named_pipe(path).await.ok()?.dynamic();
            let identities = agent.request_identities().await.ok()?;
            Some((agent, identities))
        };
        timeout(self.dialler.patience(), listing).await.ok()?
    }

    async fn rsa_hash(&self, algorithm: Algorithm) -> Option<HashAlg> {
        if !algorithm.is_rsa() {
            return None;
        }
        self.handle.best_supported_rsa_hash().await.ok().flatten().unwrap_or(Some(HashAlg::Sha256))
    }

    async fn agent_key(&mut self, agent: &mut Agent, identity: AgentIdentity) -> Result<(), Stop> {
        if !self.allows(MethodKind::PublicKey) {
            return Ok(());
        }
        self.offered.push(identity_key(&identity).clone());
        let hash = self.rsa_hash(identity_key(&identity).algorithm()).await;
        // The timeout is longer here, because the agent may ask its user to confirm.
        let patience = self.patience.saturating_mul(4);
        let user = &self.host.user;
        let result = match identity {
            AgentIdentity::PublicKey { key, .. } => {
                timeout(patience, self.handle.authenticate_publickey_with(user, key, hash, agent)).await
            }
            AgentIdentity::Certificate { certificate, .. } => {
                timeout(patience, self.handle.authenticate_certificate_with(user, certificate, hash, agent)).await
            }
        };
        self.judge(result, Some("a key of the agent"))
    }

    fn certificates(&self, path: &Path, key: Option<&KeyData>) -> Vec<Certificate> {
        let files = [with_suffix(path, "-cert.pub")].into_iter().chain(self.host.certificate_files());
        let certificates = files.filter_map(|file| Certificate::from_openssh(text::read(&file).ok()?.trim()).ok());
        certificates.filter(|certificate| Some(certificate.public_key()) == key).collect()
    }

    pub(super) async fn key_file(&mut self, path: &Path) -> Result<(), Stop> {
        if !self.allows(MethodKind::PublicKey) || public_half(path).is_some_and(|key| self.offered.contains(&key)) {
            return Ok(());
        }
        let key = match self.unlock(path) {
            Ok(key) => Arc::new(key),
            Err(note) => {
                self.notes.push(format!("{} {note}", path.display()));
                return Ok(());
            }
        };
        self.offered.push(key.public_key().key_data().clone());
        let signer = PrivateKeyWithHashAlg::new(Arc::clone(&key), self.rsa_hash(key.algorithm()).await);
        let user = &self.host.user;
        let patience = self.patience;
        let what = path.display().to_string();
        for certificate in self.certificates(path, Some(key.public_key().key_data())) {
            let result =
                timeout(patience, self.handle.authenticate_openssh_cert(user, signer.clone(), certificate)).await;
            self.judge(result, Some(&format!("the certificate of {what}")))?;
        }
        let result = timeout(patience, self.handle.authenticate_publickey(user, signer)).await;
        self.judge(result, Some(&what))
    }

    /// Reads a private key, with its passphrase if it needs one. The error is a note that goes after the path.
    fn unlock(&mut self, path: &Path) -> Result<PrivateKey, String> {
        // We cannot sign with a hardware security key. The server would accept the offer of one, and the login would
        // then break off at the signature.
        let kind = public_half(path).map(|key| key.algorithm());
        if matches!(kind, Some(Algorithm::SkEd25519 | Algorithm::SkEcdsaSha2NistP256)) {
            return Err("is on a security key, and not in ssh-agent".into());
        }
        let source = text::read(path).map_err(|error| format!("cannot be read: {}", error.detail))?;
        if !is_encrypted(path) {
            return russh::keys::decode_secret_key(&source, None)
                .map_err(|error| format!("is not a private key that can be used ({error})"));
        }
        let label = format!("passphrase for {}", path.display());
        for round in 0..=TRIES {
            let Some(passphrase) = self.secret(&label, round) else { continue };
            if let Ok(key) = russh::keys::decode_secret_key(&source, Some(&passphrase)) {
                self.dialler.remember(&label, passphrase);
                return Ok(key);
            }
        }
        Err("needs its passphrase".into())
    }
}

fn identity_key(identity: &AgentIdentity) -> &KeyData {
    match identity {
        AgentIdentity::PublicKey { key, .. } => key.key_data(),
        AgentIdentity::Certificate { certificate, .. } => certificate.public_key(),
    }
}

fn with_suffix(path: &Path, suffix: &str) -> PathBuf {
    let mut name = path.as_os_str().to_owned();
    name.push(suffix);
    name.into()
}

/// The public key of an identity file, which can be had without its passphrase. The file may be the public key itself.
fn public_half(path: &Path) -> Option<KeyData> {
    let public = |path: &Path| PublicKey::from_openssh(text::read(path).ok()?.trim()).ok();
    let private =
        || PrivateKey::from_openssh(os::optional(fs_err::read(path)).ok()??).ok().map(|key| key.public_key().clone());
    private().or_else(|| public(path)).or_else(|| public(&with_suffix(path, ".pub"))).map(|key| key.key_data().clone())
}

fn is_encrypted(path: &Path) -> bool {
    let source = text::read(path).unwrap_or_default();
    source.contains("ENCRYPTED")
        || matches!(russh::keys::decode_secret_key(&source, None), Err(russh::keys::Error::KeyIsEncrypted))
}
