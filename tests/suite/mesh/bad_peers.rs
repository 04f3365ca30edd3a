//! Peers that do not speak the protocol.

use serde_json::json;

use super::{Pair, fingerprint};
use crate::harness::{
    Machine,
    mcp::Talk,
    sshd::{free_port, join, keygen},
};

const HELLO: &str = r#"echo '{"type":"hello","protocol":1,"node":"gpu"}'"#;

#[test]
#[ignore = "needs OpenSSH"]
fn verify_names_the_step_that_fails() {
    let mut pair = Pair::new();
    pair.add(&[]).ok();
    let step = |pair: &Pair| pair.laptop.json(&["node", "verify", "gpu"]).exits(1).one()["step"].clone();
    let registry = pair.laptop.state("registry/nodes.tsv");
    let (rows, keys) = (pair.laptop.read(&registry), pair.gpu.read(".ssh/authorized_keys"));

    pair.gpu.write(".ssh/authorized_keys", keys.replace("command=\"", "command=\"echo junk; true "));
    assert_eq!(step(&pair), "protocol");
    pair.gpu.write(".ssh/authorized_keys", keys.replace("command=\"", "command=\"/gone"));
    assert_eq!(step(&pair), "binary");
    pair.gpu.write(".ssh/authorized_keys", "");
    assert_eq!(step(&pair), "login");
    let new_key = keygen(&pair.gpu, "sshd/host", &[]);
    pair.sshd.restart();
    let refusal = pair.laptop.json(&["node", "verify", "gpu"]).exits(1).one();
    assert!(
        refusal["step"] == "host_key" && refusal["hint"].as_str().unwrap().contains(&fingerprint(&pair.gpu, &new_key))
    );
    pair.laptop.write(&registry, rows.replace(&pair.sshd.port.to_string(), &free_port().to_string()));
    assert_eq!(step(&pair), "tcp");
    // No resolver is asked about a name with an empty label.
    pair.laptop.write(&registry, rows.replace("127.0.0.1", "no..such"));
    assert_eq!(step(&pair), "name_lookup");
}

#[test]
#[ignore = "needs OpenSSH"]
fn a_peer_that_babbles_or_is_silent_gets_an_error_and_others_go_on() {
    let (pair, ci) = (Pair::new(), Machine::named("ci"));
    pair.add(&["--no-pair"]).ok();
    let _ci = join(&pair.laptop, &ci, "ci");
    pair.laptop.limits("connect = '5s'\nlink_silence = '5s'");
    std::fs::remove_file(pair.gpu.home.join("bin/axiowl")).unwrap();
    let peers = [
        ("exec yes junk".to_owned(), "no hello"),
        ("exec cat /dev/zero".to_owned(), "had not ended"),
        (format!("{HELLO}; exec cat /dev/zero"), "had not ended"),
        (format!("{HELLO}; echo junk; exec cat > /dev/null"), "not a valid frame"),
        (r#"echo '{"type":"hello","protocol":2}'"#.to_owned(), "protocol 2"),
        (format!("{HELLO}; exec cat > /dev/null"), "did not answer"),
        ("exec cat > /dev/null".to_owned(), "no hello came"),
    ];
    for (script, words) in peers {
        pair.gpu.script("axiowl", &script);
        let verdicts = pair.laptop.json(&["node", "verify"]).exits(1).lines();
        assert!(
            verdicts[0]["step"] == "protocol" && verdicts[0]["detail"].as_str().unwrap().contains(words),
            "{script}: {}",
            verdicts[0]
        );
        assert_eq!(verdicts[1]["ok"], true);
    }
    let id = pair.laptop.send("me@gpu", "kept");
    pair.laptop.send_and_wait("me@ci", "goes on").ok();
    assert_eq!(pair.laptop.receipt_with(&id, "reason", "node_unreachable")["state"], "accepted_by_axiowl");
}

#[test]
fn a_caller_that_is_silent_endless_or_too_new_is_told_so_and_dropped() {
    let newer = json!({"type": "hello", "protocol": 2, "node": {}}).to_string() + "\n";
    for (input, reason) in
        [(String::new(), "node_unreachable"), ("x".repeat(5000), "too_large"), (newer, "unsupported")]
    {
        let gpu = Machine::named("gpu");
        // Only the silent caller gets the short limit, which the others would have to beat.
        gpu.limits(if input.is_empty() { "link_silence = \"2s\"" } else { "frame_bytes = 1000" });
        let mut talk = Talk::start(&mut gpu.axiowl_command(&["relay-session", "--stdio", "--peer", "laptop"]));
        talk.hear();
        talk.write(input.as_bytes()).unwrap();
        assert_eq!(talk.hear()["reason"], reason);
        assert_eq!(talk.exit_code(), Some(1));
    }
}

#[test]
fn a_caller_that_sends_only_junk_is_dropped() {
    let gpu = Machine::named("gpu");
    let mut talk = crate::relay::session(&gpu, &["--peer", "laptop"], "laptop");
    talk.write("junk\n".repeat(101).as_bytes()).unwrap();
    assert_eq!(talk.exit_code(), Some(1));
}
