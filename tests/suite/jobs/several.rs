//! One message to several agents, and what a model is shown of them.

use serde_json::json;

use super::{HOLD, SEND, desk_with, mailbox};
use crate::harness::{Machine, Run};

#[test]
fn one_wait_gathers_the_answers_of_a_list() {
    let desk = desk_with(&["w1", "w2"]);
    let mut lead = mailbox(&desk, "lead");
    let asked = lead.call(SEND, json!({"to": ["w1", "w2", "w1@desk"], "body": "$ basename $PWD", "wait_seconds": 50}));
    let words: Vec<_> = asked["results"].as_array().unwrap().iter().map(|it| &it["captured"]).collect();
    assert_eq!(words, ["w1", "w2"]);
    assert_eq!(lead.call("axiowl_inbox", json!({}))["messages"], json!([]));
}

#[test]
fn a_list_with_one_unknown_name_sends_nothing() {
    let desk = desk_with(&["w1"]);
    desk.json(&["send", "--to", "w1", "w9", "--body", "x"]).refused("unknown_target", &["w9"]);
    assert_eq!(desk.json(&["ask", "--to", "w1", "w9", "--body", "x"]).exits(1).one()["outcome"], "undelivered");
    let refusal = mailbox(&desk, "lead").call(SEND, json!({"to": ["w1", "w9"], "body": "x"}));
    let hint = refusal["hint"].as_str().unwrap();
    assert!(hint.contains("axiowl_list_agents") && !hint.contains("`axiowl "), "{refusal}");
    assert_eq!(desk.json(&["list", "messages"]).ok().stdout, "");
}

#[test]
fn a_pattern_picks_by_the_names_that_were_set_and_no_more_than_twenty() {
    let desk = Machine::named("desk");
    let add = |name: &str| drop(desk.axiowl(&["agent", "add", name, "--provider", "mailbox"]).ok());
    ["w1", "W2", "other"].into_iter().for_each(add);
    let sent = desk.json(&["send", "--match", "w*", "--body", "x"]).ok();
    assert!(sent.lines().len() == 2 && sent.stderr.contains("picked w1@desk, W2@desk"), "{sent:#?}");
    assert_eq!(desk.json(&["send", "--from", "w1", "--match", "w*", "--body", "x"]).ok().one()["to"], "W2@desk");
    assert_eq!(desk.json(&["list", "agents", "--match", "o*"]).ok().one()["name"], "other");
    desk.json(&["send", "--match", "z*", "--body", "x"]).refused("unknown_target", &["no agent"]);
    (3..=21).for_each(|number| add(&format!("w{number}")));
    desk.json(&["send", "--match", "w*", "--body", "x"]).refused("too_large", &["21", "20"]);
    assert_eq!(desk.json(&["list", "messages"]).ok().lines().len(), 3);
}

#[test]
#[ignore = "needs git"]
fn a_folder_picks_the_open_chats_in_it_and_in_its_worktrees() {
    let desk = desk_with(&[]);
    let setup = "git init -q api && cd api && git -c user.name=d -c user.email=d@example.org commit -qm x --allow-empty \
        && git worktree add -q ../tree";
    Run::of(desk.command("sh").args(["-c", setup]), b"").ok();
    for name in ["api", "tree", "apiary"] {
        desk.shell_chat(name, &[]);
        desk.receipt_with(&desk.send(name, HOLD), "turn", "running");
    }
    desk.axiowl(&["create", "--provider", "shell", "--name", "closed", "--cwd", "api"]).ok();
    let sent = desk.json(&["send", "--in", "api", "--kind", "note", "--body", "x"]).ok().lines();
    assert_eq!(sent.iter().map(|it| &it["to"]).collect::<Vec<_>>(), ["api@desk", "tree@desk"]);
}

#[test]
fn a_model_gets_a_short_line_for_each_agent_and_the_rest_on_request() {
    let desk = desk_with(&[]);
    let deep = "a/rather/long/path/to/the/project";
    desk.write(format!("{deep}/given"), "");
    let role = "Reviews each change to the payment code, and names what must be mended before it ships";
    desk.axiowl(&["create", "--provider", "shell", "--name", "reviewer", "--cwd", deep, "--role", role]).ok();
    desk.shell_chat("w1", &["--role", "tests"]);
    let mut lead = mailbox(&desk, "lead");
    let listed = lead.call("axiowl_list_agents", json!({}))["agents"].as_array().unwrap().clone();
    assert!(listed.iter().all(|agent| agent.to_string().len() < 120), "{listed:#?}");
    assert!(listed.contains(
        &json!({"address": "w1@desk", "provider": "shell", "state": "closed", "folder": "~/w1", "role": "tests"})
    ));
    assert!(listed.iter().any(|it| it["folder"] == "project" && it["role"].as_str().unwrap().starts_with("Reviews")));
    assert!(lead.call("axiowl_list_agents", json!({"details": true})).to_string().contains(role));

    let tools = lead.request("tools/list", json!({})).to_string();
    assert!(["no window", "Here: shell", "me@NODE is a person"].iter().all(|words| tools.contains(words)), "{tools}");
    desk.axiowl(&["ask", "--to", "w1", "--body", "$ echo x"]).exits(3);
    assert!(desk.prompts("w1")[0].contains("[AxiOwl role: yours is \"tests\"]"));
}
