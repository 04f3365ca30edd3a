//! The `axiowl` binary: it reads the environment once, wires the crates together, and translates.

mod commands;
mod completion;
mod help;
mod letter;
mod logging;
mod mcp;
mod notify;
mod output;
#[cfg(test)]
mod reference;
mod setup;
mod terminal;
mod timeline;
mod transfer_bar;
mod watch;
mod words;

use std::{path::PathBuf, process::ExitCode};

use axiowl_core::os;
use clap::{CommandFactory, FromArgMatches, Parser};

use crate::output::Output;

pub(crate) const VERSION: &str = env!("CARGO_PKG_VERSION");

/// Message any AI coding chat by name, on any machine that SSH reaches
#[derive(Parser)]
#[command(
    name = "axiowl",
    version,
    after_help = "\
Example:
  axiowl list agents
  axiowl ask --to reviewer --body \"Review the last commit\"

Exit codes: 0 done, 1 refused or failed, 2 bad usage, 3 still open"
)]
struct Cli {
    /// Print one JSON object a line
    #[arg(long, global = true, help_heading = "Global options")]
    json: bool,
    /// Keep state here, instead of in AXIOWL_HOME or the default root
    #[arg(long, global = true, value_name = "DIR", help_heading = "Global options")]
    state_dir: Option<PathBuf>,
    /// Say on standard error what is being done; twice, also what the libraries do
    #[arg(short, long, global = true, action = clap::ArgAction::Count, help_heading = "Global options")]
    verbose: u8,
    #[command(subcommand)]
    command: commands::Command,
}

impl Cli {
    /// The whole command tree, for help and completion. Ordinary parsing builds only the command that is run, which is quicker.
    fn whole() -> clap::Command {
        let mut command = Self::command();
        command.build();
        help::grouped(command)
    }

    fn read() -> Self {
        let with_help = |_| Self::from_arg_matches(&Self::whole().get_matches());
        Self::try_parse().or_else(with_help).unwrap_or_else(|error| error.exit())
    }
}

fn main() -> ExitCode {
    completion::answer_shell();
    let cli = Cli::read();
    let output = Output::new(cli.json);
    match cli.command.is_background().then(|| os::rerun_without_elevation(cli.command.serves_peers())) {
        Some(Ok(Some(code))) => return code.into(),
        Some(Err(error)) => return ExitCode::from(output.error(&error.into()) as u8),
        Some(Ok(None)) | None => {}
    }
    let outcome = setup::environment(cli.state_dir).and_then(|environment| {
        let filter = environment.variable("AXIOWL_LOG").map(|filter| filter.to_string_lossy());
        // A bad `AXIOWL_LOG` is only a warning, since it must not make a command or a vendor's hook fail.
        if let Err(error) = logging::start(cli.verbose, filter.as_deref(), cli.command.is_background()) {
            output.warn(&error);
            logging::start(0, None, cli.command.is_background())?;
        }
        cli.command.run(environment, &output)
    });
    ExitCode::from(outcome.unwrap_or_else(|error| output.error(&error)) as u8)
}
