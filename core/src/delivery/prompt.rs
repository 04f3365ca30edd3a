//! The text that a chat is given.

use crate::{
    directory::AgentRow,
    mail::Mail,
    model::{Destination, Kind, Phase, Result, envelope::Context},
    store::{Db, Stored},
};

/// How many notes and progress reports go in with one message, and how long they may be together. The rest go with the next.
const MOST_KEPT: usize = 50;
const KEPT_BYTES: i64 = 512 << 10;

/// A body within its envelope.
pub(super) fn visible_body(mail: &Mail, db: &Db, stored: &Stored, body: &str, row: &AgentRow) -> Result<String> {
    let envelope = &stored.envelope;
    let parent = stored.envelope.reply_to.map(|id| db.message(id)).transpose()?.flatten();
    // The parent is quoted only to a chat that sent or received it.
    let parent = parent.filter(|it| it.envelope.from.is_same(&envelope.to) || it.envelope.to.is_same(&envelope.to));
    let context = Context {
        parent: parent.map(|parent| db.body(&parent)).transpose()?.flatten(),
        role: row.role.clone().filter(|_| envelope.manner.kind == Kind::Request),
        lacks_tools: mail.directory.lacks_tools(row),
        files: db.attachments(stored)?,
        folder: db.folder_of(stored)?.unwrap_or_default(),
    };
    Ok(envelope.visible_body(body, &mail.root.names, &context))
}

/// Whether the message's files have been copied to its reader. A transaction can only check that, since the copying
/// must be done outside one.
pub(super) fn is_unpacked(db: &Db, stored: &Stored) -> bool {
    stored.envelope.files == 0 || db.folder_of(stored).is_ok_and(|folder| folder.is_some())
}

/// The notes and progress reports that go in with the chat's next message.
pub(super) fn kept_mail(db: &Db, queue: &Destination) -> Result<Vec<Stored>> {
    let mut kept = vec![];
    let mut bytes = 0;
    for stored in db.queue(queue, Phase::Kept, 0).take(MOST_KEPT) {
        let stored = stored?;
        bytes += stored.bytes;
        if bytes > KEPT_BYTES && !kept.is_empty() {
            break;
        }
        if !stored.has_expired() {
            kept.push(stored);
        }
    }
    Ok(kept)
}
