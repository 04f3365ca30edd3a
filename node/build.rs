//! Records the commit that the binary is built from, and links a debug build so that it starts sooner.

use std::process::Command;

fn git(arguments: &[&str]) -> Option<String> {
    let output = Command::new("git").args(arguments).output().ok().filter(|output| output.status.success())?;
    Some(String::from_utf8(output.stdout).ok()?.trim().into())
}

fn main() {
    let commit = git(&["rev-parse", "--short=12", "HEAD"]);
    println!("cargo::rustc-env=AXIOWL_COMMIT={}", commit.as_deref().unwrap_or("unknown"));
    // This log grows whenever HEAD moves.
    println!(
        "cargo::rerun-if-changed={}",
        git(&["rev-parse", "--git-path", "logs/HEAD"]).as_deref().unwrap_or("build.rs")
    );

    // The tests start the debug build some 20,000 times. At a fixed address it has no 170,000 pointers to relocate each time.
    let is = |name, value| std::env::var(name).is_ok_and(|set| set == value);
    if is("PROFILE", "debug") && is("TARGET", "x86_64-unknown-linux-gnu") {
        println!("cargo::rustc-link-arg-bins=-no-pie");
    }
}
