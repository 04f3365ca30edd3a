//! The Linux packages in `release/`, installed outside the checkout. `tests/run packages` builds them first.

use std::{
    fs,
    path::{Path, PathBuf},
};

use serde_json::Value;

use crate::harness::{
    Machine, Run,
    mcp::Talk,
    real_program, released,
    sshd::{Sshd, give_access, with_test_users},
};

/// The processor that this machine does not have.
const OTHER: &str = if cfg!(target_arch = "x86_64") { "aarch64" } else { "x86_64" };

/// A machine with no AxiOwl.
fn bare() -> Machine {
    let machine = Machine::unnamed();
    fs::remove_file(machine.home.join("bin/axiowl")).unwrap();
    machine
}

fn run(machine: &Machine, program: impl AsRef<Path>, arguments: &[&str]) -> Run {
    Run::of(machine.command(program.as_ref()).args(arguments), b"")
}

/// Unpacks the tarball, and returns its install script.
fn unpack(machine: &Machine) -> PathBuf {
    fs::create_dir(machine.home.join("tarball")).unwrap();
    run(
        machine,
        "tar",
        &[
            "-xf",
            released(&format!("{}.tar.gz", std::env::consts::ARCH)).to_str().unwrap(),
            "-C",
            "tarball",
            "--strip-components=1",
        ],
    )
    .ok();
    machine.home.join("tarball/install.sh")
}

fn files_under(machine: &Machine, folder: &str) -> String {
    run(machine, "find", &[folder, "-type", "f"]).ok().stdout
}

#[track_caller]
fn is_the_release(machine: &Machine, program: &Path) {
    assert!(run(machine, program, &["demo"]).ok().stdout.contains("From worker@gpu"));
    let manifest: Value = serde_json::from_slice(&fs::read(released("manifest.json")).unwrap()).unwrap();
    let status = run(machine, program, &["--json", "status"]).ok().one();
    assert_eq!([&status["version"], &status["commit"]], [&manifest["version"], &manifest["commit"]]);
}

#[test]
#[ignore = "needs the packages"]
fn the_tarball_installs_sets_up_a_provider_and_uninstalls() {
    let machine = bare();
    machine.script("codex", "exit 1");
    machine.script("gemini", "exit 1");
    let (script, prefix) = (unpack(&machine), "my prefix & 100%");
    let said = run(&machine, &script, &["--prefix", prefix, "--provider", "codex_cli"]).ok().stdout;
    assert!(said.contains("offers axiowl_send_message"), "{said}");
    let program = machine.home.join(prefix).join("bin/axiowl");
    is_the_release(&machine, &program);
    assert!(
        machine.read(".codex/config.toml").contains(program.to_str().unwrap())
            && !machine.home.join(".gemini").exists()
    );
    let files = files_under(&machine, prefix);
    assert!(
        ["man1/axiowl-node-add.1.gz", "completions/axiowl", "_axiowl", "axiowl.fish"]
            .iter()
            .all(|it| files.contains(it)),
        "{files}"
    );
    assert!(
        machine
            .read(format!("{prefix}/share/systemd/user/axiowl.service"))
            .contains("/my prefix & 100%%/bin/axiowl\" serve")
    );

    run(&machine, &program, &["send", "--to", "me", "--body", "kept"]).ok();
    run(&machine, &script, &["--prefix", prefix, "--uninstall"]).ok();
    assert_eq!(files_under(&machine, prefix), "");
    assert!(!machine.home.join(".codex").exists());
    assert!(run(&machine, script.with_file_name("bin/axiowl"), &["inbox"]).ok().stdout.contains("kept"));
}

#[test]
#[ignore = "needs the packages"]
fn a_running_program_is_replaced_but_not_by_a_file_with_the_wrong_checksum() {
    let machine = bare();
    let (script, program) = (unpack(&machine), machine.home.join(".local/bin/axiowl"));
    run(&machine, &script, &["--user"]).ok();
    let mut serving = Talk::start(machine.command(&program).args(["--json", "serve"]));
    serving.hear();

    let newer = env!("CARGO_BIN_EXE_axiowl");
    assert!(run(&machine, &script, &["--user", "--from", newer]).exits(1).stderr.contains("--sha256"));
    assert!(
        run(&machine, &script, &["--user", "--from", newer, "--sha256", "00"]).exits(1).stderr.contains("checksum")
    );
    assert_eq!(files_under(&machine, ".local/bin"), ".local/bin/axiowl\n");
    assert!(fs::read(&program).unwrap() != fs::read(newer).unwrap());
    run(
        &machine,
        &script,
        &["--user", "--from", newer, "--sha256", &run(&machine, "sha256sum", &[newer]).ok().stdout[..64]],
    )
    .ok();
    assert!(fs::read(&program).unwrap() == fs::read(newer).unwrap());
    assert_eq!(machine.processes("--json serve").len(), 1);
}

#[test]
#[ignore = "needs the packages, and root"]
fn under_sudo_providers_are_set_up_in_the_users_home_and_login_path() {
    let (mut root, user) = (bare(), bare());
    user.script("codex", "exit 1");
    user.write(".profile", "PATH=$HOME/bin:$PATH\n");
    let script = unpack(&root);
    let users = with_test_users(&user, "su");
    let database =
        users.get_envs().filter(|(name, _)| name.to_str().unwrap().starts_with("NSS") || *name == "LD_PRELOAD");
    root.env
        .extend(database.map(|(name, value)| (name.to_str().unwrap().into(), value.unwrap().to_str().unwrap().into())));
    // `su` checks a shadowed account with a helper program, which sees only the real users.
    user.write("sshd/passwd", user.read("sshd/passwd").replace("dev:x:", "dev:*:"));
    root.env.insert("SUDO_USER".into(), "dev".into());
    run(&root, script, &["--prefix", "usr", "--provider", "all"]).ok();
    assert!(user.read(".codex/config.toml").contains("usr/bin/axiowl"));
    assert!(!root.home.join(".local").exists() && !root.home.join(".codex").exists());
}

#[test]
#[ignore = "needs the packages, lintian, and root"]
fn the_deb_passes_lintian_installs_and_is_removed() {
    let (mut machine, deb) = (bare(), released(if cfg!(target_arch = "x86_64") { "amd64.deb" } else { "arm64.deb" }));
    machine.env.insert("PATH".into(), "/usr/sbin:/usr/bin:/sbin:/bin".into());
    run(&machine, real_program("lintian"), &["--allow-root", "--fail-on", "error", deb.to_str().unwrap()]).ok();
    machine.write("system/var/lib/dpkg/status", "");
    let system = machine.home.join("system");
    let places = [format!("--root={}", system.display()), format!("--log={}/dpkg.log", machine.home.display())];
    let dpkg = |arguments: &[&str]| {
        run(&machine, "dpkg", &[&[&places[0], &places[1], "--force-depends"], arguments].concat()).ok()
    };
    dpkg(&["--install", deb.to_str().unwrap()]);
    is_the_release(&machine, &system.join("usr/bin/axiowl"));
    let files = files_under(&machine, "system/usr");
    assert!(
        files.contains("lib/systemd/user/axiowl.service")
            && files.contains(&format!("lib/axiowl/axiowl-linux-{OTHER}"))
    );
    dpkg(&["--purge", "axiowl"]);
    assert!(!system.join("usr/bin/axiowl").exists());
}

/// A script that runs its arguments where the kernel passes the other processor's programs to qemu. Our program starts
/// itself, so a runner in front of it would not do. The rule holds only within the script's own namespace.
fn emulator(machine: &Machine) -> PathBuf {
    let rule = fs::read_to_string(format!("/usr/lib/binfmt.d/qemu-{OTHER}.conf")).unwrap();
    machine.write("binfmt/.keep", "");
    machine.write("rule", rule);
    let (home, libraries) = (machine.home.display(), format!("/usr/{OTHER}-linux-gnu"));
    // Workers start with no variables, so qemu must find the libraries where it looks by itself.
    let set_up = format!(
        "mount -t binfmt_misc none {home}/binfmt && cat {home}/rule > {home}/binfmt/register && \
         mount -t overlay none -o lowerdir={libraries}/lib:/usr/lib /usr/lib && exec \"$@\""
    );
    machine.script("emulate", &format!("exec unshare -Urm sh -c '{set_up}' sh \"$@\""))
}

#[test]
#[ignore = "needs the packages and qemu"]
fn the_other_processors_binary_runs_the_demo_under_qemu() {
    let machine = bare();
    run(&machine, "tar", &["-xf", released(&format!("{OTHER}.tar.gz")).to_str().unwrap(), "--strip-components=1"]).ok();
    assert!(run(&machine, emulator(&machine), &["bin/axiowl", "demo"]).ok().stdout.contains("From worker@gpu"));
}

#[test]
#[ignore = "needs the packages, OpenSSH and qemu"]
fn a_server_with_the_other_processor_gets_the_packages_sibling() {
    let (laptop, server) = (bare(), bare());
    run(&laptop, unpack(&laptop), &["--prefix", "."]).ok();
    server.script("uname", &format!("echo Linux {OTHER}"));
    let forced = format!("ForceCommand {} sh -c \"$SSH_ORIGINAL_COMMAND\"", emulator(&server).display());
    let sshd = Sshd::start_with(&server, &forced, &[]);
    give_access(&laptop, &server, &sshd);
    laptop.axiowl(&["node", "add", &sshd.destination(), "--name", "other", "--install", "--no-pair"]).ok();
    let sibling = fs::read(released("stage").join(format!("axiowl-linux-{OTHER}"))).unwrap();
    assert!(fs::read(server.home.join(".local/bin/axiowl")).unwrap() == sibling);
    laptop.send_and_wait("me@other", "across processors").ok();
}
