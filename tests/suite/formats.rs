//! What earlier versions stored and said is still understood. tests/fixtures/README.md describes the files.

use std::{
    collections::BTreeSet,
    fs,
    path::{Path, PathBuf},
};

use serde_json::Value;

use crate::{
    harness::{Machine, Run, mcp::Talk},
    relay::session,
};

fn fixture(path: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("../tests/fixtures").join(path)
}

fn script(path: &str) -> Vec<(char, String)> {
    let text = fs::read_to_string(fixture(path)).unwrap();
    text.lines().map(|line| (line.chars().next().unwrap(), line[2..].into())).collect()
}

/// Whether `new` says all that `old` did.
fn covers(new: &Value, old: &Value) -> bool {
    match (new, old) {
        (Value::Object(new), Value::Object(old)) => old.iter().all(|(key, old)| match (new.get(key), old.as_array()) {
            (Some(Value::Array(new)), Some(old)) if key == "features" => old.iter().all(|it| new.contains(it)),
            (new, _) => new.is_some_and(|new| covers(new, old)),
        }),
        (Value::Array(new), Value::Array(old)) => {
            new.len() == old.len() && new.iter().zip(old).all(|(new, old)| covers(new, old))
        }
        _ => new == old,
    }
}

fn copy(node: &Machine, from: &Path, to: &Path) {
    for entry in fs::read_dir(from).unwrap().map(Result::unwrap) {
        let (from, to) = (entry.path(), to.join(entry.file_name()));
        if from.is_dir() {
            copy(node, &from, &to);
        } else if let Ok(text) = fs::read_to_string(&from) {
            node.write(to, text.replace("/home/dev", node.home.to_str().unwrap()));
        } else {
            node.write(to, fs::read(from).unwrap());
        }
    }
}

fn with_format_1() -> Machine {
    let node = Machine::unnamed();
    copy(&node, &fixture("format-1/root"), &node.state(""));
    copy(&node, &fixture("format-1/gemini"), Path::new(".gemini"));
    node
}

#[test]
fn a_root_of_format_1_opens_whole() {
    assert_is_whole(&with_format_1());
}

#[test]
fn the_migration_survives_a_kill_at_every_step() {
    let migrate_until = |step: &str| {
        let node = with_format_1();
        let folder = node.write("failpoints/kill", step).parent().unwrap().to_owned();
        // The variable does not reach the workers, so only the migration's own steps are counted.
        let run = Run::of(node.axiowl_command(&["list", "nodes"]).env("AXIOWL_FAILPOINTS", folder), b"");
        assert_eq!(run.code.is_none(), !step.is_empty());
        node
    };
    let steps = migrate_until("").read("failpoints/passed");
    assert!(
        ["database made", "format written", "spool moved", "some imported"].iter().all(|step| steps.contains(step))
    );
    steps.lines().for_each(|step| assert_is_whole(&migrate_until(step)));
}

#[test]
fn a_torn_record_of_format_1_is_ignored_and_a_damaged_file_is_kept() {
    let node = with_format_1();
    let file = |number: u8| node.state(&format!("spool/messages/{number:02}/{}", id(number)));
    node.write(file(1), node.read(file(1)) + "{\"at\":\"20");
    node.write(file(2), "\0\0\0\n");
    assert!(node.axiowl(&["status"]).ok().stdout.contains(&format!("damaged/{}", id(2))));
    assert_eq!(node.read(node.state("damaged").join(id(2))), "\0\0\0\n");
    assert_eq!(node.trace(&id(1))["state"], "accepted_by_provider");
}

fn id(number: u8) -> String {
    format!("00000000-0000-4000-8000-{number:012}")
}

fn assert_answers(node: &Machine, answers: &str) {
    for part in script(answers).chunk_by(|_, (mark, _)| *mark == '<') {
        let (command, answers) =
            (&part[0].1, part[1..].iter().map(|(_, line)| serde_json::from_str::<Value>(line).unwrap()));
        let printed = Value::from(node.json(&command.split(' ').collect::<Vec<_>>()).ok().lines());
        assert!(covers(&printed, &answers.collect()), "{command}: {printed:#}");
    }
}

fn assert_is_whole(node: &Machine) {
    node.receipt_with(&id(10), "state", "accepted_by_provider");
    assert_answers(node, "format-1/answers.txt");
    let mut laptop = session(node, &["--peer", "laptop"], "laptop");
    assert_eq!([laptop.hear()["id"].take(), laptop.hear()["id"].take()], [id(3), id(7)]);
    node.axiowl(&["uninstall"]).ok();
    assert_eq!(node.read(".gemini/settings.json"), "{\n  \"theme\": \"mine\"\n}\n");
    assert_eq!(node.json(&["status"]).ok().one()["problems"], serde_json::json!([]));
}

#[test]
fn a_root_of_format_2_opens_whole() {
    let node = Machine::unnamed();
    copy(&node, &fixture("format-2/root"), &node.state(""));
    assert_answers(&node, "format-2/answers.txt");
    node.axiowl(&["show", &id(1), "--save", "saved"]).ok();
    assert_eq!(node.read("saved/logs/train.log"), "loss 0.25, Grüße\n");
    // The laptop is still owed the results that it never acknowledged, and the message that it never took.
    let mut laptop = session(&node, &["--peer", "laptop"], "laptop");
    let mut owed = BTreeSet::from([id(3), id(7)]);
    while !owed.is_empty() {
        owed.remove(laptop.hear()["id"].as_str().unwrap_or_default());
    }
    assert_eq!(node.json(&["status"]).ok().one()["problems"], serde_json::json!([]));
}

#[test]
fn a_session_with_version_0_1_goes_as_it_did() {
    replay("format-1/relay.txt");
}

#[test]
fn a_session_with_version_0_2_goes_as_it_did() {
    replay("format-2/relay.txt");
}

fn replay(transcript: &str) {
    let (node, mut talk, mut heard) = (Machine::unnamed(), None, Vec::<Value>::new());
    for (mark, line) in script(transcript) {
        if mark == '$' {
            node.axiowl(&line.split(' ').collect::<Vec<_>>()).ok();
            continue;
        }
        let talk = talk.get_or_insert_with(|| Talk::start(&mut node.axiowl_command(&["relay-session", "--stdio"])));
        if mark == '=' {
            talk.write(format!("{line}\n").as_bytes()).unwrap();
            continue;
        }
        let frame: Value = serde_json::from_str(&line).unwrap();
        if mark == '>' {
            talk.say(frame);
            continue;
        }
        // Frames about different things may come in any order.
        while !heard.iter().any(|it| covers(it, &frame)) {
            assert!(heard.len() < 6, "no {frame} among {heard:#?}");
            heard.push(talk.hear());
        }
        heard.remove(heard.iter().position(|it| covers(it, &frame)).unwrap());
    }
}
