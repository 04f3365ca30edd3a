//! Having the other machine's AxiOwl set up its providers, and learning from it what was done.

use axiowl_core::{Error, text};
use serde::Deserialize;
use serde_json::json;

use super::{
    Progress, Providers, VERSION,
    script::{Job, Shell},
};
use crate::failure::{DialError, Step};

/// A line of `axiowl --json install`.
#[derive(Deserialize)]
#[serde(untagged)]
enum Report {
    Done { provider: String, changes: Vec<Change> },
    Failed(Error),
}

#[derive(Deserialize)]
struct Change {
    path: String,
    action: String,
}

/// Returns the providers that are now set up.
pub(super) fn providers(
    shell: &Shell,
    program: &str,
    which: Providers,
    progress: &dyn Progress,
) -> Result<Vec<String>, DialError> {
    let refresh = if which == Providers::AlreadySetUp { " --refresh" } else { "" };
    let script = format!("exec {} --json install --new-terminal{refresh}", text::shell_word(program));
    let what = "`axiowl install`";
    let (lines, ending) = shell.run(Job { what, script: &script, input: vec![] }, &|_| {})?;
    let mut done = vec![];
    let mut failures = vec![];
    for report in lines.iter().filter_map(|line| serde_json::from_str(line).ok()) {
        match report {
            Report::Done { provider, changes } => {
                progress.step(&format!("{provider}: {}", describe(&changes)));
                done.push(provider);
            }
            Report::Failed(error) => failures.push(error),
        }
    }
    if let Some(reason) = failures.first().map(|error| error.reason) {
        let details = Vec::from_iter(failures.iter().map(|error| error.detail.as_str())).join("; ");
        let hints = Vec::from_iter(failures.iter().filter_map(|error| error.hint.as_deref())).join("\n");
        let detail = format!("{what} on {} failed: {details}", shell.machine);
        return Err(DialError::new(
            Step::Install,
            Error { hint: Some(hints).filter(|it| !it.is_empty()), ..Error::new(reason, detail) },
        ));
    }
    if ending.code != Some(0) {
        return Err(shell.failure(what, &ending.stderr));
    }
    let is_warning = |line: &&str| line.starts_with("warning: ") || line.starts_with("hint: ");
    ending.stderr.lines().filter(is_warning).for_each(|line| progress.step(line));
    if done.is_empty() && which == Providers::Found {
        progress.step(
            "warning: no provider was set up, because a new terminal there finds no agent's program\n\
             hint: install one, then run `axiowl install` there",
        );
    }
    Ok(done)
}

fn describe(changes: &[Change]) -> String {
    let described = changes.iter().map(|Change { path, action }| match action.as_str() {
        "create" => format!("created {path}"),
        "edit" => format!("edited {path}"),
        "delete" => format!("deleted {path}"),
        _ => format!("ran {path}"),
    });
    described.reduce(|earlier, next| format!("{earlier}, {next}")).unwrap_or_else(|| "nothing to change".into())
}

pub(super) fn probe(shell: &Shell, program: &str) -> Result<(), DialError> {
    let client = json!({"protocolVersion": "2025-06-18", "capabilities": {}, "clientInfo": {"name": "axiowl", "version": VERSION}});
    let requests = [
        json!({"jsonrpc": "2.0", "id": 1, "method": "initialize", "params": client}),
        json!({"jsonrpc": "2.0", "method": "notifications/initialized"}),
        json!({"jsonrpc": "2.0", "id": 2, "method": "tools/list"}),
    ];
    let what = "starting the MCP server";
    let script = format!("exec {} mcp-server", text::shell_word(program));
    let input = requests.map(|request| format!("{request}\n")).concat().into();
    let answers = shell.expect(Job { what, script: &script, input }, &|_| {})?;
    match answers.iter().any(|answer| answer.contains("\"name\":\"axiowl_send_message\"")) {
        true => Ok(()),
        false => Err(shell.failure(what, "it lists no axiowl_send_message")),
    }
}
