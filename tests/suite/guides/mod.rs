//! The `sh` blocks of docs/guides/, run as they are written there. `providers::recipes` runs the rest of them.

mod agents;
mod nodes;
mod pages;
mod wine;

use std::{collections::VecDeque, fs, path::PathBuf};

use crate::harness::{
    Machine, Run,
    sshd::{Sshd, give_access},
};

pub(crate) fn repository() -> PathBuf {
    PathBuf::from(env!("CARGO_MANIFEST_DIR")).parent().unwrap().into()
}

/// An `sh` block, and the `text` block that shows its output.
struct Step {
    script: String,
    shown: String,
}

/// Each second-level heading of the guides, with the steps under it.
fn sections() -> Vec<(String, VecDeque<Step>)> {
    let mut sections = vec![];
    for guide in repository().join("docs/guides").read_dir().unwrap() {
        let text = fs::read_to_string(guide.unwrap().path()).unwrap();
        for section in text.split("\n## ") {
            let mut steps = VecDeque::new();
            for block in section.split("```").skip(1).step_by(2) {
                match block.split_once('\n').unwrap() {
                    ("sh", script) => steps.push_back(Step { script: script.into(), shown: String::new() }),
                    ("text", shown) => steps.back_mut().unwrap().shown = shown.into(),
                    (language, _) => panic!("no test would check a `{language}` block"),
                }
            }
            sections.push((section.lines().next().unwrap().to_owned(), steps));
        }
    }
    sections
}

/// Someone who follows a guide. The test fails if they leave out a step of a section that they began.
pub(crate) struct Reader<'a> {
    /// A block that starts with `# On NAME` runs on that machine, and any other on the first.
    machines: Vec<(&'a str, &'a Machine)>,
    steps: VecDeque<Step>,
    replacements: Vec<(String, String)>,
}

impl<'a> Reader<'a> {
    pub(crate) fn new(machines: &[(&'a str, &'a Machine)]) -> Self {
        Self { machines: machines.into(), steps: VecDeque::new(), replacements: vec![] }
    }

    /// Runs a whole section, and returns its last step's output.
    #[track_caller]
    pub(crate) fn follow(&mut self, heading: &str) -> Run {
        let mut last = self.begin(heading).step().ok();
        while !self.steps.is_empty() {
            last = self.step().ok();
        }
        last
    }

    #[track_caller]
    fn begin(&mut self, heading: &str) -> &mut Self {
        assert!(self.steps.is_empty(), "a step before `{heading}` was left out");
        let section = sections().into_iter().find(|(title, _)| title == heading);
        self.steps = section.unwrap_or_else(|| panic!("no guide has the section `{heading}`")).1;
        self
    }

    /// From now on, types the real id, handle or path where the guide has a sample.
    fn replace(&mut self, sample: &str, real: &str) -> &mut Self {
        self.replacements.push((sample.into(), real.into()));
        self
    }

    /// Runs the next block, in the machine's `api` folder if it has one, and compares its output with the guide's.
    #[track_caller]
    #[expect(clippy::print_stderr, reason = "a failing test shows what the guide should say")]
    fn step(&mut self) -> Run {
        let Step { script, shown } = self.steps.pop_front().expect("the section has no further step");
        let script = self.replacements.iter().fold(script, |script, (sample, real)| script.replace(sample, real));
        let named = self.machines.iter().find(|(name, _)| script.starts_with(&format!("# On {name}\n")));
        let (_, machine) = named.unwrap_or(&self.machines[0]);
        let mut shell = machine.command("sh");
        if machine.home.join("api").exists() {
            shell.current_dir(machine.home.join("api"));
        }
        let run = Run::of(shell.args(["-ec", &script]), b"");
        let printed = format!("{}{}", run.stderr, run.stdout);
        eprintln!("$ {script}{printed}");
        for word in shown.split_whitespace().filter(|word| !varies(word)) {
            assert!(printed.contains(word), "the guide shows `{word}`, and the command did not print it");
        }
        run
    }
}

impl Drop for Reader<'_> {
    fn drop(&mut self) {
        assert!(self.steps.is_empty() || std::thread::panicking(), "a section's last step was left out");
    }
}

/// Whether a word of output differs from run to run, as ids, times and paths do, or stands for text that is left out.
fn varies(word: &str) -> bool {
    word.contains(|c: char| c.is_ascii_digit() || c == '/' || c == '…') || ["now", "ago"].contains(&word)
}

/// The last 8 characters of a message's id, which is what the guides type.
fn short(id: &str) -> &str {
    &id[id.len() - 8..]
}

/// Makes `ssh NAME` on the client reach the server.
pub(crate) fn serve_as(name: &str, client: &Machine, server: &Machine) -> Sshd {
    let sshd = Sshd::start(server);
    give_access(client, server, &sshd);
    let entry = format!("Host {name}\n  HostName 127.0.0.1\n  User dev\n  Port {}\n", sshd.port);
    client.write(".ssh/config", client.read(".ssh/config") + &entry);
    sshd
}

/// A machine that has no name, and no AxiOwl.
pub(crate) fn bare_machine() -> Machine {
    let machine = Machine::unnamed();
    fs::remove_file(machine.home.join("bin/axiowl")).unwrap();
    machine
}
