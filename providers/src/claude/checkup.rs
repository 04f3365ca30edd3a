//! The checks of `doctor`: what Claude Code itself reports about its version, its login and our MCP server.

use axiowl_core::{
    Error, Reason, Result,
    provider::{Check, Host},
    text,
};
use serde_json::Value;

use super::{errors, home::Home};
use crate::kit::{checkup::Checkup, program};

/// An older Claude Code ignores `client_composed`, and would read any file that a message mentions.
const OLDEST: [u32; 3] = [2, 1, 248];

pub(super) fn all(host: &Host) -> Vec<Check> {
    Checkup { version, login, integration }.run_all(host)
}

pub(super) fn version(host: &Host) -> Result<String> {
    let version = program::version(host)?;
    if is_recent(&version) {
        return Ok(version);
    }
    let oldest = OLDEST.map(|number| number.to_string()).join(".");
    Err(Error::new(Reason::Unsupported, format!("AxiOwl needs Claude Code {oldest} or later, and found {version}"))
        .hint("run `claude update`"))
}

fn is_recent(version: &str) -> bool {
    version.split(['.', ' ', '-']).map_while(|number| number.parse::<u32>().ok()).ge(OLDEST)
}

fn login(host: &Host) -> Result<String> {
    let said = program::ask(host, &["auth", "status"])?;
    let status: Value = serde_json::from_str(&said.stdout).unwrap_or_default();
    if status["loggedIn"] != true {
        return Err(errors::not_logged_in());
    }
    Ok(format!("logged in ({})", text::excerpt(status["authMethod"].as_str().unwrap_or("somehow"), 40)))
}

fn integration(host: &Host) -> Result<String> {
    let said = program::ask(host, &["mcp", "get", "axiowl"])?;
    let status = said.stdout.lines().find_map(|line| line.trim().strip_prefix("Status:"));
    if !status.is_some_and(|status| status.ends_with(" Connected")) {
        let status = text::excerpt(status.unwrap_or("it is not listed"), 200);
        return Err(Error::new(Reason::IntegrationMissing, format!("Claude Code cannot use our MCP server: {status}"))
            .hint("run `axiowl install --provider claude_code_cli`"));
    }
    let home = Home::of(host);
    if home.settings()["disableAllHooks"] == true {
        return Err(Error::new(Reason::IntegrationMissing, "hooks are off, so a name does not follow `/clear`")
            .hint(format!("remove `disableAllHooks` from {}", home.settings_path().display())));
    }
    Ok("Claude Code connects to our MCP server".into())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn versions_compare_by_number() {
        assert!(["2.1.248 (Claude Code)", "2.10.0-beta", "3.0.0"].into_iter().all(is_recent));
        assert!(!["2.1.99 (Claude Code)", "1.9.999", "claude", ""].into_iter().any(is_recent));
    }
}
