//! `node upgrade`, from the last release.

use std::fs;

use serde_json::{Value, json};

use crate::harness::{Machine, Run, sshd::join};

const VERSION: &str = env!("CARGO_PKG_VERSION");

fn versions(machine: &Machine) -> Value {
    let nodes = machine.json(&["list", "nodes"]).ok().lines();
    nodes.iter().map(|node| (node["name"].as_str().unwrap(), node["version"].clone())).collect()
}

#[test]
#[ignore = "needs OpenSSH and the last release"]
fn every_node_that_can_be_is_upgraded_and_the_others_are_named() {
    let laptop = Machine::named("laptop");
    let [gpu, packaged, down, caller] = ["gpu", "packaged", "down", "caller"].map(Machine::released);
    fs::rename(packaged.home.join("bin/axiowl"), packaged.home.join("kept-by-a-manager")).unwrap();
    std::os::unix::fs::symlink("../kept-by-a-manager", packaged.home.join("bin/axiowl")).unwrap();
    gpu.script("codex", "exit 1");
    gpu.script("gemini", "exit 1");
    gpu.axiowl(&["install", "--provider", "codex_cli"]).ok();
    let _up = [join(&laptop, &gpu, "gpu"), join(&laptop, &packaged, "packaged"), join(&caller, &laptop, "laptop")];
    drop(join(&laptop, &down, "down"));
    laptop.send_and_wait("me@gpu", "before").ok();
    assert_eq!(versions(&laptop), json!({"gpu": "0.1.0", "packaged": "0.1.0", "caller": "0.1.0", "down": "0.1.0"}));
    assert!(laptop.axiowl(&["node", "name", "desk"]).ok().stderr.contains("gpu is too old to learn a new name"));

    let upgraded = laptop.json(&["node", "upgrade"]).exits(1);
    let outcomes: Value =
        upgraded.lines().iter().map(|it| (it["name"].as_str().unwrap(), it["upgraded"].clone())).collect();
    assert_eq!(outcomes, json!({"gpu": true, "packaged": true, "down": null, "caller": null}), "{upgraded:#?}");
    assert!(
        upgraded.stderr.contains("upgrading down failed at the TCP step")
            && upgraded.stderr.contains("caller runs AxiOwl 0.1.0")
    );
    assert_eq!(versions(&laptop), json!({"gpu": VERSION, "packaged": VERSION, "caller": "0.1.0", "down": "0.1.0"}));
    assert!(!gpu.home.join(".gemini").exists(), "an upgrade sets up nothing new");
    let untouched = Run::of(packaged.command("./kept-by-a-manager").arg("--version"), b"").ok().stdout;
    assert!(
        untouched.contains("0.1.0")
            && packaged.read(".ssh/authorized_keys").contains(".local/bin/axiowl relay-session")
    );

    ["me@gpu", "me@packaged"].iter().for_each(|address| drop(laptop.send_and_wait(address, "after").ok()));
    assert_eq!(gpu.bodies("me"), ["before", "after"]);
    assert_eq!(laptop.json(&["node", "upgrade", "gpu"]).ok().one()["upgraded"], false);
}

#[test]
#[ignore = "needs OpenSSH and the last release"]
fn an_upgrade_whose_set_up_failed_is_finished_by_the_next() {
    let (laptop, gpu) = (Machine::named("laptop"), Machine::released("gpu"));
    gpu.script("codex", "exit 1");
    gpu.axiowl(&["install", "--provider", "codex_cli"]).ok();
    let _sshd = join(&laptop, &gpu, "gpu");
    let old = gpu.read(".codex/config.toml");
    gpu.write(".codex/config.toml", "not [ toml");
    laptop.json(&["node", "upgrade"]).exits(1);
    gpu.write(".codex/config.toml", &old);
    assert_eq!(laptop.json(&["node", "upgrade"]).ok().one()["upgraded"], true);
    assert_ne!(gpu.read(".codex/config.toml"), old);
    assert_eq!(laptop.json(&["node", "upgrade"]).ok().one()["upgraded"], false);
}
