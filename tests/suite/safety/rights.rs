//! Who may give access, and how long a peer may write to an agent.

use serde_json::json;

use super::{chat_that_began, in_shell_of, model_of};
use crate::harness::{Machine, mcp::Talk, sshd};

#[test]
fn only_a_person_gives_access_or_grants_and_an_unknown_argument_is_an_error() {
    let node = Machine::named("laptop");
    let session = chat_that_began(&node, "helper");
    in_shell_of(&node, &session, &["agent", "set", "helper", "--access", "write"]).refused("not_allowed", &["person"]);
    let create = ["create", "--provider", "claude_code_cli", "--name", "x", "--access", "full"];
    in_shell_of(&node, &session, &create).refused("not_allowed", &["only a person"]);
    in_shell_of(&node, &session, &["node", "allow", "gpu", "*"]).refused("not_allowed", &["only a person"]);
    assert_eq!(node.json(&["agent", "show", "helper"]).ok().one()["access"], "read");
    assert_eq!(node.json(&["agent", "set", "helper", "--access", "full"]).ok().one()["access"], "full");

    let mut model = model_of(&node, "desktop");
    for (tool, arguments) in [
        ("axiowl_create_agent", json!({"provider": "mailbox", "name": "x", "permissions": "read"})),
        ("axiowl_whoami", json!({"permissions": null})),
    ] {
        let refusal = model.call(tool, arguments);
        assert!(refusal["detail"].as_str().unwrap().contains("no argument `permissions`"), "{refusal}");
    }
}

#[test]
#[ignore = "needs OpenSSH"]
fn a_peers_right_lapses_or_is_revoked_and_its_replies_still_come() {
    let (laptop, gpu) = (Machine::named("laptop"), Machine::named("gpu"));
    let _sshd = sshd::join(&laptop, &gpu, "gpu");
    laptop.axiowl(&["agent", "add", "planner", "--provider", "mailbox"]).ok();
    let write = || laptop.json(&["send", "--from", "planner", "--to", "me@gpu", "--body", "x", "--wait"]).ok().one();
    let writers = || laptop.json(&["node", "allow", "gpu"]).ok().one()["writers"].clone();
    let question = write()["id"].as_str().unwrap().to_owned();
    let lapse = || laptop.alter("UPDATE marks SET at = at - 25 * 3600 * 1000 WHERE kind = 'peer_writer'");
    let revoke_one = || drop(laptop.axiowl(&["node", "allow", "gpu", "planner", "--revoke"]).ok());
    let revoke_all = || drop(laptop.axiowl(&["node", "allow", "gpu", "--revoke"]).ok());
    for end in [&lapse as &dyn Fn(), &revoke_one, &revoke_all] {
        write();
        assert_eq!(writers()[0]["agent"], "planner@laptop");
        assert!(laptop.axiowl(&["node", "allow", "gpu"]).ok().stdout.contains("planner@laptop, which wrote to it"));
        gpu.send_and_wait("planner@laptop", "while it may").ok();
        end();
        assert_eq!(writers(), json!([]));
        gpu.send_and_wait("planner@laptop", "too late").exits(1);
        let again = ["send", "--reply-to", &question, "--kind", "request", "--body", "and?", "--wait"];
        let again = gpu.json(&again).ok().one();
        laptop.axiowl(&["send", "--from", "planner", "--reply-to", again["id"].as_str().unwrap(), "--body", "x"]).ok();
        assert_eq!(writers(), json!([]), "an answer renewed the right");
    }
    let create = ["create", "--provider", "mailbox", "--name", "x", "--node", "gpu", "--access", "full"];
    laptop.json(&create).refused("not_allowed", &["own node"]);
}

#[test]
fn a_peer_that_cannot_enforce_access_is_not_asked_to() {
    let node = Machine::named("laptop");
    let mut old = Talk::start(&mut node.axiowl_command(&["relay-session", "--stdio"]));
    old.hear();
    old.say(json!({"type": "hello", "protocol": 1, "node": "gpu"}));
    crate::harness::until("it is connected", || node.json(&["list", "nodes"]).ok().stdout.contains("\"up\""));
    let create = ["create", "--provider", "codex_cli", "--name", "x", "--node", "gpu", "--access", "read"];
    node.json(&create).refused("unsupported", &["too old", "node upgrade"]);
}

#[test]
#[ignore = "needs OpenSSH"]
fn a_server_that_asks_for_no_key_is_not_called_restricted() {
    let (laptop, gpu) = (Machine::named("laptop"), Machine::named("gpu"));
    let shadow = gpu.write("empty-shadow", "dev::19000:0:99999:7:::\n");
    let settings = "PasswordAuthentication yes\nPermitEmptyPasswords yes";
    let server = sshd::Sshd::start_with(&gpu, settings, &[("NSS_WRAPPER_SHADOW", shadow.to_str().unwrap())]);
    let added = laptop.json(&["node", "add", &server.destination(), "--host-key", &server.host_key]).ok();
    assert!(added.one()["paired"] == false && added.stderr.contains("no restriction"), "{added:#?}");
    assert!(!gpu.read(".ssh/authorized_keys").contains("relay-session"));
    laptop.send_and_wait("me@gpu", "it still works").ok();
}

#[test]
#[ignore = "needs OpenSSH"]
fn joining_again_restores_no_grant_that_was_revoked() {
    let (laptop, gpu) = (Machine::named("laptop"), Machine::named("gpu"));
    let _laptops = sshd::join(&gpu, &laptop, "laptop");
    let server = sshd::join(&laptop, &gpu, "gpu");
    let grants = |more: &[&str]| gpu.json(&[&["node", "allow", "laptop"], more].concat()).ok().one()["allow"].take();
    assert_eq!([grants(&[]), grants(&["--revoke"])], [json!(["*"]), json!([])]);
    laptop.axiowl(&["node", "add", &server.destination()]).ok();
    assert_eq!(grants(&[]), json!([]));
}

#[test]
#[ignore = "needs OpenSSH"]
fn a_retry_needs_the_grant_that_its_peer_has_now() {
    let (laptop, gpu) = (Machine::named("laptop"), Machine::named("gpu"));
    gpu.command_agent("bot", "echo ran >> got; exit 1");
    let _sshd = sshd::join(&laptop, &gpu, "gpu");
    let id = laptop.send_and_wait("bot@gpu", "x").exits(1).one()["id"].take();
    gpu.axiowl(&["node", "allow", "laptop", "--revoke"]).ok();
    let retried = laptop.json(&["retry", id.as_str().unwrap(), "--wait"]).exits(1).one();
    assert!(retried["reason"] != "provider_rejected" && gpu.read("got") == "ran\n", "{retried:#}");
}
