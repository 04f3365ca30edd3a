//! Asking OpenCode about itself. None of this calls a model.

use std::path::Path;

use axiowl_core::{
    Error, Reason, Result,
    provider::{Access, Check, Host},
};

use super::{access, errors};
use crate::kit::program;

pub(super) fn all(host: &Host) -> Vec<Check> {
    let mut checks = vec![Check { what: "version", outcome: program::version(host) }];
    if checks.iter().all(|check| check.outcome.is_ok()) {
        checks.push(Check { what: "login", outcome: login(host) });
        checks.push(Check { what: "integration", outcome: integration(host) });
    }
    checks
}

/// What a command prints in `folder`, whose own configuration counts as far as `access` lets it.
pub(super) fn ask_in(host: &Host, folder: &Path, access: Option<Access>, arguments: &[&str]) -> Result<String> {
    let said = program::run(host, access::command(host, folder, access)?.args(arguments))?;
    if said.success { Ok(errors::without_colours(&said.stdout)) } else { Err(errors::explain_text(&said.stderr)) }
}

/// Each `provider/model` that OpenCode has a login for, or that needs none.
pub(super) fn models(host: &Host, folder: &Path, access: Option<Access>) -> Result<Vec<String>> {
    Ok(ask_in(host, folder, access, &["models"])?.lines().filter(|line| line.contains('/')).map(Into::into).collect())
}

fn login(host: &Host) -> Result<String> {
    let models = models(host, &host.environment().home, None)?;
    let mut providers: Vec<&str> = models.iter().filter_map(|name| name.split('/').next()).collect();
    providers.dedup();
    if providers.is_empty() {
        return Err(Error::new(Reason::AuthBlocked, "OpenCode has no model that it can use").hint(errors::LOG_IN));
    }
    Ok(format!("it has models from {}", providers.join(", ")))
}

fn integration(host: &Host) -> Result<String> {
    let servers = ask_in(host, &host.environment().home, None, &["mcp", "list"])?;
    let cause = match server_status(&servers) {
        Some("connected") => return Ok("OpenCode loads the plugin and connects to its MCP server".into()),
        Some(status) => format!("OpenCode lists AxiOwl's MCP server as {status}"),
        None => "OpenCode does not load AxiOwl's plugin".into(),
    };
    Err(Error::new(Reason::IntegrationMissing, cause)
        .hint("run `axiowl install --provider opencode_cli`; `opencode mcp list` shows more"))
}

/// The word after our name in a line such as `●  ✓ axiowl connected`.
fn server_status(listing: &str) -> Option<&str> {
    let mut lines = listing.lines().map(|line| line.split_whitespace().skip(2));
    lines.find_map(|mut words| words.next().filter(|name| *name == "axiowl").and(words.next()))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_our_servers_own_line_gives_its_status() {
        let other = "●  ✓ my-axiowl connected\n│      axiowl mcp-server\n";
        assert_eq!(server_status(other), None);
        assert_eq!(server_status(&format!("{other}●  ✗ axiowl failed\n")), Some("failed"));
    }
}
