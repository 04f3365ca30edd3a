//! The README's main job, run as it stands there. `.ci/run` runs its other commands.

use crate::{
    harness::{Machine, Run, sshd},
    providers::{
        codex::Codex,
        rig::{Vendor, equip},
    },
};

#[test]
#[ignore = "needs Codex and OpenSSH"]
fn the_main_job_runs_as_written() {
    let (laptop, mut gpu) = (Machine::named("laptop"), Machine::unnamed());
    let model = equip::<Codex>(&mut gpu);
    model.always_reply("Looks good");
    gpu.write("api/main.rs", "fn main() {}\n");
    let server = sshd::Sshd::start(&gpu);
    sshd::give_access(&laptop, &gpu, &server);
    laptop.write(".ssh/config", format!("Host gpu.example.org\n  HostName 127.0.0.1\n  Port {}\n", server.port));

    let (_, job) = include_str!("../../README.md").split_once("## The main job").unwrap();
    let lines = job.split("```").nth(1).unwrap().lines().filter_map(|line| line.split_once("$ "));
    let printed = lines.map(|(place, line)| {
        let machine = if place == "gpu" { &gpu } else { &laptop };
        Run::of(machine.command("sh").args(["-c", line]), b"").ok().stdout
    });
    let printed: Vec<String> = printed.collect();
    Codex::clean_up(&gpu);
    assert_eq!(printed.last().unwrap(), "Looks good\n");
    assert!(model.hears("Review the last commit").prompt.contains("from me@laptop"));
}
