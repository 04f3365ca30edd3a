//! Whatever the real `ssh` reaches, `node add` reaches, and what it refuses stays refused. The cases follow ssh_config(5).

use std::fs;

use super::{Pair, logins::start_agent, ssh_keygen};
use crate::harness::{
    Machine, Run, real_program,
    sshd::{keygen, with_test_users},
};

/// Who gets in.
#[derive(Clone, Copy, Debug, PartialEq)]
enum Gets {
    /// Our own client, which then pairs.
    Paired,
    /// We do, through the `ssh` program.
    ByProgram,
    Nobody,
}
use Gets::{ByProgram, Nobody, Paired};

const FORWARD: &str = "exec bash -c 'exec 3<>/dev/tcp/$0/$1; cat <&3 & cat >&3; kill $!' \"$@\"";

fn real_ssh(pair: &Pair, arguments: &[&str]) -> Run {
    // Naming the configuration leaves out this machine's own.
    Run::of(
        with_test_users(&pair.laptop, "ssh")
            .args(["-F.ssh/config", "-oBatchMode=yes", "-oRemoteCommand=none"])
            .args(arguments),
        b"",
    )
}

/// `server` goes into `sshd_config`, and `client` into the block of the host `box`.
#[track_caller]
fn compare(server: &str, client: &str, prepare: impl FnOnce(&mut Pair), expected: Gets) -> Pair {
    let gpu = Machine::named("gpu");
    for (name, options) in [("rsa", &["-t", "rsa", "-b", "2048"]), ("ecdsa", &["-t", "ecdsa", "-b", "521"])] {
        if server.contains(&format!("HOME/{name}")) {
            keygen(&gpu, name, options);
        }
    }
    let server = server.replace("HOME", gpu.home.to_str().unwrap());
    let mut pair = Pair::with(gpu, &server, &[]);
    let (port, home) = (pair.sshd.port, pair.laptop.home.display().to_string());
    let others = ["rsa.pub", "ecdsa.pub"].map(|key| pair.gpu.read(key)).into_iter().filter(|key| !key.is_empty());
    let known = others.fold(pair.sshd.known_hosts_line(), |lines, key| format!("{lines}[127.0.0.1]:{port} {key}"));
    pair.laptop.write(".ssh/known_hosts", known);
    let config =
        format!("Host box\n{}\nMatch all\nHostName 127.0.0.1\nPort {port}\nUser dev\n", client.replace("HOME", &home));
    pair.laptop.write(".ssh/config", config);
    prepare(&mut pair);

    let known_hosts = pair.laptop.read(".ssh/known_hosts");
    let theirs = real_ssh(&pair, &["box", "exit"]);
    assert_eq!(theirs.code == Some(0), expected != Nobody, "{server} | {client}: {theirs:#?}");
    pair.laptop.write(".ssh/known_hosts", &known_hosts);
    let ours = pair.laptop.json(&["node", "add", "box"]);
    let found = match ours.code {
        Some(0) if ours.one()["paired"] == true => Paired,
        Some(0) if ours.stderr.contains("runs the ssh program") => ByProgram,
        Some(1) if ours.stderr.contains("joining box failed at the") && ours.stderr.contains("hint: ") => Nobody,
        _ => panic!("{server} | {client}: {ours:#?}"),
    };
    assert_eq!(found, expected, "{server} | {client}: {ours:#?}");
    assert!(expected == Nobody || ours.one()["unattended"] == true, "{ours:#?}");
    assert_eq!(pair.laptop.read(".ssh/known_hosts"), known_hosts);
    pair
}

#[test]
#[ignore = "needs OpenSSH"]
fn key_exchanges() {
    for (server, client, expected) in [
        ("ecdh-sha2-nistp256", "", Paired),
        ("ecdh-sha2-nistp384", "", Paired),
        ("ecdh-sha2-nistp521", "", Paired),
        ("curve25519-sha256@libssh.org", "", Paired),
        ("diffie-hellman-group14-sha256", "", Paired),
        ("diffie-hellman-group16-sha512", "", Paired),
        ("diffie-hellman-group14-sha1", "KexAlgorithms +diffie-hellman-group14-sha1", Paired),
        ("diffie-hellman-group14-sha1", "", Nobody),
        ("curve25519-sha256", "KexAlgorithms ecdh-sha2-nistp256", Nobody),
        ("sntrup761x25519-sha512@openssh.com", "", ByProgram),
    ] {
        compare(&format!("KexAlgorithms {server}"), client, |_| {}, expected);
    }
}

#[test]
#[ignore = "needs OpenSSH"]
fn ciphers_checksums_and_host_keys() {
    for (server, client, expected) in [
        ("Ciphers aes128-gcm@openssh.com", "Compression yes", Paired),
        ("Ciphers chacha20-poly1305@openssh.com", "", Paired),
        ("Ciphers aes192-ctr\nMACs hmac-sha1-etm@openssh.com", "", Paired),
        ("Ciphers aes128-cbc", "Ciphers +aes128-cbc", Paired),
        ("Ciphers aes128-cbc", "", Nobody),
        ("Ciphers aes128-ctr\nMACs umac-128-etm@openssh.com", "", ByProgram),
        ("HostKey HOME/ecdsa\nHostKeyAlgorithms ecdsa-sha2-nistp521", "", Paired),
        ("HostKey HOME/rsa\nHostKeyAlgorithms rsa-sha2-256", "", Paired),
        ("HostKey HOME/rsa\nHostKeyAlgorithms ssh-rsa", "HostKeyAlgorithms +ssh-rsa", Paired),
        ("HostKey HOME/rsa\nHostKeyAlgorithms ssh-rsa", "", Nobody),
    ] {
        compare(server, client, |_| {}, expected);
    }
}

#[test]
#[ignore = "needs OpenSSH"]
fn knowing_the_host() {
    let forget = |pair: &mut Pair| {
        fs::rename(pair.laptop.home.join(".ssh/known_hosts"), pair.laptop.home.join("hosts")).unwrap();
    };
    for (client, expected) in [
        ("", Nobody),
        ("StrictHostKeyChecking accept-new", Paired),
        ("StrictHostKeyChecking no\nUserKnownHostsFile /dev/null", Paired),
        ("GlobalKnownHostsFile HOME/hosts", Paired),
        ("KnownHostsCommand /bin/cat HOME/hosts", ByProgram),
        ("NoHostAuthenticationForLocalhost yes", ByProgram),
    ] {
        compare("", client, forget, expected);
    }
    compare("", "RevokedHostKeys HOME/revoked", |pair| drop(pair.laptop.write("revoked", &pair.sshd.host_key)), Nobody);
    compare("", "RevokedHostKeys HOME/revoked", |pair| drop(pair.laptop.write("revoked", "")), ByProgram).works();
}

/// Makes `count` keys that the server does not know, and returns their paths.
fn wrong_keys(pair: &Pair, count: usize) -> Vec<String> {
    (0..count).map(|number| format!("wrong{number}")).inspect(|path| drop(keygen(&pair.laptop, path, &[]))).collect()
}

#[test]
#[ignore = "needs OpenSSH"]
fn the_order_of_keys() {
    let files: String = (0..7).map(|number| format!("IdentityFile ~/wrong{number}\n")).collect();
    let right_one_in_agent = |pair: &mut Pair| {
        wrong_keys(pair, 7);
        start_agent(&mut pair.laptop, &[".ssh/id_ed25519"]);
    };
    compare("", &files, right_one_in_agent, Paired);
    compare("", &format!("{files}IdentitiesOnly yes"), right_one_in_agent, Nobody);
    // Only its public half is left on disk.
    compare("", "IdentitiesOnly yes", right_one_in_agent, Paired);
    compare("", "IdentityAgent none", right_one_in_agent, Nobody);
    let wrong_ones_in_agent = |pair: &mut Pair| {
        let keys = wrong_keys(pair, 7);
        start_agent(&mut pair.laptop, &Vec::from_iter(keys.iter().map(String::as_str)));
    };
    compare("", "IdentitiesOnly yes", wrong_ones_in_agent, Paired);
    compare("", "PubkeyAuthentication no", |_| {}, Nobody);
    compare("", "PreferredAuthentications password", |_| {}, Nobody);
}

/// A key file as `ssh-keygen -t ed25519-sk` writes it. No security key holds its secret.
fn security_key(pair: &Pair, path: &str) -> String {
    let field = |bytes: &[u8]| [&(bytes.len() as u32).to_be_bytes(), bytes].concat();
    let point = ssh_keygen(&pair.laptop, &["-e", "-f", ".ssh/id_ed25519.pub"], "").ok().stdout;
    let blob = point.lines().filter(|line| !line.contains([':', ' '])).collect::<String>();
    let point = data_encoding::BASE64.decode(blob.as_bytes()).unwrap().split_off(19);
    let public = [field(b"sk-ssh-ed25519@openssh.com"), field(&point), field(b"ssh:")].concat();
    let mut private = [&[7; 8], &public[..], &[1], &field(b"handle"), &field(b""), &field(b"")].concat();
    private.extend(1..=(private.len().next_multiple_of(8) - private.len()) as u8);
    let header = [&b"openssh-key-v1\0"[..], &field(b"none"), &field(b"none"), &field(b""), &[0, 0, 0, 1]].concat();
    let body = data_encoding::BASE64.encode(&[header, field(&public), field(&private)].concat());
    let lines: String = body.as_bytes().chunks(70).map(|line| format!("{}\n", str::from_utf8(line).unwrap())).collect();
    let label = "OPENSSH PRIVATE KEY";
    pair.laptop.write(path, format!("-----BEGIN {label}-----\n{lines}-----END {label}-----\n"));
    Run::of(pair.laptop.command("chmod").args(["600", path]), b"").ok();
    ssh_keygen(&pair.laptop, &["-y", "-f", path], "").ok().stdout
}

#[test]
#[ignore = "needs OpenSSH"]
fn a_security_key_that_is_not_plugged_in_leaves_the_next_key_its_turn() {
    let authorize = |pair: &mut Pair| {
        pair.gpu.write(".ssh/authorized_keys", security_key(pair, "sk") + &pair.gpu.read(".ssh/authorized_keys"));
    };
    compare("", "IdentityFile ~/sk\nIdentityFile ~/.ssh/id_ed25519", authorize, Paired);
}

#[test]
#[ignore = "needs OpenSSH"]
fn routes_and_sessions() {
    let with_proxy = |pair: &mut Pair| drop(pair.laptop.script("my proxy", FORWARD));
    for client in [
        "ProxyCommand \"HOME/bin/my proxy\" %h %p",
        "AddressFamily inet\nBindAddress 127.0.0.1\nConnectTimeout 5\nIPQoS throughput",
        "RemoteCommand tmux attach\nRequestTTY force\nForwardAgent yes\nSetEnv A=b",
        "Match exec \"test %n = box\"\nUser dev\nMatch all\nUser nobody",
    ] {
        compare("", client, with_proxy, Paired);
    }
    compare("MaxSessions 1\nDisableForwarding yes\nPermitTTY no", "", |_| {}, Paired);

    // The user's shared connection outlives the key that opened it, as it does a one-time code.
    let share = |pair: &mut Pair| {
        let mut master = with_test_users(&pair.laptop, "ssh");
        assert!(master.args(["-oBatchMode=yes", "-oControlPersist=yes", "-MNf", "box"]).status().unwrap().success());
        pair.gpu.write(".ssh/authorized_keys", "");
    };
    let pair = compare("", "ControlPath HOME/master", share, ByProgram);
    pair.works();
    real_ssh(&pair, &["-Oexit", "box"]).ok();
    assert_eq!(pair.laptop.json(&["node", "verify"]).exits(1).one()["step"], "login");
}

#[test]
#[ignore = "needs OpenSSH, dash, fish, tcsh and zsh"]
fn login_shells() {
    for shell in ["dash", "fish", "tcsh", "zsh"] {
        let hide_program = |pair: &mut Pair| {
            let users = pair.gpu.read("sshd/passwd").replace("/bin/bash", real_program(shell).to_str().unwrap());
            pair.gpu.write("sshd/passwd", users);
            for start_up in [".cshrc", ".zshenv", ".config/fish/config.fish"] {
                pair.gpu.write(start_up, "echo Welcome\n");
            }
            fs::rename(pair.gpu.home.join("bin/axiowl"), pair.gpu.write(".local/bin/axiowl", "")).unwrap();
        };
        let pair = compare("", "", hide_program, Paired);
        pair.works();
        pair.gpu.script("codex", "exit 1");
        let added = pair.laptop.json(&["node", "add", "box", "--install", "--no-pair"]).ok().one();
        assert!(added["providers"].as_array().unwrap().contains(&"codex_cli".into()), "{shell}: {added}");
    }
}

#[test]
#[ignore = "needs OpenSSH"]
fn a_link_finds_the_agent_that_has_the_users_key() {
    let named_by_a_variable = |pair: &mut Pair| {
        start_agent(&mut pair.laptop, &[".ssh/id_ed25519"]);
        let socket = pair.laptop.env.remove("SSH_AUTH_SOCK").unwrap();
        pair.laptop.env.insert("MY_AGENT".into(), socket);
    };
    let pair = compare("", "IdentityAgent $MY_AGENT", named_by_a_variable, Paired);
    assert_eq!(pair.laptop.json(&["node", "add", "box", "--no-pair"]).ok().one()["unattended"], true);
    pair.laptop.send_and_wait("me@gpu", "hello").ok();

    let displaced_at_start_up = |pair: &mut Pair| {
        start_agent(&mut pair.laptop, &[".ssh/id_ed25519"]);
        pair.laptop.write(".profile", "export SSH_AUTH_SOCK=~/empty-agent\n");
    };
    compare("KexAlgorithms sntrup761x25519-sha512@openssh.com", "", displaced_at_start_up, ByProgram);
}
