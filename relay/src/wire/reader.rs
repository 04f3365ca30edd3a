//! The reading thread of a wire: it cuts the input into frames, and passes each to the channel that handles its kind.

use std::{
    io::{self, BufRead},
    iter,
    sync::{Arc, Mutex, PoisonError, mpsc},
    time::{Duration, Instant},
};

use axiowl_core::{Error, MessageId, Reason, Result, os::Signal, peer::Inbound, text};

use super::event::{Event, Transfer};
use crate::frame::{BadFrame, Frame};

/// The most bytes that may follow one `chunk` frame.
pub(crate) const CHUNK_BYTES: usize = 128 << 10;
/// How many bytes of other text, such as a shell's start-up files print, may come before the hello.
const MOST_NOISE: usize = 64 << 10;
/// An oversized frame is skipped if it is at most this many times the limit. A longer one closes the stream.
const MOST_SKIPPED: usize = 4;
/// A large frame is followed in its channel by one filler item for every this many bytes. The channels are bounded by
/// their number of items, and the fillers make that a bound on memory too.
const BYTES_PER_FILLER: usize = 64 << 10;
const LONGEST_FRAME_TIME: Duration = Duration::from_mins(10);

fn broken(error: &io::Error) -> Error {
    Error::new(Reason::NodeUnreachable, format!("the connection broke: {error}"))
}

pub(super) struct Reader<R> {
    pub input: R,
    /// The longest frame that is read, in bytes.
    pub limit: usize,
    pub last_heard: Arc<Mutex<Instant>>,
}

enum Line {
    Whole(Vec<u8>),
    /// The first bytes of a line that is longer than the limit.
    Oversized(Vec<u8>),
}

impl<R: BufRead> Reader<R> {
    /// Reads frames until the stream ends, or a channel has lost its receiver.
    pub(super) fn pass_on(
        &mut self,
        events: &mpsc::SyncSender<Event>,
        parcels: &mpsc::SyncSender<Inbound>,
        transfers: &mpsc::SyncSender<(MessageId, Transfer)>,
    ) -> Result<()> {
        // How many bytes have come before the hello. `None` once the hello has come.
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
            let fillers = if let Line::Whole(bytes) = &line { bytes.len() / BYTES_PER_FILLER } else { 0 };
            let to_intake = |inbound| {
                let padding = (0..fillers).map(|_| Inbound::Routes(vec![]));
                iter::once(inbound).chain(padding).all(|it| parcels.send(it).is_ok())
            };
            let to_session = |frame| {
                let padding = (0..fillers).map(|_| Event::Signal(Signal::Probe));
                iter::once(Event::Frame(frame)).chain(padding).all(|it| events.send(it).is_ok())
            };
            let passed = match parsed {
                Ok(Frame::Deliver(parcel)) if noise.is_none() => to_intake(Inbound::Parcel(parcel)),
                Ok(Frame::Propose(parcel)) if noise.is_none() => to_intake(Inbound::Proposal(parcel)),
                Ok(Frame::Chunk { id, length }) if noise.is_none() => {
                    self.chunk(length)?.is_some_and(|bytes| transfers.send((id, Transfer::Chunk(bytes))).is_ok())
                }
                Ok(Frame::Abort { id }) if noise.is_none() => transfers.send((id, Transfer::Abort)).is_ok(),
                Ok(Frame::Cancel { id, retry }) if noise.is_none() => to_intake(Inbound::Cancel { id, retry }),
                Ok(Frame::Inquire { id, retry, revision }) if noise.is_none() => {
                    to_intake(Inbound::Inquiry { id, retry, revision })
                }
                Ok(Frame::DeliverResult(report)) if noise.is_none() => to_intake(Inbound::Report(report)),
                Ok(Frame::Ack(ack)) if noise.is_none() => to_intake(Inbound::Ack(ack)),
                Ok(Frame::Directory(list)) if noise.is_none() && !list.routes().is_empty() => {
                    parcels.send(Inbound::Routes(list.routes().into())).is_ok() && to_session(Frame::Directory(list))
                }
                Ok(frame) => {
                    noise = noise.filter(|_| !matches!(frame, Frame::Hello(_)));
                    to_session(frame)
                }
                Err(bad) => events.send(Event::Bad(bad)).is_ok(),
            };
            if !passed {
                break;
            }
        }
        Ok(())
    }

    /// Reads the raw bytes that follow a `chunk` frame. `None` if the stream ends before they are all there.
    fn chunk(&mut self, length: usize) -> Result<Option<Vec<u8>>> {
        if length > CHUNK_BYTES {
            return Err(Error::new(Reason::TooLarge, format!("a chunk is larger than {CHUNK_BYTES} bytes")));
        }
        let mut bytes = vec![0; length];
        match self.input.read_exact(&mut bytes) {
            Ok(()) => Ok(Some(bytes)),
            Err(error) if error.kind() == io::ErrorKind::UnexpectedEof => Ok(None),
            Err(error) => Err(broken(&error)),
        }
    }

    fn oversized(&self, start: &[u8]) -> BadFrame {
        let start = String::from_utf8_lossy(start);
        let id = start.split("\"id\":").nth(1).and_then(|rest| rest.split('"').nth(1)?.parse().ok());
        let error = Error::new(Reason::TooLarge, format!("a frame is larger than {} bytes", self.limit));
        BadFrame { id, error: error.hint("send less, or raise `limits.frame_bytes` on the receiving node") }
    }

    /// The next line, or `None` at the end of the stream. A last line with no line end is incomplete, and is dropped.
    fn line(&mut self) -> Result<Option<Line>> {
        let mut line = vec![];
        let mut length = 0usize;
        let mut began = None;
        loop {
            let buffer = match self.input.fill_buf() {
                Ok([]) => return Ok(None),
                Ok(buffer) => buffer,
                Err(error) if error.kind() == io::ErrorKind::Interrupted => continue,
                Err(error) => return Err(broken(&error)),
            };
            *self.last_heard.lock().unwrap_or_else(PoisonError::into_inner) = Instant::now();
            let part = buffer.split(|byte| *byte == b'\n').next().unwrap_or_default();
            let taken = part.len();
            let ends = taken < buffer.len();
            line.extend(part.iter().take(self.limit.saturating_sub(line.len())));
            length += taken;
            self.input.consume(taken + usize::from(ends));
            // This is checked before the end of the line, so that the outcome does not depend on how the bytes were
            // split into reads.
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

/// Parses a line that comes before the hello has been seen. The hello may start in mid-line, after a banner that had no
/// line end.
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
