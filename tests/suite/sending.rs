//! `send` and `inbox` on one node.

use serde_json::json;

use crate::harness::{Machine, Run, new_id};

pub(crate) const AWKWARD_BODIES: [&str; 5] = [
    "-rf --help",
    "/clear",
    "\"a\" 'b' $(c) `d` %PATH% \\n\r\nsecond line\r\n",
    "会 é 🦉 עברית\u{1b}[31m\u{9b}",
    " \tpadded \n\n",
];

#[test]
fn a_message_to_a_mailbox_is_delivered_at_once_and_read_once() {
    let node = Machine::named("laptop");
    let receipt = node.json(&["send", "--to", "me", "--body", "hello"]).ok().one();
    let id = &receipt["id"];
    let expected = json!({
        "id": id, "state": "accepted_by_provider", "from": "me@laptop", "to": "me@laptop", "held_by": "laptop",
        "revision": 1, "method": "mailbox", "reason": null, "detail": null, "replies": [], "turn": null, "denied": [],
    });
    assert_eq!(receipt, expected);
    assert_eq!(node.processes("--queue"), [""; 0], "a mailbox needs no worker");

    let message = node.json(&["inbox"]).ok().one();
    let expected = json!({
        "id": id, "from": "me@laptop", "to": "me@laptop", "identity": "claimed", "reply_to": null, "body": "hello",
        "sent_at": message["sent_at"], "kind": "request", "captured": false, "attachments": [],
    });
    assert_eq!(message, expected);
    assert_eq!(node.json(&["inbox"]).ok().stdout, "");
    assert_eq!(node.json(&["inbox", "--all"]).ok().one(), message);
    node.json(&["inbox", "--wait", "--timeout", "10ms"]).exits(3);
}

#[test]
fn a_body_arrives_byte_for_byte_by_every_way_in() {
    let node = Machine::named("laptop");
    for body in AWKWARD_BODIES {
        node.axiowl(&["send", "--to", "me", "--body", body]).ok();
        node.axiowl_with_input(&["send", "--to", "me", "--stdin"], body.as_bytes()).ok();
        node.write("body.txt", body);
        node.axiowl(&["send", "--to", "me", "--body-file", "body.txt"]).ok();
        let read = node.json(&["inbox"]).ok();
        assert!(!read.stdout.contains(['\u{1b}', '\u{9b}']));
        assert_eq!(read.lines().iter().map(|message| message["body"].clone()).collect::<Vec<_>>(), [body; 3]);
    }
}

#[test]
fn a_body_is_whole_up_to_the_limit_and_refused_past_it() {
    let node = Machine::named("laptop");
    let send = |body: &[u8]| node.axiowl_with_input(&["--json", "send", "--to", "me", "--stdin"], body);
    let largest = "x".repeat(512 * 1024 - 3) + "END";
    send(largest.as_bytes()).ok();
    send(format!("{largest}!").as_bytes()).refused("too_large", &["524288", "limits.body_bytes"]);
    node.json(&["send", "--to", "me", "--body-file", "/dev/zero"]).refused("too_large", &[]);
    send(b" \r\n").refused("invalid_input", &["empty", "--body"]);
    send(b"\xbb\xe1").refused("invalid_input", &["standard input", "UTF-8"]);
    assert_eq!(node.json(&["inbox"]).ok().one()["body"], largest);
}

#[test]
fn an_error_goes_to_stderr_with_a_hint() {
    let node = Machine::named("laptop");
    node.axiowl(&["agent", "add", "reviewer", "--provider", "mailbox"]).ok();
    let run = node.axiowl(&["send", "--to", "reveiwer", "--body", "x"]).exits(1);
    assert_eq!(run.stdout, "");
    let expected = "error: no agent is named `reveiwer`\n\
        hint: did you mean reviewer@laptop? `axiowl list agents --all` shows every name\n";
    assert_eq!(run.stderr, expected);
    node.axiowl(&["send", "--to", "reviewer"]).exits(2);
    node.axiowl(&["send", "--to", "me", "reviewer", "--body", "x", "--id", &new_id()]).exits(2);
    assert_eq!(node.json(&["list", "messages"]).ok().stdout, "");
}

#[test]
fn the_same_id_gives_the_stored_receipt_or_a_conflict() {
    let node = Machine::named("laptop");
    node.axiowl(&["agent", "add", "box", "--provider", "mailbox"]).ok();
    let id = new_id();
    let send = |extra: &[&str]| node.json(&[&["send", "--id", &id], extra].concat());
    let first = send(&["--to", "box", "--body", "a"]).ok().one();
    assert_eq!(send(&["--to", "BOX@laptop", "--body", "a"]).ok().one(), first);
    send(&["--to", "box", "--body", "b"]).refused("id_conflict", &["new id"]);
    send(&["--to", "me", "--body", "a"]).refused("id_conflict", &[]);
    send(&["--to", "box", "--body", "a", "--from", "box"]).refused("id_conflict", &[]);
    send(&["--to", "box", "--body", "a", "--reply-to", &id]).refused("id_conflict", &[]);

    node.axiowl(&["agent", "rename", "box", "crate"]).ok();
    assert_eq!(send(&["--to", "box", "--body", "a"]).ok().one(), first, "the id is looked up before the name");
    assert_eq!(node.json(&["inbox", "crate"]).ok().lines().len(), 1);
}

#[test]
fn a_reply_follows_the_id_and_is_listed_in_the_receipt() {
    let node = Machine::named("laptop");
    node.axiowl(&["agent", "add", "asker", "--provider", "mailbox"]).ok();
    let question = node.json(&["send", "--from", "asker", "--to", "me@laptop", "--body", "?"]).ok().one();
    let id = question["id"].as_str().unwrap();
    node.axiowl(&["agent", "rename", "asker", "renamed"]).ok();
    node.axiowl(&["agent", "add", "asker", "--provider", "mailbox"]).ok();
    node.send("renamed", "not a reply");

    let reply = node.json(&["send", "--reply-to", id, "--to", "asker", "--body", "!"]).ok().one();
    assert_eq!(reply["to"], "renamed@laptop");
    assert_eq!(node.trace(id)["replies"], json!([reply["id"]]));
    assert_eq!(node.json(&["inbox", "renamed", "--reply-to", id]).ok().one()["body"], "!");
    assert_eq!(node.json(&["inbox", "renamed"]).ok().one()["body"], "not a reply");
    assert_eq!(node.json(&["inbox", "asker", "--all"]).ok().stdout, "", "the old name now means the new mailbox");
    node.json(&["send", "--reply-to", &new_id(), "--body", "!"]).refused("invalid_input", &["no message"]);
}

#[test]
fn a_sender_must_match_a_row() {
    let node = Machine::named("laptop");
    node.json(&["send", "--from", &new_id(), "--to", "me", "--body", "x"]).refused("unknown_sender", &["--from"]);
    node.command_agent("bot", "axiowl --json send --to me --body x > said; cat > /dev/null");
    node.send_and_wait("bot", "go").ok();
    assert!(
        node.read("said").contains("ambiguous_target") && node.read("said").contains("me@laptop"),
        "{}",
        node.read("said")
    );
}

#[test]
fn several_targets_each_get_their_own_message() {
    let node = Machine::named("laptop");
    node.axiowl(&["agent", "add", "box", "--provider", "mailbox"]).ok();
    let lines = node.json(&["send", "--to", "me", "--to", "box", "--body", "x"]).ok().lines();
    assert_eq!([&lines[0]["to"], &lines[1]["to"]], ["me@laptop", "box@laptop"]);
    assert_ne!(lines[0]["id"], lines[1]["id"]);
}

#[test]
fn many_processes_share_a_new_root_and_each_senders_order_holds() {
    let node = Machine::unnamed();
    let shared = new_id();
    std::thread::scope(|scope| {
        for sender in 0..8 {
            let (node, shared) = (&node, &shared);
            scope.spawn(move || {
                node.axiowl(&["send", "--to", "me", "--id", shared, "--body", "shared"]).ok();
                (0..10).for_each(|number| drop(node.send("me", &format!("{sender} {number}"))));
            });
        }
    });
    let bodies: Vec<String> = node.mail(81).iter().map(|message| message["body"].as_str().unwrap().into()).collect();
    for sender in 0..8 {
        let own: Vec<_> = bodies.iter().filter_map(|body| body.strip_prefix(&format!("{sender} "))).collect();
        assert_eq!(own.concat(), "0123456789");
    }
}

#[test]
fn mail_stays_unread_if_it_could_not_be_printed() {
    let node = Machine::named("laptop");
    node.send("me", "keep");
    let mut full = node.command("sh");
    Run::of(full.args(["-c", "axiowl inbox > /dev/full"]), b"").exits(1);
    assert_eq!(node.mail(1)[0]["body"], "keep");
}

#[test]
fn a_full_queue_refuses_and_keeps_what_it_has() {
    let node = Machine::named("laptop");
    node.limits("queue_messages = 2");
    node.send("me", "1");
    node.send("me", "2");
    node.json(&["send", "--to", "me", "--body", "3"]).refused("queue_full", &["axiowl status"]);
    node.mail(2);
    node.send("me", "3");
}

#[test]
fn every_help_page_has_an_example() {
    let node = Machine::unnamed();
    let mut pages = vec![vec![]];
    let mut seen = 0;
    while let Some(path) = pages.pop() {
        let words: Vec<&str> = path.iter().map(String::as_str).chain(["--help"]).collect();
        let help = node.axiowl(&words).ok().stdout;
        assert!(help.split_once("Example").is_some_and(|(_, example)| example.contains("axiowl")), "{path:?}");
        let (first, last) = if path.is_empty() { ("Send and read:\n", "Options:") } else { ("Commands:\n", "\n\n") };
        let commands = help.split_once(first).map_or("", |(_, rest)| rest.split(last).next().unwrap());
        let names = commands
            .lines()
            .filter(|line| line.starts_with("  ") && !line.starts_with("   "))
            .filter_map(|line| line.split_whitespace().next());
        pages.extend(names.filter(|name| *name != "help").map(|name| [path.clone(), vec![name.to_owned()]].concat()));
        seen += 1;
    }
    assert!(seen > 25, "{seen}");
}
