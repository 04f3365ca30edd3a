//! Text from a prompt, and the person's mail, are for the person.

use serde_json::json;

use super::{chat_that_began, in_shell_of, model_of};
use crate::harness::{Machine, mcp::Mcp, sshd};

const SECRET: &str = "pw is hunter2";

#[test]
fn a_model_sees_a_handle_where_its_person_sees_a_title() {
    let node = Machine::named("laptop");
    let (secret, other) = (chat_that_began(&node, SECRET), chat_that_began(&node, "another"));
    let listed = node.json(&["agent", "show", SECRET]).ok().one();
    assert!(listed["name"] == SECRET && listed["last_output"] == "its last words");
    let handle = listed["handle"].as_str().unwrap();

    node.command_agent("bot", "cat > got");
    in_shell_of(&node, &secret, &["send", "--to", "bot", "--body", "hello", "--wait"]).ok();
    let mut model = model_of(&node, "desktop");
    let seen = [
        node.read("got"),
        model.call("axiowl_list_agents", json!({"all": true})).to_string(),
        in_shell_of(&node, &other, &["list", "agents", "--all"]).ok().stdout,
        in_shell_of(&node, &other, &["agent", "show", handle]).ok().stdout,
    ];
    for text in seen {
        assert!(text.contains(handle) && !text.contains("hunter2") && !text.contains("its last words"), "{text}");
    }
    let guess = model.call("axiowl_send_message", json!({"to": "pw is hunter3", "body": "x"}));
    assert!(guess["reason"] == "unknown_target" && !guess.to_string().contains(handle), "{guess}");
    assert_eq!(Mcp::start(&node, &[]).call("axiowl_list_agents", json!({}))["reason"], "unknown_sender");
}

#[test]
#[ignore = "needs OpenSSH"]
fn a_node_that_we_added_sees_no_title_and_the_one_that_added_us_does() {
    let (laptop, gpu) = (Machine::named("laptop"), Machine::named("gpu"));
    let session = chat_that_began(&laptop, SECRET);
    chat_that_began(&gpu, "train the model");
    let _sshd = sshd::join(&laptop, &gpu, "gpu");
    laptop.axiowl(&["node", "allow", "gpu", "*"]).ok();
    in_shell_of(&laptop, &session, &["send", "--to", "me@gpu", "--body", "hello", "--wait"]).ok();
    gpu.axiowl(&["discover", "--node", "laptop"]).ok();
    assert!(gpu.json(&["list", "agents", "--all"]).ok().stdout.contains(&session));
    crate::harness::Run::of(gpu.command("grep").args(["-r", "hunter2"]).arg(gpu.state("")), b"").exits(1);

    assert!(laptop.json(&["list", "agents", "--all"]).ok().stdout.contains("train the model"));
    let for_model = model_of(&laptop, "desktop").call("axiowl_list_agents", json!({"all": true}));
    assert!(!for_model.to_string().contains("train the model"));
}

#[test]
fn an_agents_shell_reads_its_own_mail_and_not_the_persons() {
    let node = Machine::named("laptop");
    let session = chat_that_began(&node, "first");
    let private = node.send("me", SECRET);
    assert_eq!(in_shell_of(&node, &session, &["inbox"]).ok().stdout, "");
    in_shell_of(&node, &session, &["inbox", "me"]).refused("not_allowed", &["only a person"]);
    in_shell_of(&node, &session, &["cancel", &private]).refused("not_allowed", &["only a person"]);
    for command in [&["list", "messages"][..], &["trace", &private]] {
        let shown = in_shell_of(&node, &session, command).ok().stdout;
        assert!(shown.contains(&private) && !shown.contains("hunter2"), "{shown}");
    }
    assert_eq!(node.mail(1)[0]["body"], SECRET);

    node.axiowl(&["agent", "add", "box", "--provider", "mailbox"]).ok();
    node.send("box", "its own");
    let mut own = node.axiowl_command(&["--json", "inbox"]);
    assert_eq!(crate::harness::Run::of(own.env("AXIOWL_AGENT", "box"), b"").ok().one()["body"], "its own");
}

#[test]
fn an_agents_shell_sees_no_command_of_anothers_turn() {
    let node = Machine::named("laptop").with_shell_chats();
    let session = chat_that_began(&node, "first");
    node.shell_chat("worker", &[]);
    let job = node.send("worker", "? echo hunter2");
    assert!(node.receipt_with(&job, "turn", "ended").to_string().contains("hunter2"));
    for command in [&["list", "messages"][..], &["trace", &job]] {
        let shown = in_shell_of(&node, &session, command).ok().stdout;
        assert!(shown.contains(&job) && !shown.contains("hunter2"), "{shown}");
    }
}
