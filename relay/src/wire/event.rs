//! What the threads of a session send each other.

use axiowl_core::{
    Error, MessageId, Result,
    os::Signal,
    peer::{AgentList, Download, Outbox, PeerAnswer, Taken},
};

use crate::frame::{BadFrame, Frame};

/// Everything that a session waits for.
pub(crate) enum Event {
    Frame(Frame),
    Bad(BadFrame),
    /// Nothing more will be read. There is no error if the stream ended in good order.
    Closed(Option<Error>),
    /// Another process has signalled the holder of the peer's outbox.
    Signal(Signal),
    /// The wait for the peer's outbox is over.
    Outbox(Box<Result<Outbox>>),
    /// A batch of the peer's frames about messages has been stored.
    Received(Vec<Result<Taken>>),
    /// Every parcel that was read has been answered.
    AllReceived,
    /// One of the peer's requests has been carried out. The agent lists are sent before the answer.
    Answered(MessageId, Box<Result<(Vec<AgentList>, PeerAnswer)>>),
    /// The download thread wants this frame sent.
    Send(Frame),
}

/// Work for the download thread, about the files of one of the peer's messages.
pub(crate) enum Transfer {
    Begin(Result<Box<Download>>),
    Chunk(Vec<u8>),
    Abort,
}
