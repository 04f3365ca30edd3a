//! A registry that is large enough to have an index, and to be changed a few rows at a time.

use std::{fs, path::PathBuf};

use serde_json::{Value, json};

use crate::{
    harness::{Machine, new_id, until},
    state::age,
};

#[test]
fn a_large_registry_resolves_as_a_small_one_does_and_sees_each_edit() {
    let node = Machine::named("laptop");
    let filler: String = (0..1000).map(|number| format!("filler {number}\tmailbox\tid-{number}\n")).collect();
    let registry = |rows: &str| {
        let header = "display_name\tprovider\tprovider_session_id\taliases\ttitle\thandle\tremoved";
        node.write(node.state("registry/agents.tsv"), format!("{header}\n{filler}{rows}"))
    };
    let reached = |to: &str| node.json(&["send", "--from", "id-7", "--to", to, "--body", "x"]).ok().one()["to"].clone();
    registry("Straße\tmailbox\ts\tway\ntwin\tmailbox\ta\t\ttwin\tfirst\ntwin\tmailbox\tb\t\ttwin\tsecond\n");
    for to in ["STRASSE", "way@laptop", "MAILBOX:s"] {
        assert_eq!(reached(to), "Straße@laptop");
    }
    assert!(node.state("runtime/agents.index").exists());
    assert_eq!(reached("mailbox:b"), "second@laptop");
    node.json(&["send", "--to", "twin", "--body", "x"]).refused("ambiguous_target", &["first", "second"]);

    registry("twin\tmailbox\ta\t\ttwin\tfirst\tyes\ntwin\tmailbox\tb\tway\ttwin\tsecond\n");
    assert_eq!([reached("way"), reached("twin")], ["second@laptop"; 2]);
    node.write(node.state("runtime/agents.index"), "spoiled, and more than a head long");
    assert_eq!(reached("second"), "second@laptop");
}

/// Writes a Claude Code transcript with a prompt in each of these folders.
fn write_chat(node: &Machine, id: &str, folders: &[&str]) -> PathBuf {
    let prompt = |cwd| format!("{}\n", json!({"type": "user", "cwd": cwd, "message": {"content": "hello"}}));
    node.write(format!(".claude/projects/p/{id}.jsonl"), String::from_iter(folders.iter().map(prompt)))
}

/// A node with 150 old chats, and their ids in the order of their rows.
fn with_old_chats() -> (Machine, Vec<String>) {
    let node = Machine::named("laptop");
    let mut ids = Vec::from_iter((0..150).map(|_| new_id()));
    ids.sort();
    ids.iter().for_each(|id| age(write_chat(&node, id, &["/srv"]), 3));
    settle(&node);
    // Another process that came upon a splice half done would build the index anew.
    until("the first sweep is over", || node.processes("").is_empty());
    (node, ids)
}

/// The second discovery after the registry was written whole is the last that reads it whole.
fn settle(node: &Machine) {
    assert_eq!(listed(node), listed(node));
}

fn listed(node: &Machine) -> Vec<Value> {
    node.json(&["list", "agents", "--all"]).ok().lines()
}

fn row(node: &Machine, id: &str) -> Option<Value> {
    listed(node).into_iter().find(|it| it["session_id"] == id)
}

#[test]
fn changing_a_few_rows_gives_what_reading_them_all_gives() {
    let (node, ids) = with_old_chats();
    let edition = || fs::read(node.state("runtime/agents.index")).unwrap()[8..16].to_vec();
    let first_edition = edition();
    assert_eq!((listed(&node).len(), node.json(&["list", "agents"]).ok().lines().len()), (151, 11));

    write_chat(&node, &ids[50], &["/srv"]);
    assert_eq!(listed(&node)[1]["session_id"], ids[50]);
    write_chat(&node, &ids[51], &["/srv", "/a/longer/folder"]);
    assert_eq!(row(&node, &ids[51]).unwrap()["cwd"], "/a/longer/folder");
    let new = new_id();
    write_chat(&node, &new, &["/srv"]);
    for gone in [0, 52, 149] {
        fs::remove_file(write_chat(&node, &ids[gone], &[])).unwrap();
    }
    let after = listed(&node);
    let has = |id: &String| after.iter().any(|it| it["session_id"] == *id);
    assert_eq!([&new, &ids[0], &ids[52], &ids[149]].map(has), [true, false, false, false]);
    for id in [&ids[1], &ids[51], &ids[53], &ids[148], &new] {
        let handle = after.iter().find(|it| it["session_id"] == *id).unwrap()["handle"].as_str().unwrap();
        assert_eq!(node.json(&["agent", "show", handle]).ok().one()["session_id"], *id);
    }
    assert!(edition() == first_edition && first_edition != [0; 8], "the registry was read whole");

    let state = || (listed(&node), node.read(node.state("registry/agents.tsv")));
    let spliced = state();
    fs::remove_dir_all(node.state("runtime/scans")).unwrap();
    fs::remove_file(node.state("runtime/agents.index")).unwrap();
    assert!(state() == spliced && spliced.0.len() == 149);
}

#[test]
fn a_new_chat_gets_no_name_of_a_row_that_was_not_read() {
    let (node, ids) = with_old_chats();
    let handle = row(&node, &ids[0]).unwrap()["handle"].as_str().unwrap().to_owned();
    fs::remove_file(write_chat(&node, &ids[0], &[])).unwrap();
    assert_eq!(row(&node, &ids[0]), None);
    node.axiowl(&["agent", "add", &handle, "--provider", "mailbox"]).ok();
    node.axiowl(&["agent", "remove", &format!("claude_code_cli:{}", ids[1])]).ok();
    settle(&node);

    ids[..2].iter().for_each(|id| drop(write_chat(&node, id, &["/srv"])));
    let longer = row(&node, &ids[0]).unwrap()["handle"].as_str().unwrap().to_owned();
    assert!(longer.starts_with(&handle) && longer != handle, "{longer}");
    assert_eq!(row(&node, &ids[1]), None, "a removed chat came back");
}

#[test]
fn a_persons_edit_is_seen_and_kept_when_a_chat_comes() {
    let (node, ids) = with_old_chats();
    let registry = node.state("registry/agents.tsv");
    let kept = Vec::from_iter(node.read(&registry).lines().filter(|line| !line.contains(&ids[53])).map(String::from));
    node.write(&registry, kept.join("\r\n") + "\r\ntypo\t\tmailbox\t\t\tmaybe\r\n");
    assert!(row(&node, &ids[53]).is_some());
    settle(&node);
    write_chat(&node, &new_id(), &["/srv"]);
    assert_eq!(listed(&node).len(), 152);
    assert!(node.axiowl(&["list", "agents"]).ok().stderr.contains("`maybe` is neither true nor false"));
}
