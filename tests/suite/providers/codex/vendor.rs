//! Setting the real Codex up against the scripted model.

use std::path::{Path, PathBuf};

use crate::{
    harness::{
        Machine,
        model::Model,
        wire::{Wire, responses::Responses},
    },
    providers::rig::{PROJECT, Vendor},
};

pub(super) const CONFIG: &str = ".codex/config.toml";

/// `PINNED` counts the versions in tests/programs.
pub(crate) struct Variant<const DAEMON: bool, const QUEUE: bool, const PINNED: usize = 0>;

impl<const DAEMON: bool, const QUEUE: bool, const PINNED: usize> Vendor for Variant<DAEMON, QUEUE, PINNED> {
    const PROVIDER: &str = "codex_cli";
    const WIRE: &dyn Wire = &Responses;
    const HEADLESS: &[&str] = &["codex", "exec", "--skip-git-repo-check"];
    const WINDOW: &[&str] = if QUEUE && !DAEMON { &["codex", "--no-daemon"] } else { &["codex"] };
    const READY: &str = "scripted-model default";
    const PROFILE: (&str, &[&str]) = ("CODEX_HOME", &[".codex/."]);

    fn program() -> PathBuf {
        let pinned = std::env::var_os("AXIOWL_TEST_PATH").unwrap_or_default();
        let mut programs = std::env::split_paths(&pinned).map(|folder| folder.join("codex")).filter(|it| it.is_file());
        programs.nth(PINNED).expect("that Codex is missing; `tests/run` installs it")
    }

    fn configure(machine: &mut Machine, model: &Model) {
        let (url, project) = (&model.url, machine.home.join(PROJECT));
        let config = format!(
            r#"# The user's own settings.
model = "scripted-model"
model_provider = "scripted"
check_for_update_on_startup = false

[model_providers.scripted]
name = "scripted"
base_url = "{url}/v1"
stream_max_retries = 1

[analytics]
enabled = false

[features]
daemon_updates = false
plugins = false

[projects.{project:?}]
trust_level = "trusted"
"#
        );
        machine.write(CONFIG, config);
        if DAEMON {
            share_daemon_package(machine, &Self::program());
        }
    }

    fn clean_up(machine: &Machine) {
        // The daemon's socket lies in /tmp, whatever TMPDIR says.
        if let Ok(socket) = machine.home.join(".codex/app-server-control/app-server-control.sock").read_link() {
            std::fs::remove_file(socket.with_extension("lock")).ok();
            std::fs::remove_file(socket).ok();
        }
    }
}

/// The daemon's first start copies 400 MB of Codex into the home, unless it finds a package there.
fn share_daemon_package(machine: &Machine, program: &Path) {
    let scope = program.canonicalize().unwrap().ancestors().nth(3).unwrap().to_owned();
    let vendors =
        scope.read_dir().unwrap().filter_map(|package| package.unwrap().path().join("vendor").read_dir().ok());
    let package = vendors.flatten().next().unwrap().unwrap().path();
    let folder = machine.home.join(".codex/packages/app-server-daemon");
    std::fs::create_dir_all(&folder).unwrap();
    std::os::unix::fs::symlink(package, folder.join("current")).unwrap();
}
