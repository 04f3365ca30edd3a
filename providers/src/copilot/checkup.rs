//! The checks that `doctor` runs on Copilot CLI.

use axiowl_core::{
    Error, Reason, Result,
    os::{Child, Output},
    provider::{Check, Host},
    text, time,
};
use serde_json::{Value, json};

use super::{SERVER, errors, setup::server_words};
use crate::kit::{checkup::Checkup, program};

const OLDEST: &str = "1.0.89";

pub(super) fn all(host: &Host) -> Vec<Check> {
    Checkup { version, login, integration }.run_if_usable(host)
}

pub(super) fn version(host: &Host) -> Result<String> {
    program::version_since(host, OLDEST).map(|line| line.trim_end_matches('.').into())
}

fn login(host: &Host) -> Result<String> {
    if host.variable("COPILOT_PROVIDER_BASE_URL").is_some() {
        return Ok("not needed with a model of your own".into());
    }
    let status = login_status(host)?;
    match status.pointer("/result/isAuthenticated").and_then(Value::as_bool) {
        Some(true) => Ok(match status.pointer("/result/login").and_then(Value::as_str) {
            Some(user) => format!("logged in as {}", text::excerpt(user, 60)),
            None => "logged in".into(),
        }),
        Some(false) => Err(errors::not_logged_in()),
        None => Err(Error::new(Reason::ProviderUnavailable, "Copilot did not say whether it is logged in")
            .hint("start `copilot`, and see what `/user` says")),
    }
}

/// No command prints the login's status, so we ask the server that Copilot's SDK uses. Gives `null` if it does not
/// answer.
fn login_status(host: &Host) -> Result<Value> {
    let mut server = Child::spawn(host.command(&host.program()?).args(["--server", "--stdio"]))?;
    // We read lines, but an answer ends without a newline. Asking twice lets the second answer's header end that line.
    for id in 1..=2 {
        let request = json!({"jsonrpc": "2.0", "id": id, "method": "auth.getStatus", "params": {}}).to_string();
        server.write(format!("Content-Length: {}\r\n\r\n{request}", request.len()));
    }
    let deadline = time::deadline(host.limits().acceptance);
    while let Output::Line(line) = server.next(deadline) {
        let frame = serde_json::Deserializer::from_str(&line).into_iter::<Value>().next();
        if let Some(answer) = frame.and_then(Result::ok).filter(|frame| frame.get("id").is_some()) {
            return Ok(answer);
        }
    }
    Ok(Value::Null)
}

fn integration(host: &Host) -> Result<String> {
    let said = program::ask(host, &["mcp", "get", SERVER, "--json"])?;
    let servers: Value = serde_json::from_str(&said.stdout).unwrap_or_default();
    let field = |name: &str| servers.get(SERVER).and_then(|server| server.get(name));
    let words = server_words(host);
    let missing = |cause: &str, fix: &str| Err(Error::new(Reason::IntegrationMissing, cause).hint(fix));
    if field("command") != Some(&json!(words.first())) || field("args") != Some(&json!(words.get(1..))) {
        missing("Copilot does not list this AxiOwl's MCP server", "run `axiowl install --provider copilot_cli`")
    } else if field("enabled") == Some(&json!(false)) {
        missing("AxiOwl's MCP server is disabled in Copilot", "run `copilot mcp enable axiowl`")
    } else {
        Ok("Copilot lists AxiOwl's MCP server".into())
    }
}
