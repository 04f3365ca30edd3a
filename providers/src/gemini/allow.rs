//! A chat's allowed commands as a policy. It is a user policy, since an admin policy would override the user's denials.

use std::{path::Path, process::Command};

use axiowl_core::{
    Error, Reason, Result,
    provider::{AllowedCommand, Host},
};

use super::{access::SHELL_TOOL, home, policies};

/// Just above Gemini's rule that denies all commands outside `tools.allowed`, and below its rule for `tools.exclude`.
const PRIORITY: i64 = 295;

/// What keeps us from allowing commands in this folder.
fn obstacle(host: &Host, cwd: &Path) -> Option<&'static str> {
    if policies::is_managed(host, cwd) {
        Some("it has admin policies here")
    } else if policies::has_setting(host, cwd, "policyPaths") {
        Some("a policy of AxiOwl's would take the place of your `policyPaths`")
    } else if policies::allows_any_command(host, cwd) {
        Some("a rule of yours allows the shell as a whole, so AxiOwl has to withhold it")
    } else {
        None
    }
}

pub(super) fn check(host: &Host, command: &AllowedCommand) -> Result<()> {
    let Some(why) = obstacle(host, &host.environment().home) else { return Ok(()) };
    Err(Error::new(Reason::Unsupported, format!("Gemini CLI cannot be allowed `{command}`: {why}"))
        .hint("leave out --allow, and allow only such commands by name in Gemini's own policies"))
}

pub(super) fn add(host: &Host, command: &mut Command, cwd: &Path, allow: &[AllowedCommand]) -> Result<()> {
    if allow.is_empty() || obstacle(host, cwd).is_some() {
        return Ok(());
    }
    // Our priority stays below that of every user rule that denies or asks, so that those still win.
    let rules = policies::user_rules(host, cwd);
    let stricter = rules.iter().filter(|rule| rule["decision"] != "allow").filter_map(|rule| rule["priority"].as_i64());
    let priority = stricter.map(|priority| priority.saturating_sub(1)).fold(PRIORITY, i64::min).max(0);
    let prefixes = serde_json::to_string(&allow.iter().map(AllowedCommand::as_str).collect::<Vec<_>>())?;
    let policy = format!(
        "[[rule]]\ntoolName = {SHELL_TOOL:?}\ncommandPrefix = {prefixes}\ndecision = \"allow\"\npriority = {priority}\n"
    );
    // `--policy` replaces the user's policy folder, so that is passed too. It goes first, to win a tie in priority.
    let theirs = home::folder(host).join("policies");
    policies::check_no_comma(&theirs, "GEMINI_CLI_HOME")?;
    command.arg("--policy").arg(theirs).arg("--policy").arg(policies::write(host, &policy)?);
    Ok(())
}
