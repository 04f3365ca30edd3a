//! What must hold for any destination and any `known_hosts` file.

use axiowl_core::{NodeRow, Result};

use super::host_keys::entries;
use crate::address::Address;

/// A destination that is accepted is harmless in a shell line, and is the same when printed or stored in a row.
pub fn destination(bytes: &[u8]) -> Result<()> {
    let Ok(address) = String::from_utf8_lossy(bytes).parse::<Address>() else { return Ok(()) };
    for word in address.user.iter().chain([&address.host]) {
        assert!(!word.starts_with('-') && !word.contains(|c: char| c <= ' ' || "\"'`$;&|<>(){}[]*?!#~".contains(c)));
    }
    assert_eq!(address.to_string().parse::<Address>()?, address);
    let mut row = NodeRow::new("gpu".parse()?);
    row.host = Some(address.host.clone());
    row.port = address.port;
    row.ssh_user = address.user.clone();
    assert_eq!(Address::of(&row)?, address);
    Ok(())
}

/// Takes the first line of `bytes` as the host name to look for. Each matching entry, written to a file of its own,
/// must be found there again.
pub fn known_hosts(bytes: &[u8]) -> Result<()> {
    let name = String::from_utf8_lossy(bytes.split(|byte| *byte == b'\n').next().unwrap_or_default());
    for (_, entry) in entries(bytes, &name) {
        let again = entries(format!("# {name}\r\n\t{}\r\n", entry.to_string()).as_bytes(), &name);
        let found: Vec<_> = again.iter().map(|(line, it)| (*line, it.marker(), it.public_key().key_data())).collect();
        assert_eq!(found, [(2, entry.marker(), entry.public_key().key_data())]);
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use proptest::{option, prelude::*};

    use super::*;
    use crate::fuzz::seeded;

    proptest! {
        #![proptest_config(seeded(500))]

        #[test]
        fn a_destination_is_read_as_it_is_printed(
            host in "[a-zA-Z0-9é会][a-z0-9._-]{0,8}|(fe80|2001:db8|)::[0-9a-f]{1,4}(%eth0)?",
            port in option::of(1..=u16::MAX),
            user in option::of("[a-zé][a-z.@\\\\_-]{0,6}"),
        ) {
            let address = Address { host, port, user };
            prop_assert_eq!(&address.to_string().parse::<Address>()?, &address);
            destination(address.to_string().as_bytes())?;
        }

        #[test]
        fn a_destination_is_refused_or_sound(spelled in r"(ssh://)?([-@\[\]:/% $]|a|a:1|\]:2|::1){0,5}") {
            destination(spelled.as_bytes())?;
        }
    }
}

#[cfg(test)]
#[cfg(unix)]
mod against_openssh {
    use std::process::Command;

    use proptest::{collection::vec, prelude::*};
    use ring::hmac;
    use russh::keys::ssh_key::known_hosts::{HostPatterns, Marker};

    use super::*;
    use crate::fuzz::seeded;

    const KEY: &str = "ssh-ed25519 AAAAC3NzaC1lZDI1NTE5AAAAIAo7JbcoVy9XZv/UlFU9QslAfdjBWXFZSbTc911vuAEu";
    const NAME: &str = r"[ak]{1,2}(\.a)?|\[[ak]\]:2{1,2}";

    fn hosts() -> impl Strategy<Value = String> {
        let pattern = r"!?([akAK.*?\x{212a}]{0,3}|\*|\[[akA*?]\]:(2|22|\*|2\?))";
        let hashed = (NAME, any::<[u8; 20]>()).prop_map(|(name, salt)| {
            let hash = hmac::sign(&hmac::Key::new(hmac::HMAC_SHA1_FOR_LEGACY_USE_ONLY, &salt), name.as_bytes());
            HostPatterns::HashedName { salt: salt.into(), hash: hash.as_ref().try_into().unwrap() }.to_string()
        });
        prop_oneof![
            vec(pattern, 1..4).prop_map(|list| list.join(",")).prop_filter("no hosts", |it| !it.is_empty()),
            hashed
        ]
    }

    fn line() -> impl Strategy<Value = String> {
        ("[ \t]?(|||#|@revoked |@cert-authority  |@other )", hosts(), "[ \t]{1,2}", "( a comment| # é)?\r?\n{1,2}")
            .prop_map(|(start, hosts, gap, end)| format!("{start}{hosts}{gap}{KEY}{end}"))
    }

    /// The number and marker of each line that `ssh-keygen -F` finds.
    fn found_by_openssh(source: &str, name: &str) -> Vec<(usize, Option<Marker>)> {
        let file = tempfile::NamedTempFile::new().unwrap();
        fs_err::write(file.path(), source).unwrap();
        let mut keygen = Command::new("ssh-keygen");
        let output = keygen.env_clear().args(["-F", name, "-f"]).arg(file.path()).output().unwrap();
        assert!(matches!(output.status.code(), Some(0 | 1)), "{output:?}");
        let printed = String::from_utf8(output.stdout).unwrap();
        let lead = format!("# Host {name} found: line ");
        let found = printed.lines().filter_map(|line| line.strip_prefix(&lead)?.split_once(' '));
        let marker = |word| match word {
            "CA" => Some(Marker::CertAuthority),
            "REVOKED" => Some(Marker::Revoked),
            _ => None,
        };
        found.map(|(number, word)| (number.parse().unwrap(), marker(word))).collect()
    }

    proptest! {
        #![proptest_config(seeded(100))]

        #[test]
        #[ignore = "needs OpenSSH"]
        fn known_hosts_lines_match_as_in_ssh_keygen(lines in vec(line(), 1..40), name in NAME) {
            let source = lines.concat();
            let ours = entries(source.as_bytes(), &name).into_iter().map(|(line, it)| (line, it.marker().copied()));
            prop_assert_eq!(ours.collect::<Vec<_>>(), found_by_openssh(&source, &name));
        }
    }
}
