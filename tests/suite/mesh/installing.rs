//! `node add --install`.

use std::fs;

use super::Pair;
use crate::harness::{Machine, Run, tmux::Window};

/// A server with no AxiOwl.
fn bare() -> Pair {
    let gpu = Machine::unnamed();
    fs::remove_file(gpu.home.join("bin/axiowl")).unwrap();
    Pair::with(gpu, "", &[])
}

fn is_ours(machine: &Machine, path: &str) -> bool {
    fs::read(machine.home.join(path)).unwrap() == fs::read(env!("CARGO_BIN_EXE_axiowl")).unwrap()
}

#[test]
#[ignore = "needs OpenSSH, Codex and tmux"]
fn a_bare_server_is_set_up_in_one_command() {
    let pair = bare();
    let folder = |name: &str| crate::harness::real_program(name).parent().unwrap().display().to_string();
    // Debian's own start-up files, with a version manager's line at the end of the one that only a terminal reads.
    let stock = |name: &str| fs::read_to_string(format!("/etc/skel/{name}")).unwrap();
    pair.gpu.write(".profile", stock(".profile"));
    pair.gpu.write(".bashrc", format!("{}PATH={}:{}:$PATH\n", stock(".bashrc"), folder("codex"), folder("node")));
    let command = format!("axiowl node add {} --name gpu --install; echo exit=$?; exec cat", pair.sshd.destination());
    let window = Window::open(&pair.laptop, &pair.laptop.home, &["sh", "-c", &command]);
    window.shows("exit=");
    for words in ["copying █", "SHA-256", "codex_cli: created", "offers axiowl_send_message", "added gpu", "exit=0"] {
        assert!(window.screen().contains(words), "{words}");
    }
    assert!(is_ours(&pair.gpu, ".local/bin/axiowl"));
    assert!(pair.gpu.read(".codex/config.toml").contains(".local/bin/axiowl"), "only a terminal has codex on its PATH");
    pair.works();
    assert!(pair.add(&["--install"]).ok().stderr.contains("is there already"));
}

#[test]
#[ignore = "needs OpenSSH"]
fn an_older_one_is_replaced_only_by_a_copy_that_is_whole_and_runs() {
    let pair = bare();
    pair.gpu.script("axiowl", "echo axiowl 0.0.1");
    pair.laptop.write("not-a-program", "\0\0");
    pair.add(&["--install", "--from", "not-a-program"]).refused("node_unreachable", &["does not run as axiowl"]);
    let truncating = pair.gpu.script("cat", "/bin/cat | tail -c +2");
    pair.add(&["--install"]).refused("node_unreachable", &["checksum differs"]);
    fs::remove_file(truncating).unwrap();
    assert_eq!(
        (pair.gpu.read("bin/axiowl").contains("0.0.1"), fs::read_dir(pair.gpu.home.join("bin")).unwrap().count()),
        (true, 1)
    );

    pair.add(&["--install", "--name", "gpu"]).ok();
    assert!(is_ours(&pair.gpu, "bin/axiowl"));
}

#[test]
#[ignore = "needs OpenSSH"]
fn another_platform_gets_the_commands_or_the_given_file() {
    let pair = bare();
    pair.gpu.script("uname", "echo Linux riscv64");
    pair.add(&["--install"]).refused("unsupported", &["Linux riscv64", "--from FILE", "cargo install --path node"]);
    pair.add(&["--install", "--name", "gpu", "--from", env!("CARGO_BIN_EXE_axiowl")]).ok();
    pair.works();
}

#[test]
#[ignore = "needs OpenSSH"]
fn a_copy_that_cannot_be_written_or_stalls_ends_with_the_cause() {
    let pair = bare();
    let blocker = pair.gpu.write(".local", "");
    pair.add(&["--install"]).refused("node_unreachable", &["install step", "127.0.0.1", "Not a directory"]);
    fs::remove_file(blocker).unwrap();
    pair.gpu.script("cat", "exec /bin/cat >/dev/full");
    pair.add(&["--install"]).refused("node_unreachable", &["No space left", "free some disk space there"]);
    assert_eq!(fs::read_dir(pair.gpu.home.join(".local/bin")).unwrap().count(), 0);

    pair.gpu.script("cat", "exec sleep 1000");
    pair.laptop.limits("connect = '5s'");
    pair.add(&["--install"]).refused("node_unreachable", &["copying AxiOwl", "nothing happened for 5s"]);
}

#[test]
#[ignore = "needs OpenSSH"]
fn a_check_or_a_set_up_that_stalls_ends_within_the_time_to_connect() {
    let pair = bare();
    pair.laptop.limits("connect = '5s'");
    let stalled = |what| ["install step", what, "127.0.0.1", "nothing happened for 5s", "limits.connect"];
    pair.gpu.script("sha256sum", "exec sleep 1000");
    pair.add(&["--install"]).refused("node_unreachable", &stalled("copying AxiOwl"));
    pair.gpu.script("axiowl", "[ $1 = --version ] || while sleep 1; do echo noise; done; echo axiowl 99.0.0");
    pair.add(&["--install"]).refused("node_unreachable", &stalled("`axiowl install`"));
}

#[test]
#[ignore = "needs OpenSSH"]
fn a_copy_that_is_slow_to_arrive_is_waited_for() {
    let pair = bare();
    pair.laptop.limits("connect = '5s'");
    // It takes all of its input at once, as the buffers of a link do, and writes for longer than the time to connect.
    pair.gpu.script(
        "cat",
        "/bin/cat > ~/whole; for n in 1 2 3 4 5 6 7 8; do sleep 1; head -c 1; done < ~/whole; tail -c +9 ~/whole",
    );
    pair.gpu.write("small", "#!/bin/sh\necho axiowl 0.2.0\n");
    let small = pair.gpu.home.join("small");
    pair.add(&["--install", "--from", small.to_str().unwrap()])
        .refused("node_unreachable", &["starting the MCP server"]);
    assert_eq!(pair.gpu.read(".local/bin/axiowl"), pair.gpu.read("small"));
}

#[test]
#[ignore = "needs OpenSSH"]
fn a_join_does_not_wait_for_a_peer_that_is_slow_to_find_its_chats() {
    let pair = Pair::with(Machine::named("gpu"), "", &[]);
    pair.laptop.limits("connect = '5s'");
    let discovery = fs::File::create(pair.gpu.write(pair.gpu.state("runtime/locks/discover-codex_cli"), "")).unwrap();
    discovery.lock().unwrap();
    assert!(pair.add(&[]).ok().stderr.contains("gpu is still looking for its chats"));
    drop(discovery);
    pair.laptop.send_and_wait("me@gpu", "hello").ok();
}

#[test]
#[ignore = "needs OpenSSH"]
fn what_was_set_up_is_reported_and_a_read_only_file_is_named_with_what_to_add() {
    let pair = Pair::new();
    let nothing = pair.add(&["--install"]).ok();
    assert!(nothing.one()["providers"] == serde_json::json!([]) && nothing.stderr.contains("no provider was set up"));

    pair.gpu.script("codex", "exit 1");
    let protect = |path: &str| drop(Run::of(pair.gpu.command("chmod").args(["a-w", path]), b"").ok());
    std::os::unix::fs::symlink(
        pair.gpu.write("store/config.toml", "# mine\n"),
        pair.gpu.write(".codex/x", "").with_file_name("config.toml"),
    )
    .unwrap();
    protect("store/config.toml");
    let words = ["/.codex/config.toml on gpu is read-only", "by hand", "+[mcp_servers.axiowl]"];
    let refused = pair.add(&["--install"]);
    let hint = refused.one()["hint"].as_str().unwrap().to_owned();
    refused.refused("io_error", &words);
    let lines = hint.rsplit("by hand").next().unwrap().lines().filter_map(|line| line.strip_prefix('+'));
    fs::remove_file(pair.gpu.home.join("store/config.toml")).unwrap();
    pair.gpu.write("store/config.toml", lines.fold("# mine\n".to_owned(), |file, line| file + line + "\n"));
    protect("store/config.toml");
    assert!(pair.add(&["--install"]).ok().one()["providers"].as_array().unwrap().contains(&"codex_cli".into()));

    pair.laptop.axiowl(&["node", "remove", "gpu"]).ok();
    protect(".ssh/authorized_keys");
    pair.add(&[]).refused("io_error", &["pairing step", "authorized_keys on gpu is read-only", "restrict,command="]);
}

#[test]
#[ignore = "needs OpenSSH"]
fn a_link_into_a_versioned_folder_is_what_is_recorded() {
    let pair = bare();
    let (link, home) = (pair.gpu.home.join("bin/axiowl"), &pair.gpu.home);
    fs::create_dir_all(home.join("Cellar/1")).unwrap();
    Run::of(pair.gpu.command("cp").args([env!("CARGO_BIN_EXE_axiowl"), "Cellar/1"]), b"").ok();
    std::os::unix::fs::symlink("../Cellar/1/axiowl", &link).unwrap();
    pair.gpu.script("codex", "exit 1");
    pair.add(&["--install", "--name", "gpu"]).ok();
    for file in [".codex/config.toml", ".ssh/authorized_keys"] {
        let text = pair.gpu.read(file);
        assert!(text.contains(link.to_str().unwrap()) && !text.contains("Cellar"), "{text}");
    }
    fs::rename(home.join("Cellar/1"), home.join("Cellar/2")).unwrap();
    fs::remove_file(&link).unwrap();
    std::os::unix::fs::symlink("../Cellar/2/axiowl", &link).unwrap();
    pair.works();
}

#[test]
#[ignore = "needs OpenSSH"]
fn a_mac_gets_its_own_binary_and_needs_no_gnu_tools() {
    let pair = bare();
    pair.gpu.script("uname", "echo Darwin arm64");
    pair.gpu.script("sha256sum", "exit 127");
    pair.add(&["--install"]).refused("unsupported", &["Darwin arm64"]);
    // This system's binary stands in for the Mac's, which cannot be built here.
    pair.laptop.upgrade();
    fs::copy(env!("CARGO_BIN_EXE_axiowl"), pair.laptop.write("lib/axiowl/axiowl-macos-aarch64", "")).unwrap();
    assert!(pair.add(&["--install", "--name", "gpu"]).ok().stderr.contains("axiowl-macos-aarch64"));
}
