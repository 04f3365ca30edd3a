//! The Wine that `tests/run windows` started.

use std::{
    path::{Path, PathBuf},
    process::Command,
};

use super::{Machine, Run, real_program};

pub(crate) fn prefix() -> PathBuf {
    std::env::var_os("AXIOWL_TEST_WINEPREFIX").expect("run this through `tests/run windows`").into()
}

/// The Windows user's home.
pub(crate) fn profile() -> PathBuf {
    let users = prefix().join("drive_c/users").read_dir().unwrap();
    users.map(|user| user.unwrap().path()).find(|user| !user.ends_with("Public")).unwrap()
}

pub(crate) fn windows_path(path: &Path) -> String {
    format!("Z:{}", path.display()).replace('/', "\\")
}

/// `wine`, with the default state root.
pub(crate) fn command(machine: &Machine) -> Command {
    let mut command = machine.command(real_program("wine"));
    command.env("WINEPREFIX", prefix()).env("WINEDEBUG", "-all,err+all");
    command
}

/// Runs Windows Installer on a package, with no dialogs.
pub(crate) fn msiexec(machine: &Machine, action: &str, msi: &Path, properties: &[&str]) -> Run {
    Run::of(command(machine).args(["msiexec", action, &windows_path(msi), "/qn"]).args(properties), b"")
}

/// Makes the machine's `axiowl` this Windows program. Wine has one home for all, so the root is named.
pub(crate) fn swap_in(machine: &Machine, exe: &Path) {
    std::fs::remove_file(machine.home.join("bin/axiowl")).unwrap();
    let (root, prefix, exe) = (windows_path(&machine.state("")), prefix().display().to_string(), exe.display());
    // Wine hands its Linux standard error even to a detached process, so that must not be the test's pipe.
    let run = format!("WINEPREFIX='{prefix}' WINEDEBUG=-all AXIOWL_HOME='{root}' wine '{exe}' \"$@\" 2>~/stderr.$$");
    machine.script("axiowl", &format!("{run}\ncode=$?; cat ~/stderr.$$ >&2; exit $code"));
}
