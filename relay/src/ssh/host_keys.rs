//! Host keys, judged as OpenSSH judges them. A key that the user vouched for here is pinned in `keys/known_hosts`.

use std::path::{Path, PathBuf};

use axiowl_core::{Node, Result, os, text};
use ring::hmac;
use russh::keys::{
    Algorithm, Certificate, HashAlg, PublicKey, PublicKeyOrCertificate,
    ssh_key::{
        certificate::CertType,
        known_hosts::{Entry, HostPatterns, Marker},
        public::KeyData,
    },
};
use wildmatch::WildMatch;

use super::config::Host;
use crate::node_key;

/// A `known_hosts` line that is about the host.
#[derive(Clone, Debug)]
struct Record {
    entry: Entry,
    /// Its file and line number. `None` if the line was found only under the host's name without its port.
    place: Option<String>,
}

#[derive(Clone, Debug, Default)]
pub(super) struct KnownKeys {
    records: Vec<Record>,
    principal: String,
}

#[derive(Debug, PartialEq)]
pub(super) enum Verdict {
    Trusted,
    Unknown,
    /// Another key is recorded for the host, at this file and line.
    Changed(String),
    /// The key is marked as revoked, at this file and line.
    Revoked(String),
}

/// Our own `known_hosts` file, which holds the pinned keys.
pub(super) fn pins(node: &Node) -> PathBuf {
    node.path("keys/known_hosts")
}

fn records(path: &Path, name: &str) -> Vec<Record> {
    let listed = entries(&fs_err::read(path).unwrap_or_default(), name).into_iter();
    listed.map(|(number, entry)| Record { entry, place: Some(format!("{}:{number}", path.display())) }).collect()
}

/// The lines that are about `name`, with their numbers.
pub(super) fn entries(source: &[u8], name: &str) -> Vec<(usize, Entry)> {
    let lines = (1..).zip(source.split(|byte| *byte == b'\n'));
    let entries = lines.filter_map(|(number, line)| {
        let line = String::from_utf8_lossy(line);
        let line = Some(line.trim_start_matches('\u{feff}').trim()).filter(|line| !line.starts_with('#'))?;
        Some((number, line.parse::<Entry>().ok()?))
    });
    entries.filter(|(_, entry)| covers(entry.host_patterns(), name)).collect()
}

fn covers(patterns: &HostPatterns, name: &str) -> bool {
    match patterns {
        HostPatterns::HashedName { salt, hash } => {
            hmac::verify(&hmac::Key::new(hmac::HMAC_SHA1_FOR_LEGACY_USE_ONLY, salt), name.as_bytes(), hash).is_ok()
        }
        HostPatterns::Patterns(patterns) => {
            let fits = |pattern: &str| WildMatch::new(&pattern.to_ascii_lowercase()).matches(name);
            let excluded = patterns.iter().filter_map(|pattern| pattern.strip_prefix('!')).any(fits);
            !excluded && patterns.iter().any(|pattern| fits(pattern))
        }
    }
}

impl KnownKeys {
    pub(super) fn load(node: &Node, host: &Host) -> Self {
        let name = host.key_name();
        let principal = host.principal();
        let files = host.known_hosts_files();
        let listed = |name: &str| files.iter().flat_map(|file| records(file, name)).collect::<Vec<_>>();
        let mut pinned = records(&pins(node), &name);
        let mut users = listed(&name);
        // Like `ssh`, fall back on what is recorded for the host with no port.
        if name != principal && users.iter().all(|record| record.entry.marker().is_some()) {
            users.extend(listed(&principal).into_iter().map(|record| Record { place: None, ..record }));
        }
        // A pin replaces the keys that the user's files list, since it is how a rebuilt machine's old key is retired.
        users.retain(|record| pinned.is_empty() || record.entry.marker().is_some());
        pinned.extend(users);
        Self { records: pinned, principal }
    }

    fn marked(&self, marker: Option<Marker>) -> impl Iterator<Item = &Record> {
        self.records.iter().filter(move |record| record.entry.marker() == marker.as_ref())
    }

    fn record_of(&self, marker: Option<Marker>, key: &KeyData) -> Option<&Record> {
        self.marked(marker).find(|record| record.entry.public_key().key_data() == key)
    }

    pub(super) fn has_authority(&self) -> bool {
        self.marked(Some(Marker::CertAuthority)).next().is_some()
    }

    /// Whether a key of this kind is recorded, so that we should ask the server for it first.
    pub(super) fn has_kind(&self, algorithm: &Algorithm) -> bool {
        let same = |ours: Algorithm| ours == *algorithm || (ours.is_rsa() && algorithm.clone().is_rsa());
        self.marked(None).any(|record| same(record.entry.public_key().algorithm()))
    }

    pub(super) fn judge(&self, offered: &PublicKeyOrCertificate) -> Verdict {
        let key = key_of(offered);
        let certificate = if let PublicKeyOrCertificate::Certificate(it) = offered { Some(it) } else { None };
        let involved = [Some(key.key_data()), certificate.map(Certificate::signature_key)];
        if let Some(record) = involved.into_iter().flatten().find_map(|key| self.record_of(Some(Marker::Revoked), key))
        {
            return Verdict::Revoked(record.place.clone().unwrap_or_else(|| "known_hosts".into()));
        }
        if certificate.is_some_and(|it| self.trusts_certificate(it)) || self.record_of(None, key.key_data()).is_some() {
            return Verdict::Trusted;
        }
        // A key recorded only for another port says nothing against this one.
        self.marked(None).find_map(|record| record.place.clone()).map_or(Verdict::Unknown, Verdict::Changed)
    }

    fn trusts_certificate(&self, certificate: &Certificate) -> bool {
        let authorities: Vec<_> = self
            .marked(Some(Marker::CertAuthority))
            .map(|it| it.entry.public_key().fingerprint(HashAlg::Sha256))
            .collect();
        let principals = certificate.valid_principals();
        certificate.cert_type() == CertType::Host
            && certificate.critical_options().is_empty()
            && certificate.validate(&authorities).is_ok()
            && (principals.is_empty() || principals.iter().any(|name| WildMatch::new(name).matches(&self.principal)))
    }
}

pub(super) fn key_of(offered: &PublicKeyOrCertificate) -> PublicKey {
    match offered {
        PublicKeyOrCertificate::PublicKey { key, .. } => key.clone(),
        PublicKeyOrCertificate::Certificate(certificate) => certificate.public_key().clone().into(),
    }
}

/// Makes `key` the one pinned key of a host, or with `None` removes its pin.
pub(super) fn pin(node: &Node, name: &str, key: Option<&PublicKey>) -> Result<()> {
    let _lock = os::Lock::wait(&node.path("runtime/locks/known_hosts"))?;
    let before = text::read(&pins(node))?;
    let others = before.lines().filter(|line| line.split_whitespace().next() != Some(name)).map(String::from);
    let after: String =
        others.chain(key.map(|key| format!("{name} {}", node_key::to_line(key)))).map(|line| line + "\n").collect();
    if after != before {
        os::replace(&pins(node), after.as_bytes())?;
    }
    Ok(())
}
