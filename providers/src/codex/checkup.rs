//! The checks of `doctor`: what Codex itself reports about its version, its login and our MCP server.

use axiowl_core::{
    Error, Reason, Result,
    provider::{Check, Host},
    text, time,
};
use serde_json::{Value, json};

use super::{errors, server::Server};
use crate::kit::{checkup::Checkup, program};

const OLDEST: &str = "0.130.0";

pub(super) fn all(host: &Host) -> Vec<Check> {
    Checkup { version, login, integration }.run_all(host)
}

pub(super) fn version(host: &Host) -> Result<String> {
    program::version_since(host, OLDEST)
}

fn login(host: &Host) -> Result<String> {
    let answer = Server::connect(host, time::deadline(host.limits().acceptance))?.call("account/read", json!({}))?;
    match (answer["account"].is_null(), answer["requiresOpenaiAuth"] == true) {
        (true, true) => Err(errors::not_logged_in()),
        (true, false) => Ok("its model provider needs no Codex login".into()),
        (false, _) => Ok("logged in".into()),
    }
}

fn integration(host: &Host) -> Result<String> {
    let said = program::ask(host, &["mcp", "get", "axiowl", "--json"])?;
    if serde_json::from_str::<Value>(&said.stdout).is_ok_and(|server| server["enabled"] == true) {
        return Ok("Codex lists our MCP server".into());
    }
    Err(Error::new(
        Reason::IntegrationMissing,
        format!("Codex does not load our MCP server: {}", text::excerpt(&said.stderr, 300)),
    )
    .hint("mend what that names in Codex's config.toml, then run `axiowl install --provider codex_cli`"))
}
