//! The README's main job, typed into a terminal as it stands there. `.ci/run` runs its other commands.

use std::{env, fs};

use crate::{
    files::sh,
    guides::{bare_machine, repository, serve_as},
    harness::{Machine, tmux::Window, until},
    providers::{
        access::Powers,
        codex::Codex,
        rig::{Vendor, equip},
    },
};

const PROMPT: &str = "laptop$";
const FAULTY: &str = "def mean(values):\n    return sum(values) / (len(values) + 1)\n";
const ANSWER: &str = "They pass now. mean() divided by one more than the number of values.";

/// With `AXIOWL_TEST_REWRITE=1`, this also draws the README's picture.
#[test]
#[ignore = "needs Codex, OpenSSH, git and tmux"]
fn the_main_job_runs_as_written() {
    let (mut laptop, mut gpu) = (Machine::named("laptop"), bare_machine());
    let model = equip::<Codex>(&mut gpu);
    let edit = Codex::shell_call("sed -i 's/(len(values) + 1)/len(values)/' stats.py");
    model.always_reply(&format!("\n{edit}\nFINALLY {ANSWER}"));
    let _sshd = serve_as("gpu", &laptop, &gpu);
    laptop.write("api/stats.py", FAULTY);
    sh(&laptop, "api", "git init -q; git add .; git commit -qm start").ok();
    laptop.env.insert("GIT_PAGER".into(), "cat".into());

    let (_, job) = include_str!("../../README.md").split_once("## The main job").unwrap();
    let mut lines = job.split("```").nth(1).unwrap().lines().skip(1);
    sh(&laptop, "api", lines.next().unwrap()).ok();
    let window = Window::open(&laptop, &laptop.home.join("api"), &["env", &format!("PS1={PROMPT} "), "sh", "-i"]);
    window.shows(PROMPT);
    for (typed, line) in lines.enumerate() {
        window.submit(line);
        until("the prompt is back", || window.screen().matches(PROMPT).count() == typed + 2);
    }
    Codex::clean_up(&gpu);

    let screen = window.screen();
    assert!(screen.contains(ANSWER) && screen.contains("+    return sum(values) / len(values)"), "{screen}");
    assert!(model.hears("Make the tests pass").prompt.contains("from me@laptop"));
    if env::var_os("AXIOWL_TEST_REWRITE").is_some() {
        fs::write(repository().join("docs/main-job.svg"), picture(screen.trim_end())).unwrap();
    }
}

/// A terminal's screen, as SVG.
fn picture(screen: &str) -> String {
    let width = 32 + 8 * screen.lines().map(|line| line.trim_end().chars().count()).max().unwrap();
    let height = 24 + 20 * screen.lines().count();
    let mut svg = format!(
        "<svg xmlns='http://www.w3.org/2000/svg' viewBox='0 0 {width} {height}' width='{width}' font-family='monospace' \
         font-size='13' xml:space='preserve'>\n<rect width='100%' height='100%' rx='8' fill='#1c2128'/>\n"
    );
    for (row, line) in screen.lines().enumerate() {
        let colour = match line.as_bytes() {
            _ if line.starts_with(PROMPT) => "#ffffff",
            [b'+', b' ', ..] => "#7ee787",
            [b'-', b' ', ..] => "#ff7b72",
            _ => "#adbac7",
        };
        let text = line.trim_end().replace('&', "&amp;").replace('<', "&lt;");
        svg += &format!("<text x='16' y='{}' fill='{colour}' style='white-space:pre'>{text}</text>\n", 26 + 20 * row);
    }
    svg + "</svg>\n"
}
