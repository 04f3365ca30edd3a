//! `axiowl shutdown`, and the way in which a background process obeys it.

use std::{sync::mpsc, thread, time::Duration};

use axiowl_core::{Node, Result};
use serde_json::json;

use crate::output::{Exit, Output};

/// End this node's workers, links and `serve`; waiting mail stays, and the next command takes it up again
#[derive(clap::Args)]
#[command(after_help = "Example:\n  axiowl shutdown --timeout 5m")]
pub(crate) struct Args {
    /// How long the turns that AxiOwl hosts may go on, before they are ended and their senders told
    #[arg(long, value_name = "DURATION", default_value = "30s", value_parser = humantime::parse_duration)]
    timeout: Duration,
}

impl Args {
    pub(crate) fn run(self, node: &Node, output: &Output) -> Result<Exit> {
        node.directory().require_watched("shut this node down")?;
        let ended = node.workers().shut_down(self.timeout)?;
        output.item(&json!({"node": node.name(), "turns_ended": ended}), || {
            let turns = if ended > 0 { format!("; turns that had to be ended: {ended}") } else { String::new() };
            format!("nothing of {} runs in the background{turns}", node.name())
        })?;
        Ok(Exit::Done)
    }
}

/// Runs `work` until it is done or `shutdown` asks this process to end. The work is then abandoned where it stands, so
/// another process must be able to resume it from the store at any point.
pub(super) fn until_asked_to_end(node: &Node, work: impl FnOnce(&Node) -> Result<()> + Send + 'static) -> Result<()> {
    let (_running, bell) = node.workers().join_background()?;
    let (done, outcome) = mpsc::channel();
    let asked = done.clone();
    let node = node.clone();
    let _bell = bell.subscribe(move |_| drop(asked.send(Ok(()))));
    thread::spawn(move || done.send(work(&node)).is_ok());
    outcome.recv().unwrap_or(Ok(()))
}
