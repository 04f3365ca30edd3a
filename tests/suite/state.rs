//! The root: what it survives, what it refuses, and what it forgets.

use std::{
    fs,
    os::unix::fs::PermissionsExt,
    path::PathBuf,
    time::{Duration, SystemTime},
};

use serde_json::json;

use crate::harness::{Machine, new_id, until};

fn age(path: PathBuf, days: u64) {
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

#[test]
fn each_kind_of_change_shows_among_many_chats_that_have_not_changed() {
    let node = Machine::named("laptop");
    let prompt = |cwd: &str| format!("{}\n", json!({"type": "user", "cwd": cwd, "message": {"content": "hello"}}));
    let write = |id: &str, text: &str| node.write(format!(".claude/projects/p/{id}.jsonl"), text);
    let ids = Vec::from_iter((0..300).map(|_| new_id()));
    ids.iter().for_each(|id| age(write(id, &prompt("/srv")), 3));
    // The third discovery in a row is the first that finds the registry as the one before left it.
    let listed = |options: &[&str]| {
        let list = || node.json(&[&["list", "agents"], options].concat()).ok().lines();
        let first = list();
        assert!([list(), list()].iter().all(|again| *again == first));
        first
    };
    let row = |id: &str| listed(&["--all"]).into_iter().find(|it| it["session_id"] == id);
    assert_eq!((listed(&["--all"]).len(), listed(&[]).len()), (301, 11));

    write(&ids[150], &prompt("/srv"));
    assert_eq!(listed(&[])[1]["session_id"], ids[150]);
    write(&ids[151], &(prompt("/srv") + &prompt("/moved")));
    assert_eq!(row(&ids[151]).unwrap()["cwd"], "/moved");
    let new = new_id();
    fs::rename(write(&ids[152], &prompt("/srv")), write(&new, "")).unwrap();
    assert!(row(&new).is_some() && row(&ids[152]).is_none());

    let registry = node.state("registry/agents.tsv");
    let kept = Vec::from_iter(node.read(&registry).lines().filter(|line| !line.contains(&ids[153])).map(String::from));
    node.write(&registry, kept.join("\n") + "\ntypo\t\tmailbox\t\t\tmaybe\n");
    assert!(row(&ids[153]).is_some());
    assert!(node.axiowl(&["list", "agents"]).ok().stderr.contains("`maybe` is neither true nor false"));
}
