//! The root: what it survives, what it refuses, and what it forgets.

use std::{
    fs,
    os::unix::fs::PermissionsExt,
    path::PathBuf,
    time::{Duration, SystemTime},
};

use crate::harness::{Machine, new_id, until};

pub(crate) fn age(path: PathBuf, days: u64) {
    let then = SystemTime::now() - Duration::from_secs(days * 86_400);
    fs::File::options().write(true).open(path).unwrap().set_modified(then).unwrap();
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
    node.write(node.state("format"), "3\n");
    node.json(&["send", "--to", "me", "--body", "x"]).refused("unsupported", &["format 3", "upgrade"]);
    node.write(node.state("format"), "2\n");
    node.write(node.state("machine"), "elsewhere\n");
    node.json(&["send", "--to", "me", "--body", "x"]).refused("not_allowed", &["another machine", "AXIOWL_HOME"]);
    assert_eq!(node.query::<i64>("SELECT count(*) FROM messages"), 0);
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
fn no_limit_may_be_zero() {
    let node = Machine::named("laptop");
    let manual = include_str!("../../docs/state-files.md").split_once("[limits]").unwrap().1;
    let limits: Vec<_> = manual.lines().skip(1).map_while(|line| line.split_once(" = ")).collect();
    assert!(limits.len() > 15);
    for (name, default) in limits {
        let zero = if default.starts_with('"') { "'0s'" } else { "0" };
        node.write(node.state("config.toml"), format!("[limits]\n{name} = {zero}\n"));
        node.json(&["status"]).refused("invalid_input", &["config.toml:2", "more than zero"]);
    }
}

#[test]
fn the_sweep_keeps_unread_mail_and_ids_that_can_still_be_resent() {
    let node = Machine::named("laptop");
    let [old, resendable] = ["old", "resendable"].map(|body| node.send("me", body));
    node.mail(2);
    let unread = node.send("me", "unread");
    [&old, &unread].iter().for_each(|id| node.make_ancient(id));
    node.alter(&format!("UPDATE messages SET touched_at = 0 WHERE id = '{resendable}'"));
    node.axiowl(&["status"]).ok();
    assert!(node.has_message(&old), "the sweep runs once a day");

    age(node.state("runtime/swept"), 2);
    node.axiowl(&["status"]).ok();
    until("the sweep has run", || node.read(node.state("logs/events.jsonl")).contains("\"pruned\":1"));
    assert_eq!([&old, &resendable, &unread].map(|id| node.has_message(id)), [false, true, true]);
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
fn activity_does_not_rewrite_the_registry_and_a_row_that_nobody_named_goes_with_its_chat() {
    let node = Machine::named("laptop");
    let ids = [(); 2].map(|()| new_id());
    let meta = r#"{"type":"session_meta","payload":{"cwd":"/srv"}}"#;
    let files =
        ids.each_ref().map(|id| node.write(format!(".codex/sessions/rollout-0-{id}.jsonl"), format!("{meta}\n")));
    let listed = || node.json(&["list", "agents", "--all"]).ok().stdout;
    listed();
    node.axiowl(&["agent", "rename", &format!("codex_cli:{}", ids[0]), "named"]).ok();
    let registry = || node.state("registry/agents.tsv").metadata().unwrap().modified().unwrap();
    let (written, before) = (registry(), listed());
    age(files[1].clone(), 3);
    assert!(listed() != before && registry() == written);
    files.iter().for_each(|file| fs::remove_file(file).unwrap());
    assert_eq!(ids.map(|id| listed().contains(&id)), [true, false]);
}
