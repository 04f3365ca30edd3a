//! Keeps `docs/cli.md` equal to the command line's own definition.

use std::path::Path;

use clap::{Arg, Command, CommandFactory};

use crate::Cli;

const REWRITE: &str = "AXIOWL_TEST_REWRITE";

/// The whole page. It does not use clap's own help, which depends on the terminal's width.
fn page() -> String {
    let mut root = Cli::command().bin_name("axiowl").disable_help_subcommand(true);
    root.build();
    format!(
        "# Command line\n\nThis page is generated from the code, by `{REWRITE}=1 cargo test --bin axiowl reference`.\n{}",
        section(&mut root, 0)
    )
}

/// The section for a command, followed by those for its subcommands.
fn section(command: &mut Command, depth: usize) -> String {
    let usage = command.render_usage().to_string();
    let mut blocks = vec![
        format!("{} {}", if depth < 2 { "##" } else { "###" }, name(command)),
        format!("{}.", about(command)),
        format!("```\n{}\n```", usage.trim_start_matches("Usage: ").replace("\n       ", "\n")),
    ];
    let visible = command.get_subcommands().filter(|it| !it.is_hide_set());
    let link = |it: &Command| format!("[`{}`](#{})", it.get_name(), name(it).replace(' ', "-"));
    blocks.extend(table("Command", visible.map(|it| (link(it), about(it)))));
    // Global options are listed only in the first section.
    let is_listed = |it: &&Arg| !it.is_hide_set() && (depth == 0 || !(it.is_global_set() || it.get_id() == "help"));
    let arguments = command.get_arguments().filter(is_listed);
    blocks.extend(table("Argument", arguments.filter_map(|it| Some((format!("`{it}`"), meaning(it)?)))));
    blocks.extend(command.get_after_help().map(|examples| format!("```\n{examples}\n```")));

    let below = command.get_subcommands_mut().filter(|it| !it.is_hide_set()).map(|it| section(it, depth + 1));
    format!("\n{}\n{}", blocks.join("\n\n"), below.collect::<String>())
}

fn name(command: &Command) -> &str {
    command.get_bin_name().unwrap()
}

fn about(command: &Command) -> String {
    command.get_about().unwrap().to_string()
}

/// `None` for an argument whose placeholder says it all.
fn meaning(argument: &Arg) -> Option<String> {
    let mut parts: Vec<String> = argument.get_help().map(ToString::to_string).into_iter().collect();
    if argument.get_action().takes_values() {
        let choices: Vec<_> = argument.get_possible_values().iter().map(|it| format!("`{}`", it.get_name())).collect();
        parts.extend((!choices.is_empty()).then(|| format!("[one of {}]", choices.join(", "))));
        parts.extend(argument.get_default_values().iter().map(|it| format!("[default: {}]", it.display())));
    }
    (!parts.is_empty()).then(|| parts.join(" "))
}

fn table(heading: &str, rows: impl Iterator<Item = (String, String)>) -> Option<String> {
    let rows: String = rows.map(|(what, meaning)| format!("\n| {what} | {} |", meaning.replace('|', "\\|"))).collect();
    (!rows.is_empty()).then(|| format!("| {heading} | Meaning |\n|---|---|{rows}"))
}

#[test]
fn the_page_is_up_to_date() {
    let path = Path::new(env!("CARGO_MANIFEST_DIR")).join("../docs/cli.md");
    let page = page();
    if std::env::var_os(REWRITE).is_some() {
        fs_err::write(&path, &page).unwrap();
    }
    // Git may check it out with Windows line ends.
    let stored = fs_err::read_to_string(&path).unwrap().replace("\r\n", "\n");
    let difference = stored.lines().zip(page.lines()).find(|(old, new)| old != new);
    assert!(stored == page, "docs/cli.md is stale, at {difference:?}; run this test with {REWRITE}=1 to rewrite it");
}
