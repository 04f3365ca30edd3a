//! The daily sweep of old history.

use std::{path::Path, time::Duration};

use super::{Store, staging::SCRATCH};
use crate::{
    model::Result,
    os::{self, Lock, Signal, time},
};

/// How long past its expiry an id is remembered. The origin's clock may have jumped a day while it was resending.
const RESEND_MARGIN: Duration = Duration::from_secs(2 * time::DAY.as_secs());

/// For each peer, a folder for each message whose files are on their way.
pub(crate) const INCOMING: &str = "attachments/incoming";
/// For each peer, a repository for each project that it has made workspaces of.
pub(crate) const PROJECTS: &str = "attachments/projects";

/// Removes the folders in `folder` whose own entries have not changed for so long.
fn remove_stale(folder: &Path, age: Duration) -> Result<()> {
    for path in os::list(folder)?.iter().map(|name| folder.join(name)) {
        if time::modified(&path).is_some_and(|at| time::since(at) > age) {
            fs_err::remove_dir_all(path).ok();
        }
    }
    Ok(())
}

impl Store {
    pub(crate) fn sweep_is_due(&self) -> bool {
        time::modified(&self.root.sweep_stamp())
            .is_none_or(|swept| time::since(swept).max(time::until(swept)) > time::DAY)
    }

    pub fn sweep(&self) -> Result<()> {
        let Some(_lock) = Lock::attempt(&self.root.lock_path("sweep"))? else { return Ok(()) };
        let [untouched, expired] =
            [self.root.limits().history, RESEND_MARGIN].map(|age| time::ago(age).as_millisecond());
        let is_old = "position IS NULL AND touched_at < ?2 AND expires_at < ?3";
        let (mut after, mut pruned) = (0, 0);
        // A few at a time, and found before the lock is taken, so that senders never wait for long.
        loop {
            let page = format!("number > ?1 AND {is_old} ORDER BY number LIMIT 500");
            let old = self.read()?.select(&page, (after, untouched, expired))?;
            let Some(last) = old.last() else { break };
            after = last.number;
            for stored in &old {
                self.read()?.folder_of(stored)?.map(fs_err::remove_dir_all);
            }
            self.write(|tx| {
                for number in old.iter().map(|stored| stored.number) {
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
        // Otherwise the first search after a long time would have all of this to do.
        self.index_new_messages()?;
        // Removes the sockets of processes that were killed.
        self.root.listeners().iter().for_each(|listener| _ = listener.ring(Signal::Probe));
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

    /// Leaves all that is stored in the database's own file, unless someone is reading.
    pub(crate) fn empty_log(&self) -> Result<()> {
        let _one_writer = self.root.lock("store")?;
        self.read().map(|db| db.empty_log())
    }
}
