//! Putting a message's files where its reader can open them.

use super::Mail;
use crate::{
    model::{Destination, Message, Result},
    store::Stored,
};

impl Mail {
    /// Makes the reader's copies if it is on this node and has none. Says whether their content was sound. It must not be
    /// called in a transaction.
    pub(crate) fn unpack(&self, stored: &Stored) -> Result<bool> {
        let Destination::Chat(reader) = &stored.envelope.queue else { return Ok(true) };
        if stored.envelope.files == 0
            || stored.envelope.manner.is_seed
            || self.store.read()?.folder_of(stored)?.is_some()
        {
            return Ok(true);
        }
        let vendors = self.directory.local_row(&stored.envelope.to)?.and_then(|row| {
            let provider = self.providers.get(&row.provider).ok()?;
            Some(provider.readable_folder(&self.providers.host_of(provider, &row), &row.chat())?.join("axiowl"))
        });
        self.store.unpack(stored, &vendors.unwrap_or_else(|| self.root.received_by(reader)))
    }

    /// A message as a reader of this node gets it. Files that cannot be copied now have no path, and hold up no mail.
    pub(crate) fn opened(&self, stored: &Stored, body: String) -> Result<Message> {
        self.unpack(stored).ok();
        let folder = self.store.read()?.folder_of(stored)?;
        self.store.described(stored, body, folder.as_deref())
    }
}
