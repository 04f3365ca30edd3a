//! This node's own SSH key. The node logs in to its peers with it, and they recognise the node by it.

use std::path::PathBuf;

use axiowl_core::{Error, Node, Reason, Result, os, text};
use ring::rand::SecureRandom;
use russh::keys::{
    HashAlg, PrivateKey, PublicKey,
    ssh_key::{LineEnding, private::Ed25519Keypair},
};

/// The key's path as `nodes.tsv` names it. It is relative to the root, so that the root can be moved.
pub(crate) const KEY_FILE: &str = "keys/id_ed25519";

pub(crate) fn key_path(node: &Node) -> PathBuf {
    node.path(KEY_FILE)
}

/// Reads the key, making it the first time.
pub(crate) fn private_key(node: &Node) -> Result<PrivateKey> {
    let path = key_path(node);
    let broken = |cause: &dyn std::fmt::Display| {
        Error::new(Reason::IoError, format!("{}: {cause}", path.display()))
            .hint("restore that file, or delete it and add each peer again with `axiowl node add --replace`")
    };
    let _lock = os::Lock::wait(&node.path("runtime/locks/key"))?;
    if !path.exists() {
        let mut seed = [0; 32];
        ring::rand::SystemRandom::new().fill(&mut seed).map_err(|_| broken(&"no random numbers are to be had"))?;
        let key = PrivateKey::from(Ed25519Keypair::from_seed(&seed));
        os::replace(&path, key.to_openssh(LineEnding::LF).map_err(|cause| broken(&cause))?.as_bytes())?;
    }
    russh::keys::decode_secret_key(&text::read(&path)?, None).map_err(|cause| broken(&cause))
}

/// This node's public key, as one OpenSSH line.
pub fn public_key(node: &Node) -> Result<String> {
    Ok(to_line(private_key(node)?.public_key()))
}

/// A public key as an OpenSSH line. The comment is left out, since anyone can put any text there.
pub(crate) fn to_line(key: &PublicKey) -> String {
    PublicKey::from(key.key_data().clone()).to_string()
}

/// The `SHA256:…` fingerprint for `text`, which is either a public key's line or already a fingerprint.
pub fn fingerprint(text: &str) -> Result<String> {
    let parsed = PublicKey::from_openssh(text.trim()).map(|key| key.fingerprint(HashAlg::Sha256));
    let fingerprint = parsed.or_else(|_| text.trim().trim_end_matches('=').parse()).ok().filter(|it| it.is_sha256());
    fingerprint.map(|it| it.to_string()).ok_or_else(|| {
        Error::invalid("that is neither a SHA256 fingerprint nor a public key")
            .hint("`ssh-keygen -lf KEY` prints a fingerprint")
    })
}

pub(crate) fn parse_public_key(line: &str) -> Result<String> {
    let known = |key: &PublicKey| !matches!(key.algorithm(), russh::keys::Algorithm::Other(_));
    PublicKey::from_openssh(line.trim()).ok().filter(known).map(|key| to_line(&key)).ok_or_else(|| {
        Error::invalid(format!("`{}` is not an OpenSSH public key", text::excerpt(line, 40)))
            .hint("`axiowl node key` prints a node's key; quote it as one argument")
    })
}
