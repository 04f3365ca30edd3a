//! The checks of `doctor`: what Pi itself reports about its version, its login and our extension.

use axiowl_core::{
    Error, Reason, Result,
    provider::{Check, Host},
};

use super::setup::ACCESS_FLAG;
use crate::kit::{checkup::Checkup, program};

/// A `read` chat needs `--no-mcp`, which 1.0.3 lacks.
const OLDEST: &str = "1.3.0";

pub(super) fn all(host: &Host) -> Vec<Check> {
    Checkup { version, login, integration }.run_all(host)
}

pub(super) fn version(host: &Host) -> Result<String> {
    program::version_since(host, OLDEST)
}

/// Pi prints a table of the models that it has a login for, and no table if there are none.
fn login(host: &Host) -> Result<String> {
    match program::ask(host, &["--list-models"])?.stdout.starts_with("provider") {
        true => Ok("it has a model that it can use".into()),
        false => Err(Error::new(Reason::AuthBlocked, "Pi has no model that it can use").hint("run `/login` in `pi`")),
    }
}

/// Pi's help lists the options of the extensions that it loads, so it shows whether ours is among them.
fn integration(host: &Host) -> Result<String> {
    match program::ask(host, &["--help"])?.stdout.contains(ACCESS_FLAG) {
        true => Ok("Pi loads AxiOwl's extension".into()),
        false => Err(Error::new(Reason::IntegrationMissing, "Pi does not load AxiOwl's extension")
            .hint("run `axiowl install --provider pi_cli`, and see that `pi config` has it enabled")),
    }
}
