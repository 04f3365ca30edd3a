//! The thread that receives and stores the files of the peer's messages.

use std::{collections::HashMap, sync::mpsc};

use axiowl_core::{
    Error, MessageId, Reason,
    peer::{Download, MOST_TRANSFERS},
};

use crate::{
    frame::Frame,
    wire::{Event, Transfer},
};

/// Runs until the session ends.
pub(super) fn serve(transfers: &mpsc::Receiver<(MessageId, Transfer)>, events: &mpsc::SyncSender<Event>) {
    let mut running: HashMap<MessageId, Box<Download>> = HashMap::new();
    let send = |frame| _ = events.send(Event::Send(frame));
    let refuse = |id, error| send(Frame::Error { id: Some(id), error });
    for (id, transfer) in transfers {
        let bytes = match transfer {
            Transfer::Begin(Ok(download)) if running.len() < 2 * MOST_TRANSFERS => {
                send(Frame::Want { id, parts: download.wanted() });
                running.insert(id, download);
                // Go on with no bytes, so that a download whose files are all here already ends at once.
                vec![]
            }
            Transfer::Begin(refused) => {
                let busy = |mut download: Box<Download>| {
                    download.discard();
                    Error::new(Reason::Interrupted, "too many transfers run at once")
                };
                refuse(id, refused.map_or_else(|error| error, busy));
                continue;
            }
            Transfer::Abort => {
                if let Some(mut download) = running.remove(&id) {
                    download.discard();
                }
                continue;
            }
            Transfer::Chunk(bytes) => {
                send(Frame::Got);
                bytes
            }
        };
        match running.get_mut(&id).map(|download| download.take(&bytes)) {
            None | Some(Ok(false)) => continue,
            Some(Ok(true)) => send(Frame::Ready { id }),
            Some(Err(error)) => refuse(id, error),
        }
        running.remove(&id);
    }
}
