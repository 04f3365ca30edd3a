//! `watch`, in a terminal of 80 by 24.

use super::with_an_asker;
use crate::harness::{tmux::Window, until};

#[test]
#[ignore = "needs tmux"]
fn one_writes_approves_denies_reads_searches_replies_and_stops() {
    let desk = with_an_asker("desk");
    let window = Window::small(&desk, &["axiowl", "watch"]);
    let answer = |key: &str, question: &str, text: &str| {
        window.press(key);
        window.shows(question);
        text.chars().for_each(|c| window.press(&if c == ' ' { "Space".into() } else { c.to_string() }));
        window.press("Enter");
    };
    window.shows("No message yet");
    answer("w", "To:", "worker");
    answer("$", "To worker:", " echo quick words");
    window.shows("answered");

    desk.send("worker", "? touch made\n? touch other\n$ echo second result");
    window.shows("worker@desk            needs you now touch made");
    answer("y", "Enter approves", "");
    window.shows("needs you now touch other");
    answer("n", "because:", "not that");
    until("its job has ended", || desk.json(&["inbox", "--peek"]).ok().stdout.contains("second result"));
    assert!(desk.home.join("worker/made").exists() && !desk.home.join("worker/other").exists());

    answer("/", "Search:", "quick");
    until("the rest is hidden", || window.screen().contains("Found") && !window.screen().contains("second result"));
    window.press("t");
    ["$ echo quick words", "Captured"].iter().for_each(|words| window.shows(words));
    answer("a", "Reply to", "$ sleep 1000");
    window.press("Escape");
    window.shows("second result");
    window.shows("working");
    until("it runs", || !desk.processes("sleep 1000").is_empty());
    answer("s", "Enter stops the turn of worker@desk", "");
    until("it is stopped", || desk.processes("sleep 1000").is_empty());
}

#[test]
#[ignore = "needs tmux"]
fn pasted_text_is_text_and_approves_nothing() {
    let desk = with_an_asker("desk");
    desk.send("worker", "? touch made");
    let window = Window::small(&desk, &["axiowl", "watch"]);
    window.shows("needs you");
    window.press("w");
    window.shows("To:");
    window.write("me\nfine\nyes\n");
    assert!(window.screen().contains("To: me fine yes"));
    assert_eq!(desk.json(&["approvals"]).ok().lines().len(), 1);
}
