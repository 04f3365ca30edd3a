use std::path::PathBuf;

use axiowl_core::{Error, Node, NodeName, NodeSummary, Result};
use axiowl_relay::{Join, NotPaired, Progress, Provision, Way};
use indicatif::ProgressBar;
use serde::Serialize;

use crate::{
    output::{Exit, Output},
    terminal,
    transfer_bar::bytes_bar,
};

/// Join a machine that SSH reaches, or a container
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  axiowl node add gpu
  axiowl node add dev@gpu.example.org --install
  axiowl node add ssh://dev@10.0.0.7:2222 --name gpu --identity ~/.ssh/id_ed25519
  axiowl node add --command 'docker exec -i box' --name box --install")]
pub(crate) struct Args {
    /// As for ssh: HOST, USER@HOST or ssh://USER@HOST:PORT
    #[arg(required_unless_present = "command")]
    destination: Option<String>,
    /// Reach it by putting this before a command, instead of by SSH; it is split into words, and meets no shell
    #[arg(long, requires = "name", conflicts_with_all = ["destination", "identity", "host_keys", "no_pair"])]
    command: Option<String>,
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
    /// With --install: copy this binary, built for that machine, instead of the one that AxiOwl has for it
    #[arg(long, value_name = "FILE", requires = "install")]
    from: Option<PathBuf>,
    /// Keep logging in with your own identity, and leave authorized_keys alone
    #[arg(long)]
    no_pair: bool,
    /// Let it take the place of a different node that has its name
    #[arg(long)]
    replace: bool,
}

pub(super) struct Installing<'a> {
    output: &'a Output,
    /// Drawn on stderr, and only if that is a terminal.
    bar: ProgressBar,
}

impl<'a> Installing<'a> {
    pub(super) fn new(output: &'a Output) -> Self {
        Self { output, bar: bytes_bar() }
    }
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
    paired: bool,
    unattended: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    providers: Option<Vec<String>>,
}

/// A link starts in another folder. `~` is left for the SSH client, as `ssh` takes it too.
pub(super) fn lasting_path(key: Option<PathBuf>) -> Result<Option<PathBuf>> {
    Ok(key.map(|path| if path.starts_with("~") { Ok(path) } else { std::path::absolute(path) }).transpose()?)
}

impl Args {
    pub(crate) fn run(self, node: &Node, output: &Output) -> Result<Exit> {
        let way = match self.command {
            // It will run outside every sandbox, whenever there is mail.
            Some(line) => node.directory().require_person("give a node a command").map(|()| Way::Command(line))?,
            None => Way::of_destination(&self.destination.unwrap_or_default())?,
        };
        let request = Join {
            way,
            name: self.name,
            identity: lasting_path(self.identity)?,
            host_keys: self.host_keys,
            no_pair: self.no_pair,
            replace: self.replace,
        };
        let progress = Installing::new(output);
        let install = self.install.then_some(Provision { from: self.from.as_deref(), progress: &progress });
        let joined = axiowl_relay::join(node, &request, install, terminal::person())?;
        let name = joined.row.name().clone();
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
            Some(NotPaired::OnlySshProgram(cause)) => output.note(&format!(
                "note: the link to {name} runs the ssh program, which gets in where AxiOwl's own client does not: {}",
                cause.detail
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
        if !joined.has_listed {
            output.note(&format!("note: {name} is still looking for its chats; `axiowl discover` lists them later"));
        }
        let link = match &joined.row.command {
            Some(command) => format!("runs through `{command}`"),
            None if joined.paired => "logs in with this node's own key, which can run only the relay".into(),
            None => "logs in with your own SSH identity".into(),
        };
        let aliases: String = joined.row.aliases.iter().map(|alias| format!(", also called {alias}")).collect();
        let unattended = joined.unattended.is_ok();
        let added = Added {
            node: node.views().summarise(joined.row),
            providers: joined.providers,
            paired: joined.paired,
            unattended,
        };
        output.item(&added, || format!("added {name}{aliases} (AxiOwl {}); the link {link}", joined.version))?;
        Ok(Exit::Done)
    }
}
