//! A peer that lies about its files.

use serde_json::{Value, json};

use super::{attach, content, sizes_in};
use crate::harness::{Machine, mcp::Talk, new_id};

/// Of the four bytes `data`.
const HASH: &str = "3a6eb0790f39ac87c94f3856b2dd2c5d110e6811602261a9a923d3bb23adc8b7";

struct Peer(Talk);

impl Peer {
    fn calls(machine: &Machine) -> Self {
        let mut talk = Talk::start(&mut machine.axiowl_command(&["relay-session", "--stdio"]));
        talk.hear();
        talk.say(json!({"type": "hello", "protocol": 1, "node": "far"}));
        Self(talk)
    }

    fn says(&mut self, kind: &str, id: &str, files: &[(&str, u64)]) -> Value {
        let files =
            Vec::from_iter(files.iter().map(|(name, size)| json!({"name": name, "size": size, "sha256": HASH})));
        self.0.say(json!({"type": kind, "id": id, "from": {"name": "me"}, "to": {"name": "me"}, "body": "x", "attachments": files}));
        self.0.hear()
    }

    fn sends(&mut self, id: &str, bytes: &str) -> Value {
        self.0.say(json!({"type": "chunk", "id": id, "length": bytes.len()}));
        self.0.write(bytes.as_bytes()).unwrap();
        assert_eq!(self.0.hear()["type"], "got");
        self.0.hear()
    }
}

#[test]
fn a_name_never_chooses_a_place() {
    let machine = Machine::named("desk");
    let mut peer = Peer::calls(&machine);
    let lists: [&[&str]; 9] = [
        &["../x"],
        &["/etc/x"],
        &["CON"],
        &["a:b"],
        &[r"..\x"],
        &[".git/hooks/x"],
        &["x", "X"],
        &["é", "e\u{301}"],
        &["a", "A/b"],
    ];
    for (names, kind) in lists.iter().flat_map(|names| ["propose", "deliver"].map(|kind| (names, kind))) {
        let answer = peer.says(kind, &new_id(), &Vec::from_iter(names.iter().map(|name| (*name, 4))));
        assert!(answer["reason"] == "invalid_input" && answer["detail"].as_str().unwrap().contains("name"), "{answer}");
    }
    assert_eq!(sizes_in(&machine, "attachments"), [0; 0]);
}

#[test]
fn only_the_content_of_its_hash_is_taken_and_a_hash_alone_fetches_nothing() {
    let machine = Machine::named("desk");
    machine.axiowl(&["agent", "add", "box", "--provider", "mailbox"]).ok();
    machine.write("private", "data");
    attach(&machine, "box", "private");
    let (mut peer, id, file) = (Peer::calls(&machine), new_id(), [("file", 4)]);
    assert!(peer.says("deliver", &id, &file)["detail"].as_str().unwrap().contains("has not come"));
    for (bytes, words) in [("date", "hash"), ("data and more", "more came")] {
        assert_eq!(peer.says("propose", &id, &file)["parts"], json!([[0, 0]]));
        assert!(peer.sends(&id, bytes)["detail"].as_str().unwrap().contains(words));
        assert_eq!(sizes_in(&machine, "attachments"), [4]);
    }
    assert_eq!(peer.says("propose", &id, &[("a", u64::MAX), ("b", u64::MAX)])["reason"], "too_large");
    assert_eq!(peer.says("propose", &id, &[("a", 4), ("b", 5)])["reason"], "invalid_input");

    peer.says("propose", &id, &file);
    assert_eq!(peer.sends(&id, "data")["type"], "ready");
    assert_eq!(peer.says("deliver", &new_id(), &[("file", 5)])["state"], "failed");
    assert_eq!(peer.says("deliver", &id, &file)["state"], "accepted_by_provider");
    assert_eq!(content(&machine.mail(1)[0], "file"), b"data");

    peer.0.say(json!({"type": "chunk", "id": id, "length": u32::MAX}));
    assert_eq!(peer.0.hear()["reason"], "too_large");
}
