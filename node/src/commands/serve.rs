//! `axiowl serve`: the optional daemon, which keeps links up and restarts workers.

use std::{
    net::{SocketAddr, TcpListener},
    process::Stdio,
    time::Duration,
};

use axiowl_core::{Error, Node, Reason, Result, os};
use axiowl_relay::Listener;
use serde_json::json;

use crate::output::{Exit, Output};

/// How soon a killed worker or a new peer is noticed. Retries do not depend on it, since workers time those themselves.
const POLL: Duration = Duration::from_secs(3);

/// Keep every link up and every retry on time; optional
#[derive(clap::Args)]
#[command(after_help = "Examples:\n  axiowl serve\n  axiowl serve --listen 0.0.0.0:37661")]
pub(crate) struct Args {
    /// Also be an SSH server that runs only the relay, for the keys of `axiowl node trust`
    #[arg(long, value_name = "ADDRESS", num_args = 0..=1, default_missing_value = "127.0.0.1:37661")]
    pub(super) listen: Option<SocketAddr>,
    /// Go on in the background, with no window
    #[arg(long)]
    detach: bool,
}

impl Args {
    pub(crate) fn run(self, node: &Node, output: &Output) -> Result<Exit> {
        if self.detach {
            // The address is checked here, because nobody would see the detached process fail.
            self.listen.map(check_address).transpose()?;
            let mut command = node.environment().worker();
            command.arg("serve").args(self.listen.map(|address| format!("--listen={address}"))).stdin(Stdio::null());
            os::spawn_detached(command.current_dir(&node.environment().root))?;
            return Ok(Exit::Done);
        }
        let (_running, asked_to_end) = node.workers().join_background()?;
        let _served = node.workers().mark_served()?.subscribe(|_| {});
        let listener = self.listen.map(|address| Listener::start(node, address)).transpose()?;
        let address = listener.as_ref().map(Listener::address);
        let host_key = address
            .map(|_| axiowl_relay::public_key(node).and_then(|key| axiowl_relay::fingerprint(&key)))
            .transpose()?;
        output.item(&json!({"node": node.name(), "listening": address, "host_key": host_key}), || {
            match address.zip(host_key.as_ref()) {
                Some((address, host_key)) => {
                    format!("serving {}; listening on {address} with the host key {host_key}", node.name())
                }
                None => format!("serving {}", node.name()),
            }
        })?;
        let mut last_error = None;
        loop {
            let error = restart_workers(node).err();
            if error != last_error
                && let Some(error) = &error
            {
                output.warn(error);
            }
            last_error = error;
            if asked_to_end.wait(POLL) == Some(os::Signal::Wake) {
                return Ok(Exit::Done);
            }
        }
    }
}

fn check_address(address: SocketAddr) -> Result<()> {
    TcpListener::bind(address).map(drop).map_err(|error| {
        Error::new(Reason::IoError, format!("cannot listen on {address}: {error}"))
            .hint("stop what listens there, or pass another ADDRESS to --listen")
    })
}

/// Starts a worker for each overdue queue, and for each peer that can be dialled and has none.
fn restart_workers(node: &Node) -> Result<()> {
    node.store().restart_overdue()?;
    node.directory()
        .node_rows()?
        .iter()
        .filter(|peer| peer.may_be_dialled())
        .for_each(|peer| node.peers().bring_up(&peer.node_id));
    Ok(())
}
