//! Which algorithms we offer: those of the user's `ssh` that we have too.

use std::borrow::Cow;

use russh::{Preferred, cipher, kex, keys::Algorithm, mac};

use super::{config::Host, host_keys::KnownKeys};

/// What OpenSSH offers and russh by default does not, for a machine that has no `ssh` to ask.
const MORE_EXCHANGES: [kex::Name; 5] =
    [kex::ECDH_SHA2_NISTP256, kex::ECDH_SHA2_NISTP384, kex::ECDH_SHA2_NISTP521, kex::DH_G16_SHA512, kex::DH_G18_SHA512];
/// Processors have instructions for these, so files pass several times as fast.
const QUICKEST_CIPHERS: [cipher::Name; 2] = [cipher::AES_256_GCM, cipher::AES_128_GCM];
/// These are no algorithms: they tell the server what else we understand.
const SIGNALS: [kex::Name; 2] = [kex::EXTENSION_SUPPORT_AS_CLIENT, kex::EXTENSION_OPENSSH_STRICT_KEX_AS_CLIENT];

fn known<T: for<'a> TryFrom<&'a str>>(names: Vec<&str>) -> Vec<T> {
    names.into_iter().filter_map(|name| name.try_into().ok()).collect()
}

pub(super) fn for_host(host: &Host, recorded: &KnownKeys) -> Preferred {
    let usual = Preferred::DEFAULT;
    let exchanges = match host.list("kexalgorithms") {
        Some(names) => {
            // We lack OpenSSH's first exchange against quantum computers, and offer its second in that one's place.
            let ours = |name| if str::starts_with(name, "sntrup") { kex::MLKEM768X25519_SHA256.as_ref() } else { name };
            [known(names.into_iter().map(ours).collect()), SIGNALS.into()].concat()
        }
        None => [&usual.kex[..], &MORE_EXCHANGES].concat(),
    };
    let mut ciphers = host.list("ciphers").map_or_else(|| [&usual.cipher[..], &[cipher::AES_128_GCM]].concat(), known);
    ciphers.sort_by_key(|name| !QUICKEST_CIPHERS.contains(name));

    // Plain `ssh-rsa` signs with SHA-1, so the user must have asked for it.
    let allowed = host.list("hostkeyalgorithms");
    let is_allowed = |kind: &Algorithm| match &allowed {
        Some(names) => names.iter().any(|name| name.trim_end_matches("-cert-v01@openssh.com") == kind.as_str()),
        None => *kind != Algorithm::Rsa { hash: None },
    };
    let mut kinds: Vec<Algorithm> = usual.key.iter().filter(|kind| is_allowed(kind)).cloned().collect();
    kinds.sort_by_key(|kind| !recorded.has_kind(kind));
    Preferred {
        kex: exchanges.into(),
        cipher: ciphers.into(),
        mac: host.list("macs").map_or(usual.mac, |names| Cow::Owned(known::<mac::Name>(names))),
        host_key_certificates: if recorded.has_authority() { kinds.clone() } else { vec![] }.into(),
        key: kinds.into(),
        compression: usual.compression,
    }
}
