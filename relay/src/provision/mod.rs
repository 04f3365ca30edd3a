//! Putting AxiOwl on a machine that has none, or an older one, and setting it up there.

mod binary;
mod script;
mod set_up;

use std::path::Path;

use axiowl_core::Node;
use script::{MARK, Shell};

use crate::{
    failure::{DialError, Step},
    machine::{Machine, find_program},
};

pub(crate) const VERSION: &str = env!("CARGO_PKG_VERSION");

/// Tells the user how the installation goes.
pub trait Progress {
    fn step(&self, line: &str);
    fn copied(&self, bytes: u64, of: u64);
}

#[derive(Clone, Copy)]
pub struct Provision<'a> {
    /// The binary to copy instead of the one that we have for that machine.
    pub from: Option<&'a Path>,
    pub progress: &'a dyn Progress,
}

/// Which providers are to be set up.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Providers {
    Found,
    /// Those that were before, since an upgrade must add nothing that the user left out.
    AlreadySetUp,
}

/// What is now in place there.
pub(crate) struct Installed {
    pub program: String,
    /// The old program was not ours to replace, so whatever names it must be rewritten.
    pub has_moved: bool,
    pub providers: Vec<String>,
}

pub(crate) fn is_older(theirs: &str, ours: &str) -> bool {
    let numbers = |version: &str| version.split(['.', '-']).map_while(|part| part.parse().ok()).collect::<Vec<u64>>();
    numbers(theirs) < numbers(ours)
}

impl Provision<'_> {
    /// `known` is where the program was last time.
    pub(crate) fn run(
        self,
        node: &Node,
        machine: &dyn Machine,
        known: Option<&str>,
        providers: Providers,
    ) -> Result<Installed, DialError> {
        if machine.used_our_key() {
            let detail = format!("only this node's own key got in to {machine}, and that can run only the relay");
            return Err(DialError::at(Step::Login, detail, "pass --identity KEY, or install AxiOwl there by hand"));
        }
        let shell = Shell { machine, patience: node.limits().connect };
        let survey = format!(
            r#"echo "{MARK}platform $(uname -sm)"; echo "{MARK}home $HOME"; {}
            [ -n "$p" ] || exit 0; echo "{MARK}program $p"; echo "{MARK}version $("$p" --version </dev/null)"
            [ ! -h "$p" ] || echo "{MARK}link yes""#,
            find_program(known)
        );
        let facts = shell.ask("looking at the machine", &survey)?;
        let fact =
            |name: &str| facts.iter().find_map(|line| line.strip_prefix(MARK)?.strip_prefix(name)?.strip_prefix(' '));
        let old = fact("program");
        let version = fact("version").and_then(|line| line.split(' ').nth(1));

        let program = match old.zip(version) {
            Some((program, version)) if self.from.is_none() && !is_older(version, VERSION) => {
                self.progress.step(&format!("AxiOwl {version} is there already, at {program}"));
                program.to_owned()
            }
            _ => {
                let home = fact("home").filter(|home| home.starts_with('/')).ok_or_else(|| {
                    DialError::at(
                        Step::Install,
                        format!("{machine} has no HOME"),
                        "run the command as a user who has one",
                    )
                })?;
                let home = format!("{}/", home.trim_end_matches('/'));
                // A copy outside the home, or behind a link, belongs to a package manager.
                let ours = old.filter(|old| home != "/" && old.starts_with(&home) && fact("link").is_none());
                let place = ours.map_or_else(|| format!("{home}.local/bin/axiowl"), Into::into);
                let source = match self.from {
                    Some(file) => file.into(),
                    None => binary::built_for(node, fact("platform").unwrap_or_default(), machine)?,
                };
                binary::copy(&shell, &source, &place, self.progress)?;
                place
            }
        };
        let providers = set_up::providers(&shell, &program, providers, self.progress)?;
        set_up::probe(&shell, &program)?;
        self.progress.step("its MCP server offers axiowl_send_message");
        Ok(Installed { has_moved: old != Some(&program), program, providers })
    }
}

#[cfg(test)]
mod tests {
    use super::is_older;

    #[test]
    fn versions_compare_by_number() {
        assert!(is_older("0.9.0", "0.10.0") && is_older("junk", "0.1.0"));
        assert!(!is_older("0.1.0", "0.1.0") && !is_older("1.0.0", "0.10.0"));
    }
}
