//! Putting a message's files where its reader can open them.

use super::Mail;
use crate::{
    model::{Destination, Message, Result},
    store::Stored,
};

impl Mail {
    /// Makes the reader's copies of the attachments, if the reader is on this node and has none yet.
    /// Returns `false` if their content is damaged. It must not be called in a transaction.
    pub(crate) fn unpack(&self, stored: &Stored) -> Result<bool> {
        let Destination::Chat(reader) = &stored.envelope.queue else { return Ok(true) };
        if stored.envelope.files == 0
            || stored.envelope.manner.is_seed
            || self.store.read()?.folder_of(stored)?.is_some()
        {
            return Ok(true);
        }
        let vendors_folder = self.directory.local_row(&stored.envelope.to)?.and_then(|row| {
            let provider = self.providers.get(&row.provider).ok()?;
            Some(provider.readable_folder(&self.providers.host_of(provider, &row), &row.chat())?.join("axiowl"))
        });
        self.store.unpack(stored, &vendors_folder.unwrap_or_else(|| self.root.received_by(reader)))
    }

    /// A message as a reader on this node gets it. If its files cannot be copied now, it is still returned, without
    /// paths.
    pub(crate) fn opened(&self, stored: &Stored, body: String) -> Result<Message> {
        self.unpack(stored).ok();
        let folder = self.store.read()?.folder_of(stored)?;
        self.store.described(stored, body, folder.as_deref())
    }
}
