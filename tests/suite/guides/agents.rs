//! The guides that need coding agents. The test types what the reader would type into a chat's window.

use serde_json::{Value, json};

use super::{Reader, bare_machine, serve_as, short};
use crate::{
    harness::{Machine, Run, eventually, model::DONE, tmux::Window, until},
    providers::{
        access::Powers,
        claude::Claude,
        codex::Codex,
        recipes::with_a_commit,
        rig::{PROJECT, Vendor, equip},
    },
};

fn open_window<'a, V: Vendor>(machine: &'a Machine, first_prompt: &str) -> Window<'a> {
    let mut window = Window::open(machine, &machine.home.join(PROJECT), V::WINDOW);
    window.pastes = V::TAKES_PASTES;
    window.shows(V::READY);
    window.submit(first_prompt);
    window.shows(DONE);
    window
}

fn agents(machine: &Machine) -> Vec<Value> {
    machine.json(&["list", "agents"]).ok().lines()
}

/// The handle of the vendor's chat, once that is idle in its window.
fn idle_handle<V: Vendor>(machine: &Machine) -> String {
    let is_it = |agent: &Value| agent["provider"] == V::PROVIDER && agent["presence"] == "idle";
    let chat = eventually("the chat is idle", || agents(machine).into_iter().find(is_it));
    chat["address"].as_str().unwrap().trim_end_matches("@laptop").into()
}

#[test]
#[ignore = "needs Claude Code, Codex, OpenSSH and tmux"]
fn getting_started() {
    let (mut laptop, mut gpu) = (Machine::unnamed(), bare_machine());
    let (claude, codex) = (equip::<Claude>(&mut laptop), equip::<Codex>(&mut laptop));
    let on_gpu = equip::<Codex>(&mut gpu);
    let mut reader = Reader::new(&[("laptop", &laptop)]);
    reader.follow("Set up your agents");

    let planner = open_window::<Claude>(&laptop, "Plan the login page");
    let reviewer = open_window::<Codex>(&laptop, "Read the login code");
    reader.replace("claude-api-3f2a", &idle_handle::<Claude>(&laptop));
    reader.replace("codex-api-91c7", &idle_handle::<Codex>(&laptop));
    reader.follow("Name two open chats");

    codex.always_reply("Yes. It checks the token first.");
    assert_eq!(reader.follow("Send the first message").stdout, "Yes. It checks the token first.\n");
    reviewer.shows("Is the login code safe?");
    planner.submit(&format!("CALL axiowl_send_message {}", json!({"to": "reviewer", "body": "Review my plan"})));
    assert!(codex.hears("Review my plan").prompt.contains("from planner@laptop (claude_code_cli, verified)"));
    claude.hears("from reviewer@laptop (codex_cli, verified)]\nYes.");

    on_gpu.always_reply("Nothing tests the logout.");
    with_a_commit(&gpu);
    let _sshd = serve_as("gpu", &laptop, &gpu);
    assert!(reader.follow("Add a server").stdout.ends_with("\nNothing tests the logout.\n"));

    reader.follow("Undo it");
    [&laptop, &gpu].into_iter().for_each(Codex::clean_up);
    assert!(!laptop.read(".codex/config.toml").contains("axiowl"));
    assert!(!gpu.read(".ssh/authorized_keys").contains("axiowl"));
}

#[test]
#[ignore = "needs Claude Code and git"]
fn asking_with_files_and_without_waiting() {
    let mut laptop = Machine::named("laptop");
    let model = equip::<Claude>(&mut laptop);
    model.always_reply("Nothing to mend");
    with_a_commit(&laptop);
    let mut reader = Reader::new(&[("laptop", &laptop)]);
    reader.follow("Get a review from another tool");

    laptop.write("api/main.rs", "fn main() { todo!() }\n");
    laptop.write("api/build.log", "warning: unfinished\n");
    reader.follow("Send files with the question");
    let prompt = model.hears("Does this warning matter?").prompt;
    assert!(prompt.contains("/changes.patch]") && prompt.contains("/build.log]"), "{prompt}");

    read_the_answer_later(&laptop, &mut reader);
}

pub(super) fn read_the_answer_later(laptop: &Machine, reader: &mut Reader) {
    let sent = reader.begin("Read the answer later").step().ok();
    assert!(sent.stdout.contains("Nothing to mend"));
    let question = laptop.json(&["list", "messages", "--search", "error handling"]).ok().one();
    reader.replace("7f0c1f62", short(question["id"].as_str().unwrap()));
    let thread = reader.step().ok().stdout;
    assert!(thread.contains("Check the error handling") && thread.contains("Nothing to mend"));
}

#[test]
#[ignore = "needs Codex and git"]
fn a_job_comes_back_as_a_patch() {
    let mut laptop = Machine::named("laptop");
    let model = equip::<Codex>(&mut laptop);
    let edit = Codex::shell_call("echo '// mended' >> main.rs");
    model.always_reply(&format!("\n{edit}\nFINALLY The tests pass."));
    with_a_commit(&laptop);
    let mut reader = Reader::new(&[("laptop", &laptop)]);

    reader.begin("Hand over a job, and get a patch back").step().ok();
    Codex::clean_up(&laptop);
    assert_eq!(laptop.read("api/main.rs"), "fn main() {}\n");
    reader.step().ok();
    assert_eq!(laptop.read("api/main.rs"), "fn main() {}\n// mended\n");
}

#[test]
#[ignore = "needs Claude Code and git"]
fn a_person_leads_two_workers() {
    let mut laptop = Machine::named("laptop");
    let model = equip::<Claude>(&mut laptop);
    model.always_reply("Start with the token check.");
    with_a_commit(&laptop);
    let mut reader = Reader::new(&[("laptop", &laptop)]);
    assert_eq!(reader.follow("Make the workers").stdout.matches("Start with the token check.").count(), 2);

    let tags = || Run::of(laptop.command("git").args(["-C", "api", "tag"]), b"").ok().stdout;
    laptop.write("api/job.md", format!("{}\nFINALLY It is mended and tagged.", Claude::shell_call("git tag mended")));
    reader.begin("Approve what a worker asks for").step().ok();
    let approval = eventually("the worker asks", || laptop.json(&["approvals"]).ok().lines().pop());
    reader.step().ok();
    assert_eq!(tags(), "");
    let answer = reader.replace("9d1b2a77", short(approval["id"].as_str().unwrap())).step().ok();
    assert!(answer.stdout.contains("It is mended and tagged."));
    assert_eq!(tags(), "mended\n");

    reader.follow("Watch, steer and remove them");
    until("only the mailbox is left", || agents(&laptop).len() == 1);
}
