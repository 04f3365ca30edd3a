//! A kill before and after every commit that changes a message.

use std::{collections::BTreeSet, fs, path::PathBuf};

use serde_json::Value;

use super::comes_to_rest;
use crate::harness::{
    Machine, Run, eventually, new_id,
    sshd::{Sshd, join},
    until,
};

/// Records the body, and takes it, refuses it or asks for it again, as the body says.
const BOT: &str = r#"body=$(sed -n 2p)
case $body in
refuse*) echo "$body" >> refused; exit 1 ;;
again*) { mkdir "$body" || mkdir "$body/twice"; } 2>/dev/null && exit 75 ;;
mend*) mkdir "$body" && exit 1 ;;
esac
echo "$body" >> got"#;

struct Stage {
    _sshd: Sshd,
    laptop: Machine,
    gpu: Machine,
}

fn node(name: &str) -> Machine {
    let mut node = Machine::named(name);
    node.limits("first_retry = \"20ms\"");
    node.command_agent("bot", BOT);
    node.with_failpoints();
    node
}

fn folder(node: &Machine) -> PathBuf {
    node.home.join("failpoints")
}

/// Runs a command until it has not been killed, as a script would.
fn surviving(node: &Machine, arguments: &[&str]) -> Run {
    eventually("the command survives", || Some(node.json(arguments)).filter(|run| run.code.is_some()))
}

impl Stage {
    fn new() -> Self {
        let (laptop, gpu) = (node("laptop"), node("gpu"));
        Self { _sshd: join(&laptop, &gpu, "gpu"), laptop, gpu }
    }

    fn send(&self, to: &str, kind: &str) -> (String, String) {
        let id = new_id();
        let body = format!("{kind}-{id}");
        surviving(&self.laptop, &["send", "--to", to, "--body", &body, "--id", &id]);
        (id, body)
    }

    /// The last receipt, and how many notices of it `me` has.
    fn outcome(&self, id: &str) -> (Value, usize) {
        comes_to_rest(&[&self.laptop, &self.gpu]);
        let receipt = self.laptop.trace(id);
        (receipt, surviving(&self.laptop, &["inbox", "--all", "--reply-to", id]).ok().lines().len())
    }

    fn count(&self, file: &str, body: &str) -> usize {
        [&self.laptop, &self.gpu].iter().map(|node| node.read(file).matches(body).count()).sum()
    }

    /// Plays once unharmed, and then once for each failpoint that it passed on either node, with a kill there.
    /// Returns the failpoints at which a process died.
    fn kill_at_every_step(&self, play: impl Fn(&Self) + Sync) -> BTreeSet<String> {
        let (nodes, mut killed) = ([&self.laptop, &self.gpu], BTreeSet::new());
        let reset =
            || nodes.map(|node| ["passed", "kill", "killed"].map(|file| node.write(folder(node).join(file), "")));
        reset();
        play(self);
        for (node, passed) in nodes.map(|node| (node, node.read(folder(node).join("passed")))) {
            for step in passed.lines() {
                reset();
                node.write(folder(node).join("kill"), step);
                let thread = std::thread::Builder::new().name(format!("a kill at `{step}`"));
                std::thread::scope(|scope| thread.spawn_scoped(scope, || play(self)).unwrap().join().unwrap());
                killed.extend(node.read(folder(node).join("killed")).lines().map(String::from));
            }
        }
        killed
    }

    /// A program gets it at most once, and `unknown` is said only after a kill within a claim.
    fn to_a_program(&self, to: &str, kind: &str) {
        let (id, body) = self.send(to, kind);
        let (receipt, notices) = self.outcome(&id);
        let facts = (self.count("got", &body), self.count("refused", &body), notices);
        match receipt["state"].as_str().unwrap() {
            "accepted_by_provider" => assert_eq!(facts, (1, 0, 0)),
            "failed" => assert_eq!(facts, (0, 1, 1)),
            state => {
                let was_in_claim = |node: &Machine| {
                    ["after claimed", "before running", "before done", "before waiting"]
                        .contains(&node.read(folder(node).join("killed")).trim())
                };
                assert!(state == "unknown" && (was_in_claim(&self.laptop) || was_in_claim(&self.gpu)), "{receipt:#}");
                assert!(facts.0 + facts.1 <= 1 && notices == 1, "{facts:?}");
            }
        }
    }
}

/// Asserts that there was a kill on both sides of the commit that leads to each of these phases.
#[track_caller]
fn assert_covers(killed: &BTreeSet<String>, phases: &[&str]) {
    let steps = phases.iter().flat_map(|phase| [format!("before {phase}"), format!("after {phase}")]);
    let missed: Vec<_> = steps.filter(|step| !killed.contains(step)).collect();
    assert!(missed.is_empty(), "no kill at {missed:?}, only at {killed:?}");
}

#[test]
#[ignore = "needs OpenSSH"]
fn mail_for_a_mailbox_is_there_once() {
    let stage = Stage::new();
    for (to, owner, phase) in [("me", &stage.laptop, "done"), ("me@gpu", &stage.gpu, "waiting")] {
        let killed = stage.kill_at_every_step(|stage| {
            let (id, _) = stage.send(to, "mail");
            let (receipt, notices) = stage.outcome(&id);
            assert_eq!((receipt["state"].as_str(), notices), (Some("accepted_by_provider"), 0));
            surviving(owner, &["inbox"]).ok();
            assert_eq!(
                surviving(owner, &["inbox", "--all"]).ok().lines().iter().filter(|it| it["id"] == id).count(),
                1
            );
            assert_eq!(surviving(owner, &["inbox"]).ok().stdout, "");
        });
        assert_covers(&killed, &[phase, "unread", "done"]);
    }
}

#[test]
#[ignore = "needs OpenSSH"]
fn a_program_here_gets_a_message_at_most_once() {
    let stage = Stage::new();
    for kind in ["again", "refuse"] {
        let killed = stage.kill_at_every_step(|stage| stage.to_a_program("bot@laptop", kind));
        assert_covers(&killed, &["waiting", "claimed", "done"]);
    }
}

#[test]
#[ignore = "needs OpenSSH"]
fn a_program_on_a_peer_gets_a_message_at_most_once() {
    let stage = Stage::new();
    for kind in ["take", "refuse"] {
        let killed = stage.kill_at_every_step(|stage| stage.to_a_program("bot@gpu", kind));
        assert_covers(&killed, &["waiting", "at_peer", "claimed", "done"]);
    }
}

#[test]
#[ignore = "needs OpenSSH"]
fn a_retry_queues_the_message_once() {
    let stage = Stage::new();
    let killed = stage.kill_at_every_step(|stage| {
        let (id, body) = stage.send("bot@laptop", "mend");
        let (first, _) = stage.outcome(&id);
        // The program refuses only its first try, which a kill may have prevented.
        fs::create_dir_all(stage.laptop.home.join(&body)).unwrap();
        until("the retry is recorded", || {
            stage.laptop.json(&["retry", &id]);
            stage.laptop.trace(&id)["events"].as_array().unwrap().iter().any(|it| it["event"] == "retried")
        });
        let (state, got) = (stage.outcome(&id).0["state"].clone(), stage.count("got", &body));
        assert!(
            (state == "accepted_by_provider" && got == 1) || (state == "unknown" && got <= 1),
            "{first} {state} {got}"
        );
    });
    assert_covers(&killed, &["waiting", "claimed", "done"]);
}

#[test]
#[ignore = "needs OpenSSH"]
fn a_reply_is_listed_once() {
    let stage = Stage::new();
    let killed = stage.kill_at_every_step(|stage| {
        let ((question, _), id) = (stage.send("me@gpu", "question"), new_id());
        stage.outcome(&question);
        surviving(&stage.gpu, &["send", "--reply-to", &question, "--body", "answer", "--id", &id]).ok();
        let (receipt, replies) = stage.outcome(&question);
        assert_eq!((&receipt["replies"], replies), (&serde_json::json!([id]), 1));
    });
    assert_covers(&killed, &["waiting", "unread"]);
}

#[test]
#[ignore = "needs OpenSSH"]
fn the_sweep_takes_only_what_was_read() {
    let stage = Stage::new();
    let killed = stage.kill_at_every_step(|stage| {
        let (node, (read, _)) = (&stage.laptop, stage.send("me", "read"));
        surviving(node, &["inbox"]).ok();
        let (unread, _) = stage.send("me", "unread");
        [&read, &unread].iter().for_each(|id| node.make_ancient(id));
        surviving(node, &["delivery-worker", "--sweep"]).ok();
        assert!(!node.has_message(&read));
        surviving(node, &["inbox"]).ok();
        assert_eq!(node.trace(&unread)["events"][1]["event"], "read");
    });
    assert_covers(&killed, &["done"]);
}
