//! Damage is reported and kept, and a damaged message's sender is told.

use std::fs;

use super::{faults, pair};
use crate::{delivery::GATED, harness::Machine};

#[test]
fn a_damaged_store_is_reported_and_never_replaced() {
    let node = Machine::named("laptop");
    let id = node.send("me", "kept");
    node.axiowl(&["shutdown"]).ok();
    let path = node.state("store.sqlite3");
    let sound = fs::read(&path).unwrap();
    for damaged in [Some(vec![b'x'; sound.len()]), Some(sound[..4096].to_vec()), Some(vec![]), None] {
        damaged.as_ref().map_or_else(|| fs::remove_file(&path), |bytes| fs::write(&path, bytes)).unwrap();
        for command in [&["send", "--to", "me", "--body", "x"][..], &["inbox"], &["status"]] {
            node.json(command).refused("io_error", &["store.sqlite3 is damaged", "restore a backup"]);
        }
        assert!(faults(&node).contains("is damaged"));
        assert!(fs::read(&path).ok() == damaged);
    }
    fs::write(path, sound).unwrap();
    assert_eq!(node.mail(1)[0]["id"], id);
}

#[test]
fn doctor_finds_damage_that_no_command_has_met() {
    let node = Machine::named("laptop");
    node.send("me", "x");
    assert_eq!(faults(&node), "");
    node.axiowl(&["shutdown"]).ok();
    let page: i64 = node.query("SELECT rootpage FROM sqlite_schema WHERE name = 'by_sender'");
    let mut bytes = fs::read(node.state("store.sqlite3")).unwrap();
    bytes[(page as usize - 1) * 2048..][..2048].fill(0);
    node.write(node.state("store.sqlite3"), bytes);
    node.axiowl(&["status"]).ok();
    assert!(faults(&node).contains("store.sqlite3 is damaged"));
}

#[test]
fn a_damaged_message_is_set_aside_and_its_sender_is_told() {
    for damage in [
        "UPDATE messages SET envelope = '{' WHERE id = 'ID'",
        "UPDATE messages SET life = x'00' WHERE id = 'ID'",
        "UPDATE bodies SET body = x'ff' WHERE message = (SELECT number FROM messages WHERE id = 'ID')",
        "DELETE FROM bodies WHERE message = (SELECT number FROM messages WHERE id = 'ID')",
    ] {
        let node = Machine::named("laptop");
        node.limits("first_retry = '20ms'");
        node.command_agent("bot", GATED);
        let ids = ["1", "2", "3"].map(|body| node.send("bot", body));
        node.alter(&damage.replace("ID", &ids[1]));
        node.write("open", "");
        node.receipt_with(&ids[2], "state", "accepted_by_provider");
        assert_eq!(node.read("got"), "1\n3\n");
        let notice = node.mail(1).remove(0);
        assert!(notice["notice_of"] == ids[1] && notice["body"].as_str().unwrap().contains("damaged"), "{notice}");
        assert!(node.axiowl(&["status"]).ok().stdout.contains(&format!("damaged/{}", ids[1])));
    }
}

#[test]
fn damage_is_not_overwritten_while_a_message_waits() {
    let node = Machine::named("laptop");
    node.limits("first_retry = '20ms'");
    node.command_agent("bot", GATED);
    let ids = ["1", "2"].map(|body| node.send("bot", body));
    node.axiowl(&["shutdown"]).ok();
    node.alter(&format!("UPDATE messages SET life = x'00' WHERE id = '{}'", ids[1]));
    let last = node.send("bot", "3");
    assert_eq!(node.mail(1)[0]["notice_of"], ids[1]);
    node.write("open", "");
    node.receipt_with(&last, "state", "accepted_by_provider");
    assert_eq!(node.read("got"), "1\n3\n");
}

#[test]
#[ignore = "needs OpenSSH"]
fn a_message_that_is_damaged_on_a_peer_is_told_at_its_origin() {
    let (_sshd, laptop, gpu) = pair("");
    let id = laptop.send("bot@gpu", "x");
    laptop.receipt_with(&id, "held_by", "gpu");
    gpu.alter("UPDATE messages SET envelope = ''");
    assert_eq!(laptop.mail(1)[0]["notice_of"], id);
    assert!(laptop.trace(&id)["detail"].as_str().unwrap().contains("damaged on the disk of gpu"));
}
