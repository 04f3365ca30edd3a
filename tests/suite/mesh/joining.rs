//! Joining two nodes, the first reply, and parting again.

use serde_json::json;

use super::{ECHO, fingerprint};
use crate::{
    harness::{
        Machine, Run, real_program,
        sshd::{Sshd, give_access, join, keygen},
        until,
    },
    sending::AWKWARD_BODIES,
};

#[test]
#[ignore = "needs OpenSSH"]
fn a_message_crosses_ssh_and_its_reply_comes_back_on_the_same_link() {
    let (laptop, gpu) = (Machine::named("laptop"), Machine::unnamed());
    gpu.command_agent("echo", ECHO);
    let sshd = join(&laptop, &gpu, "gpu");
    assert_eq!(gpu.json(&["list", "nodes"]).ok().one()["destination"], json!(null), "gpu cannot dial");
    std::fs::remove_file(laptop.home.join(".ssh/id_ed25519")).unwrap();
    let logins = sshd.logins();

    for body in AWKWARD_BODIES {
        let receipt = laptop.send_and_wait("echo", body).ok().one();
        assert_eq!((&receipt["to"], &receipt["held_by"]), (&json!("echo@gpu"), &json!("gpu")));
        let reply = &laptop.mail(1)[0];
        assert_eq!(
            (&reply["from"], &reply["body"], &reply["reply_to"]),
            (&json!("echo@gpu"), &json!(body), &receipt["id"])
        );
        assert_eq!(laptop.trace(receipt["id"].as_str().unwrap())["replies"], json!([reply["id"]]));
        gpu.receipt_with(reply["id"].as_str().unwrap(), "state", "accepted_by_provider");
    }
    assert_eq!(sshd.logins(), logins + 1, "one link carries it all");
    assert_eq!(laptop.json(&["status"]).ok().one()["links"][0]["link"], "up");
    until("nothing waits", || {
        [&laptop, &gpu].iter().all(|node| node.json(&["status"]).ok().one()["queues"] == json!([]))
    });
}

#[test]
#[ignore = "needs OpenSSH"]
fn names_resolve_across_nodes_and_a_chat_can_be_made_there() {
    let (laptop, gpu, ci) = (Machine::named("laptop"), Machine::unnamed(), Machine::named("ci"));
    let _servers = [join(&laptop, &gpu, "gpu"), join(&laptop, &ci, "builder")];
    let send = |to: &str| laptop.json(&["send", "--to", to, "--body", "x", "--wait"]);
    gpu.axiowl(&["agent", "add", "box", "--provider", "mailbox"]).ok();
    assert_eq!(send("box").ok().one()["to"], "box@gpu", "a miss asks the peers");
    send("nobody@gpu").refused("unknown_target", &[]);

    let create = |more: &[&str]| {
        laptop.json(&[&["create", "--provider", "mailbox", "--name", "box", "--node", "builder"], more].concat())
    };
    create(&["--cwd", "/no/such"]).refused("invalid_input", &["/no/such", "on ci"]);
    assert_eq!(create(&[]).ok().one()["address"], "box@ci", "a named node keeps its name");
    create(&[]).refused("invalid_input", &["taken"]);
    send("box").refused("ambiguous_target", &["box@gpu", "box@ci"]);
    send("box@builder").ok();
    laptop.axiowl(&["agent", "add", "box", "--provider", "mailbox"]).ok();
    assert_eq!(send("box").ok().one()["to"], "box@laptop");
}

#[test]
#[ignore = "needs OpenSSH"]
fn by_default_the_added_node_may_write_only_to_me_and_to_who_wrote_to_it() {
    let (laptop, gpu) = (Machine::named("laptop"), Machine::unnamed());
    for name in ["planner", "secret"] {
        laptop.axiowl(&["agent", "add", name, "--provider", "mailbox"]).ok();
    }
    let _sshd = join(&laptop, &gpu, "gpu");
    laptop.axiowl(&["send", "--from", "planner", "--to", "me@gpu", "--body", "x", "--wait"]).ok();
    gpu.send_and_wait("planner@laptop", "x").ok();
    gpu.send_and_wait("me@laptop", "x").ok();
    gpu.send_and_wait("secret@laptop", "x").refused("unknown_target", &[]);
    gpu.json(&["create", "--provider", "mailbox", "--name", "x", "--node", "laptop"])
        .refused("not_allowed", &["--create"]);
    assert!(!gpu.json(&["list", "agents", "--all"]).ok().stdout.contains("secret"));
}

#[test]
#[ignore = "needs OpenSSH"]
fn an_unknown_host_needs_its_fingerprint_and_a_changed_key_is_refused() {
    let (laptop, gpu) = (Machine::named("laptop"), Machine::unnamed());
    let mut sshd = Sshd::start(&gpu);
    give_access(&laptop, &gpu, &sshd);
    laptop.write(".ssh/known_hosts", "");
    let destination = sshd.destination();
    let add = |more: &[&str]| laptop.json(&[&["node", "add", &destination, "--name", "gpu"], more].concat());
    let first = fingerprint(&gpu, &sshd.host_key);
    add(&[]).refused("node_unreachable", &["not a known host", &format!("--host-key {first}")]);
    add(&["--host-key", &format!("SHA256:{}", "A".repeat(43))])
        .refused("node_unreachable", &["not what --host-key gave"]);
    assert_eq!(sshd.logins(), 0);
    add(&["--host-key", &first]).ok();

    let second = fingerprint(&gpu, &keygen(&gpu, "sshd/host", &[]));
    sshd.restart();
    let logins = sshd.logins();
    let id = laptop.send("me@gpu", "kept");
    let waiting = laptop.receipt_with(&id, "reason", "node_unreachable");
    assert!(
        waiting["detail"].as_str().unwrap().contains(&format!("{destination} --host-key {second} --replace")),
        "{waiting}"
    );
    assert_eq!(laptop.json(&["node", "verify", "gpu"]).exits(1).one()["step"], "host_key");
    assert_eq!((sshd.logins(), &laptop.json(&["list", "nodes"]).ok().one()["link"]), (logins, &json!("blocked")));

    add(&["--host-key", &second, "--replace"]).ok();
    assert_eq!(gpu.mail(1)[0]["body"], "kept");
}

#[test]
#[ignore = "needs OpenSSH"]
fn a_peer_with_no_axiowl_or_no_name_of_its_own_is_explained() {
    let (laptop, gpu) = (Machine::unnamed(), Machine::unnamed());
    let sshd = Sshd::start(&gpu);
    let add = || laptop.json(&["node", "add", &sshd.destination()]);
    laptop.write(".ssh/known_hosts", sshd.known_hosts_line());
    keygen(&laptop, ".ssh/id_ed25519", &[]);
    add().refused("node_unreachable", &["refused the login", "id_ed25519", "--identity"]);
    give_access(&laptop, &gpu, &sshd);
    add().refused("invalid_input", &["both nodes are named", "--name"]);
    std::fs::remove_file(gpu.home.join("bin/axiowl")).unwrap();
    add().refused("node_unreachable", &["axiowl is not installed", "--install"]);
    assert_eq!(laptop.json(&["list", "nodes"]).ok().stdout, "");
}

#[test]
#[ignore = "needs OpenSSH"]
fn pairing_adds_one_restricted_line_and_removal_takes_it_out() {
    let (laptop, gpu) = (Machine::named("laptop"), Machine::unnamed());
    gpu.write(".ssh/authorized_keys", "# mine\r\n");
    let sshd = join(&laptop, &gpu, "gpu");
    let paired = gpu.read(".ssh/authorized_keys");
    let (users, ours) = paired.split_at(paired.find("restrict,").unwrap());
    assert!(
        ours.contains(" relay-session --stdio --peer laptop\" ssh-ed25519 ") && ours.lines().count() == 1,
        "{ours}"
    );
    laptop.axiowl(&["node", "add", &sshd.destination()]).ok();
    assert_eq!(gpu.read(".ssh/authorized_keys"), paired);
    assert_eq!(laptop.json(&["node", "verify"]).ok().one()["ok"], true);

    let mut ssh = laptop.command(real_program("ssh"));
    ssh.args(["-F", "none", "-o", "IdentitiesOnly=yes", "-o", "BatchMode=yes", "-i"])
        .arg(laptop.state("keys/id_ed25519"));
    ssh.arg(format!("-oUserKnownHostsFile={}/.ssh/known_hosts", laptop.home.display()));
    let stolen = Run::of(ssh.args([&sshd.destination(), "touch ~/intruded"]), b"");
    assert!(stolen.stdout.starts_with("{\"type\":\"hello\"") && !gpu.home.join("intruded").exists(), "{stolen:?}");

    laptop.axiowl(&["node", "remove", "gpu"]).ok();
    assert_eq!(gpu.read(".ssh/authorized_keys"), users);
    assert_eq!([&laptop, &gpu].map(|node| node.json(&["list", "nodes"]).ok().stdout), ["", ""]);
}

#[test]
#[ignore = "needs OpenSSH"]
fn the_added_node_can_part_too_and_waiting_mail_is_settled() {
    let pair = super::Pair::new();
    let (laptop, gpu) = (&pair.laptop, &pair.gpu);
    let users = gpu.read(".ssh/authorized_keys");
    gpu.command_agent("bot", crate::delivery::GATED);
    pair.add(&[]).ok();
    let held = laptop.send("bot", "gpu has it");
    laptop.receipt_with(&held, "held_by", "gpu");

    gpu.axiowl(&["node", "remove", "laptop"]).ok();
    assert_eq!(gpu.read(".ssh/authorized_keys"), users);
    super::link_becomes(laptop, "gpu", "blocked");
    let waiting = laptop.send("bot", "never left");
    let removed = laptop.axiowl(&["node", "remove", "gpu"]).ok();
    assert!(removed.stderr.contains("could not be told"), "{removed:?}");
    assert_eq!([&held, &waiting].map(|id| laptop.trace(id)["state"].clone()), ["unknown", "failed"]);
    assert!(!super::lists(laptop, "bot@gpu"));
}

#[test]
#[ignore = "needs OpenSSH"]
fn another_key_under_a_known_name_needs_replace_at_either_end() {
    let pair = super::Pair::new();
    pair.add(&[]).ok();
    let rebuilt = Machine::named("laptop");
    give_access(&rebuilt, &pair.gpu, &pair.sshd);
    let add = |more: &[&str]| rebuilt.json(&[&["node", "add", &pair.sshd.destination()], more].concat());
    add(&[]).refused("not_allowed", &["gpu knows a different node", "--replace"]);
    add(&["--replace"]).ok();
    assert_eq!(pair.gpu.read(".ssh/authorized_keys").matches("restrict,").count(), 1);
    assert_eq!(pair.laptop.json(&["node", "verify"]).exits(1).one()["step"], "login");

    std::fs::remove_file(pair.gpu.state("keys/id_ed25519")).unwrap();
    add(&[]).refused("not_allowed", &["laptop knows a different node", "--replace"]);
}

#[test]
#[ignore = "needs OpenSSH"]
fn a_root_that_is_not_the_default_is_written_into_the_paired_line() {
    let mut gpu = Machine::unnamed();
    gpu.env.insert("AXIOWL_HOME".into(), gpu.home.join("it's a $root é").display().to_string());
    let mut pair = super::Pair::with(gpu, "", &[]);
    pair.add(&["--name", "gpu"]).ok();
    let config = format!("sshd/{}.conf", pair.sshd.port);
    pair.gpu.write(&config, pair.gpu.read(&config).replace("AXIOWL_HOME", "OTHER"));
    pair.sshd.restart();
    pair.works();
    assert_eq!(pair.gpu.mail(1)[0]["body"], "it works");
}

#[test]
#[ignore = "needs OpenSSH"]
fn a_hand_written_row_works() {
    let pair = super::Pair::new();
    let config = format!("Host 127.0.0.1\n  Port {}\n", pair.sshd.port);
    pair.laptop.write(".ssh/config", config);
    std::fs::rename(pair.laptop.home.join(".ssh/id_ed25519"), pair.laptop.home.join("key")).unwrap();
    pair.laptop.write(
        pair.laptop.state("registry/nodes.tsv"),
        "node_id\thost\tssh_user\tkey_path\r\ngpu\t127.0.0.1\tdev\t~/key\r\n",
    );
    pair.gpu.command_agent("echo", ECHO);
    pair.laptop.send_and_wait("echo", "by hand").ok();
    assert_eq!(pair.laptop.mail(1)[0]["body"], "by hand");
}

#[test]
#[ignore = "needs OpenSSH"]
fn a_server_cannot_take_another_peers_place_by_its_name_or_key() {
    let pair = super::Pair::new();
    let registry =
        pair.laptop.write(pair.laptop.state("registry/nodes.tsv"), "node_id\thost\tallow\ngpu\tgpu.example\t*\n");
    pair.add(&[]).refused("not_allowed", &["different node", "--replace"]);
    let key = pair.gpu.axiowl(&["node", "key"]).ok().stdout;
    pair.laptop.write(registry, format!("node_id\tpublic_key\ndesk\t{key}"));
    pair.add(&[]).refused("invalid_input", &["key of the node desk"]);
}

#[test]
#[ignore = "needs OpenSSH"]
fn a_host_answers_to_what_was_typed_whatever_it_calls_itself() {
    let laptop = Machine::unnamed();
    // The first has the laptop's host name, and the last the name of the second.
    let machines = [("ci", Machine::unnamed()), ("a", Machine::named("ubuntu")), ("b", Machine::named("ubuntu"))];
    let mut servers = vec![];
    for (host, machine) in &machines {
        let sshd = Sshd::start(machine);
        give_access(&laptop, machine, &sshd);
        let block = format!("Host {host}\nHostName 127.0.0.1\nUser dev\nPort {}\n", sshd.port);
        laptop.write(".ssh/config", laptop.read(".ssh/config") + &block);
        laptop.axiowl(&["node", "add", host]).ok();
        servers.push(sshd);
    }
    laptop.axiowl(&["node", "add", "b"]).ok();
    for (host, machine) in &machines {
        laptop.send_and_wait(&format!("me@{host}"), host).ok();
        assert_eq!(machine.mail(1)[0]["body"], *host);
    }
    assert_eq!(laptop.json(&["list", "nodes"]).ok().lines().len(), 3);
}
