//! Which algorithms we offer a server: those that the user's `ssh` would offer and that russh supports.

use std::borrow::Cow;

use russh::{Preferred, cipher, kex, keys::Algorithm, mac};

use super::{config::Host, host_keys::KnownKeys};

/// Key exchanges that OpenSSH offers by default and russh does not. We add them when there is no `ssh` to ask for the
/// user's list.
const MORE_EXCHANGES: [kex::Name; 5] =
    [kex::ECDH_SHA2_NISTP256, kex::ECDH_SHA2_NISTP384, kex::ECDH_SHA2_NISTP521, kex::DH_G16_SHA512, kex::DH_G18_SHA512];
/// These ciphers go first: processors have instructions for them, so files pass several times as fast.
const QUICKEST_CIPHERS: [cipher::Name; 2] = [cipher::AES_256_GCM, cipher::AES_128_GCM];
/// These names go in the list of key exchanges, but only tell the server which protocol extensions we support.
const EXTENSIONS: [kex::Name; 2] = [kex::EXTENSION_SUPPORT_AS_CLIENT, kex::EXTENSION_OPENSSH_STRICT_KEX_AS_CLIENT];

fn supported<T: for<'a> TryFrom<&'a str>>(names: Vec<&str>) -> Vec<T> {
    names.into_iter().filter_map(|name| name.try_into().ok()).collect()
}

pub(super) fn for_host(host: &Host, recorded: &KnownKeys) -> Preferred {
    let usual = Preferred::DEFAULT;
    let exchanges = match host.list("kexalgorithms") {
        Some(names) => {
            // russh lacks the post-quantum exchange sntrup, so the other one, ML-KEM, is offered in its place.
            let ours = |name| if str::starts_with(name, "sntrup") { kex::MLKEM768X25519_SHA256.as_ref() } else { name };
            [supported(names.into_iter().map(ours).collect()), EXTENSIONS.into()].concat()
        }
        None => [&usual.kex[..], &MORE_EXCHANGES].concat(),
    };
    let mut ciphers =
        host.list("ciphers").map_or_else(|| [&usual.cipher[..], &[cipher::AES_128_GCM]].concat(), supported);
    ciphers.sort_by_key(|name| !QUICKEST_CIPHERS.contains(name));

    // Plain `ssh-rsa` signs with SHA-1, so the user must have asked for it.
    let allowed = host.list("hostkeyalgorithms");
    let is_allowed = |kind: &Algorithm| match &allowed {
        Some(names) => names.iter().any(|name| name.trim_end_matches("-cert-v01@openssh.com") == kind.as_str()),
        None => *kind != Algorithm::Rsa { hash: None },
    };
    let mut kinds: Vec<Algorithm> = usual.key.iter().filter(|kind| is_allowed(kind)).cloned().collect();
    // Ask first for a kind of key that is on record, so that the server presents a key that we can check.
    kinds.sort_by_key(|kind| !recorded.has_kind(kind));
    Preferred {
        kex: exchanges.into(),
        cipher: ciphers.into(),
        mac: host.list("macs").map_or(usual.mac, |names| Cow::Owned(supported::<mac::Name>(names))),
        host_key_certificates: if recorded.has_authority() { kinds.clone() } else { vec![] }.into(),
        key: kinds.into(),
        compression: usual.compression,
    }
}
