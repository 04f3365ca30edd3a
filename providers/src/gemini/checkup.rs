//! The checks that `doctor` runs on Gemini CLI.

use axiowl_core::{
    Error, Reason, Result,
    provider::{Check, Host},
};

use super::{SERVER, errors, home};
use crate::kit::{checkup::Checkup, program};

const OLDEST: &str = "0.61.0";

/// The warning that `gemini mcp list` prints in a folder that Gemini does not trust.
const UNTRUSTED: &str = "folder is untrusted";

pub(super) fn all(host: &Host) -> Vec<Check> {
    Checkup { version, login, integration }.run_all(host)
}

pub(super) fn version(host: &Host) -> Result<String> {
    program::version_since(host, OLDEST)
}

/// Gemini has no command that shows its login, but it checks for one before it lists its extensions.
fn login(host: &Host) -> Result<String> {
    let mut command = host.command(&host.program()?);
    // Gemini reads ~/.gemini/.env, which may hold the key, only in a trusted folder.
    if let Some(folder) = home::a_trusted_folder(host) {
        command.current_dir(folder);
    }
    let said = program::run(host, command.arg("--list-extensions"))?;
    if said.success {
        return Ok("a way to log in is set; only a turn shows whether it is accepted".into());
    }
    let is_about_settings = said.stderr.contains("Please fix the configuration");
    Err(if is_about_settings { errors::bad_settings(&said.stderr) } else { errors::no_login(&said.stderr) })
}

fn integration(host: &Host) -> Result<String> {
    let said = program::ask(host, &["mcp", "list"])?;
    read_server_list(&format!("{}\n{}", said.stdout, said.stderr))
}

fn read_server_list(list: &str) -> Result<String> {
    let ours = list.lines().find(|line| line.contains(&format!(" {SERVER}: ")));
    let fault = |cause: String, hint: &str| Err(Error::new(Reason::IntegrationMissing, cause).hint(hint));
    match ours.and_then(|line| line.rsplit(" - ").next()).map(str::trim) {
        Some("Connected") => Ok("Gemini CLI connects to AxiOwl's MCP server".into()),
        Some("Disabled") if list.contains(UNTRUSTED) => {
            Ok("Gemini CLI lists AxiOwl's MCP server, and starts it only in folders that it trusts".into())
        }
        Some(state @ ("Disabled" | "Blocked")) => fault(
            format!("Gemini CLI has AxiOwl's MCP server as {state}"),
            "run `gemini mcp enable axiowl`, and check `mcp.allowed` and `mcp.excluded` in its settings",
        ),
        _ => fault(
            format!(
                "`gemini mcp list` does not show AxiOwl's MCP server as connected ({})",
                errors::summarise_output(list)
            ),
            "run `axiowl install --provider gemini_cli`",
        ),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_server_that_gemini_would_start_passes() {
        let with =
            |before: &str, state: &str| read_server_list(&format!("{before}\n✓ axiowl: a - b (stdio) - {state}"));
        assert!(with("", "Connected").is_ok() && with("because this folder is untrusted.", "Disabled").is_ok());
        assert!(with("", "Disabled").unwrap_err().to_string().contains("mcp enable"));
        assert!(with("✓ other: x (stdio) - Connected", "Disconnected").is_err());
        assert!(read_server_list("No MCP servers configured.").is_err());
    }
}
