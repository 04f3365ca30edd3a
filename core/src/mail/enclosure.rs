//! Gathering all the files that go with one draft: its attachments, and the changes in a repository or a workspace.

use super::{Changes, Draft, Mail, Prepared, Snapshot, without_changes};
use crate::{
    model::{Kind, MessageId, Result},
    store::{Sealed, Staging, Tx},
};

pub(crate) struct Enclosure {
    pub files: Sealed,
    /// Set if the files begin with a workspace's changes.
    pub changes: Option<Changes>,
}

impl Enclosure {
    /// Moves the files into the store. Call it in the transaction that has stored their message.
    pub(crate) fn keep(&self, tx: &Tx, message: MessageId) -> Result<()> {
        self.files.keep(tx)?;
        self.changes.iter().try_for_each(|changes| changes.count_as_sent(tx, message))
    }
}

impl Mail {
    /// Copies the draft's files, and lists them in each of its messages. An answer from a workspace gets its changes.
    pub(super) fn enclose(&self, draft: &Draft, messages: &mut [Prepared]) -> Result<Option<Enclosure>> {
        let mut unsent = None;
        if let [Prepared { envelope, body, .. }] = messages
            && let Some(chat) = envelope.from.key.as_ref().filter(|_| !envelope.from.is_mailbox())
            && envelope.manner.kind == Kind::Answer
            && self.workspace_of(chat)?.is_some()
            && self.takes_files(&envelope.queue)
            && self.store.message(envelope.id)?.is_none()
        {
            unsent = self
                .stage_unsent(chat, &envelope.to)
                .inspect_err(|why| *body = without_changes(body, why))
                .unwrap_or_default();
        }
        if unsent.is_none() && !draft.has_files() {
            return Ok(None);
        }
        let (staging, changes) = unsent.unzip();
        let mut staging = staging.map_or_else(|| Staging::new(&self.root), Ok)?;
        let reach = self.reach_of(&self.directory.sender(&draft.from)?)?;
        if let Some(folder) = draft.changes.as_ref().filter(|_| changes.is_none()) {
            let folder = reach.as_ref().map_or(folder, |reach| &reach.folder);
            Snapshot::take(&self.root, folder, reach.as_ref())?.stage_changes(&mut staging)?;
        }
        self.stage_paths(&mut staging, &draft.attach, reach.as_ref())?;
        let files = staging.seal()?;
        messages.iter_mut().for_each(|message| message.files = files.files());
        Ok(Some(Enclosure { files, changes }))
    }
}
