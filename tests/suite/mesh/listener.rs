//! `serve --listen`, and the demo that is built on it.

use std::{io::Read, net::TcpStream};

use serde_json::Value;

use super::ECHO;
use crate::harness::{Machine, Run, mcp::Talk, real_program, sshd::keygen};

fn listen(machine: &Machine) -> (Talk, String) {
    let mut serve = Talk::start(&mut machine.axiowl_command(&["--json", "serve", "--listen", "127.0.0.1:0"]));
    let address = serve.hear()["listening"].as_str().unwrap().into();
    (serve, address)
}

fn key_of(machine: &Machine) -> String {
    machine.axiowl(&["node", "key"]).ok().stdout.trim().into()
}

#[test]
fn a_trusted_node_joins_and_gets_its_reply_and_a_removed_one_is_shut_out() {
    let (laptop, desk) = (Machine::named("laptop"), Machine::named("desk"));
    desk.command_agent("echo", ECHO);
    let (_serve, address) = listen(&desk);
    let add = || laptop.json(&["node", "add", &format!("ssh://dev@{address}"), "--host-key", &key_of(&desk)]);
    add().refused("node_unreachable", &["refused the login"]);
    desk.json(&["node", "trust", "laptop", "ssh-ed25519 junk"]).refused("invalid_input", &["axiowl node key"]);
    desk.axiowl(&["node", "trust", "laptop", &key_of(&laptop)]).ok();
    desk.json(&["node", "trust", "laptop", &key_of(&desk)]).refused("not_allowed", &["--replace"]);

    assert_eq!(add().ok().one()["unattended"], true);
    assert!(!desk.home.join(".ssh").exists());
    laptop.send_and_wait("echo", "no sshd here").ok();
    assert_eq!(laptop.mail(1)[0]["body"], "no sshd here");
    desk.axiowl(&["node", "remove", "laptop"]).ok();
    super::link_becomes(&laptop, "desk", "blocked");
}

#[test]
#[ignore = "needs OpenSSH"]
fn opensshs_client_gets_the_relay_and_nothing_else() {
    let (laptop, desk) = (Machine::named("laptop"), Machine::named("desk"));
    let (_serve, address) = listen(&desk);
    desk.axiowl(&["node", "trust", "laptop", &keygen(&laptop, "trusted", &[])]).ok();
    desk.write(".ssh/authorized_keys", keygen(&laptop, "other", &[]));
    laptop.write("known", format!("* {}\n", key_of(&desk)));
    let ssh = |key: &str, options: &[&str], command: &[&str]| {
        let mut ssh = laptop.command(real_program("ssh"));
        ssh.args([
            "-F",
            "none",
            "-oBatchMode=yes",
            "-oIdentitiesOnly=yes",
            "-oUserKnownHostsFile=known",
            "-oExitOnForwardFailure=yes",
        ]);
        Run::of(ssh.args(["-i", key]).args(options).arg(format!("ssh://dev@{address}")).args(command), b"")
    };
    let relay = ["axiowl", "relay-session", "--stdio"];
    assert!(ssh("trusted", &[], &relay).stdout.starts_with("{\"type\":\"hello\""));
    assert!(ssh("other", &[], &relay).exits(255).stderr.contains("Permission denied (publickey)"));
    let refused: [(&[&str], &[&str], &str); 6] = [
        (&[], &["touch intruded"], "exec request failed"),
        (&["-T"], &[], "shell request failed"),
        (&["-tt"], &relay, "PTY allocation request failed"),
        (&["-s"], &["sftp"], "subsystem request failed"),
        (&["-W", &address], &[], "forwarding failed"),
        (&["-N", "-R", &format!("0:{address}")], &[], "forwarding failed"),
    ];
    for (options, command, words) in refused {
        let run = ssh("trusted", options, command).exits(255);
        assert!(run.stderr.contains(words), "{run:?}");
    }
    // What the command says has no bearing on what runs.
    ssh("trusted", &[], &["touch intruded; axiowl relay-session --stdio"]);
    assert!(!desk.home.join("intruded").exists() && !desk.state("intruded").exists());
}

#[test]
fn logins_are_bounded_in_number_and_time() {
    let desk = Machine::named("desk");
    desk.limits("connect = \"5s\"");
    let (_serve, address) = listen(&desk);
    let idlers: Vec<TcpStream> = (0..80).map(|_| TcpStream::connect(&address).unwrap()).collect();
    let greeted = idlers.into_iter().filter(|mut idler| {
        let mut heard = vec![];
        idler.set_read_timeout(Some(crate::harness::PATIENCE)).unwrap();
        idler.read_to_end(&mut heard).unwrap();
        heard.starts_with(b"SSH-2.0")
    });
    assert_eq!(greeted.count(), 64);
}

#[test]
fn the_demo_needs_nothing_installed_and_leaves_nothing_behind() {
    let mut user = Machine::unnamed();
    let temporary = user.home.join("tmp");
    std::fs::create_dir(&temporary).unwrap();
    user.env.extend([("TMPDIR".into(), temporary.display().to_string()), ("PATH".into(), "/nowhere".into())]);
    let steps = user.json(&["demo"]).ok().lines();
    let printed = |command: &str| {
        steps
            .iter()
            .filter(|step| step["arguments"][0] == command)
            .map(|step| step["output"].clone())
            .collect::<Vec<Value>>()
    };
    let [job, result] = [0, 1].map(|step| printed("inbox")[step].to_string());
    assert!(job.contains("stats.py") && result.contains("From worker@gpu") && result.contains("changes.patch"));
    assert_eq!(
        printed("trace").iter().filter(|trace| trace.as_str().unwrap().contains("accepted_by_provider")).count(),
        2
    );

    assert_eq!(std::fs::read_dir(&temporary).unwrap().count(), 0);
    assert!(!user.home.join(".local").exists());
    let environments =
        std::fs::read_dir("/proc").unwrap().flatten().filter_map(|it| std::fs::read(it.path().join("environ")).ok());
    let its_own = format!("HOME={}", temporary.display());
    assert_eq!(environments.filter(|it| String::from_utf8_lossy(it).contains(&its_own)).count(), 0);
}
