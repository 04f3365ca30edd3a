//! Power cuts, which drop every write that was not synced. tests/stand-ins/power_cut.rs is the disk.

use std::{
    collections::HashMap,
    fs,
    os::unix::fs::{FileTypeExt, MetadataExt},
    path::Path,
    time::UNIX_EPOCH,
};

use fastrand::Rng;

use super::{
    chaos::{NODES, receipts, received},
    checker::{self, Faults, Sent},
    comes_to_rest,
};
use crate::harness::{Machine, sshd::join};

const CUTS: usize = 60;

fn node(name: &str, skipped_sync: Option<&str>) -> Machine {
    let mut node = Machine::unnamed();
    let examples = Path::new(env!("CARGO_BIN_EXE_axiowl")).with_file_name("examples");
    node.write("disk/draft", "");
    node.keep("LD_PRELOAD", examples.join("libpower_cut.so").canonicalize().unwrap().display());
    node.keep("POWER_CUT_DISK", node.home.join("disk").display());
    skipped_sync.into_iter().for_each(|ending| node.keep("POWER_CUT_SKIP", ending));
    node.write(node.state("config.toml"), "limits.first_retry = '50ms'\n");
    node.axiowl(&["node", "name", name]).ok();
    node.command_agent("bot", "exec sed -n 2p >> got");
    node.axiowl(&["agent", "add", "box", "--provider", "mailbox"]).ok();
    node
}

/// The name under which the disk keeps what is at `path` now.
fn identity(path: &Path) -> Option<String> {
    let file = path.symlink_metadata().ok()?;
    let born = file.created().ok().and_then(|at| at.duration_since(UNIX_EPOCH).ok()).unwrap_or_default();
    Some(format!("{}-{}-{}", if file.is_dir() { "folder" } else { "file" }, file.ino(), born.as_nanos()))
}

/// Makes a folder what the disk has kept of it. A file that is as it was synced is left alone, with its inode.
fn roll_back(disk: &Path, folder: &Path, kept_as: &str) {
    let listing = fs::read_to_string(disk.join(kept_as)).unwrap_or_default();
    let kept: HashMap<_, _> =
        listing.lines().filter_map(|line| line.split_once(' ')).map(|(id, name)| (folder.join(name), id)).collect();
    for entry in folder.read_dir().unwrap().map(Result::unwrap) {
        let (path, kind) = (entry.path(), entry.file_type().unwrap());
        if kind.is_socket() || kept.get(&path).copied() != identity(&path).as_deref() {
            if kind.is_dir() { fs::remove_dir_all(path) } else { fs::remove_file(path) }.unwrap();
        }
    }
    for (path, id) in kept {
        let content = fs::read(disk.join(id)).unwrap_or_default();
        if id.starts_with("folder") {
            fs::create_dir_all(&path).unwrap();
            roll_back(disk, &path, id);
        } else if fs::read(&path).ok().as_ref() != Some(&content) {
            fs::write(&path, &content).unwrap();
        }
    }
    // What is there after the cut is on the disk, under the identity that it has now.
    let mut listing = String::new();
    for path in folder.read_dir().unwrap().map(|entry| entry.unwrap().path()) {
        let id = identity(&path).unwrap();
        if path.is_file() {
            fs::copy(&path, disk.join(&id)).unwrap();
        }
        listing += &format!("{id} {}\n", path.file_name().unwrap().display());
    }
    fs::write(disk.join(identity(folder).unwrap()), listing).unwrap();
}

fn cut_power(node: &Machine) {
    node.kill("");
    roll_back(&node.home.join("disk"), &node.state(""), &identity(&node.state("")).unwrap());
}

/// Each cut comes right after a few sends, while they are on their way.
fn run() -> checker::Verdict {
    let nodes = [NODES[0], NODES[1]].map(|name| node(name, None));
    let (mut sshd, mut random, mut sent) = (join(&nodes[0], &nodes[1], NODES[1]), Rng::with_seed(1), vec![]);
    nodes[0].axiowl(&["node", "allow", NODES[1], "*"]).ok();
    nodes[0].send_and_wait("me@b", "hello").ok();
    nodes[1].send_and_wait("box@a", "hello").ok();
    nodes[0].bodies("box");
    for _ in 0..CUTS {
        for _ in 0..random.usize(1..8) {
            let (sender, body) = (random.usize(..2), format!("message {}", sent.len()));
            let target = format!("{}@{}", ["bot", "box"][random.usize(..2)], NODES[random.usize(..2)]);
            sent.push((nodes[sender].send(&target, &body), Sent { sender, target, body, state: String::new() }));
        }
        let struck = random.usize(..2);
        cut_power(&nodes[struck]);
        (struck == 1).then(|| sshd.restart());
        // Now and then the link gets time to come up, so that cuts also fall into its work.
        random.bool().then(|| nodes[0].send_and_wait("me@b", "again").ok());
    }
    judge(&nodes, sent)
}

fn judge(nodes: &[Machine; 2], sent: Vec<(String, Sent)>) -> checker::Verdict {
    comes_to_rest(&nodes.each_ref());
    let states = nodes.each_ref().map(receipts);
    let with_state =
        |(id, it): (String, Sent)| Sent { state: states[it.sender].get(&id).cloned().unwrap_or_default(), ..it };
    checker::check(&Vec::from_iter(sent.into_iter().map(with_state)), &received(nodes, false))
}

#[test]
#[ignore = "needs OpenSSH"]
#[expect(clippy::print_stdout, reason = "the counts are the run's report")]
fn power_cuts_lose_nothing_that_was_acknowledged() {
    let verdict = run();
    println!("power: {CUTS} cuts, {verdict:?}");
    assert_eq!(verdict.faults, Faults::default());
}

#[test]
#[ignore = "needs the disk that `tests/run faults` builds"]
#[expect(clippy::print_stdout, reason = "the counts are the run's report")]
fn without_the_sync_of_the_log_the_first_cut_loses_mail() {
    let nodes = [NODES[0], NODES[1]].map(|name| node(name, Some("store.sqlite3-wal")));
    // This empties the log, so that no checkpoint comes in time to sync the message by another way.
    nodes[0].axiowl(&["shutdown"]).ok();
    let (target, body) = (format!("box@{}", NODES[0]), String::from("message 0"));
    let id = nodes[0].send(&target, &body);
    cut_power(&nodes[0]);
    let verdict = judge(&nodes, vec![(id, Sent { sender: 0, target, body, state: String::new() })]);
    println!("power, with a sync taken out: {verdict:?}");
    assert!(verdict.faults.lost > 0);
}
