//! Keeping a turn that we host within its chat's permissions.

use std::{path::Path, process::Command};

use axiowl_core::{
    Error, Reason, Result,
    provider::{Access, CREATE_TOOL, Chat, Host},
};

use super::{SERVER, allow, home, policies};

/// Denied unless access is `full`. Without a window, Gemini lets the model enter and leave plan mode, and then approves
/// everything.
const PLAN_TOOLS: &[&str] = &["enter_plan_mode", "exit_plan_mode"];
/// Denied in a `read` turn, since the user's own policies might allow them. Allowing only the reading tools instead
/// would override the user's denials of those.
pub(super) const WRITING_TOOLS: &[&str] = &["write_file", "replace", "activate_skill", "discovered_tool_*", SHELL_TOOL];
pub(super) const SHELL_TOOL: &str = "run_shell_command";
/// Matches the arguments of an edit of what a later turn would run: Gemini's settings, git's hooks or a `.env` file. A
/// quote in the path would hide the rest of it from this pattern, so that matches too.
const PLANTS_CODE: &str =
    r#""file_path":"[^"]*(\\"|(?<=["/\\])\.([Gg][Ee][Mm][Ii][Nn][Ii]|[Gg][Ii][Tt]|[Ee][Nn][Vv])["/\\])"#;
/// Matches the arguments of a command with a redirection, which older versions let through in `auto_edit`.
const REDIRECTS: &str = r#""command":"(\\.|[^"\\])*[<>]"#;
const TRUST_VARIABLE: &str = "GEMINI_CLI_TRUST_WORKSPACE";

/// Refuses an access that we could not enforce, because an administrator's policies leave no room for ours.
pub(super) fn check(host: &Host, cwd: &Path, access: Option<Access>) -> Result<()> {
    if matches!(access, Some(Access::Read | Access::Write)) && policies::is_managed(host, cwd) {
        return Err(Error::new(Reason::Unsupported, "Gemini CLI has admin policies here, and cannot add AxiOwl's")
            .hint("create a chat without --access, or give this one `full`; those policies then decide"));
    }
    Ok(())
}

/// Adds the options and policies that keep a run in `cwd` within the chat's access.
pub(super) fn limit(host: &Host, command: &mut Command, cwd: &Path, chat: &Chat) -> Result<()> {
    let access = chat.access;
    if access == Some(Access::Full) {
        command.arg("--approval-mode=yolo");
        return Ok(());
    }
    if policies::is_managed(host, cwd) {
        return check(host, cwd, access);
    }
    let mut denied = PLAN_TOOLS.to_vec();
    if access == Some(Access::Read) {
        denied.extend(WRITING_TOOLS);
        command.args(["--approval-mode=default", "--allowed-mcp-server-names", SERVER, "--extensions=none"]);
        leave_out_project(host, command, cwd);
    } else {
        denied.extend(policies::allows_any_command(host, cwd).then_some(SHELL_TOOL));
        command.args(access.map(|_| "--approval-mode=auto_edit"));
        allow::add(host, command, cwd, &chat.allow)?;
    }
    // Creating agents is safe to allow, since our MCP server keeps a new agent within this turn's access.
    let policy = format!(
        "[[rule]]\ntoolName = {denied:?}\ndecision = \"deny\"\npriority = 999\n\n\
         [[rule]]\ntoolName = [\"write_file\", \"replace\"]\nargsPattern = '{PLANTS_CODE}'\ndecision = \"deny\"\npriority = 999\n\n\
         [[rule]]\ntoolName = {SHELL_TOOL:?}\nargsPattern = '{REDIRECTS}'\ndecision = \"deny\"\npriority = 999\n\n\
         [[rule]]\nmcpName = {SERVER:?}\ntoolName = {CREATE_TOOL:?}\ndecision = \"allow\"\npriority = 900\n"
    );
    // An admin policy adds to the user's own policies, whereas `--policy` would replace them.
    command.arg("--admin-policy").arg(policies::write(host, &policy)?);
    Ok(())
}

/// Keeps a trusted project's hooks, servers and commands from running.
fn leave_out_project(host: &Host, command: &mut Command, cwd: &Path) {
    let settings = cwd.join(".gemini/settings.json");
    if settings.exists() && settings != home::folder(host).join("settings.json") {
        // Gemini reads its settings before it applies `--skip-trust`, so it skips the project's and still runs the
        // turn.
        command.env(TRUST_VARIABLE, "false").args(home::trusts(host, cwd).then_some("--skip-trust"));
    }
    // Gemini loads the project's `.env` files, where a variable such as BASH_ENV would run the project's code. It
    // leaves alone a variable that is already set, so each is set to be empty.
    let above = cwd.ancestors().take_while(|folder| *folder != host.environment().home);
    let paths = above.flat_map(|folder| [".gemini/.env", ".env"].map(|name| folder.join(name)));
    for file in paths.filter(|path| path.is_file()).filter_map(|path| fs_err::read(path).ok()) {
        for name in assigned_names(&String::from_utf8_lossy(&file)).filter(|name| !is_needed_for_model(name)) {
            if command.get_envs().all(|(set, _)| set != name) {
                command.env(name, "");
            }
        }
    }
}

/// Every word that stands before `=` or `:`. That is more than Gemini's parser takes for a name, and never less.
fn assigned_names(file: &str) -> impl Iterator<Item = &str> {
    let before_signs = file.split_inclusive(['=', ':']).filter_map(|piece| piece.strip_suffix(['=', ':']));
    let is_in_word = |c: char| c.is_ascii_alphanumeric() || c == '_';
    let is_blank = |c: char| c.is_whitespace() || c == '\u{feff}';
    let words =
        before_signs.filter_map(move |piece| piece.trim_end_matches(is_blank).rsplit(|c| !is_in_word(c)).next());
    words.filter(|word| !word.is_empty())
}

fn is_needed_for_model(variable: &str) -> bool {
    ["GEMINI_API_KEY", "GEMINI_MODEL"].contains(&variable)
        || variable.starts_with("GOOGLE_")
        || variable.to_ascii_uppercase().ends_with("_PROXY")
}

#[test]
fn every_spelling_of_an_assignment_is_found() {
    let file = String::from_utf8_lossy(b"# caf\xe9\nexport\tA=1\rB : 2\n  C\n=3\nD");
    assert_eq!(Vec::from_iter(assigned_names(&file)), ["A", "B", "C"]);
}
