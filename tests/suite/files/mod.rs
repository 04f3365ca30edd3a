//! Attachments, changes and workspaces.

mod attaching;
mod bad_peers;
mod changes;
mod transfers;
mod workspaces;

use std::{fs, path::Path};

use serde_json::Value;

use crate::harness::{Machine, Run};

/// Bytes that no compression shortens.
pub(crate) fn noise(length: usize, seed: u64) -> Vec<u8> {
    let mut state = seed.wrapping_mul(0x9e37_79b9_7f4a_7c15) | 1;
    let mut next = || {
        state ^= state << 13;
        state ^= state >> 7;
        state ^= state << 17;
        state.to_le_bytes()
    };
    let mut bytes = Vec::with_capacity(length + 8);
    while bytes.len() < length {
        bytes.extend_from_slice(&next());
    }
    bytes.truncate(length);
    bytes
}

fn names(message: &Value) -> Vec<&str> {
    message["attachments"].as_array().unwrap().iter().map(|file| file["name"].as_str().unwrap()).collect()
}

pub(crate) fn path_of<'a>(message: &'a Value, name: &str) -> &'a str {
    let file = message["attachments"].as_array().unwrap().iter().find(|file| file["name"] == name);
    file.and_then(|file| file["path"].as_str()).unwrap_or_else(|| panic!("no {name} in {message:#}"))
}

fn content(message: &Value, name: &str) -> Vec<u8> {
    fs::read(path_of(message, name)).unwrap()
}

/// The sizes of the files below a folder of the root.
fn sizes_in(machine: &Machine, folder: &str) -> Vec<u64> {
    fn sizes(path: &Path) -> Vec<u64> {
        match fs::read_dir(path) {
            Ok(entries) => entries.flatten().flat_map(|entry| sizes(&entry.path())).collect(),
            Err(_) => Vec::from_iter(path.metadata().ok().map(|file| file.len())),
        }
    }
    sizes(&machine.state(folder))
}

/// Runs shell lines in a folder of the home, with an identity for git.
pub(crate) fn sh(machine: &Machine, folder: &str, lines: &str) -> Run {
    machine.write(".gitconfig", "[user]\nname = Dev\nemail = dev@example.org\n[init]\ndefaultBranch = main\n");
    fs::create_dir_all(machine.home.join(folder)).unwrap();
    Run::of(machine.command("sh").args(["-ec", lines]).current_dir(machine.home.join(folder)), b"")
}

/// Returns the id.
fn attach(machine: &Machine, to: &str, path: &str) -> String {
    machine.json(&["send", "--to", to, "--body", path, "--attach", path]).ok().one()["id"].as_str().unwrap().into()
}
