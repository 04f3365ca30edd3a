//! `show`, searching, and what an agent is doing.

use serde_json::{Value, json};

use super::id_of;
use crate::harness::{
    Machine,
    mcp::{Mcp, Talk},
    sshd::join,
};

fn excerpts(machine: &Machine, options: &[&str]) -> Vec<String> {
    let listed = machine.json(&[&["list", "messages"], options].concat()).ok().lines();
    listed.iter().map(|it| it["excerpt"].as_str().unwrap().into()).collect()
}

/// Two mailboxes, each of which answers the other. Returns the ids.
fn long_thread(machine: &Machine, length: usize) -> Vec<String> {
    machine.limits("max_chain = 1000");
    let mut ends = ["left", "right"].map(|name| Mcp::start(machine, &["--provider", "mailbox", "--name", name]));
    let mut ids: Vec<String> = vec![];
    for number in 0..length {
        let body = format!("part {number} {}", "long ".repeat(400));
        let arguments = json!({"to": (["right", "left"][number % 2]), "reply_to": ids.last(), "body": body});
        ids.push(id_of(&ends[number % 2].call("axiowl_send_message", arguments)).into());
    }
    ids
}

fn ids(lines: Vec<Value>) -> Vec<String> {
    lines.iter().map(|line| id_of(line).into()).collect()
}

#[test]
fn a_message_is_shown_whole_and_a_thread_of_any_length_in_order() {
    let desk = Machine::named("desk");
    let thread = long_thread(&desk, 60);
    desk.send("left", "no part of it");
    let shown = desk.axiowl(&["show", &thread[7][28..]]).ok().stdout;
    assert!(shown.starts_with("From right@desk") && shown.ends_with(&format!("part 7 {}\n", "long ".repeat(400))));
    assert_eq!(ids(desk.json(&["show", &thread[30], "--thread"]).ok().lines()), thread);
    assert_eq!(desk.bodies("right").len(), 20 + 10, "showing marks nothing as read");
}

#[test]
fn a_list_has_first_words_and_plain_states_and_picks_by_when_they_were_sent() {
    let desk = Machine::named("desk").with_shell_chats();
    desk.shell_chat("worker", &[]);
    desk.command_agent("refuser", "exit 1");
    let held = desk.send("worker", "the long job\n$ until [ -e ~/go ]; do sleep 0.05; done; echo over");
    desk.receipt_with(&held, "turn", "running");
    desk.send("worker", "the next\n$ echo also over");
    desk.send_and_wait("refuser", "doomed").exits(1);
    let has_row = |words: [&str; 2]| {
        let table = desk.axiowl(&["list", "messages"]).ok().stdout;
        assert!(table.lines().any(|line| words.iter().all(|word| line.contains(word))), "{table}");
    };
    [["working", "the long job"], ["queued", "the next"], ["failed", "doomed"]].into_iter().for_each(has_row);
    desk.write("go", "");
    desk.mail(2);
    has_row(["answered", "the long job"]);
    assert_eq!(excerpts(&desk, &["--limit", "3"]), ["doomed", "over", "also over"]);
    assert_eq!((excerpts(&desk, &["--since", "1h"]).len(), excerpts(&desk, &["--since", "0s"]).len()), (5, 0));
}

#[test]
fn a_search_finds_words_in_any_script_and_takes_punctuation_as_text() {
    let desk = Machine::named("desk");
    let bodies = [
        "see foo-bar.rs, NOT \"baz*\"",
        "foo - bar . rs",
        "明日の会議は中止です",
        "Straße ПРИВЕТ",
        "a -> b",
        "category",
    ];
    bodies.iter().take(3).for_each(|body| drop(desk.send("me", body)));
    assert_eq!(excerpts(&desk, &["--search", "foo"]), bodies[..2]);
    bodies.iter().skip(3).for_each(|body| drop(desk.send("me", body)));
    for (words, found) in [("FOO-BAR.rs", 0), ("NOT \"baz*", 0), ("会議", 2), ("привет STRASSE", 3), ("->", 4)]
    {
        assert_eq!(excerpts(&desk, &["--search", words]), [bodies[found]], "{words}");
    }
    for words in ["cat", "foo OR 会議", "議会", "tokens:foo", "(", "'; DROP TABLE words"] {
        assert_eq!(excerpts(&desk, &["--search", words]), [""; 0], "{words}");
    }
    desk.json(&["list", "messages", "--search", " "]).refused("invalid_input", &["a word"]);
}

#[test]
fn an_agent_finds_only_its_own_mail() {
    let desk = Machine::named("desk").with_shell_chats();
    desk.shell_chat("worker", &[]);
    desk.axiowl(&["agent", "add", "box", "--provider", "mailbox"]).ok();
    let private = desk.send("box", "the secret is 42");
    let said = |line: &str| {
        desk.axiowl(&["ask", "--to", "worker", "--body", &format!("$ axiowl {line} 2>&1")]).exits(3).stdout
    };
    let found = said("--json list messages --search secret");
    assert!(found.contains("--search secret") && !found.contains(&private), "{found}");
    assert!(said(&format!("show {private}")).contains("there is no message"));
}

#[test]
#[ignore = "needs OpenSSH"]
fn a_node_where_we_may_create_is_read_from_afar_and_no_other() {
    let (laptop, gpu) = (Machine::named("laptop"), Machine::named("gpu"));
    let thread = long_thread(&gpu, 230);
    let _sshd = join(&laptop, &gpu, "gpu");
    assert_eq!(ids(laptop.json(&["show", &thread[3][28..], "--thread", "--node", "gpu"]).ok().lines()), thread);
    let list = |more: &[&str]| ids(laptop.json(&[&["list", "messages", "--node", "gpu"], more].concat()).ok().lines());
    assert_eq!(list(&["--limit", "220"]), thread[10..]);
    assert_eq!(list(&["--search", "part 17"]), thread[17..18]);

    let private = laptop.send("me", "private");
    gpu.json(&["show", &private, "--node", "laptop"]).refused("not_allowed", &["--create"]);
    gpu.json(&["list", "messages", "--node", "laptop"]).refused("not_allowed", &["--create"]);
}

#[test]
#[ignore = "needs OpenSSH"]
fn a_working_agent_is_shown_and_followed_from_another_node() {
    let (laptop, gpu) = (Machine::named("laptop"), Machine::named("gpu").with_shell_chats());
    gpu.shell_chat("worker", &[]);
    let _sshd = join(&laptop, &gpu, "gpu");
    let job = laptop.send("worker@gpu", "the long job\n? make\n$ until [ -e ~/go ]; do sleep 0.05; done; echo over");
    let mut follower = Talk::start(&mut laptop.axiowl_command(&["--json", "agent", "show", "worker@gpu", "--follow"]));
    let mut next_with = |pointer: &str| {
        std::iter::repeat_with(|| follower.hear()).find(|it| it.pointer(pointer).is_some_and(Value::is_string)).unwrap()
    };
    let request = next_with("/request/denied/0/action")["request"].clone();
    assert!(request["id"] == job && request["from"] == "me@laptop" && request["running_ms"].is_u64(), "{request}");
    let shown = laptop.axiowl(&["agent", "show", "worker@gpu"]).ok().stdout;
    assert!(
        ["from me@laptop: the long job", "denied    \"make\"", "state     busy", "tool      sh"]
            .iter()
            .all(|it| shown.contains(it)),
        "{shown}"
    );
    gpu.write("go", "");
    assert_eq!(next_with("/last_output")["last_output"], "over");
}
