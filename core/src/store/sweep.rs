//! The daily sweep of old history.

use std::{path::Path, time::Duration};

use super::{Store, staging::SCRATCH};
use crate::{
    model::Result,
    os::{self, Lock, Signal, time},
};

/// How long past its expiry an id is remembered. The origin's clock may have jumped a day while it was resending.
const RESEND_MARGIN: Duration = Duration::from_secs(2 * time::DAY.as_secs());

/// Holds the files that are still being downloaded, in a folder for each peer and message.
pub(crate) const INCOMING: &str = "attachments/incoming";
/// Holds a git repository for each peer and project from which workspaces were made.
pub(crate) const PROJECTS: &str = "attachments/projects";

/// Removes the subfolders of `folder` that were last modified more than `age` ago.
fn remove_stale(folder: &Path, age: Duration) -> Result<()> {
    for path in os::list(folder)?.iter().map(|name| folder.join(name)) {
        if time::modified(&path).is_some_and(|at| time::since(at) > age) {
            fs_err::remove_dir_all(path).ok();
        }
    }
    Ok(())
}

impl Store {
    /// Whether the last sweep was over a day ago. One that seems to lie a day ahead counts too, since the clock was set
    /// back.
    pub(super) fn sweep_is_due(&self) -> bool {
        time::modified(&self.root.sweep_stamp())
            .is_none_or(|swept| time::since(swept).max(time::until(swept)) > time::DAY)
    }

    /// Removes old messages, marks and files. Does nothing if another process is sweeping.
    pub fn sweep(&self) -> Result<()> {
        let Some(_lock) = Lock::attempt(&self.root.lock_path("sweep"))? else { return Ok(()) };
        let untouched = time::ago(self.root.limits().history).as_millisecond();
        let expired = time::ago(RESEND_MARGIN).as_millisecond();
        // A workspace learns from a failed message that the patch in it has to be sent again.
        let is_old = "position IS NULL AND touched_at < ?2 AND expires_at < ?3 AND NOT (state IN ('failed', 'unknown')
            AND EXISTS (SELECT 1 FROM marks WHERE kind = 'workspace' AND instr(value, messages.id)))";
        let mut after = 0;
        let mut pruned = 0;
        // Find each batch of messages before taking the write lock, so that senders never wait for long.
        loop {
            let page = format!("number > ?1 AND {is_old} ORDER BY number LIMIT 500");
            let old = self.read()?.select(&page, (after, untouched, expired))?;
            let Some(last) = old.last() else { break };
            after = last.number;
            for stored in &old {
                let copies = self.read()?.folder_of(stored)?;
                if let Some(folder) = copies {
                    fs_err::remove_dir_all(folder).ok();
                }
            }
            self.write(|tx| {
                for number in old.iter().map(|stored| stored.number) {
                    // The message may have changed since it was found, so the condition is checked again.
                    for stored in tx.select(&format!("number = ?1 AND {is_old}"), (number, untouched, expired))? {
                        tx.delete(&stored)?;
                        pruned += 1;
                    }
                }
                Ok(())
            })?;
        }
        let lapsed = "DELETE FROM marks WHERE kind IN ('approval', 'cancelled', 'count', 'given', 'incoming', 'peer_writer', 'wanted') AND at < ?1";
        self.write(|tx| tx.execute(lapsed, [expired]))?;
        self.sweep_files()?;
        // Catch up on the index now, or the first search after a long time would be slow.
        self.index_new_messages()?;
        // Removes the sockets of processes that were killed.
        for listener in self.root.listeners() {
            listener.ring(Signal::Probe);
        }
        tracing::info!(target: "events", event = "swept", pruned);
        Ok(())
    }

    fn sweep_files(&self) -> Result<()> {
        remove_stale(&self.root.join(SCRATCH), time::DAY)?;
        for (folder, age) in [(INCOMING, RESEND_MARGIN), (PROJECTS, self.root.limits().history)] {
            let folder = self.root.join(folder);
            os::list(&folder)?.iter().try_for_each(|peer| remove_stale(&folder.join(peer), age))?;
        }
        self.sweep_contents()
    }

    /// Moves the write-ahead log into the database's own file, unless someone is reading.
    pub(crate) fn checkpoint(&self) -> Result<()> {
        let _one_writer = self.root.lock("store")?;
        self.read().map(|db| db.checkpoint())
    }
}
