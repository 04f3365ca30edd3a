//! The root: what it survives, what it refuses, and what it forgets.

use std::{
    fs,
    os::unix::fs::PermissionsExt,
    path::PathBuf,
    time::{Duration, SystemTime},
};

use crate::harness::{Machine, until};

fn age(path: PathBuf, days: u64) {
    let then = SystemTime::now() - Duration::from_secs(days * 86_400);
    fs::File::options().write(true).open(path).unwrap().set_modified(then).unwrap();
}

/// As if it had expired, and last changed, long ago.
pub(crate) fn make_ancient(node: &Machine, id: &str) {
    let stored = node.read(node.message_file(id));
    let (before, after) = stored.split_once("\"expires_at\":\"").unwrap();
    age(node.write(node.message_file(id), format!("{before}\"expires_at\":\"2001{}", &after[4..])), 31);
}

#[test]
fn the_root_is_private_and_chosen_by_flag_then_variable_then_home() {
    let mut node = Machine::unnamed();
    node.env.insert("XDG_DATA_HOME".into(), node.home.join("xdg").display().to_string());
    let root = |node: &Machine, flags: &[&str]| {
        PathBuf::from(node.json(&[flags, &["status"]].concat()).ok().one()["root"].as_str().unwrap())
    };
    assert_eq!(root(&node, &[]), node.home.join(".local/share/axiowl"));
    node.env.insert("AXIOWL_HOME".into(), "variable".into());
    assert_eq!(root(&node, &[]), node.home.join("variable"));
    let long = "deep/".repeat(40) + "root";
    assert_eq!(root(&node, &["--state-dir", &long]).metadata().unwrap().permissions().mode() & 0o777, 0o700);
    node.axiowl(&["--state-dir", &long, "agent", "add", "cat", "--provider", "command", "--session", "cat"]).ok();
    node.axiowl(&["--state-dir", &long, "send", "--to", "cat", "--body", "x", "--wait"]).ok();
}

#[test]
fn a_newer_format_or_another_machines_root_is_left_alone() {
    let node = Machine::named("laptop");
    node.write(node.state("format"), "2\n");
    node.json(&["send", "--to", "me", "--body", "x"]).refused("unsupported", &["format 2", "upgrade"]);
    node.write(node.state("format"), "1\n");
    node.write(node.state("machine"), "elsewhere\n");
    node.json(&["send", "--to", "me", "--body", "x"]).refused("not_allowed", &["another machine", "AXIOWL_HOME"]);
    assert_eq!(fs::read_dir(node.state("spool/messages")).unwrap().count(), 0);
}

#[test]
fn config_is_read_as_people_save_it_and_a_fault_is_named_by_line() {
    let node = Machine::unnamed();
    node.write(node.state("config.toml"), "\u{feff}# mine\r\n[limits]\r\nbody_bytes = 3\r\n");
    node.json(&["send", "--to", "me", "--body", "four"]).refused("too_large", &[]);
    node.axiowl(&["node", "name", "Laptop"]).ok();
    assert_eq!(node.read(node.state("config.toml")), "name = \"laptop\"\r\n# mine\r\n[limits]\r\nbody_bytes = 3\r\n");
    node.write(node.state("config.toml"), "[providers.codex_cl]\n");
    assert!(node.json(&["status"]).one()["problems"][0].as_str().unwrap().contains("no provider `codex_cl`"));
    node.write(node.state("config.toml"), "[limits]\n\nexpiri = \"1h\"\n");
    node.json(&["status"]).refused("invalid_input", &["config.toml:3", "expiri"]);
}

#[test]
fn a_torn_record_is_ignored_and_a_damaged_file_is_set_aside() {
    let node = Machine::named("laptop");
    let [torn, damaged, whole] = ["torn", "damaged", "whole"].map(|body| node.send("me", body));
    node.write(node.message_file(&torn), node.read(node.message_file(&torn)) + "{\"at\":\"20");
    node.write(node.message_file(&damaged), "\0\0\0\n");
    let mail = node.mail(2);
    assert_eq!([&mail[0]["id"], &mail[1]["id"]], [&torn, &whole]);
    assert_eq!(node.trace(&torn)["events"][1]["event"], "read");
    assert!(node.axiowl(&["status"]).ok().stdout.contains(&format!("spool/damaged/{damaged}")));
}

#[test]
fn an_entry_that_was_never_committed_is_not_delivered() {
    let node = Machine::named("laptop");
    let id = node.send("me", "half stored");
    fs::remove_file(node.message_file(&id)).unwrap();
    node.send("me", "next");
    node.axiowl(&["send", "--to", "me", "--body", "half stored", "--id", &id]).ok();
    let mail = node.mail(2);
    assert_eq!([&mail[0]["body"], &mail[1]["body"]], ["next", "half stored"]);
}

#[test]
fn the_sweep_keeps_unread_mail_and_ids_that_can_still_be_resent() {
    let node = Machine::named("laptop");
    let [old, resendable] = ["old", "resendable"].map(|body| node.send("me", body));
    node.mail(2);
    let unread = node.send("me", "unread");
    [&old, &unread].iter().for_each(|id| make_ancient(&node, id));
    age(node.message_file(&resendable), 31);
    node.axiowl(&["status"]).ok();
    assert!(node.message_file(&old).exists(), "the sweep runs once a day");

    age(node.state("runtime/swept"), 2);
    node.axiowl(&["status"]).ok();
    until("the sweep has run", || node.read(node.state("logs/events.jsonl")).contains("\"pruned\":1"));
    assert_eq!([&old, &resendable, &unread].map(|id| node.message_file(id).exists()), [false, true, true]);
}

#[test]
fn logs_hold_no_bodies_survive_a_torn_line_and_rotate() {
    let node = Machine::named("laptop");
    node.limits("log_bytes = 400");
    let log = node.write(node.state("logs/delivery.jsonl"), "{\"torn");
    let id = node.send("me", "SECRET");
    let line: serde_json::Value = serde_json::from_str(node.read(&log).lines().nth(1).unwrap()).unwrap();
    assert_eq!(line["id"], id);
    (0..20).for_each(|_| drop(node.send("me", "SECRET")));
    let mut logs: Vec<_> = fs::read_dir(node.state("logs")).unwrap().map(|entry| entry.unwrap().file_name()).collect();
    logs.sort();
    assert_eq!(logs, ["delivery.1.jsonl", "delivery.2.jsonl", "delivery.3.jsonl", "delivery.jsonl"]);
    assert!(logs.iter().all(|name| !node.read(node.state("logs").join(name)).contains("SECRET")));
}

#[test]
fn an_uncommitted_entry_does_not_adopt_another_queues_message() {
    let node = Machine::named("laptop");
    node.axiowl(&["agent", "add", "other", "--provider", "mailbox"]).ok();
    let id = node.send("me", "half stored");
    fs::remove_file(node.message_file(&id)).unwrap();
    node.axiowl(&["send", "--to", "other", "--body", "not for me!", "--id", &id]).ok();
    assert_eq!(node.json(&["inbox"]).ok().stdout, "");
    assert_eq!(node.json(&["inbox", "other"]).ok().one()["id"], id);
}

#[test]
fn a_shared_folder_is_not_taken_over_as_a_root() {
    let node = Machine::unnamed();
    let shared = node.write("shared/theirs", "").parent().unwrap().to_owned();
    fs::set_permissions(&shared, PermissionsExt::from_mode(0o1777)).unwrap();
    node.json(&["--state-dir", "shared", "status"]).refused("invalid_input", &["folder of its own"]);
    assert_eq!(
        (shared.metadata().unwrap().permissions().mode() & 0o7777, shared.read_dir().unwrap().count()),
        (0o1777, 1)
    );
}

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
