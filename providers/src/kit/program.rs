//! Starting a vendor's program, and asking it something that needs no model.

use std::process::Command;

use axiowl_core::{
    Error, Reason, Result,
    os::{Child, Output},
    provider::Host,
    text, time,
};

/// Once a command has printed this many bytes, its further lines are dropped.
const LONGEST_OUTPUT: usize = 1 << 20;

pub(crate) fn spawn(command: &mut Command) -> Result<Child> {
    Child::spawn(command).map_err(|error| {
        Error::new(
            Reason::ProviderUnavailable,
            format!("{} could not be started: {error}", command.get_program().display()),
        )
        .hint("`axiowl doctor` checks it")
    })
}

/// What a short run printed.
pub(crate) struct Printed {
    pub success: bool,
    pub stdout: String,
    pub stderr: String,
}

/// Runs a command that needs no input, such as `--version`, and collects its output.
pub(crate) fn run(host: &Host, command: &mut Command) -> Result<Printed> {
    let mut child = spawn(command)?;
    let deadline = time::deadline(host.limits().acceptance);
    let mut stdout = String::new();
    child.close_input();
    loop {
        match child.next(deadline) {
            Output::Line(line) if stdout.len() < LONGEST_OUTPUT => stdout += &(line + "\n"),
            Output::Line(_) => {}
            Output::Exited(status) => return Ok(Printed { success: status.success(), stdout, stderr: child.stderr() }),
            Output::TimedOut => {
                let hung = format!("{} did not answer within `limits.acceptance`", command.get_program().display());
                return Err(
                    Error::new(Reason::ProviderUnavailable, hung).hint("run it yourself, to see what it waits for")
                );
            }
        }
    }
}

/// Like `run`, for the vendor's own program.
pub(crate) fn ask(host: &Host, arguments: &[&str]) -> Result<Printed> {
    run(host, host.command(&host.program()?).args(arguments))
}

/// The vendor's version, as `--version` prints it.
pub(crate) fn version(host: &Host) -> Result<String> {
    let said = ask(host, &["--version"])?;
    match said.stdout.lines().next().filter(|_| said.success) {
        Some(line) => Ok(text::excerpt(line, 80)),
        None => Err(Error::new(
            Reason::ProviderUnavailable,
            format!("its program does not run: {}", text::excerpt(&said.stderr, 300)),
        )
        .hint("install it again, then run `axiowl install` from a login shell")),
    }
}

/// Like `version`, but fails if the program is older than `oldest`. A version that we cannot parse is accepted.
pub(crate) fn version_since(host: &Host, oldest: &str) -> Result<String> {
    let line = version(host)?;
    if release(&line).is_some_and(|found| Some(found) < release(oldest)) {
        let old = format!("its program is too old: it says `{line}`, and AxiOwl needs {oldest} or later");
        return Err(Error::new(Reason::ProviderUnavailable, old).hint("upgrade it, then run `axiowl install`"));
    }
    Ok(line)
}

/// The first version number of the form `1.2.3` in `line`.
pub(crate) fn release(line: &str) -> Option<[u64; 3]> {
    line.split(|c: char| !c.is_ascii_digit() && c != '.').find_map(|word| {
        let mut numbers = word.split('.').map(|number| number.parse().ok());
        Some([numbers.next()??, numbers.next()??, numbers.next()??])
    })
}
