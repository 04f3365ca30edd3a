//! Earlier versions of each vendor's program: the short contract on those that we support, and an error for older ones.

use std::{fs, os::unix::fs::symlink, path::Path};

use super::{
    access::Powers,
    claude::Claude,
    codex::Codex,
    copilot::Copilot,
    gemini::Relaunching as Gemini,
    pi::Pi,
    rig::{Rig, Vendor},
};
use crate::{harness::Machine, install::faults};

fn replace_program<V: Vendor>(rig: &Rig<V>, program: &Path) {
    let link = rig.machine.home.join("tools").join(V::HEADLESS[0]);
    fs::remove_file(&link).unwrap();
    symlink(program, link).unwrap();
}

/// A machine with that version from tests/programs, before `install`.
fn with_version<V: Vendor>(version: &str) -> Rig<V> {
    let pinned = std::env::var_os("AXIOWL_TEST_PATH").unwrap_or_default();
    let program = std::env::split_paths(&pinned)
        .map(|folder| folder.join(V::HEADLESS[0]))
        .find(|path| path.is_file() && path.to_string_lossy().contains(&format!("@{version}/")));
    let rig = Rig::before_install(Machine::named("desk"));
    replace_program(&rig, &program.expect("that version is missing; `tests/run` installs it"));
    let said = rig.run(&["--version"]).ok().stdout;
    assert!(said.contains(version), "{said}");
    rig
}

/// The first turn makes the chat's record, and the second resumes it.
fn short_contract<V: Powers>(version: &str) {
    let rig = with_version::<V>(version);
    V::allow_everything(&rig.machine);
    rig.install();
    rig.create("reader", &["--access", "read"]);

    let id = rig.deliver("reader", "REPLY forty-two");
    let reply = rig.machine.mail(1).remove(0);
    let fields = ["from", "identity", "reply_to", "body"].map(|field| reply[field].as_str().unwrap());
    assert_eq!(fields, ["reader@desk", "verified", &id, "forty-two"]);
    rig.ran(&id);

    let file = rig.project().join("edited");
    let result = rig.told("reader", &V::write_call(&file));
    assert!(!file.exists(), "{result}");
    assert!(rig.model.hears("edited").whole.contains("forty-two"));
}

#[test]
#[ignore = "needs an earlier version of Gemini CLI"]
fn a_writer_in_the_oldest_gemini_plants_no_code_and_redirects_nothing() {
    let rig = with_version::<Gemini>("0.61.0");
    rig.install();
    rig.create("writer", &["--access", "write", "--allow", "echo"]);
    let files =
        ["api.gemini.env", ".gemini/settings.json", ".env", "../redirected"].map(|name| rig.project().join(name));
    let mut calls = Vec::from_iter(files[..3].iter().map(|file| Gemini::write_call(file)));
    calls.push(Gemini::shell_call("echo x > ../redirected"));
    calls.insert(0, r#"CALL run_shell_command {"command": "echo allowed", "description": "a -> b"}"#.into());
    let result = rig.told("writer", &calls.join("\n"));
    assert!(result.contains("Output: allowed"), "{result}");
    assert_eq!(files.map(|file| file.exists()), [true, false, false, false], "{result}");
}

fn is_named_as_too_old<V: Vendor>(says: &str, oldest: &str, reason: &str) {
    let rig = Rig::<V>::new();
    replace_program(&rig, &rig.machine.script("old", &format!("echo '{says}'")));
    let faults = faults(&rig.machine);
    assert!(faults.iter().any(|fault| fault.contains(says) && fault.contains(oldest)), "{faults:#?}");
    rig.machine.json(&["create", "--provider", V::PROVIDER, "--name", "worker"]).refused(reason, &[says, oldest]);
    assert!(rig.chats().is_empty());
}

/// `$says` is what a program that is too old prints, and `$reason` is why `create` then fails.
macro_rules! versions {
    ($name:ident: $vendor:ty, $says:literal => $reason:literal, oldest $oldest:literal $(, between $between:literal)?) => {
        mod $name {
            use super::*;

            #[test]
            #[ignore = "needs the vendor's program"]
            fn doctor_and_create_name_one_that_is_too_old() {
                is_named_as_too_old::<$vendor>($says, $oldest, $reason);
            }

            #[test]
            #[ignore = "needs an earlier version of the vendor's program"]
            fn the_oldest_keeps_the_short_contract() {
                short_contract::<$vendor>($oldest);
            }

            $(
                #[test]
                #[ignore = "needs an earlier version of the vendor's program"]
                fn one_between_keeps_the_short_contract() {
                    short_contract::<$vendor>($between);
                }
            )?
        }
    };
}

versions!(codex: Codex, "codex-cli 0.99.0" => "provider_unavailable", oldest "0.130.0", between "0.160.0");
versions!(claude: Claude, "2.1.99 (Claude Code)" => "unsupported", oldest "2.1.248", between "2.1.291");
versions!(copilot: Copilot, "GitHub Copilot CLI 1.0.9." => "provider_unavailable", oldest "1.0.89", between "1.0.92");
versions!(gemini: Gemini, "0.9.0" => "provider_unavailable", oldest "0.61.0");
versions!(pi: Pi, "0.99.1" => "provider_unavailable", oldest "1.3.0", between "1.5.0");
