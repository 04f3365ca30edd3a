//! An SSH destination, as a user types it or as `nodes.tsv` holds it.

use std::{fmt, net::Ipv6Addr, str::FromStr};

use axiowl_core::{Error, NodeRow, Result, text};

use crate::wire::unreachable;

/// `[user@]host` or `ssh://[user@]host[:port]`.
#[derive(Clone, Debug, PartialEq)]
pub struct Address {
    pub host: String,
    pub port: Option<u16>,
    pub user: Option<String>,
}

impl FromStr for Address {
    type Err = Error;

    fn from_str(destination: &str) -> Result<Self> {
        let bad = || {
            Error::invalid(format!("`{}` is not an SSH destination", text::excerpt(destination, 80)))
                .hint("write HOST, USER@HOST or ssh://USER@HOST:PORT")
        };
        let rest = destination.strip_prefix("ssh://").map_or(destination, |url| url.trim_end_matches('/'));
        let (user, place) = rest.rsplit_once('@').map_or((None, rest), |(user, place)| (Some(user.to_owned()), place));
        let (host, port) = match place.rsplit_once(':') {
            // More than one colon, and no brackets, is an IPv6 address by itself.
            Some((host, port)) if host.ends_with(']') || !host.contains(':') => {
                (host, Some(port.parse().map_err(|_| bad())?))
            }
            _ => (place, None),
        };
        let address = Self { host: host.trim_matches(['[', ']']).into(), port, user };
        if address.is_safe() { Ok(address) } else { Err(bad()) }
    }
}

impl Address {
    pub(crate) fn of(row: &NodeRow) -> Result<Self> {
        let name = &row.node_id;
        let host = row.host.as_deref().ok_or_else(|| {
            unreachable(format!("{name} has no address here; it only calls us"))
                .hint("`axiowl node add DESTINATION` gives it one")
        })?;
        let written: Self = host.parse()?;
        let address =
            Self { host: written.host, port: row.port.or(written.port), user: row.ssh_user.clone().or(written.user) };
        if address.is_safe() {
            Ok(address)
        } else {
            Err(Error::invalid(format!("the ssh_user of {name} is not a user name")))
        }
    }

    /// Whether the host and the user are plain words. They must be, because they are put into ProxyCommand's shell
    /// line, as `ssh` does too.
    fn is_safe(&self) -> bool {
        let is_word = |word: &str, extra: &str| {
            !word.is_empty()
                && !word.starts_with('-')
                && word.chars().all(|c| c.is_alphanumeric() || "._-+".contains(c) || extra.contains(c))
        };
        let is_ipv6 = self.host.split('%').next().is_some_and(|address| address.parse::<Ipv6Addr>().is_ok());
        is_word(&self.host, if is_ipv6 { ":%" } else { "%" })
            && self.user.as_deref().is_none_or(|user| is_word(user, "@\\"))
    }
}

impl fmt::Display for Address {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let user = self.user.as_ref().map(|user| format!("{user}@")).unwrap_or_default();
        match self.port {
            Some(port) if self.host.contains(':') => write!(f, "ssh://{user}[{}]:{port}", self.host),
            Some(port) => write!(f, "ssh://{user}{}:{port}", self.host),
            None => write!(f, "{user}{}", self.host),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn destinations_are_spelled_as_for_ssh() {
        for spelled in ["gpu", "dev@gpu", "ssh://dev@127.0.0.1:2222", "ssh://[::1]:22", "a@b.org@gpu", "fe80::1"] {
            assert_eq!(spelled.parse::<Address>().unwrap().to_string(), spelled);
        }
        for bad in ["", "-oProxyCommand=x", "a b", "$(x)@gpu", "gpu;x", "ssh://gpu:port", "@gpu", "[gpu:1]:2"] {
            assert!(bad.parse::<Address>().is_err(), "{bad}");
        }
    }
}
