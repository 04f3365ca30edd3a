//! Setting Claude Code up, and checking that set-up.

use std::{fs, sync::Arc};

use axiowl_core::{Environment, Node, Reason};

use super::{CONFIG, Rig, SETTINGS, session_of};
use crate::harness::{Machine, until};

/// The faults that the provider finds on this machine.
fn faults(machine: &Machine) -> Vec<(&'static str, Reason)> {
    let environment = Environment {
        terminal: Default::default(),
        variables: machine.env.iter().map(|(name, value)| (name.into(), value.into())).collect(),
        home: machine.home.clone(),
        program: machine.home.join("bin/axiowl"),
        default_root: machine.state(""),
        root: machine.state(""),
    };
    let node = Node::open(Arc::new(environment), axiowl_providers::ALL).unwrap();
    let provider = node.providers().get("claude_code_cli").unwrap();
    let checks = provider.checkup(&node.providers().host(provider)).into_iter();
    checks.filter_map(|check| Some((check.what, check.outcome.err()?.reason))).collect()
}

#[test]
fn a_machine_without_claude_code_has_no_chats() {
    let machine = Machine::named("desk");
    assert_eq!(machine.json(&["discover", "claude_code_cli"]).ok().one()["agents"], 0);
    assert!(!machine.home.join(".claude").exists());
}

#[test]
#[ignore = "needs Claude Code"]
fn uninstall_gives_back_the_same_bytes() {
    let rig = Rig::before_install(Machine::named("desk"));
    let files = || [CONFIG, SETTINGS].map(|path| rig.machine.read(path));
    let before = files();
    rig.install();
    assert!(files().iter().all(|file| file.contains("mcp-server") || file.contains("mcp__axiowl")));
    rig.machine.axiowl(&["uninstall", "--provider", "claude_code_cli"]).ok();
    assert_eq!(files(), before);
    assert!(!rig.machine.home.join(".claude/skills").exists());
}

#[test]
#[ignore = "needs Claude Code"]
fn claude_reports_our_server_from_install_until_uninstall() {
    let mut rig = Rig::new();
    assert_eq!(faults(&rig.machine), []);
    assert!(rig.model.turns("").is_empty());
    rig.closed_chat("worker");
    let whole = rig.model.hears("the first prompt").whole;
    assert!(whole.contains(r#""name":"mcp__axiowl__axiowl_list_agents""#), "the tools are not offered");
    assert!(whole.contains("Message another AI chat or a person by name"), "the skill is not offered");

    // By now Claude Code has rewritten the file that lists its servers.
    rig.machine.axiowl(&["uninstall", "--provider", "claude_code_cli"]).ok();
    rig.machine.env.remove("ANTHROPIC_API_KEY");
    // Any command brings the profile up to date.
    rig.machine.axiowl(&["status"]).ok();
    assert_eq!(faults(&rig.machine), [("login", Reason::AuthBlocked), ("integration", Reason::IntegrationMissing)]);
}

#[test]
#[ignore = "needs Claude Code and tmux"]
fn odd_paths_and_a_moved_folder_work_for_the_server_and_the_hook() {
    let mut rig = Rig::before_install(Machine::unnamed());
    let (home, built) = (rig.machine.home.clone(), env!("CARGO_BIN_EXE_axiowl"));
    let program = rig.machine.write("Zoë's \"own\" tools/.keep", "").with_file_name("axiowl");
    crate::harness::Run::of(rig.machine.command("cp").arg(built).arg(&program), b"").ok();
    fs::remove_file(home.join("bin/axiowl")).unwrap();
    rig.machine.script("axiowl", &format!("exec {} \"$@\"", axiowl_core::text::shell_word(program.to_str().unwrap())));
    fs::rename(home.join(".claude"), home.join("ailleurs é")).unwrap();
    fs::rename(home.join(CONFIG), home.join("ailleurs é").join(CONFIG)).unwrap();
    let moved = [("CLAUDE_CONFIG_DIR", "ailleurs é"), ("AXIOWL_HOME", "my état")];
    rig.machine.env.extend(moved.map(|(name, folder)| (name.into(), home.join(folder).display().to_string())));
    rig.install();
    assert!(rig.machine.read("ailleurs é/settings.json").contains("Zoë's"));

    let window = rig.open_chat("worker");
    let before = session_of(&rig, "worker");
    window.submit("/clear");
    until("the name has moved", || session_of(&rig, "worker") != before);
    rig.deliver("worker", "REPLY found you");
    assert_eq!(rig.machine.mail(1)[0]["body"], "found you");
    assert!(!home.join(CONFIG).exists() && !rig.machine.state("").exists());
}

#[test]
#[ignore = "needs Claude Code"]
fn a_file_with_half_a_surrogate_pair_is_set_up_and_given_back() {
    let rig = Rig::before_install(Machine::named("desk"));
    // Claude Code leaves one where it cuts a prompt within an emoji.
    let original = rig.machine.read(CONFIG).replacen('{', r#"{"lastPrompt": "\ud83d","#, 1);
    rig.machine.write(CONFIG, &original);
    rig.install();
    assert!(rig.machine.read(CONFIG).contains("mcp-server"));
    rig.machine.axiowl(&["uninstall"]).ok();
    assert_eq!(rig.machine.read(CONFIG), original);
}
