//! The `ssh` program as the client, for the logins that only it can do.

use std::{
    ffi::OsString,
    path::{Path, PathBuf},
};

use axiowl_core::{Node, Result};

use super::{config, host_keys};
use crate::address::Address;

/// With these options `ssh` asks no questions, forwards nothing to the other machine, and leaves the user's files and
/// shared connections as they are.
const OPTIONS: [&str; 10] = [
    "BatchMode=yes",
    "ClearAllForwardings=yes",
    "ControlMaster=no",
    "ForwardAgent=no",
    "ForwardX11=no",
    "HashKnownHosts=no",
    "PermitLocalCommand=no",
    "RemoteCommand=none",
    "RequestTTY=no",
    "UpdateHostKeys=no",
];

/// The arguments for `ssh`, up to the remote command.
pub(crate) fn batch_arguments(node: &Node, address: &Address, identity: Option<&Path>) -> Result<Vec<OsString>> {
    let host = config::resolve(node, address)?;
    let mut arguments: Vec<OsString> = OPTIONS.iter().map(|option| format!("-o{option}").into()).collect();
    // A new host's key goes into the first of these files, which is ours.
    let files = [host_keys::pins(node)].into_iter().chain(host.known_hosts_files());
    arguments.push(format!("-oUserKnownHostsFile={}", Vec::from_iter(files.map(quoted)).join(" ")).into());
    // Naming one key would otherwise drop the default ones.
    let named = identity.map(|path| host.path(path));
    if named.is_some() || config::has_other_home(node) {
        let keys = named.into_iter().chain(host.identity_files());
        arguments.extend(keys.map(|path| format!("-oIdentityFile={}", quoted(path)).into()));
    }
    Ok([arguments, config::destination_arguments(node, address)].concat())
}

/// A path as the value of an option.
fn quoted(path: PathBuf) -> String {
    format!("\"{}\"", path.to_string_lossy().replace('%', "%%").replace('\\', r"\\").replace('"', "\\\""))
}
