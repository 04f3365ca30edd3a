//! A byte stream as frames. Threads of its own read and write, so neither direction can block the other or the session.

mod event;
#[cfg(any(test, feature = "fuzz"))]
pub(crate) mod fuzz;
mod reader;

use std::{
    io::{BufReader, Read, Write},
    sync::{
        Arc, Mutex, PoisonError,
        atomic::{AtomicUsize, Ordering},
        mpsc,
    },
    thread,
    time::{Duration, Instant},
};

use axiowl_core::{Error, MessageId, Reason, Result, peer::Inbound, time};
pub(crate) use event::{Event, Transfer};
pub(crate) use reader::CHUNK_BYTES;
use reader::Reader;

use crate::frame::{BadFrame, Frame, Hello};

/// How many messages may be offered and not yet answered. The receiver buffers as many.
pub(crate) const WINDOW: usize = 64;
/// How many chunks may be unanswered. The receiver buffers as many.
pub(crate) const MOST_CHUNKS: usize = 32;
/// The most output that may wait for the peer to read it. A peer that follows the protocol never lets this much build
/// up.
const MOST_UNSENT: usize = 64 << 20;
/// Waiting frames are joined into one write until it is this long.
const WRITE_BYTES: usize = 64 << 10;

pub(crate) type Transfers = (mpsc::SyncSender<(MessageId, Transfer)>, mpsc::Receiver<(MessageId, Transfer)>);

pub(crate) struct Wire {
    pub events: mpsc::Receiver<Event>,
    /// Lets other threads add to `events`.
    pub sender: mpsc::SyncSender<Event>,
    /// The frames about messages, in the order in which they came. Reading stops while this channel is full.
    pub parcels: Option<mpsc::Receiver<Inbound>>,
    /// File transfers have a channel of their own, so that mail does not wait for a disk that is busy with files.
    pub transfers: Option<Transfers>,
    outgoing: Option<mpsc::Sender<Vec<u8>>>,
    /// How many bytes wait in `outgoing`.
    unsent: Arc<AtomicUsize>,
    /// Disconnects when the writing thread has ended.
    flushed: mpsc::Receiver<()>,
    last_heard: Arc<Mutex<Instant>>,
}

pub(crate) fn unreachable(detail: impl Into<String>) -> Error {
    Error::new(Reason::NodeUnreachable, detail)
}

impl Wire {
    pub(crate) fn new(
        input: impl Read + Send + 'static,
        mut output: impl Write + Send + 'static,
        limit: usize,
    ) -> Self {
        let (sender, events) = mpsc::sync_channel(WINDOW);
        let (parcel_sender, parcels) = mpsc::sync_channel(2 * WINDOW);
        let (outgoing, to_write) = mpsc::channel::<Vec<u8>>();
        let (writing, flushed) = mpsc::channel::<()>();
        let unsent = Arc::new(AtomicUsize::new(0));
        let last_heard = Arc::new(Mutex::new(Instant::now()));

        let mut reader =
            Reader { input: BufReader::with_capacity(64 << 10, input), limit, last_heard: Arc::clone(&last_heard) };
        let transfers = mpsc::sync_channel(2 * MOST_CHUNKS);
        let read_events = sender.clone();
        let chunks = transfers.0.clone();
        thread::spawn(move || {
            let end = reader.pass_on(&read_events, &parcel_sender, &chunks).err();
            read_events.send(Event::Closed(end)).ok();
        });
        let written = Arc::clone(&unsent);
        thread::spawn(move || {
            let _writing = writing;
            to_write.iter().try_for_each(|mut lines| {
                // Frames that are waiting go out in one write, and so in one SSH packet.
                while lines.len() < WRITE_BYTES
                    && let Ok(line) = to_write.try_recv()
                {
                    lines.extend(line);
                }
                written.fetch_sub(lines.len(), Ordering::Relaxed);
                output.write_all(&lines).and_then(|()| output.flush())
            })
        });
        Self {
            events,
            sender,
            parcels: Some(parcels),
            transfers: Some(transfers),
            outgoing: Some(outgoing),
            unsent,
            flushed,
            last_heard,
        }
    }

    pub(crate) fn send(&self, frame: &Frame) -> Result<()> {
        self.send_line(frame.line()?)
    }

    pub(crate) fn send_line(&self, line: Vec<u8>) -> Result<()> {
        if self.unsent.fetch_add(line.len(), Ordering::Relaxed) > MOST_UNSENT {
            return Err(unreachable("the peer has stopped reading"));
        }
        // A failure is ignored: the stream is gone, and the reading thread will report that with a better reason.
        self.outgoing.as_ref().map(|outgoing| outgoing.send(line));
        Ok(())
    }

    pub(crate) fn refuse(&self, id: Option<MessageId>, error: Error) -> Result<()> {
        self.send(&Frame::Error { id, error })
    }

    /// When a byte last arrived. Bytes count, not frames, so that a large frame on a slow line is not taken for
    /// silence.
    pub(crate) fn last_heard(&self) -> Instant {
        *self.last_heard.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Waits for the other end's hello. `on_noise` gets each other line that comes first.
    pub(crate) fn hello(&self, patience: Duration, mut on_noise: impl FnMut(BadFrame) -> Result<()>) -> Result<Hello> {
        let deadline = time::deadline(patience);
        loop {
            match self.events.recv_timeout(time::left(deadline)) {
                Ok(Event::Frame(Frame::Hello(hello))) => return Ok(hello),
                Ok(Event::Frame(Frame::Error { error, .. })) => return Err(error),
                Ok(Event::Frame(_)) => return Err(Error::invalid("the first frame must be `hello`")),
                Ok(Event::Bad(bad)) if bad.error.reason == Reason::Unsupported => return Err(bad.error),
                Ok(Event::Bad(bad)) => on_noise(bad)?,
                Ok(Event::Closed(cause)) => {
                    return Err(cause.unwrap_or_else(|| unreachable("it ended without a hello")));
                }
                _ => return Err(unreachable(format!("no hello came within {}", time::span(patience)))),
            }
        }
    }
}

impl Drop for Wire {
    /// Gives the last frames a moment to leave.
    fn drop(&mut self) {
        self.outgoing = None;
        self.flushed.recv_timeout(Duration::from_secs(1)).ok();
    }
}

#[cfg(test)]
mod tests {
    use std::io;

    use super::*;

    const HELLO: &str = "{\"type\":\"hello\",\"protocol\":1,\"node\":\"gpu\"}\n";

    /// Hands out its bytes `step` at a time.
    struct Trickle(io::Cursor<Vec<u8>>, usize);

    impl Read for Trickle {
        fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
            self.0.read(&mut buffer[..self.1])
        }
    }

    fn events(input: impl Read + Send + 'static) -> Vec<String> {
        let wire = Wire::new(input, io::sink(), 100);
        let mut seen = vec![];
        loop {
            seen.push(match wire.events.recv().unwrap() {
                Event::Frame(frame) => serde_json::to_value(frame).unwrap()["type"].as_str().unwrap().into(),
                Event::Bad(bad) => bad.error.reason.to_string(),
                Event::Closed(cause) => {
                    return [seen, vec![format!("closed {:?}", cause.map(|it| it.reason))]].concat();
                }
                _ => panic!("a reader has no other events"),
            });
        }
    }

    #[test]
    fn frames_are_the_same_under_any_chunking() {
        let long = "x".repeat(150);
        let input = format!(
            "motd\n\x1b[0mhi{HELLO}\r\n{{\"type\":\"ping\"}}\r\n{long}\n{{\"type\":\"pong\"}}\n{{\"type\":\"ping\"}}"
        );
        for step in 1..=input.len() {
            let seen = events(Trickle(io::Cursor::new(input.clone().into()), step));
            assert_eq!(seen, ["invalid_input", "hello", "ping", "too_large", "pong", "closed None"], "{step}");
        }
    }

    #[test]
    fn a_frame_that_never_ends_closes_the_stream() {
        assert_eq!(events(HELLO.as_bytes().chain(io::repeat(b'x'))), ["hello", "closed Some(TooLarge)"]);
    }

    #[test]
    fn a_frame_too_large_to_skip_closes_the_stream_even_if_it_comes_at_once() {
        let input = format!("{HELLO}{}\n", "x".repeat(401));
        assert_eq!(events(io::Cursor::new(input)), ["hello", "closed Some(TooLarge)"]);
    }
}
