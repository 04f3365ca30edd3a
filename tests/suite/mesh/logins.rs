//! If `ssh HOST` works, `axiowl node add HOST` works.

use std::{fs, process::Stdio};

use super::{Pair, link_becomes, ssh_keygen};
use crate::harness::{
    Machine, Run, eventually, real_program,
    sshd::{Sshd, free_port, keygen, with_test_users},
    tmux::Window,
    until,
};

const PASSWORD: &str = "opensesame";
const ONLY_PASSWORDS: &str = "PubkeyAuthentication no\nPasswordAuthentication yes";

/// Makes `path` the laptop's only key, and the only one that the server accepts.
fn only_key(pair: &Pair, path: &str, options: &[&str]) {
    for old in [".ssh/id_ed25519", ".ssh/id_ed25519.pub"] {
        fs::remove_file(pair.laptop.home.join(old)).ok();
    }
    pair.gpu.write(".ssh/authorized_keys", keygen(&pair.laptop, path, options) + "\n");
}

/// Runs `axiowl ARGUMENTS` at a terminal, gives each answer after its prompt, and leaves the window open.
fn at_terminal<'a>(machine: &'a Machine, arguments: &str, dialogue: &[(&str, &str)]) -> Window<'a> {
    let window =
        Window::open(machine, &machine.home, &["sh", "-c", &format!("axiowl {arguments}; echo exit=$?; exec cat")]);
    for (prompt, answer) in dialogue {
        until(&format!("it asks `{prompt}`"), || {
            window.screen().trim_end().lines().last().is_some_and(|last| last.contains(prompt))
        });
        window.press(answer);
        window.press("Enter");
    }
    window
}

fn add_at_terminal(pair: &Pair, options: &str, dialogue: &[(&str, &str)]) -> String {
    let window = at_terminal(&pair.laptop, &format!("node add {} {options}", pair.sshd.destination()), dialogue);
    window.shows("exit=");
    assert!(window.screen().contains("exit=0"));
    window.screen()
}

#[test]
#[ignore = "needs OpenSSH"]
fn every_kind_of_key_file_logs_in() {
    let kinds: [(&str, &[&str]); 5] = [
        (".ssh/id_ed25519", &[]),
        (".ssh/id_ecdsa", &["-t", "ecdsa", "-b", "384"]),
        (".ssh/id_ecdsa", &["-t", "ecdsa", "-m", "PEM"]),
        (".ssh/id_rsa", &["-t", "rsa", "-b", "2048"]),
        (".ssh/id_rsa", &["-t", "rsa", "-b", "2048", "-m", "PEM"]),
    ];
    let pair = Pair::new();
    for (path, options) in kinds {
        only_key(&pair, path, options);
        let before = pair.gpu.read(".ssh/authorized_keys");
        let added = pair.add(&["--no-pair"]).ok().one();
        assert!(added["paired"] == false && added["unattended"] == true, "{added}");
        assert_eq!(pair.gpu.read(".ssh/authorized_keys"), before);
    }
    pair.works();
}

#[test]
#[ignore = "needs OpenSSH and tmux"]
fn an_encrypted_key_is_asked_for_once_and_the_link_then_needs_no_prompt() {
    let kinds: [&[&str]; 3] = [&["-a", "1"], &["-t", "ecdsa", "-a", "1"], &["-t", "rsa", "-b", "2048", "-m", "PEM"]];
    for kind in kinds {
        let pair = Pair::new();
        only_key(&pair, "locked", &[kind, &["-N", "secret words"]].concat());
        pair.add(&["--identity", "locked"]).refused("node_unreachable", &["needs a person", "passphrase"]);
        add_at_terminal(&pair, "--identity locked", &[("passphrase for", "secret words")]);
        pair.works();
    }
}

pub(super) fn start_agent(laptop: &mut Machine, keys: &[&str]) {
    let socket = laptop.home.join("agent");
    Run::of(laptop.command(real_program("ssh-agent")).arg("-a").arg(&socket), b"").ok();
    laptop.env.insert("SSH_AUTH_SOCK".into(), socket.display().to_string());
    Run::of(laptop.command(real_program("ssh-add")).args(keys), b"").ok();
    keys.iter().for_each(|key| fs::remove_file(laptop.home.join(key)).unwrap());
}

#[test]
#[ignore = "needs OpenSSH"]
fn the_agent_logs_in_and_the_configured_key_goes_before_its_others() {
    let mut pair = Pair::new();
    let others = ["a", "b", "c", "d", "e", "f", "g"];
    others.iter().for_each(|name| drop(keygen(&pair.laptop, name, &[])));
    only_key(&pair, "right", &["-t", "rsa", "-b", "2048"]);
    start_agent(&mut pair.laptop, &[others.as_slice(), &["right"]].concat());
    pair.add(&[]).refused("node_unreachable", &["refused the login"]);
    pair.laptop.write(".ssh/config", "IdentityFile ~/right.pub\n");
    pair.add(&["--no-pair"]).ok();
    // A link that a chat or sshd starts has no agent in its environment.
    let agent = pair.laptop.env.remove("SSH_AUTH_SOCK").unwrap();
    pair.works();

    pair.laptop.kill("delivery-worker");
    fs::rename(&agent, format!("{agent}-later")).unwrap();
    let id = pair.laptop.send("me@gpu", "waits for an agent");
    pair.laptop.receipt_with(&id, "reason", "node_unreachable");
    pair.laptop.env.insert("SSH_AUTH_SOCK".into(), format!("{agent}-later"));
    pair.laptop.receipt_with(&id, "state", "accepted_by_provider");
}

#[test]
#[ignore = "needs OpenSSH"]
fn a_certificate_logs_in_where_authorized_keys_is_ignored() {
    for in_agent in [false, true] {
        let gpu = Machine::named("gpu");
        keygen(&gpu, "ca", &[]);
        let settings = format!("AuthorizedKeysFile none\nTrustedUserCAKeys {}/ca.pub", gpu.home.display());
        let mut pair = Pair::with(gpu, &settings, &[]);
        let key = pair.laptop.home.join(".ssh/id_ed25519.pub");
        ssh_keygen(&pair.gpu, &["-s", "ca", "-I", "test", "-n", "dev", key.to_str().unwrap()], "").ok();
        if in_agent {
            start_agent(&mut pair.laptop, &[".ssh/id_ed25519"]);
        }
        let before = pair.gpu.read(".ssh/authorized_keys");
        let added = pair.laptop.axiowl(&["node", "add", &pair.sshd.destination()]).ok();
        assert!(
            added.stderr.contains("ignore authorized_keys") && added.stdout.contains("your own SSH identity"),
            "{added:?}"
        );
        assert_eq!(pair.gpu.read(".ssh/authorized_keys"), before);
        pair.works();
    }
}

#[test]
#[ignore = "needs OpenSSH and tmux"]
fn a_password_pairs_and_is_never_needed_again() {
    let pair = Pair::with(Machine::named("gpu"), "PasswordAuthentication yes", &[]);
    pair.gpu.write(".ssh/authorized_keys", "");
    pair.add(&[]).refused("node_unreachable", &["needs a person", "terminal"]);
    let screen = add_at_terminal(&pair, "", &[("password of dev@", PASSWORD)]);
    assert!(!screen.contains("keyring"));
    pair.works();
}

#[test]
#[ignore = "needs OpenSSH, pam_wrapper and tmux"]
fn a_second_factor_is_named_and_node_connect_holds_that_link() {
    let gpu = Machine::named("gpu");
    let module = format!("/usr/lib/{}-linux-gnu/pam_wrapper/pam_matrix.so", std::env::consts::ARCH);
    let codes = gpu.write("codes", "dev:123456:sshd\n");
    gpu.write(
        "pam/sshd",
        format!(
            "auth required {module} passdb={}\naccount required pam_permit.so\nsession required pam_permit.so\n",
            codes.display()
        ),
    );
    let folder = gpu.home.join("pam").display().to_string();
    let env = [
        ("LD_PRELOAD", "libpam_wrapper.so libnss_wrapper.so"),
        ("PAM_WRAPPER", "1"),
        ("PAM_WRAPPER_SERVICE_DIR", &folder),
    ];
    let settings = "UsePAM yes\nKbdInteractiveAuthentication yes\nAuthenticationMethods publickey,keyboard-interactive";
    let pair = Pair::with(gpu, settings, &env);
    let screen = add_at_terminal(&pair, "", &[("Password:", "123456"), ("OS keyring", "no")]);
    assert!(screen.contains("needs a person") && screen.contains("axiowl node connect gpu"), "{screen}");

    let id = pair.laptop.send("me@gpu", "waits for a person");
    pair.laptop.receipt_with(&id, "reason", "node_unreachable");
    link_becomes(&pair.laptop, "gpu", "blocked");
    let _held = at_terminal(&pair.laptop, "node connect gpu", &[("Password:", "123456")]);
    assert_eq!(pair.gpu.mail(1)[0]["id"], id);
    pair.laptop.axiowl(&["create", "--provider", "mailbox", "--name", "box", "--node", "gpu"]).ok();
    assert!(pair.laptop.json(&["list", "nodes"]).ok().one()["last_error"].is_null());
}

#[test]
#[ignore = "needs OpenSSH and tmux"]
fn a_login_address_in_the_banner_is_shown_while_the_server_waits_for_the_visit() {
    let gpu = Machine::named("gpu");
    let (home, address) = (gpu.home.display().to_string(), "https://login.example/a/1f2e");
    let wait = gpu.script(
        "await-visit",
        &format!("until [ -e {home}/visited ]; do /bin/sleep 0.1; done; /bin/cat {home}/.ssh/authorized_keys"),
    );
    gpu.write("banner", format!("To authenticate, visit: {address}\n"));
    let lookup = format!(
        "AuthorizedKeysFile none\nAuthorizedKeysCommandUser dev\nAuthorizedKeysCommand /bin/sh {}",
        wait.display()
    );
    let pair = Pair::with(gpu, &format!("{lookup}\nBanner {home}/banner"), &[]);
    pair.laptop.limits("connect = '3s'");
    pair.add(&[]).refused("node_unreachable", &["login step", "needs a person", address]);

    pair.laptop.edit_config(|config| config.replace("connect = '3s'", ""));
    let window = at_terminal(&pair.laptop, &format!("node add {}", pair.sshd.destination()), &[]);
    window.shows(address);
    pair.gpu.write("visited", "");
    window.shows("exit=0");
    assert_eq!(window.screen().matches(address).count(), 1);
    pair.works();
}

#[test]
#[ignore = "needs OpenSSH, gnome-keyring and tmux"]
fn a_password_can_be_kept_in_the_keyring_and_nowhere_else() {
    let mut pair = Pair::with(Machine::named("gpu"), ONLY_PASSWORDS, &[]);
    let runtime = pair.laptop.write("run/.keep", "").parent().unwrap().display().to_string();
    pair.laptop.env.insert("XDG_RUNTIME_DIR".into(), runtime.clone());
    pair.laptop.env.insert("DBUS_SESSION_BUS_ADDRESS".into(), format!("unix:path={runtime}/absent"));
    let dialogue = [("password of dev@", PASSWORD), ("OS keyring", "yes")];
    assert!(add_at_terminal(&pair, "--no-pair", &dialogue).contains("keyring is absent or locked"));

    let start = "printf x | gnome-keyring-daemon --unlock --components=secrets > /dev/null; echo $DBUS_SESSION_BUS_ADDRESS > bus; exec sleep 1000";
    let mut session = pair.laptop.command(real_program("dbus-run-session"));
    let mut session = session.args(["--", "sh", "-c", start]).stderr(Stdio::null()).spawn().unwrap();
    let bus = eventually("the bus is up", || Some(pair.laptop.read("bus")).filter(|bus| bus.ends_with('\n')));
    pair.laptop.env.insert("DBUS_SESSION_BUS_ADDRESS".into(), bus.trim().into());
    assert!(!add_at_terminal(&pair, "--no-pair", &dialogue).contains("warning"));
    pair.works();
    Run::of(pair.laptop.command("grep").args(["-r", "-D", "skip", PASSWORD, "."]), b"").exits(1);

    // A keyring that starts again is locked.
    pair.laptop.kill("gnome-keyring-daemon");
    let failure = pair.laptop.json(&["node", "verify"]).exits(1).one();
    assert!(failure["detail"].as_str().unwrap().contains("keyring is absent or locked"), "{failure}");
    session.kill().and_then(|()| session.wait()).unwrap();
}

#[test]
#[ignore = "needs OpenSSH"]
fn an_alias_leads_through_a_bastion_or_a_proxy_command() {
    let (pair, bastion) = (Pair::new(), Machine::unnamed());
    let gate = Sshd::start(&bastion);
    bastion.write(".ssh/authorized_keys", keygen(&pair.laptop, "keys/for gate", &[]));
    pair.laptop.write("my hosts/known", format!("{}inner {}\n", gate.known_hosts_line(), pair.sshd.host_key));
    let forward =
        pair.laptop.script("forward", "exec bash -c 'exec 3<>/dev/tcp/$0/$1; cat <&3 & cat >&3; kill $!' \"$@\"");
    for route in ["ProxyJump gate".to_owned(), format!("ProxyCommand {} %h %p", forward.display())] {
        let config = format!(
            "Host gate\n  Port {}\n  IdentityFile \"~/keys/for gate\"\nHost box\n  Port {}\n  HostKeyAlias inner\n  {route}\n\
             Match all\n  HostName 127.0.0.1\n  User dev\n  UserKnownHostsFile \"~/my hosts/known\"\n",
            gate.port, pair.sshd.port
        );
        pair.laptop.write(".ssh/config", config);
        assert_eq!(pair.laptop.json(&["node", "add", "box"]).ok().one()["unattended"], true);
        pair.works();
    }
    assert_eq!(gate.logins(), 4, "to pair, to prove the key, to prove the path, and for the link");
}

#[test]
#[ignore = "needs OpenSSH"]
fn a_bastions_key_counts_for_the_bastion_alone_and_stays_while_a_link_needs_it() {
    let (laptop, gate, gpu) = (Machine::named("laptop"), Machine::named("gate"), Machine::named("gpu"));
    let [outer, inner] = [&gate, &gpu].map(Sshd::start);
    crate::harness::sshd::give_access(&laptop, &gate, &outer);
    crate::harness::sshd::give_access(&laptop, &gpu, &inner);
    laptop.write(".ssh/known_hosts", format!("inner {}\n", inner.host_key));
    let behind = |port| {
        let hosts =
            format!("Host gate\n Port {}\nHost box\n Port {port}\n HostKeyAlias inner\n ProxyJump gate\n", outer.port);
        laptop.write(".ssh/config", hosts + "Match all\n HostName 127.0.0.1\n User dev\n")
    };
    let add = |name| laptop.json(&["node", "add", name, "--host-key", &outer.host_key]);
    // The bastion answers the forwarded connection itself.
    behind(outer.port);
    add("box").refused("node_unreachable", &["has changed"]);
    behind(inner.port);
    add("box").ok();
    add("gate").ok();
    laptop.axiowl(&["node", "remove", "gate"]).ok();
    laptop.axiowl(&["node", "verify", "gpu"]).ok();

    laptop.write(".ssh/config", "Host far\n ProxyCommand true --password hunter2\n");
    let refused = laptop.json(&["node", "add", "far"]).exits(1);
    assert!(refused.stderr.contains("ProxyCommand") && !refused.stderr.contains("hunter2"), "{refused:#?}");
}

#[test]
#[ignore = "needs OpenSSH and tmux"]
fn a_bastion_that_needs_a_person_is_named() {
    let (pair, bastion) = (Pair::new(), Machine::unnamed());
    let gate = Sshd::start_with(&bastion, ONLY_PASSWORDS, &[]);
    pair.laptop.write(".ssh/known_hosts", gate.known_hosts_line() + &pair.sshd.known_hosts_line());
    let config = format!(
        "Host gate\n  HostName 127.0.0.1\n  Port {}\n  User dev\nHost 127.0.0.1\n  ProxyJump gate\n",
        gate.port
    );
    pair.laptop.write(".ssh/config", config);
    let screen = add_at_terminal(&pair, "", &[("password of dev@", PASSWORD), ("OS keyring", "no")]);
    assert!(screen.contains("(gate) needs a person") && screen.contains("node connect gpu"), "{screen}");
}

#[test]
#[ignore = "needs OpenSSH and tmux"]
fn a_new_host_shows_its_fingerprint_and_asks() {
    let pair = Pair::new();
    pair.laptop.write(".ssh/known_hosts", "");
    at_terminal(&pair.laptop, &format!("node add {}", pair.sshd.destination()), &[("Trust it", "no")]).shows("exit=1");
    assert_eq!(pair.sshd.logins(), 0);
    let screen = add_at_terminal(&pair, "", &[("Trust it", "yes")]);
    assert!(screen.contains(&super::fingerprint(&pair.gpu, &pair.sshd.host_key)));
    pair.works();
}

#[test]
#[ignore = "needs OpenSSH"]
fn a_banner_is_skipped_and_the_program_is_found_off_the_path() {
    for folder in [".local/bin", ".cargo/bin"] {
        let pair = Pair::new();
        pair.gpu.write(".bashrc", "echo '{\"motd\": 1}'; printf '\\033[32mWelcome\\033[0m'; echo warning >&2\n");
        fs::rename(pair.gpu.home.join("bin/axiowl"), pair.gpu.write(format!("{folder}/axiowl"), "")).unwrap();
        pair.add(&["--no-pair"]).ok();
        pair.works();
    }
}

#[test]
#[ignore = "needs Dropbear"]
fn dropbear_pairs_and_carries_a_reply() {
    let (laptop, gpu) = (Machine::named("laptop"), Machine::named("gpu"));
    gpu.command_agent("echo", super::ECHO);
    fs::copy(gpu.home.join("bin/axiowl"), gpu.write(".local/bin/axiowl", "")).unwrap();
    gpu.write(".ssh/authorized_keys", keygen(&laptop, ".ssh/id_ed25519", &[]) + "\n");
    Run::of(gpu.command("chmod").args(["-R", "go-rwx", "."]), b"").ok();
    let made = Run::of(gpu.command(real_program("dropbearkey")).args(["-t", "ed25519", "-f", "host"]), b"").ok().stdout;
    let fingerprint = made.split_once("Fingerprint: ").unwrap().1.trim();

    let address = format!("127.0.0.1:{}", free_port());
    let mut server = with_test_users(&gpu, "dropbear");
    let mut server = server
        .args(["-F", "-E", "-s", "-r", "host", "-P", "pid", "-p", &address])
        .stderr(Stdio::null())
        .spawn()
        .unwrap();
    until("dropbear listens", || gpu.home.join("pid").exists());
    let added = laptop.json(&["node", "add", &format!("ssh://dev@{address}"), "--host-key", fingerprint]).ok().one();
    assert_eq!(added["paired"], true);
    laptop.send_and_wait("echo", "through Dropbear").ok();
    assert_eq!(laptop.mail(1)[0]["body"], "through Dropbear");
    server.kill().and_then(|()| server.wait()).unwrap();
}
