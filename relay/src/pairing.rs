//! The accepting end of pairing: one line of `authorized_keys` that lets a peer's key run the relay and nothing else.

use std::path::PathBuf;

use axiowl_core::{Error, Node, NodeName, NodeRow, Reason, Result, os, peer::Caller, text};

use crate::{
    frame::{Introduction, Pair},
    node_key,
};

const RELAY_WORDS: &str = "relay-session --stdio --peer";

pub(crate) fn introduction(node: &Node, caller: &Caller) -> Result<Introduction> {
    let key = node_key::public_key(node)?;
    let named = node.directory().is_named();
    let you = Some(caller.peer.clone());
    Ok(Introduction { node: node.name().clone(), named, key, owner: caller.is_owner, you })
}

/// Makes the caller a peer. Returns this node, which may have been given its name, and the name of the peer's row.
pub(crate) fn pair(node: &Node, caller: &Caller, request: &Pair) -> Result<(Node, NodeName)> {
    if !caller.is_owner {
        return Err(Error::new(Reason::NotAllowed, "only the account's owner may pair, and this session is a peer's")
            .hint("run `axiowl node add` with your own SSH access"));
    }
    let key = node_key::parse_public_key(&request.key)?;
    let name = request.name.as_ref().filter(|_| !node.directory().is_named()).unwrap_or(node.name());
    if *name == caller.peer {
        return Err(same_names(name));
    }
    // If we know the key under another name, the caller is a peer that has been renamed.
    let renamed = node.directory().node_rows()?.into_iter().find(|row| row.public_key.as_ref() == Some(&key));
    let known = node.directory().peer(&caller.peer).ok().or(renamed);
    let peer = known.as_ref().map_or(&caller.peer, |row| &row.node_id).clone();
    let old_key = known.as_ref().and_then(|row| row.public_key.clone());
    check_same_node(known.as_ref(), &key, request.replace, node.name())?;
    let node = node.set_name(name)?;
    let line = request.authorize.then(|| relay_line(&node, &peer, &key)).transpose()?;
    let keys: Vec<String> = [Some(key.clone()), old_key].into_iter().flatten().collect();
    edit_authorized_keys(&node, &keys, line)?;
    if peer != caller.peer {
        node.directory().note_name(&peer, &caller.peer)?;
    }
    let has_paired = node.directory().has_paired(&peer)?;
    node.directory().upsert_peer(&peer, |row| {
        // Pairing again must not undo what the user has revoked since. A node that we added is known by its key, but
        // has no grants until it adds us in turn.
        let adds_us_in_turn = !has_paired && row.has_address() && row.allow.is_empty() && !row.allow_create;
        if row.public_key.as_ref() != Some(&key) || adds_us_in_turn {
            row.grant_everything();
        }
        row.public_key = Some(key.clone());
        row.via = None;
        Ok(())
    })?;
    node.directory().note_paired(&peer)?;
    Ok((node, peer))
}

pub(crate) fn same_names(name: &NodeName) -> Error {
    Error::invalid(format!("both nodes are named {name}"))
        .hint("pass --name to name a new node, or rename one with `axiowl node name NAME`")
}

/// Refuses a key that differs from the one recorded for a known node, unless `replace` is set. `checked_on` is the node
/// that has the record.
pub(crate) fn check_same_node(known: Option<&NodeRow>, key: &str, replace: bool, checked_on: &NodeName) -> Result<()> {
    let other = known.filter(|row| !replace && row.public_key.as_ref().is_some_and(|old| old != key));
    other.map_or(Ok(()), |row| Err(different_node(row, checked_on)))
}

pub(crate) fn different_node(known: &NodeRow, checked_on: &NodeName) -> Error {
    Error::new(Reason::NotAllowed, format!("{checked_on} knows a different node by the name {}", known.node_id))
        .hint("if this one takes its place, run `axiowl node add` again with --replace; otherwise give it another name")
}

/// Removes a peer's line from `authorized_keys`, and the peer from the registry.
pub(crate) fn forget(node: &Node, peer: &NodeName) -> Result<NodeRow> {
    let row = node.directory().peer(peer)?;
    let its_line = row.public_key.map(|key| format!("{RELAY_WORDS} {}\" {key}", row.node_id));
    edit_authorized_keys(node, its_line.as_slice(), None)?;
    node.directory().forget_peer(peer)
}

/// The `authorized_keys` line that lets `key` run only the relay, as `peer`.
fn relay_line(node: &Node, peer: &NodeName, key: &str) -> Result<String> {
    let words = node.environment().command_line(&[]);
    if words.iter().any(|word| word.contains(char::is_control)) {
        return Err(Error::invalid("the path of axiowl or of its root holds a control character").hint("move it"));
    }
    let program: Vec<String> = words.iter().enumerate().map(|(index, word)| quote(index, word)).collect();
    let command = format!("{} {RELAY_WORDS} {peer}", program.join(" ")).replace('"', "\\\"");
    Ok(format!("restrict,command=\"{command}\" {key} axiowl:{peer}"))
}

/// Quotes the word at `index` of the forced command. No way of quoting a program suits both cmd and PowerShell, so a
/// Windows program path that needs quotes becomes plain `axiowl`, which the MSI has put on the PATH.
fn quote(index: usize, word: &str) -> String {
    let is_plain = word.chars().all(|c| c.is_alphanumeric() || r":\._-".contains(c));
    match cfg!(windows) {
        true if is_plain => word.into(),
        true if index == 0 => "axiowl".into(),
        true => format!("\"{}\"", word.trim_end_matches('\\')),
        false => text::shell_word(word),
    }
}

fn authorized_keys(node: &Node) -> PathBuf {
    node.environment().home.join(".ssh").join("authorized_keys")
}

fn edit_authorized_keys(node: &Node, keys: &[String], line: Option<String>) -> Result<()> {
    let _lock = os::Lock::wait(&node.path("runtime/locks/authorized_keys"))?;
    let path = authorized_keys(node);
    let before = os::optional(fs_err::read(&path))?.unwrap_or_default();
    let after = with_line(&before, keys, line.as_deref());
    if after != before {
        os::replace(&path, &after).map_err(|error| match (os::is_read_only(&error), line) {
            (true, Some(line)) => {
                Error::new(Reason::IoError, format!("{} on {} is read-only", path.display(), node.name())).hint(
                    format!("pass --no-pair, or add this line to it by hand and run the same command again:\n{line}"),
                )
            }
            _ => error.into(),
        })?;
    }
    Ok(())
}

/// The file with our lines for `keys` taken out and `line` in the place of the first. Every other byte stays.
fn with_line(file: &[u8], keys: &[String], mut line: Option<&str>) -> Vec<u8> {
    let mut edited = vec![];
    for old in file.split_inclusive(|byte| *byte == b'\n') {
        let text = String::from_utf8_lossy(old);
        let is_ours = !text.starts_with('#') && text.contains(RELAY_WORDS) && keys.iter().any(|key| text.contains(key));
        match is_ours {
            true => edited.extend(line.take().map(|line| format!("{line}\n")).unwrap_or_default().bytes()),
            false => edited.extend(old),
        }
    }
    if let Some(line) = line {
        let unfinished = edited.last().is_some_and(|last| *last != b'\n');
        edited.extend(format!("{}{line}\n", if unfinished { "\n" } else { "" }).bytes());
    }
    edited
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_our_line_for_that_key_changes() {
        let ours = |key: &str| format!("command=\"a {RELAY_WORDS} p\" {key}");
        let keys = ["K1".to_owned()];
        let others = [b"\xff K1 the user's own\r\n".to_vec(), ours("K2").into(), b"\n".into()].concat();
        let paired = with_line(&others, &keys, Some(&ours("K1")));
        assert_eq!(paired, [others.clone(), ours("K1").into(), b"\n".into()].concat());
        assert_eq!(with_line(&paired, &keys, Some(&ours("K1"))), paired);
        assert_eq!(with_line(&paired, &keys, None), others);
        assert_eq!(with_line(b"no line end", &keys, Some("x")), b"no line end\nx\n");
    }
}
