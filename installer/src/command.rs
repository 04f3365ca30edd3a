//! The steps that run a vendor's own command line, and their undoing.

use std::{fmt, path::Path};

use axiowl_core::{
    Error, Node, Reason, Result,
    os::{self, Child, Output},
    provider::{CommandStep, Provider, Step},
    text, time,
};

use crate::journal::Ran;

/// A command that a plan has to run.
pub struct Run {
    provider: &'static dyn Provider,
    step: CommandStep,
    undoes: bool,
}

/// Whether two steps install the same package with the same program, perhaps in different versions.
pub(crate) fn same_place(a: &CommandStep, b: &CommandStep) -> bool {
    a.program == b.program && a.name == b.name
}

/// Records in the journal that the provider `owner` wants exactly the commands in `wanted`, and returns what must run
/// to get there.
pub(crate) fn plan(node: &Node, owner: &str, wanted: &[Step], journal: &mut Vec<Ran>) -> Result<Vec<Run>> {
    let provider = node.providers().get(owner)?;
    let mut runs = vec![];
    journal.iter_mut().for_each(|ran| ran.owners.retain(|it| it != owner));
    for step in wanted {
        let Step::Command(step) = step else { continue };
        let run = Run { provider, step: step.clone(), undoes: false };
        let known = journal.extract_if(.., |ran| same_place(&ran.step, step)).next();
        // The installed version is asked for only if we have run this program before, so that a first dry run starts no
        // program.
        if known.is_none() || run.listed_version(node)?.as_ref() != Some(&step.version) {
            runs.push(run);
        }
        let mut owners = known.map(|ran| ran.owners).unwrap_or_default();
        owners.push(owner.into());
        owners.sort();
        journal.push(Ran { step: step.clone(), owners });
    }
    for ran in journal.extract_if(.., |ran| ran.owners.is_empty()).collect::<Vec<_>>() {
        let undo = Run { provider, step: ran.step, undoes: true };
        // There is nothing to undo if the user has already removed the package, or the whole program.
        if undo.program().exists() && undo.listed_version(node)?.is_some() {
            // Removals run first. A program that has moved may share its packages with its old copy, and a later
            // removal would take out what was just installed.
            runs.insert(0, undo);
        }
    }
    Ok(runs)
}

impl Run {
    pub fn program(&self) -> &Path {
        &self.step.program
    }

    pub(crate) fn perform(&self, node: &Node) -> Result<()> {
        if self.undoes {
            return self.output(node, &self.step.undo).map(drop);
        }
        os::overwrite(&self.step.package, &self.step.content)?;
        let outcome = self.output(node, &self.step.run);
        fs_err::remove_file(&self.step.package).ok();
        outcome?;
        if self.listed_version(node)?.as_ref() != Some(&self.step.version) {
            return Err(self.failure(&self.step.list, "does not show what was just installed"));
        }
        Ok(())
    }

    /// Uninstalls the package after a later step has failed, unless it was installed before this plan.
    pub(crate) fn roll_back(&self, node: &Node, before: &[Ran]) {
        if !self.undoes && !before.iter().any(|ran| same_place(&ran.step, &self.step)) {
            self.output(node, &self.step.undo).ok();
        }
    }

    fn listed_version(&self, node: &Node) -> Result<Option<String>> {
        let lines = self.output(node, &self.step.list)?;
        Ok(lines.iter().find_map(|line| line.trim().strip_prefix(&self.step.name)).map(Into::into))
    }

    fn output(&self, node: &Node, arguments: &[String]) -> Result<Vec<String>> {
        let spawned =
            Child::spawn(node.providers().host(self.provider).command_of_this_shell(self.program()).args(arguments));
        let mut child = spawned.map_err(|error| self.failure(arguments, &format!("does not start: {error}")))?;
        child.close_input();
        let deadline = time::deadline(node.limits().acceptance);
        let mut lines = vec![];
        loop {
            match child.next(deadline) {
                Output::Line(line) => lines.push(line),
                Output::Exited(status) if status.success() => return Ok(lines),
                Output::Exited(_) => {
                    let said = Some(child.stderr()).filter(|it| !it.is_empty()).or(lines.pop()).unwrap_or_default();
                    return Err(self.failure(arguments, &format!("failed: {}", text::excerpt(&said, 300))));
                }
                Output::TimedOut => return Err(self.failure(arguments, "did not end in time")),
            }
        }
    }

    fn failure(&self, arguments: &[String], what: &str) -> Error {
        Error::new(Reason::ProviderUnavailable, format!("`{}` {what}", self.line(arguments)))
            .hint("see that the program runs in this shell, then try again")
    }

    fn line(&self, arguments: &[String]) -> String {
        let program = self.program().display().to_string();
        [&program].into_iter().chain(arguments).map(|word| text::shell_word(word)).collect::<Vec<_>>().join(" ")
    }
}

impl fmt::Display for Run {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.line(if self.undoes { &self.step.undo } else { &self.step.run }))
    }
}
