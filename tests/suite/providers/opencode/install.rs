//! Setting OpenCode up.

use std::fs;

use super::{CONFIG, OpenCode};
use crate::{
    harness::{Machine, Run},
    providers::{access::Powers, rig::Rig},
};

#[test]
#[ignore = "needs OpenCode"]
fn opencode_connects_after_install_and_uninstall_leaves_nothing() {
    let rig = Rig::<OpenCode>::before_install(Machine::named("desk"));
    let before = rig.machine.read(CONFIG);
    assert!(rig.chats().is_empty());
    rig.install();
    let servers = rig.run(&["mcp", "list"]).ok().stdout;
    assert!(servers.lines().any(|line| line.contains("axiowl") && line.contains("connected")), "{servers}");

    rig.machine.axiowl(&["uninstall", "--provider", "opencode_cli"]).ok();
    assert!(!rig.run(&["mcp", "list"]).ok().stdout.contains("axiowl"));
    assert_eq!(rig.machine.read(CONFIG), before);
    assert!(!rig.machine.home.join(".config/opencode/plugins").exists());
}

fn odd_paths_and_moved_folders_work<V: Powers>() {
    let mut rig = Rig::<V>::before_install(Machine::unnamed());
    let odd = rig.machine.home.join("Zoë's \"own\" $HOME");
    fs::create_dir(&odd).unwrap();
    Run::of(rig.machine.command("cp").arg(env!("CARGO_BIN_EXE_axiowl")).arg(&odd), b"").ok();
    fs::rename(rig.machine.home.join(".config"), odd.join("config")).unwrap();
    let moved = [("XDG_CONFIG_HOME", "config"), ("XDG_DATA_HOME", "data"), ("AXIOWL_HOME", "state")];
    rig.machine.env.extend(moved.map(|(name, folder)| (name.into(), odd.join(folder).display().to_string())));
    Run::of(rig.machine.command(odd.join("axiowl")).args(["install", "--provider", "opencode_cli"]), b"").ok();

    let window = rig.open_chat("worker");
    let mut send = rig.machine.axiowl_command(&["send", "--to", "worker", "--body", "REPLY found you"]);
    Run::of(send.env_remove("XDG_CONFIG_HOME").env_remove("XDG_DATA_HOME"), b"").ok();
    assert_eq!(rig.machine.mail(1)[0]["body"], "found you");
    window.shows("REPLY found you");
}

on_both!("needs OpenCode and tmux":
    odd_paths_and_moved_folders_work
);
