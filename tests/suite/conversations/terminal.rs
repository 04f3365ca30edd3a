//! The dashboard, tables, colour, following and completions.

use super::READ;
use crate::harness::{Machine, Run, mcp::Talk, sshd::join, tmux::Window};

const HOSTILE: &str = "before\x1b]0;owned\x07\x1b[2Jafter";

#[test]
#[ignore = "needs OpenSSH and tmux"]
fn the_dashboard_follows_two_nodes_at_80_by_24() {
    let (laptop, gpu) = (Machine::named("laptop"), Machine::named("gpu"));
    gpu.command_agent("reviewer", &format!("{READ}; axiowl send --reply-to $AXIOWL_MESSAGE_ID --body \"$body, done\""));
    let mut sshd = join(&laptop, &gpu, "gpu");
    assert!(laptop.axiowl(&["watch"]).exits(1).stderr.contains("ssh -t"));
    let window = Window::small(&laptop, &["sh", "-c", "axiowl watch; echo left with $?; read -r _"]);
    window.shows("No message yet");
    let id = laptop.send("reviewer", "look");
    ["gpu up", "reviewer@gpu -> me@laptop", "look, done"].iter().for_each(|words| window.shows(words));
    window.press("Down");
    window.shows(&id);
    window.press("Enter");
    window.shows("gpu     accepted_by_provider (command)");
    window.press("Tab");
    laptop.send("me", HOSTILE);
    window.shows("before ]0;owned");
    sshd.stop();
    window.shows("gpu down");
    window.press("q");
    window.shows("left with 0");
}

#[test]
#[ignore = "needs tmux"]
fn tables_fit_and_colour_follows_no_color_and_pipes() {
    let desk = Machine::named("desk");
    let name = "a mailbox with a name that goes on and on and on and on and on";
    desk.axiowl(&["agent", "add", name, "--provider", "mailbox"]).ok();
    let ids: Vec<String> = (0..8).map(|_| desk.send(name, "x")).collect();
    for (prefix, suffix, coloured) in [("", "", true), ("NO_COLOR=1", "", false), ("", "| cut -c 1-80", false)] {
        let window = Window::small(
            &desk,
            &["sh", "-c", &format!("{prefix} axiowl list messages {suffix}; echo THE-END; read -r _")],
        );
        window.shows("THE-END");
        let screen = window.screen();
        assert_eq!(screen.trim_end().lines().count(), 10, "{screen}");
        assert!(
            screen.lines().all(|line| line.chars().count() <= 80) && ids.iter().all(|id| screen.contains(&id[28..]))
        );
        assert_eq!(window.is_coloured(), coloured, "{prefix}{suffix}");
    }
}

#[test]
#[ignore = "needs tmux"]
fn escape_sequences_reach_no_terminal() {
    let desk = Machine::named("desk");
    desk.command_agent("echo", &format!("{READ}; axiowl send --reply-to $AXIOWL_MESSAGE_ID --body \"$body\""));
    desk.write("body", HOSTILE);
    let id = desk.send("me", HOSTILE);
    let line = format!(
        "echo start; axiowl ask --to echo --body-file body; axiowl inbox; axiowl trace {id}; echo THE-END; read -r _"
    );
    let window = Window::open(&desk, &desk.home, &["sh", "-c", &line]);
    window.shows("THE-END");
    assert!(window.screen().starts_with("start") && window.screen().matches("before\\u{1b}]0;owned").count() == 2);
}

#[test]
fn messages_are_filtered_and_followed() {
    let desk = Machine::named("desk");
    desk.limits("log_bytes = 600");
    desk.command_agent("refuser", "exit 1");
    desk.send("me", "x");
    let failed = desk.send_and_wait("refuser", "x").one()["id"].clone();
    for filter in [["--agent", "refuser"], ["--state", "failed,unknown"]] {
        assert_eq!(desk.json(&["list", "messages", filter[0], filter[1]]).ok().one()["id"], failed);
    }
    let mut follower =
        Talk::start(&mut desk.axiowl_command(&["--json", "list", "messages", "--follow", "--state", "failed"]));
    assert_eq!(follower.hear()["id"], failed);
    // Enough for the log to be rotated on the way.
    for _ in 0..6 {
        let next = desk.send_and_wait("refuser", "x").one()["id"].clone();
        assert_eq!(follower.hear()["id"], next);
    }
}

#[test]
fn completions_offer_names_that_are_safe_to_type() {
    let desk = Machine::named("desk");
    for name in ["reviewer", "re$(touch owned)"] {
        desk.axiowl(&["agent", "add", name, "--provider", "mailbox"]).ok();
    }
    desk.write(desk.state("registry/nodes.tsv"), "node_id\ngpu\n");
    let complete = |words: &str| {
        let line = format!(
            "source <(axiowl completions bash); COMP_WORDS=({words}); COMP_CWORD=$((${{#COMP_WORDS[@]}} - 1)); \
             _clap_complete_axiowl axiowl \"${{COMP_WORDS[-1]}}\"; echo \"${{COMPREPLY[*]}}\""
        );
        Run::of(desk.command("bash").args(["-c", &line]), b"").ok().stdout
    };
    assert_eq!(complete("axiowl ask --to re"), "reviewer\n");
    assert_eq!(complete("axiowl agent show me"), "me me@gpu\n");
    assert_eq!(complete("axiowl node verify g"), "gpu\n");
    assert_eq!(complete("axiowl wat"), "watch\n");
}

#[test]
fn serve_does_not_detach_when_its_address_is_taken() {
    let taken = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    let address = taken.local_addr().unwrap().to_string();
    let run = Machine::named("desk").axiowl(&["--json", "serve", "--listen", &address, "--detach"]);
    run.refused("io_error", &["cannot listen", &address]);
}
