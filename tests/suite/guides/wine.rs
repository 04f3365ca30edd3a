//! The guides on a laptop that has AxiOwl from the MSI, with servers on Linux. Under Wine there is no `ssh.exe` and no
//! `git.exe`, and neither Claude Code nor Codex runs a turn. So a server is given by its address, and OpenCode is the
//! laptop's agent.

use std::{fs, os::unix::fs::symlink, path::PathBuf};

use super::{Reader, agents, bare_machine, nodes, serve_as};
use crate::{
    harness::{Machine, Run, model::Model, released, sshd::Sshd, until, wine},
    providers::{
        codex::Codex,
        opencode::OpenCode,
        recipes::{self, with_a_commit},
        rig::{Vendor, equip},
    },
    wine::turns,
};

/// A machine whose `axiowl` is the one that the MSI has put on the user's PATH. Dropping it uninstalls that.
struct Installed(Machine);

impl Installed {
    fn unnamed() -> Self {
        let installed = Self(Machine::unnamed());
        installed.msiexec("/i").ok();
        wine::swap_in(&installed.0, "axiowl.exe".as_ref());
        symlink(installed.0.home.join(".ssh"), ssh_folder()).unwrap();
        installed
    }

    fn laptop() -> Self {
        let installed = Self::unnamed();
        installed.0.axiowl(&["node", "name", "laptop"]).ok();
        installed
    }

    fn with_opencode(&mut self) -> Model {
        turns::equip::<OpenCode>(&mut self.0, "AXIOWL_TEST_WINDOWS_OPENCODE")
    }

    fn msiexec(&self, action: &str) -> Run {
        wine::msiexec(&self.0, action, &released(".msi"), &[])
    }
}

impl Drop for Installed {
    fn drop(&mut self) {
        self.0.kill("");
        self.msiexec("/x");
        fs::remove_file(ssh_folder()).ok();
    }
}

fn ssh_folder() -> PathBuf {
    wine::profile().join(".ssh")
}

fn give_by_address(reader: &mut Reader, name: &str, sshd: &Sshd) {
    reader.replace(&format!("node add {name}"), &format!("node add {}", sshd.destination()));
}

fn reader_with_opencode(laptop: &Machine) -> Reader<'_> {
    with_a_commit(laptop);
    let mut reader = Reader::new(&[("laptop", laptop)]);
    reader.replace("claude_code_cli", OpenCode::PROVIDER);
    reader
}

#[test]
#[ignore = "needs Wine, OpenCode for Windows, Codex and OpenSSH"]
fn getting_started() {
    let (mut installed, mut gpu) = (Installed::unnamed(), bare_machine());
    let _opencode = installed.with_opencode();
    let (laptop, codex) = (&installed.0, equip::<Codex>(&mut gpu));
    let plugin = laptop.home.join(".config/opencode/plugins/axiowl.js");
    let mut reader = Reader::new(&[("laptop", laptop)]);
    reader.follow("Set up your agents");
    assert!(plugin.exists());

    codex.always_reply("Nothing tests the logout.");
    with_a_commit(&gpu);
    let sshd = serve_as("gpu", laptop, &gpu);
    give_by_address(&mut reader, "gpu", &sshd);
    assert!(reader.follow("Add a server").stdout.ends_with("\nNothing tests the logout.\n"));

    reader.follow("Undo it");
    Codex::clean_up(&gpu);
    assert!(!plugin.exists());
    assert!(!gpu.read(".ssh/authorized_keys").contains("axiowl"));
}

#[test]
#[ignore = "needs Wine and OpenCode for Windows"]
fn asking_with_files_and_without_waiting() {
    let mut installed = Installed::laptop();
    let (model, laptop) = (installed.with_opencode(), &installed.0);
    model.always_reply("Nothing to mend");
    let mut reader = reader_with_opencode(laptop);
    reader.follow("Get a review from another tool");
    model.hears("+fn main() {}");

    laptop.write("api/build.log", "warning: unfinished\n");
    let without_git = reader.begin("Send files with the question").step().exits(1);
    assert!(without_git.stderr.contains("git is not on the PATH"), "{without_git:#?}");
    reader.replace("--changes ", "").follow("Send files with the question");
    assert!(model.hears("Does this warning matter?").prompt.contains(r"\build.log]"));
    agents::read_the_answer_later(laptop, &mut reader);
}

#[test]
#[ignore = "needs Wine and OpenCode for Windows"]
fn a_person_leads_two_workers() {
    let mut installed = Installed::laptop();
    let (model, laptop) = (installed.with_opencode(), &installed.0);
    model.always_reply("Start with the token check.");
    let mut reader = reader_with_opencode(laptop);
    assert_eq!(reader.follow("Make the workers").stdout.matches("Start with the token check.").count(), 2);

    laptop.json(&["agent", "set", "coder", "--approvals", "ask"]).refused("unsupported", &["approvals", "--allow"]);
    reader.follow("Watch, steer and remove them");
    until("only the mailbox is left", || laptop.json(&["list", "agents"]).ok().lines().len() == 1);
}

#[test]
#[ignore = "needs Wine and OpenSSH"]
fn an_experiment_on_a_gpu_box() {
    recipes::run_an_experiment(&Installed::laptop().0);
}

#[test]
#[ignore = "needs Wine and OpenSSH"]
fn joining_two_servers() {
    nodes::join_two_servers(&Installed::laptop().0, give_by_address);
}

#[test]
#[ignore = "needs Wine and OpenSSH"]
fn when_something_is_stuck() {
    nodes::get_mail_moving(&Installed::laptop().0);
}
