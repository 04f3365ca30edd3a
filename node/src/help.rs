//! The top-level help, with the commands grouped by task.

use clap::Command;

const GROUPS: [(&str, &[&str]); 6] = [
    ("Send and read", &["send", "ask", "inbox", "show", "trace", "retry", "cancel"]),
    ("Keep watch", &["status", "watch", "approvals", "approve", "deny"]),
    ("Agents and machines", &["list", "create", "agent", "discover", "node"]),
    ("Set up and look after", &["demo", "install", "uninstall", "doctor", "serve", "shutdown"]),
    ("Get help", &["help", "completions"]),
    ("Run by other programs", &["mcp-server", "relay-session", "delivery-worker", "hook"]),
];

/// Gives `command` the grouped help. It must have been built, or the descriptions of its subcommands are missing.
pub(crate) fn grouped(command: Command) -> Command {
    let style = command.get_styles().get_header();
    let line = |name: &&str| Some(format!("  {name:<16} {}\n", command.find_subcommand(name)?.get_about()?));
    let group = |(heading, names): (&str, &[&str])| {
        format!("{style}{heading}:{style:#}\n{}\n", names.iter().filter_map(line).collect::<String>())
    };
    let groups = GROUPS.map(group).concat();
    let options = format!("{style}Options:{style:#}\n{{options}}");
    command.help_template(format!(
        "{{about-with-newline}}\n{{usage-heading}} {{usage}}\n\n{groups}{options}{{after-help}}"
    ))
}

#[test]
fn every_command_is_in_one_group() {
    let whole = crate::Cli::whole();
    let mut commands: Vec<_> = whole.get_subcommands().filter(|it| !it.is_hide_set()).map(Command::get_name).collect();
    let mut grouped: Vec<_> = GROUPS.iter().flat_map(|(_, names)| names.iter().copied()).collect();
    commands.sort_unstable();
    grouped.sort_unstable();
    assert_eq!(commands, grouped);
}
