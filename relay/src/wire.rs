//! A byte stream as frames. Threads of its own read and write, so neither direction can block the other or the session.

#[cfg(any(test, feature = "fuzz"))]
pub(crate) mod fuzz;

use std::{
    io::{self, BufRead, BufReader, Read, Write},
    sync::{
        Arc, Mutex, PoisonError,
        atomic::{AtomicUsize, Ordering},
        mpsc,
    },
    thread,
    time::{Duration, Instant},
};

use axiowl_core::{
    Error, MessageId, Reason, Result,
    os::Signal,
    peer::{AgentList, Download, Inbound, Outbox, PeerAnswer, Taken},
    text, time,
};

use crate::frame::{BadFrame, Frame, Hello};

/// How many messages may be offered and not yet answered. The receiver buffers as many.
pub(crate) const WINDOW: usize = 64;
/// The most bytes that follow one `chunk`, and how many chunks may be unanswered. The receiver buffers as many.
pub(crate) const CHUNK_BYTES: usize = 128 << 10;
pub(crate) const MOST_CHUNKS: usize = 32;
/// What a shell's start-up files may print before the first frame.
const MOST_NOISE: usize = 64 << 10;
/// Output that the peer has not read. A peer that follows the protocol never lets this much gather.
const MOST_UNSENT: usize = 64 << 20;
/// An oversized frame is skipped up to this many times the limit. Past that it is taken never to end.
const MOST_SKIPPED: usize = 4;
/// A frame takes a place in its channel for each time that it is this long, so that a full channel holds little.
const BYTES_A_PLACE: usize = 64 << 10;
const LONGEST_FRAME_TIME: Duration = Duration::from_mins(10);

/// Everything that a session waits for.
pub(crate) enum Event {
    Frame(Frame),
    Bad(BadFrame),
    /// Nothing more will be read. `None` is an orderly end.
    Closed(Option<Error>),
    Signal(Signal),
    Outbox(Box<Result<Outbox>>),
    Received(Vec<Result<Taken>>),
    /// Every parcel that was read has been answered.
    AllReceived,
    Answered(MessageId, Box<Result<(Vec<AgentList>, PeerAnswer)>>),
    /// A frame about files, to be sent.
    Say(Frame),
}

/// What there is to do about the files of one of the peer's messages.
pub(crate) enum Transfer {
    Begin(Result<Box<Download>>),
    Chunk(Vec<u8>),
    Abort,
}

pub(crate) type Transfers = (mpsc::SyncSender<(MessageId, Transfer)>, mpsc::Receiver<(MessageId, Transfer)>);

pub(crate) struct Wire {
    pub events: mpsc::Receiver<Event>,
    pub sender: mpsc::SyncSender<Event>,
    /// The frames about messages, in order. While nobody takes them, reading stops.
    pub parcels: Option<mpsc::Receiver<Inbound>>,
    /// Apart from the parcels, so that mail does not wait for a disk that is busy with files.
    pub transfers: Option<Transfers>,
    outgoing: Option<mpsc::Sender<Vec<u8>>>,
    unsent: Arc<AtomicUsize>,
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
        let (unsent, last_heard) = (Arc::new(AtomicUsize::new(0)), Arc::new(Mutex::new(Instant::now())));

        let mut reader =
            Reader { input: BufReader::with_capacity(64 << 10, input), limit, last_heard: Arc::clone(&last_heard) };
        let transfers = mpsc::sync_channel(2 * MOST_CHUNKS);
        let (read_events, chunks) = (sender.clone(), transfers.0.clone());
        thread::spawn(move || {
            let end = reader.pass_on(&read_events, &parcel_sender, &chunks).err();
            read_events.send(Event::Closed(end)).ok();
        });
        let written = Arc::clone(&unsent);
        thread::spawn(move || {
            let _writing = writing;
            to_write.iter().try_for_each(|mut lines| {
                // One write, and so one SSH packet, for all that has gathered.
                while let Some(line) = (lines.len() < BYTES_A_PLACE).then(|| to_write.try_recv().ok()).flatten() {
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
        // If the stream is gone, the reader is about to say so, and with the better reason.
        self.outgoing.as_ref().map(|outgoing| outgoing.send(line));
        Ok(())
    }

    pub(crate) fn refuse(&self, id: Option<MessageId>, error: Error) -> Result<()> {
        self.send(&Frame::Error { id, error })
    }

    /// When a byte last arrived. A large frame on a slow line is a sign of life.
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

struct Reader<R> {
    input: R,
    limit: usize,
    last_heard: Arc<Mutex<Instant>>,
}

enum Line {
    Whole(Vec<u8>),
    /// Its first bytes.
    Oversized(Vec<u8>),
}

impl<R: BufRead> Reader<R> {
    fn pass_on(
        &mut self,
        events: &mpsc::SyncSender<Event>,
        parcels: &mpsc::SyncSender<Inbound>,
        transfers: &mpsc::SyncSender<(MessageId, Transfer)>,
    ) -> Result<()> {
        // `None` once the hello has come.
        let mut noise = Some(0);
        while let Some(line) = self.line()? {
            let parsed = match (&line, noise) {
                (Line::Whole(bytes), _) if bytes.trim_ascii().is_empty() && noise.is_none() => continue,
                (Line::Whole(bytes), None) => Frame::parse(bytes),
                (Line::Whole(bytes), Some(so_far)) => {
                    if so_far + bytes.len() > MOST_NOISE {
                        return Err(Error::invalid(format!("more than {MOST_NOISE} bytes came, and no hello")));
                    }
                    noise = Some(so_far + bytes.len() + 1);
                    first_frame(bytes)
                }
                (Line::Oversized(start), _) => Err(self.oversized(start)),
            };
            let padding = if let Line::Whole(bytes) = &line { bytes.len() / BYTES_A_PLACE } else { 0 };
            let in_order = |inbound| {
                [inbound]
                    .into_iter()
                    .chain((0..padding).map(|_| Inbound::Routes(vec![])))
                    .all(|it| parcels.send(it).is_ok())
            };
            let at_once = |frame| {
                [Event::Frame(frame)]
                    .into_iter()
                    .chain((0..padding).map(|_| Event::Signal(Signal::Probe)))
                    .all(|it| events.send(it).is_ok())
            };
            let passed = match parsed {
                Ok(Frame::Deliver(parcel)) if noise.is_none() => in_order(Inbound::Parcel(parcel)),
                Ok(Frame::Propose(parcel)) if noise.is_none() => in_order(Inbound::Proposal(parcel)),
                Ok(Frame::Chunk { id, length }) if noise.is_none() => {
                    self.chunk(length)?.is_some_and(|bytes| transfers.send((id, Transfer::Chunk(bytes))).is_ok())
                }
                Ok(Frame::Abort { id }) if noise.is_none() => transfers.send((id, Transfer::Abort)).is_ok(),
                Ok(Frame::Cancel { id, retry }) if noise.is_none() => in_order(Inbound::Cancel { id, retry }),
                Ok(Frame::Inquire { id, retry, revision }) if noise.is_none() => {
                    in_order(Inbound::Inquiry { id, retry, revision })
                }
                Ok(Frame::DeliverResult(report)) if noise.is_none() => in_order(Inbound::Report(report)),
                Ok(Frame::Ack(ack)) if noise.is_none() => in_order(Inbound::Ack(ack)),
                Ok(Frame::Directory(list)) if noise.is_none() && !list.routes().is_empty() => {
                    parcels.send(Inbound::Routes(list.routes().into())).is_ok() && at_once(Frame::Directory(list))
                }
                Ok(frame) => {
                    noise = noise.filter(|_| !matches!(frame, Frame::Hello(_)));
                    at_once(frame)
                }
                Err(bad) => events.send(Event::Bad(bad)).is_ok(),
            };
            if !passed {
                break;
            }
        }
        Ok(())
    }

    /// `None` if the stream ends within it.
    fn chunk(&mut self, length: usize) -> Result<Option<Vec<u8>>> {
        if length > CHUNK_BYTES {
            return Err(Error::new(Reason::TooLarge, format!("a chunk is larger than {CHUNK_BYTES} bytes")));
        }
        let mut bytes = vec![0; length];
        match self.input.read_exact(&mut bytes) {
            Ok(()) => Ok(Some(bytes)),
            Err(error) if error.kind() == io::ErrorKind::UnexpectedEof => Ok(None),
            Err(error) => Err(unreachable(format!("the connection broke: {error}"))),
        }
    }

    fn oversized(&self, start: &[u8]) -> BadFrame {
        let start = String::from_utf8_lossy(start);
        let id = start.split("\"id\":").nth(1).and_then(|rest| rest.split('"').nth(1)?.parse().ok());
        let error = Error::new(Reason::TooLarge, format!("a frame is larger than {} bytes", self.limit));
        BadFrame { id, error: error.hint("send less, or raise `limits.frame_bytes` on the receiving node") }
    }

    /// The next line. One that the stream's end cuts short was never sent whole, and is dropped.
    fn line(&mut self) -> Result<Option<Line>> {
        let (mut line, mut length, mut began) = (vec![], 0usize, None);
        loop {
            let buffer = match self.input.fill_buf() {
                Ok([]) => return Ok(None),
                Ok(buffer) => buffer,
                Err(error) if error.kind() == io::ErrorKind::Interrupted => continue,
                Err(error) => return Err(unreachable(format!("the connection broke: {error}"))),
            };
            *self.last_heard.lock().unwrap_or_else(PoisonError::into_inner) = Instant::now();
            let part = buffer.split(|byte| *byte == b'\n').next().unwrap_or_default();
            let (taken, ends) = (part.len(), part.len() < buffer.len());
            line.extend(part.iter().take(self.limit.saturating_sub(line.len())));
            length += taken;
            self.input.consume(taken + usize::from(ends));
            // Before the line's end is looked at, so that the size of the reads decides nothing.
            let most = self.limit.saturating_mul(MOST_SKIPPED);
            if length > most {
                return Err(Error::new(Reason::TooLarge, format!("a frame had not ended after {most} bytes")));
            }
            if ends {
                line.truncate(if length > self.limit { 256 } else { length });
                return Ok(Some(if length > self.limit { Line::Oversized(line) } else { Line::Whole(line) }));
            }
            if began.get_or_insert_with(Instant::now).elapsed() > LONGEST_FRAME_TIME {
                return Err(Error::new(Reason::TooLarge, format!("a frame had not ended after {length} bytes")));
            }
        }
    }
}

/// A line from before the hello. A banner with no line end of its own shares the hello's line.
fn first_frame(line: &[u8]) -> Result<Frame, BadFrame> {
    const START: &[u8] = br#"{"type":"hello""#;
    let start = line.windows(START.len()).position(|window| window == START).unwrap_or(0);
    Frame::parse(line.get(start..).unwrap_or_default()).map_err(|bad| match bad.error.reason {
        Reason::Unsupported => bad,
        _ => {
            let shown = text::excerpt(&String::from_utf8_lossy(line), 200);
            BadFrame { error: Error { detail: format!("`{shown}` is not a hello"), ..bad.error }, ..bad }
        }
    })
}

#[cfg(test)]
mod tests {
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
