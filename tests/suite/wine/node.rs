//! The Windows node: workers, `.cmd` shims, and links in both directions.

use std::path::Path;

use crate::{
    harness::{
        Machine,
        mcp::Talk,
        released,
        sshd::{Sshd, give_access},
        wine::{self, windows_path},
    },
    sending::AWKWARD_BODIES,
};

/// A Windows program behind a shim such as npm writes. It replies with the visible body.
fn add_echo(desk: &Machine) {
    let shim =
        desk.write("my tools/echo.cmd", "@ECHO off\r\naxiowl.exe send --reply-to %AXIOWL_MESSAGE_ID% --stdin\r\n");
    desk.axiowl(&[
        "agent",
        "add",
        "echo",
        "--provider",
        "command",
        "--session",
        &windows_path(&shim.with_extension("")),
    ])
    .ok();
}

#[track_caller]
fn echoes(sender: &Machine, from: &str, body: &str) {
    sender.axiowl_with_input(&["send", "--to", "echo", "--stdin", "--wait", "--timeout", "120s"], body.as_bytes()).ok();
    let reply = sender.mail(1).remove(0);
    assert!(reply["from"] == from && reply["body"].as_str().unwrap().contains(body), "{reply}");
}

#[test]
#[ignore = "needs Wine"]
fn a_detached_worker_gives_any_body_to_a_program_behind_a_shim() {
    let desk = Machine::windows("desk");
    add_echo(&desk);
    for body in AWKWARD_BODIES.into_iter().chain(["\"a\" & b %PATH% ^ !\nsecond", &"long ".repeat(4000)]) {
        echoes(&desk, "echo@desk", body);
    }
}

#[test]
#[ignore = "needs Wine"]
fn powershells_encodings_are_read_and_others_are_refused() {
    let desk = Machine::windows("desk");
    for bytes in [&b"\xff\xfe\x1a\x4f \0\xe9\0"[..], "\u{feff}会 é".as_bytes()] {
        desk.write("body.txt", bytes);
        desk.axiowl(&["send", "--to", "me", "--body-file", "body.txt"]).ok();
        assert_eq!(desk.mail(1)[0]["body"], "会 é");
    }
    desk.write("gbk.txt", b"\xbb\xe1");
    desk.json(&["send", "--to", "me", "--body-file", "gbk.txt"]).refused("invalid_input", &["gbk.txt", "UTF-8"]);
}

#[test]
#[ignore = "needs Wine"]
fn the_demo_runs() {
    assert!(Machine::windows("desk").axiowl(&["demo"]).ok().stdout.contains("From worker@gpu"));
}

#[test]
#[ignore = "needs Wine and OpenSSH"]
fn windows_installs_on_linux_and_dials_it() {
    let (desk, gpu) = (Machine::windows("desk"), Machine::named("gpu"));
    gpu.command_agent("echo", "axiowl send --reply-to \"$AXIOWL_MESSAGE_ID\" --stdin");
    std::fs::remove_file(gpu.home.join("bin/axiowl")).unwrap();
    let sshd = Sshd::start(&gpu);
    give_access(&desk, &gpu, &sshd);
    let added = desk.json(&[
        "node",
        "add",
        &sshd.destination(),
        "--install",
        "--identity",
        ".ssh/id_ed25519",
        "--host-key",
        &sshd.host_key,
    ]);
    assert_eq!(added.ok().one()["paired"], true);
    echoes(&desk, "echo@gpu", "会 é\r\nfrom Windows");
}

#[test]
#[ignore = "needs Wine and OpenSSH"]
fn linux_dials_an_sshd_that_runs_the_exe() {
    let (laptop, desk) = (Machine::named("laptop"), Machine::windows("desk"));
    add_echo(&desk);
    let sshd = Sshd::start(&desk);
    give_access(&laptop, &desk, &sshd);
    laptop.axiowl(&["node", "add", &sshd.destination(), "--no-pair"]).ok();
    echoes(&laptop, "echo@desk", "会 é\r\nfrom Linux");
}

#[test]
#[ignore = "needs Wine"]
fn linux_dials_the_exes_own_listener() {
    let (laptop, desk) = (Machine::named("laptop"), Machine::windows("desk"));
    add_echo(&desk);
    desk.axiowl(&["node", "trust", "laptop", laptop.axiowl(&["node", "key"]).ok().stdout.trim()]).ok();
    let mut serve = Talk::start(&mut desk.axiowl_command(&["--json", "serve", "--listen", "127.0.0.1:0"]));
    let serving = serve.hear();
    let destination = format!("ssh://dev@{}", serving["listening"].as_str().unwrap());
    laptop.axiowl(&["node", "add", &destination, "--host-key", serving["host_key"].as_str().unwrap()]).ok();
    echoes(&laptop, "echo@desk", "from Linux");
}

#[test]
#[ignore = "needs Wine"]
fn an_open_claude_code_window_is_reached_through_its_own_mcp_server() {
    let mut desk = Machine::windows("desk");
    desk.env.insert("CLAUDE_CONFIG_DIR".into(), windows_path(&desk.home.join("claude")));
    // As `install` records it for the workers.
    let config = desk.state("config.toml");
    let recorded =
        format!("[providers.claude_code_cli.env]\nCLAUDE_CONFIG_DIR = '{}'\n", desk.env["CLAUDE_CONFIG_DIR"]);
    desk.write(&config, desk.read(&config) + &recorded);
    let stand_in = Path::new(&std::env::var("AXIOWL_TEST_STAND_INS").unwrap()).join("claude-stand-in.exe");
    let shim = desk.write("claude.cmd", format!("@\"{}\" %*\r\n", windows_path(&stand_in)));
    let (exe, root) = (windows_path(&released("stage").join("axiowl.exe")), windows_path(&desk.state("")));
    let mut window = wine::command(&desk);
    window.args([
        "cmd",
        "/c",
        &windows_path(&shim),
        &exe,
        "--state-dir",
        root.trim_end_matches('\\'),
        "mcp-server",
        "--host",
        "claude",
    ]);
    let mut window = Talk::start(&mut window);
    let session = window.hear()["sessionId"].as_str().unwrap().to_owned();

    assert_eq!(desk.send_and_wait("window", "会 é").ok().one()["method"], "inbox_socket");
    assert!(desk.read(format!("claude/projects/p/{session}.jsonl")).contains("\\n会 é\\n"));
}
