//! The promises, under every fault that can be staged. `tests/run faults` runs these.

mod chaos;
mod checker;
mod clock;
mod disk;
mod kills;
mod power;
mod syncs;
mod upgrade;

use crate::harness::{Machine, new_id, until};

/// Asking restarts whatever was killed, as any command does.
#[track_caller]
pub(crate) fn comes_to_rest(nodes: &[&Machine]) {
    until("no node has work left", || {
        // This reads nothing, but brings up the links that results must come back by.
        nodes.iter().for_each(|node| drop(node.json(&["inbox", "--reply-to", &new_id()])));
        let statuses: Vec<_> = nodes.iter().map(|node| node.json(&["status"]).ok().one()).collect();
        statuses.iter().flat_map(|it| it["queues"].as_array().unwrap()).all(|queue| queue["mailbox"] == true)
    });
}
