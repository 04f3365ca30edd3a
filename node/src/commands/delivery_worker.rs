//! `axiowl delivery-worker`: the background process that drains a queue, keeps a link, notifies, sweeps or discovers.

use std::path::PathBuf;

use axiowl_core::{Destination, Node, Result};

use crate::output::Exit;

/// Drain one queue, then exit; AxiOwl starts this by itself
#[derive(clap::Args)]
#[group(required = true, multiple = false)]
#[command(
    override_usage = "axiowl delivery-worker [OPTIONS] --request <FILE>",
    after_help = "Example:\n  axiowl --json trace 9d1b2a77 > stuck.json && axiowl -v delivery-worker --request stuck.json"
)]
pub(crate) struct Args {
    /// A JSON file whose `id` names a message; its queue is the one to drain
    #[arg(long, value_name = "FILE")]
    request: Option<PathBuf>,
    #[arg(long, hide = true)]
    queue: Option<Destination>,
    #[arg(long, hide = true)]
    sweep: bool,
    #[arg(long, hide = true)]
    discover: bool,
    #[arg(long, hide = true)]
    notify: bool,
}

impl Args {
    pub(super) fn is_link(&self) -> bool {
        matches!(self.queue, Some(Destination::Peer(_)))
    }

    pub(crate) fn run(self, node: &Node) -> Result<Exit> {
        let queue = self.request.map(|file| node.workers().queue_named_in(&file)).transpose()?.or(self.queue);
        let done = match &queue {
            Some(Destination::Chat(chat)) => node.workers().drain(chat),
            Some(Destination::Peer(peer)) => {
                let peer = peer.clone();
                super::shutdown::until_asked_to_end(node, move |node| axiowl_relay::keep_link(node, &peer))
            }
            None if self.notify => super::shutdown::until_asked_to_end(node, crate::notify::run),
            None if self.sweep => node.store().sweep(),
            None => node.directory().discover(None).into_iter().find_map(|found| found.error).map_or(Ok(()), Err),
        };
        // The error is also logged, because nobody reads a worker's stderr.
        done.map(|()| Exit::Done).inspect_err(|error| {
            let queue = queue.map(tracing::field::display);
            tracing::error!(target: "events", event = "worker_failed", queue, detail = error.detail);
        })
    }
}
