//! The recipes in docs/guides/: sections that a reader can follow by themselves.

use super::{
    claude::Claude,
    codex::Codex,
    rig::{Vendor, equip},
};
use crate::{
    guides::Reader,
    harness::{Machine, Run, sshd},
};

/// Runs each block of the guides' section with this heading, and returns what the last one printed.
#[track_caller]
pub(crate) fn follow(heading: &str, laptop: &Machine, gpu: &Machine) -> String {
    Reader::new(&[("laptop", laptop), ("gpu", gpu)]).follow(heading).stdout
}

pub(crate) fn with_a_commit(machine: &Machine) {
    let line = "git init -q api && cd api && echo 'fn main() {}' > main.rs && git add . && git -c user.name=dev -c user.email=dev@example.org commit -qm start";
    Run::of(machine.command("sh").args(["-c", line]), b"").ok();
}

#[test]
#[ignore = "needs Claude Code"]
fn a_reviewer_in_another_tool() {
    let mut laptop = Machine::named("laptop");
    let model = equip::<Claude>(&mut laptop);
    model.always_reply("Nothing to mend");
    with_a_commit(&laptop);
    assert!(follow("Get a review from another tool", &laptop, &laptop).ends_with("Nothing to mend\n"));
    model.hears("+fn main() {}");
}

#[test]
#[ignore = "needs OpenSSH"]
fn an_experiment_on_a_gpu_box() {
    run_an_experiment(&Machine::named("laptop"));
}

pub(crate) fn run_an_experiment(laptop: &Machine) {
    let gpu = Machine::named("gpu");
    let _sshd = sshd::join(laptop, &gpu, "gpu");
    gpu.script("train", "echo \"loss 0.25 with $(cat \"$1\")\"");
    assert_eq!(follow("Run an experiment on a GPU box", laptop, &gpu), "loss 0.25 with learning_rate = 0.001\n");
}

#[test]
#[ignore = "needs Codex and OpenSSH"]
fn a_ci_script_that_asks_an_agent() {
    let (runner, mut gpu) = (Machine::named("runner"), Machine::named("gpu"));
    let model = equip::<Codex>(&mut gpu);
    model.always_reply("PASS");
    [&runner, &gpu].into_iter().for_each(with_a_commit);
    let server = sshd::Sshd::start(&gpu);
    sshd::give_access(&runner, &gpu, &server);
    let options = "-F none -i ~/.ssh/id_ed25519 -o UserKnownHostsFile=$HOME/.ssh/known_hosts -o HostName=127.0.0.1";
    runner.script("ssh", &format!("exec /usr/bin/ssh {options} -l dev -p {} \"$@\"", server.port));
    let printed = follow("Ask for a verdict", &runner, &gpu);
    follow("Ask for a verdict", &runner, &gpu);
    let builds = model.turns("Is this commit safe?");
    assert!(
        builds.len() == 2 && builds[1].whole.matches("Is this commit safe?").count() == 1,
        "it saw an earlier build"
    );
    Codex::clean_up(&gpu);
    assert_eq!(printed, "The reviewer says: PASS\n");
}
