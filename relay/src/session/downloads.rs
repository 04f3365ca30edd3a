//! The thread that takes the files of the peer's messages.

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
    let say = |frame| _ = events.send(Event::Say(frame));
    let refuse = |id, error| say(Frame::Error { id: Some(id), error });
    for (id, transfer) in transfers {
        let bytes = match transfer {
            Transfer::Begin(Ok(download)) if running.len() < 2 * MOST_TRANSFERS => {
                say(Frame::Want { id, parts: download.wanted() });
                running.insert(id, download);
                // It may lack nothing.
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
                running.remove(&id).into_iter().for_each(|mut download| download.discard());
                continue;
            }
            Transfer::Chunk(bytes) => {
                say(Frame::Got);
                bytes
            }
        };
        match running.get_mut(&id).map(|download| download.take(&bytes)) {
            None | Some(Ok(false)) => continue,
            Some(Ok(true)) => say(Frame::Ready { id }),
            Some(Err(error)) => refuse(id, error),
        }
        running.remove(&id);
    }
}
