//! The three checks that `doctor` runs on a vendor's command-line program.

use axiowl_core::{
    Result,
    provider::{Check, Host},
};

/// One check: what it saw, or the fault with its fix.
type Probe = fn(&Host) -> Result<String>;

pub(crate) struct Checkup {
    pub version: Probe,
    pub login: Probe,
    pub integration: Probe,
}

impl Checkup {
    pub(crate) fn run_all(&self, host: &Host) -> Vec<Check> {
        let mut checks = vec![self.check_version(host)];
        checks.extend(self.check_setup(host));
        checks
    }

    /// Like `run_all`, but skips the other checks if the program does not run or is too old.
    pub(crate) fn run_if_usable(&self, host: &Host) -> Vec<Check> {
        let version = self.check_version(host);
        let is_usable = version.outcome.is_ok();
        let mut checks = vec![version];
        if is_usable {
            checks.extend(self.check_setup(host));
        }
        checks
    }

    fn check_version(&self, host: &Host) -> Check {
        Check { what: "version", outcome: (self.version)(host) }
    }

    fn check_setup(&self, host: &Host) -> [Check; 2] {
        [
            Check { what: "login", outcome: (self.login)(host) },
            Check { what: "integration", outcome: (self.integration)(host) },
        ]
    }
}
