//! The checks that `doctor` runs on OpenCode, and other questions to its program. None of them calls a model.

use std::{path::Path, process::Command};

use axiowl_core::{
    Error, Reason, Result,
    provider::{Access, Check, Host},
};
use uuid::Uuid;

use super::{
    access, errors,
    generation::{Generation, OLDEST},
};
use crate::kit::{checkup::Checkup, program};

/// Holds the path of a file that `server.mjs` creates to prove that it was loaded.
pub(super) const PROOF_VARIABLE: &str = "AXIOWL_OPENCODE_PROOF";
const REINSTALL: &str = "run `axiowl install --provider opencode_cli`";

pub(super) fn all(host: &Host) -> Vec<Check> {
    Checkup { version, login, integration }.run_if_usable(host)
}

/// The program's version, or an error if it is too old. It also refreshes the cached generation.
pub(super) fn version(host: &Host) -> Result<String> {
    program::version_since(host, OLDEST).inspect(|version| _ = Generation::learn(host, version))
}

/// What an OpenCode command prints in `folder`. With `read` access, the project's configuration is left out.
pub(super) fn ask_in(host: &Host, folder: &Path, access: Option<Access>, arguments: &[&str]) -> Result<String> {
    ask(host, access::command(host, folder, access)?.args(arguments))
}

fn ask(host: &Host, command: &mut Command) -> Result<String> {
    let said = program::run(host, command.args(Generation::of(host)?.own_server()))?;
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

pub(super) fn plugin_missing() -> Error {
    Error::new(Reason::IntegrationMissing, "OpenCode does not load AxiOwl's plugin").hint(REINSTALL)
}

/// Checks that OpenCode 2 loads our plugin. It runs `models`, since `mcp list` and `plugin list` answer before plugins
/// load.
fn plugin_loads(host: &Host) -> Result<String> {
    fs_err::create_dir_all(host.runtime_folder())?;
    let proof = host.runtime_folder().join(format!("proof-{}", Uuid::new_v4()));
    ask(host, host.command(&host.program()?).arg("models").env(PROOF_VARIABLE, &proof))?;
    fs_err::remove_file(proof).map(|()| "OpenCode loads the plugin".into()).map_err(|_| plugin_missing())
}

fn integration(host: &Host) -> Result<String> {
    if Generation::of(host)? == Generation::Two {
        return plugin_loads(host);
    }
    let servers = ask_in(host, &host.environment().home, None, &["mcp", "list"])?;
    let cause = match server_status(&servers) {
        Some("connected") => return Ok("OpenCode loads the plugin and connects to its MCP server".into()),
        Some(status) => format!("OpenCode lists AxiOwl's MCP server as {status}"),
        None => return Err(plugin_missing()),
    };
    Err(Error::new(Reason::IntegrationMissing, cause).hint(format!("{REINSTALL}; `opencode mcp list` shows more")))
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
