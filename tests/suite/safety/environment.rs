//! Which variables reach a worker, and the programs that it starts.

use crate::harness::{Machine, Run, sshd, until};

fn send_with_token(machine: &Machine, to: &str) {
    let mut send = machine.axiowl_command(&["send", "--to", to, "--body", "x", "--wait"]);
    Run::of(send.env("DEPLOY_TOKEN", "the-senders"), b"").ok();
}

#[test]
fn a_program_gets_the_profile_then_the_configuration_and_nothing_of_its_sender() {
    let node = Machine::named("gpu");
    node.command_agent("bot", "env > got");
    node.write(".profile", "printf 'no line end'; export LOGIN=the-profiles BOTH=the-profiles\n");
    node.write(".bashrc", "case $- in *i*) ;; *) return ;; esac\nread -r answer; export KEY='two\nlines'\n");
    let config = node.state("config.toml");
    node.write(&config, node.read(&config) + "[providers.command.env]\nBOTH = \"configured\"\n");
    send_with_token(&node, "bot");
    let got = node.read("got");
    assert!(
        ["LOGIN=the-profiles\n", "KEY=two\nlines\n", "BOTH=configured\n"].iter().all(|it| got.contains(it)),
        "{got}"
    );
    assert!(!got.contains("the-senders"), "{got}");
    Run::of(node.command("grep").args(["-r", "the-profiles"]).arg(node.state("")), b"").exits(1);
}

#[test]
fn the_shell_is_asked_only_when_a_program_must_start_and_cannot_read_mail() {
    let node = Machine::named("gpu");
    node.command_agent("bot", "true");
    node.write(".bashrc", "touch ~/asked; axiowl inbox\n");
    node.send("me", "unread");
    node.axiowl(&["list", "agents"]).ok();
    assert!(!node.home.join("asked").exists());
    node.send_and_wait("bot", "x").ok();
    assert!(node.home.join("asked").exists());
    assert_eq!(node.mail(1)[0]["body"], "unread");
}

#[test]
fn a_start_up_file_that_hangs_or_leaves_costs_only_its_own_variables() {
    for (bashrc, cause) in [("sleep 1000", "did not start within 3s"), ("exec true", "ended before")] {
        let node = Machine::named("gpu");
        node.limits("shell = \"3s\"");
        node.command_agent("bot", "echo $LOGIN > got");
        node.write(".profile", "export LOGIN=kept\n");
        node.write(".bashrc", bashrc);
        node.send_and_wait("bot", "x").ok();
        assert_eq!(node.read("got"), "kept\n");
        assert!(crate::install::faults(&node).iter().any(|fault| fault.contains(cause)));
        until("nothing of it is left", || node.processes("sleep").is_empty());
    }
}

#[test]
#[ignore = "needs OpenSSH"]
fn a_link_keeps_nothing_of_its_starter_and_mail_from_a_peer_finds_the_users_key() {
    let (laptop, gpu) = (Machine::named("laptop"), Machine::named("gpu"));
    let _sshd = sshd::join(&laptop, &gpu, "gpu");
    for node in [&laptop, &gpu] {
        node.command_agent("bot", "env > got");
        node.write(".bashrc", "case $- in *i*) export API_KEY=the-users ;; esac\n");
    }
    laptop.axiowl(&["node", "allow", "gpu", "bot"]).ok();
    laptop.kill("delivery-worker");
    send_with_token(&laptop, "bot@gpu");
    gpu.send_and_wait("bot@laptop", "x").ok();
    for got in [&laptop, &gpu].map(|node| node.read("got")) {
        assert!(got.contains("API_KEY=the-users") && !got.contains("the-senders"), "{got}");
    }
    let links = laptop.processes("--queue node-gpu");
    assert!(
        !links.is_empty() && links.iter().all(|id| !laptop.read(format!("/proc/{id}/environ")).contains("the-senders"))
    );
}
