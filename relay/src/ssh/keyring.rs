//! Passphrases and passwords in the OS keyring, for links that log in with the user's own identity.
//!
//! `keys/keyring` is an index of the entries that we made, and for which peer. It holds no secret. A login that has no
//! entry in the index never opens the keyring.

use std::{sync::mpsc, thread, time::Duration};

use axiowl_core::{Error, Node, NodeName, Reason, Result, os, text};
use keyring::Entry;

const SERVICE: &str = "axiowl";
const INDEX: &str = "keys/keyring";
/// Calls to the keyring need a timeout, because a locked keyring waits on a dialog that nobody may be there to see.
const TIMEOUT: Duration = Duration::from_secs(5);

fn with_entry<T: Send + 'static>(
    label: &str,
    act: impl FnOnce(Entry) -> keyring::Result<T> + Send + 'static,
) -> Result<T> {
    let label = label.to_owned();
    let (sender, outcome) = mpsc::channel();
    thread::spawn(move || {
        sender.send(Entry::new(SERVICE, &label).and_then(act).map_err(|error| error.to_string())).is_ok()
    });
    outcome.recv_timeout(TIMEOUT).unwrap_or_else(|_| Err("it did not answer".into())).map_err(|cause| {
        Error::new(Reason::AuthBlocked, format!("the OS keyring is absent or locked ({})", text::excerpt(&cause, 200)))
            .hint("unlock it in a desktop session, or load the key into ssh-agent, or add the node again without --no-pair")
    })
}

/// The entries that we made, each as its peer and its label.
fn index(node: &Node) -> Result<Vec<(String, String)>> {
    let source = text::read(&node.path(INDEX))?;
    Ok(source
        .lines()
        .filter_map(|line| line.split_once('\t'))
        .map(|(peer, label)| (peer.into(), label.into()))
        .collect())
}

fn save_index(node: &Node, index: &[(String, String)]) -> Result<()> {
    let lines: String = index.iter().map(|(peer, label)| format!("{peer}\t{label}\n")).collect();
    Ok(os::replace(&node.path(INDEX), lines.as_bytes())?)
}

pub(super) fn recall(node: &Node, label: &str) -> Result<Option<String>> {
    if !index(node)?.iter().any(|(_, kept)| kept == label) {
        return Ok(None);
    }
    with_entry(label, |entry| entry.get_password()).map(Some)
}

pub(super) fn keep(node: &Node, peer: &NodeName, label: &str, secret: String) -> Result<()> {
    with_entry(label, move |entry| entry.set_password(&secret))?;
    let mut index = index(node)?;
    let line = (peer.to_string(), label.to_owned());
    index.retain(|old| *old != line);
    index.push(line);
    save_index(node, &index)
}

/// Deletes a peer's secrets, except those that another peer needs too.
pub(super) fn forget(node: &Node, peer: &NodeName) -> Result<()> {
    let (gone, kept): (Vec<_>, Vec<_>) = index(node)?.into_iter().partition(|(owner, _)| owner == peer.as_str());
    for (_, label) in gone.iter().filter(|(_, label)| kept.iter().all(|(_, needed)| needed != label)) {
        with_entry(label, |entry| entry.delete_credential())?;
    }
    if gone.is_empty() { Ok(()) } else { save_index(node, &kept) }
}

#[cfg(all(test, windows))]
mod tests {
    use super::*;

    #[test]
    #[ignore = "writes to this account's Credential Manager"]
    fn credential_manager_keeps_a_secret_until_it_is_deleted() {
        let label = uuid::Uuid::new_v4().to_string();
        with_entry(&label, |entry| entry.set_password("pässword")).unwrap();
        assert_eq!(with_entry(&label, |entry| entry.get_password()).unwrap(), "pässword");
        with_entry(&label, |entry| entry.delete_credential()).unwrap();
        assert!(with_entry(&label, |entry| entry.get_password()).is_err());
    }
}
