use std::path::PathBuf;

use axiowl_core::{Error, Node, NodeName, NodeSummary, Result};
use axiowl_relay::{Join, NotPaired, Progress, Provision};
use indicatif::ProgressBar;
use serde::Serialize;

use crate::{
    output::{Exit, Output},
    terminal,
    transfer_bar::bytes_bar,
};

/// Join a machine that SSH reaches
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  axiowl node add gpu
  axiowl node add dev@gpu.example.org --install
  axiowl node add ssh://dev@10.0.0.7:2222 --name gpu --identity ~/.ssh/id_ed25519")]
pub(crate) struct Args {
    /// As for ssh: HOST, USER@HOST or ssh://USER@HOST:PORT
    destination: String,
    /// Its name if it has none yet, and otherwise an alias
    #[arg(long)]
    name: Option<NodeName>,
    /// The private key to log in with first
    #[arg(long, value_name = "KEY")]
    identity: Option<PathBuf>,
    /// The fingerprint that its host key must have; repeat it for a bastion's
    #[arg(long = "host-key", value_name = "SHA256:…", value_parser = axiowl_relay::fingerprint)]
    host_keys: Vec<String>,
    /// First copy AxiOwl there if it is missing or older, and set up the providers that are found there
    #[arg(long)]
    install: bool,
    /// With --install: copy this binary, built for that machine, instead of the running one
    #[arg(long, value_name = "FILE", requires = "install")]
    from: Option<PathBuf>,
    /// Keep logging in with your own identity, and leave authorized_keys alone
    #[arg(long)]
    no_pair: bool,
    /// Let it take the place of a different node that has its name
    #[arg(long)]
    replace: bool,
}

struct Installing<'a> {
    output: &'a Output,
    /// Drawn on stderr, and only if that is a terminal.
    bar: ProgressBar,
}

impl Progress for Installing<'_> {
    fn step(&self, line: &str) {
        self.output.note(line);
    }

    fn copied(&self, bytes: u64, of: u64) {
        self.bar.set_length(of);
        self.bar.set_position(bytes);
        if bytes == of {
            self.bar.finish();
        }
    }
}

#[derive(Serialize)]
struct Added {
    #[serde(flatten)]
    node: NodeSummary,
    version: String,
    paired: bool,
    unattended: bool,
}

impl Args {
    pub(crate) fn run(self, node: &Node, output: &Output) -> Result<Exit> {
        let identity = self
            .identity
            .map(|path| if path.starts_with("~") { Ok(path) } else { std::path::absolute(path) })
            .transpose()?;
        let request = Join {
            destination: self.destination,
            name: self.name,
            identity,
            host_keys: self.host_keys,
            no_pair: self.no_pair,
            replace: self.replace,
        };
        let progress = Installing { output, bar: bytes_bar() };
        let install = self.install.then_some(Provision { from: self.from.as_deref(), progress: &progress });
        let joined = axiowl_relay::join(node, &request, install, terminal::person())?;
        let name = joined.row.node_id.clone();
        match joined.not_paired {
            Some(NotPaired::KeyIgnored) => output.note(&format!(
                "note: {name} did not let this node's key in; its SSH server seems to ignore authorized_keys\n\
                 hint: for an administrator, Windows reads %ProgramData%\\ssh\\administrators_authorized_keys instead; \
                 docs/windows.md says how to pair there"
            )),
            Some(NotPaired::Unrestricted) => output.note(&format!(
                "note: {name} lets this node in whatever its key, so the link has no restriction: it can do all that \
                 the account can, and grants there do not bind it\n\
                 hint: to restrict it, have its SSH server ask for a key, and run `axiowl node add` again"
            )),
            None => {}
        }
        if let Err(failure) = &joined.unattended {
            let cause =
                Error::invalid(format!("the link to {name} cannot come up by itself: {}", failure.error.detail));
            output.warn(
                &cause.hint(format!("`axiowl node connect {name}` holds it in a terminal, where it can ask you")),
            );
        }
        let login =
            if joined.paired { "this node's own key, which can run only the relay" } else { "your own SSH identity" };
        let aliases: String = joined.row.aliases.iter().map(|alias| format!(", also called {alias}")).collect();
        let unattended = joined.unattended.is_ok();
        let added = Added {
            node: node.views().summarise(joined.row),
            version: joined.version,
            paired: joined.paired,
            unattended,
        };
        output.item(&added, || {
            format!("added {name}{aliases} (AxiOwl {}); the link logs in with {login}", added.version)
        })?;
        Ok(Exit::Done)
    }
}
