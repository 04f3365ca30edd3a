//! `node add --command`, into real namespaces with no network, no sshd and no shared folder.

use std::process::{Child, Stdio};

use serde_json::json;

use super::{ECHO, link_becomes};
use crate::harness::{Machine, Run, eventually, machine::signal, real_program};

const ENTER: &str = "enter 'my box' $HOME";

struct Container {
    runtime: Child,
    first_process: String,
}

impl Container {
    /// `enter 'my box' $HOME COMMAND…` then runs a command in it, as `docker exec -i` would.
    fn start(host: &Machine, home_bytes: &str) -> Self {
        let root = "--ro-bind /usr /usr --ro-bind /etc/passwd /etc/passwd --ro-bind /etc/alternatives /etc/alternatives \
                    --symlink usr/bin /bin --symlink usr/lib /lib --symlink usr/lib64 /lib64 --proc /proc --dev /dev --tmpfs /tmp";
        let facts = host.write("container.json", "");
        let mut bwrap = host.command(real_program("bwrap"));
        bwrap.args(["--unshare-all", "--uid", "0", "--gid", "0", "--hostname", "3f9a1c", "--info-fd", "1"]);
        bwrap.args(root.split_whitespace()).args([
            "--size",
            home_bytes,
            "--tmpfs",
            "/home/dev",
            "sh",
            "-c",
            "echo up >&2; exec sleep 1000",
        ]);
        let mut runtime = bwrap.stdout(std::fs::File::create(&facts).unwrap()).stderr(Stdio::piped()).spawn().unwrap();
        let mut up = [0; 2];
        std::io::Read::read_exact(runtime.stderr.as_mut().unwrap(), &mut up).unwrap();
        assert_eq!(&up, b"up");
        let facts: serde_json::Value = eventually("it is described", || serde_json::from_str(&host.read(&facts)).ok());
        let id = facts["child-pid"].to_string();
        host.script(
            "enter",
            &format!(
                "[ \"$1|$2\" = 'my box|$HOME' ] || exit 9; shift 2\n\
                 exec nsenter -t {id} -U -m -p -n -u -i --preserve-credentials env -i HOME=/home/dev PATH=/usr/bin:/bin \"$@\""
            ),
        );
        Self { runtime, first_process: id }
    }
}

impl Drop for Container {
    fn drop(&mut self) {
        signal("KILL", std::slice::from_ref(&self.first_process));
        self.runtime.wait().unwrap();
    }
}

fn inside(host: &Machine, script: &str) -> Run {
    let script = format!("cd; PATH=$HOME/.local/bin:$PATH\n{script}");
    Run::of(host.command("enter").args(["my box", "$HOME", "sh"]), script.as_bytes())
}

fn add(laptop: &Machine, options: &[&str]) -> Run {
    laptop.json(&[&["node", "add", "--command", ENTER, "--name", "box"], options].concat())
}

#[test]
#[ignore = "needs bubblewrap"]
fn a_container_is_installed_into_answers_has_few_rights_and_is_noticed_when_rebuilt() {
    let laptop = Machine::named("laptop");
    laptop.limits("first_retry = \"50ms\"");
    laptop.axiowl(&["agent", "add", "secret", "--provider", "mailbox"]).ok();
    let container = Container::start(&laptop, "1000000000");
    add(&laptop, &[]).refused("node_unreachable", &["binary step", "--name box --install"]);
    let added = add(&laptop, &["--install"]).ok().one();
    assert_eq!([&added["name"], &added["command"], &added["unattended"]], [&json!("box"), &json!(ENTER), &json!(true)]);

    let script = format!("cat > echo <<'END'\n#!/bin/sh\n{ECHO}\nEND\nchmod +x echo");
    inside(&laptop, &format!("{script}; axiowl agent add echo --provider command --session $HOME/echo")).ok();
    laptop.send_and_wait("echo@box", "in and out").ok();
    assert_eq!(laptop.mail(1)[0]["body"], "in and out");
    laptop.axiowl(&["create", "--provider", "mailbox", "--name", "made", "--node", "box"]).ok();
    inside(&laptop, "axiowl --json send --to secret@laptop --body x --wait").refused("unknown_target", &[]);
    inside(&laptop, "axiowl --json create --provider mailbox --name x --node laptop")
        .refused("not_allowed", &["--create"]);
    assert!(!laptop.home.join(".ssh").exists());

    drop(container);
    let stopped = laptop.json(&["node", "verify"]).exits(1).one();
    assert!(stopped["step"] == "command" && stopped["detail"].as_str().unwrap().contains("nsenter"), "{stopped}");

    // The new one's image has AxiOwl in it.
    let _rebuilt = Container::start(&laptop, "1000000000");
    let copy = "mkdir -p ~/.local/bin; cd ~/.local/bin; cat > new; chmod +x new; mv new axiowl";
    let program = std::fs::read(env!("CARGO_BIN_EXE_axiowl")).unwrap();
    Run::of(laptop.command("enter").args(["my box", "$HOME", "sh", "-c", copy]), &program).ok();
    let id = laptop.send("me@box", "for the old one");
    link_becomes(&laptop, "box", "blocked");
    let waiting = eventually("the receipt says why", || {
        laptop.trace(&id)["detail"].as_str().filter(|it| it.contains("rebuilt")).map(String::from)
    });
    assert!(waiting.contains("--name box --install --replace"), "{waiting}");
    assert_eq!(inside(&laptop, "axiowl inbox").ok().stdout.matches("for the old one").count(), 0);
    add(&laptop, &[]).refused("not_allowed", &["identity step", "--replace"]);
    add(&laptop, &["--install", "--replace"]).ok();
    laptop.receipt_with(&id, "state", "accepted_by_provider");
}

#[test]
#[ignore = "needs bubblewrap"]
fn a_full_disk_is_named_and_left_as_it_was() {
    let laptop = Machine::named("laptop");
    let _container = Container::start(&laptop, "1000000");
    add(&laptop, &["--install"]).refused("node_unreachable", &["install step", "my box", "No space left"]);
    assert_eq!(inside(&laptop, "find . -type f").ok().stdout, "");
}

#[test]
fn a_command_that_is_missing_silent_or_an_agents_is_refused() {
    let mut laptop = Machine::named("laptop");
    laptop.limits("connect = \"2s\"");
    add(&laptop, &[]).refused("node_unreachable", &["joining box", "command step", "enter could not be started"]);
    laptop.json(&["node", "add", "--command", "a 'b", "--name", "box"]).refused("invalid_input", &["quote open"]);
    laptop.script("enter", "exec sleep 1001");
    add(&laptop, &[]).refused("node_unreachable", &["protocol step", "no hello came within 2s"]);
    crate::harness::until("the silent command is ended", || laptop.processes("sleep 1001").is_empty());

    laptop.script("enter", "touch ran");
    laptop.env.insert("AXIOWL_AGENT".into(), "someone".into());
    add(&laptop, &[]).refused("not_allowed", &["only a person"]);
    assert!(!laptop.home.join("ran").exists());
}
