//! Starting workers: when there is new work, and when earlier work has none.

use std::{
    path::{Path, PathBuf},
    time::{Duration, SystemTime},
};

use serde_json::json;

use crate::{
    Destination, Error, MessageId, Node, Result,
    os::{self, Signal},
    time,
};

/// A worker stays for work that is due within this time. Work that is further off waits for a later command.
pub(crate) const SOON: Duration = Duration::from_mins(10);

/// The program file as it was when this process began.
pub(crate) struct Installed {
    path: PathBuf,
    stamp: Option<(u64, SystemTime)>,
}

impl Installed {
    pub(crate) fn now(node: &Node) -> Self {
        let path = node.environment().program.clone();
        Self { stamp: stamp(&path), path }
    }

    pub(crate) fn was_replaced(&self) -> bool {
        stamp(&self.path).is_some_and(|now| Some(now) != self.stamp)
    }
}

fn stamp(path: &Path) -> Option<(u64, SystemTime)> {
    let file = path.metadata().ok()?;
    Some((file.len(), file.modified().ok()?))
}

impl Node {
    /// Makes sure that someone looks at a queue. The work is on disk already, so a failure here only delays it.
    pub(crate) fn wake(&self, destination: &Destination) {
        if matches!(destination, Destination::Peer(_)) {
            self.note_ssh_agent();
        }
        if !self.queue(destination.clone()).ring(Signal::Wake) {
            self.start_worker(&["--queue", &destination.to_string()]);
        }
    }

    pub(crate) fn start_worker(&self, arguments: &[&str]) {
        let mut command = self.environment().worker();
        command.arg("delivery-worker").args(arguments).current_dir(&self.environment().root);
        // The lock goes along as its standard input, so that it counts as running from this moment on.
        let started = self.mark_running().and_then(|running| Ok(os::spawn_detached(command.stdin(running))?));
        if let Err(error) = started {
            self.log_event("worker_not_started", json!({"arguments": arguments, "detail": error.to_string()}));
        }
    }

    /// While the result lives, `wait_for_workers` waits.
    pub fn mark_running(&self) -> Result<os::Lock> {
        Ok(os::Lock::shared(&self.root.lock_path("running"))?)
    }

    /// Returns when no worker or relay session uses the root, so that it can be deleted.
    pub fn wait_for_workers(&self) -> Result<()> {
        self.root.lock("running").map(drop)
    }

    /// Starts the workers that a kill or a reboot took away, and the sweep once a day. Every command calls this.
    pub fn restart_overdue(&self) -> Result<()> {
        for destination in self.destinations_in("spool/due")? {
            let queue = self.queue(destination);
            let Some(wait) = queue.due().map(|due| time::until(due.at)).filter(|wait| *wait <= SOON) else { continue };
            // Whoever left the work may have been killed before it could ring.
            if !queue.ring(if wait.is_zero() { Signal::Wake } else { Signal::Probe }) {
                self.start_worker(&["--queue", &queue.destination.to_string()]);
            }
        }
        if self.sweep_is_due() {
            os::touch(&self.root.sweep_stamp())?;
            self.start_worker(&["--sweep"]);
        }
        Ok(())
    }

    /// Looks for chats in another process, so that a long-lived one stays small. Open links pass on what changes.
    pub fn discover_in_background(&self) {
        self.start_worker(&["--discover"]);
    }

    /// While the result lives, links stay up however idle they are.
    pub fn mark_served(&self) -> Result<os::Bell> {
        Ok(self.root.bells().listen("serve")?)
    }

    pub fn is_served(&self) -> bool {
        self.root.bells().ring("serve", Signal::Probe)
    }

    /// The queue of the stored message that `file` is.
    pub fn queue_of(&self, file: &Path) -> Result<Destination> {
        let name = file.file_name().unwrap_or_default().to_string_lossy();
        let id: MessageId = name.rsplit('.').next().unwrap_or_default().parse().map_err(|_| {
            Error::invalid(format!("{} is not a stored message", file.display()))
                .hint("name a file under spool/messages")
        })?;
        Ok(self.known(id)?.envelope.queue)
    }
}
