//! What the suites share.

pub(crate) mod machine;
pub(crate) mod mcp;
pub(crate) mod model;
pub(crate) mod proxy;
pub(crate) mod scheduler;
mod shell_chat;
pub(crate) mod sshd;
pub(crate) mod store;
pub(crate) mod tmux;
pub(crate) mod wine;
pub(crate) mod wire;

use std::{
    path::PathBuf,
    time::{Duration, Instant},
};

pub(crate) use machine::{Machine, Run};

/// Only a test that is failing waits this long.
pub(crate) const PATIENCE: Duration = Duration::from_secs(120);

/// Waits until `probe` has a value.
#[track_caller]
pub(crate) fn eventually<T>(what: &str, mut probe: impl FnMut() -> Option<T>) -> T {
    let began = Instant::now();
    loop {
        if let Some(value) = probe() {
            return value;
        }
        assert!(began.elapsed() < PATIENCE, "gave up waiting until {what}");
        // Most probes start a program, so a long wait looks less often, and leaves the processors to what it waits for.
        std::thread::sleep(began.elapsed().clamp(Duration::from_millis(15), Duration::from_millis(700)));
    }
}

#[track_caller]
pub(crate) fn until(what: &str, mut condition: impl FnMut() -> bool) {
    eventually(what, || condition().then_some(()));
}

/// A real program: a pinned one that `tests/run` installed, or the system's.
pub(crate) fn real_program(name: &str) -> PathBuf {
    let pinned = std::env::var_os("AXIOWL_TEST_PATH").unwrap_or_default();
    let system = ["/usr/sbin", "/usr/bin", "/sbin", "/bin"].map(PathBuf::from);
    let found =
        std::env::split_paths(&pinned).chain(system).map(|folder| folder.join(name)).find(|path| path.is_file());
    found.unwrap_or_else(|| panic!("`{name}` is missing; `tests/run` installs it"))
}

/// The file in `release/` whose name has this ending.
pub(crate) fn released(ending: &str) -> PathBuf {
    let files = std::fs::read_dir(concat!(env!("CARGO_MANIFEST_DIR"), "/../release")).into_iter().flatten();
    let found = files.map(|file| file.unwrap().path()).find(|path| path.to_str().unwrap().ends_with(ending));
    found
        .unwrap_or_else(|| panic!("release/ has no {ending}; `tests/run packages` or `tests/run windows` builds it"))
        .canonicalize()
        .unwrap()
}

pub(crate) fn new_id() -> String {
    uuid::Uuid::new_v4().to_string()
}
