//! The checks that `doctor` runs on Cursor CLI.

use axiowl_core::{
    Error, Reason, Result,
    provider::{Check, Host},
};

use super::{errors, setup};
use crate::kit::{checkup::Checkup, program};

pub(super) fn all(host: &Host) -> Vec<Check> {
    Checkup { version: program::version, login, integration }.run_all(host)
}

fn login(host: &Host) -> Result<String> {
    let said = program::ask(host, &["status"])?;
    let words = said.stdout + &said.stderr;
    // `status` may exit with success even without a login, so its text decides.
    match words.to_lowercase() {
        lower if lower.contains("not logged in") => Err(errors::no_login(&words)),
        lower if said.success && lower.contains("logged in") => Ok("logged in".into()),
        _ => Err(errors::unknown_output("status", &words)),
    }
}

fn integration(host: &Host) -> Result<String> {
    // `mcp list` is avoided, since it may open an interactive menu.
    if program::ask(host, &["mcp", "list-tools", setup::SERVER])?.stdout.contains("axiowl_send_message") {
        return Ok("Cursor CLI lists AxiOwl's tools".into());
    }
    Err(Error::new(Reason::IntegrationMissing, "`cursor-agent mcp list-tools axiowl` does not list AxiOwl's tools")
        .hint("run `cursor-agent mcp enable axiowl`"))
}
