//! Adapts standard input and output to what rmcp expects: one JSON message on each line.
//!
//! A client may frame by `Content-Length` instead, and is then answered that way. A frame that is too large or is not
//! JSON gets its error here, because rmcp would leave it unanswered.

mod codec;
#[cfg(test)]
mod properties;

use std::{
    collections::HashMap,
    io::{self, BufRead, BufReader, Write},
    sync::{
        Arc, Mutex, PoisonError,
        atomic::{AtomicBool, Ordering},
    },
    thread::{self, JoinHandle},
};

use axiowl_core::Handout;
use codec::Framing;
use serde_json::Value;
use tokio::{io::DuplexStream, runtime::Handle};
use tokio_util::{io::SyncIoBridge, sync::CancellationToken};

/// The mail in each result that has not been written yet, by the request's id as JSON text. The mail counts as read
/// once the result is written, and is released if the call is cancelled or the client has gone.
#[derive(Clone, Default)]
pub(super) struct Unwritten(Arc<Mutex<HashMap<String, Vec<Handout>>>>);

impl Unwritten {
    fn with<T>(&self, act: impl FnOnce(&mut HashMap<String, Vec<Handout>>) -> T) -> T {
        act(&mut self.0.lock().unwrap_or_else(PoisonError::into_inner))
    }

    /// Holds the mail of a call's result. If the call has been cancelled, releases the mail and returns `false`.
    pub(super) fn keep(&self, request: &str, handouts: Vec<Handout>) -> bool {
        self.with(|calls| calls.get_mut(request).map(|kept| *kept = handouts).is_some())
    }

    pub(super) fn release_all(&self) {
        self.with(HashMap::clear);
    }

    fn take(&self, request: &Value) -> Vec<Handout> {
        self.with(|calls| calls.remove(&request.to_string())).unwrap_or_default()
    }
}

/// Writes to standard output, in the framing that the client uses.
#[derive(Clone)]
struct Replies {
    with_headers: Arc<AtomicBool>,
    unwritten: Unwritten,
}

impl Replies {
    fn write(&self, message: &str) -> io::Result<()> {
        let framing = if self.with_headers.load(Ordering::Relaxed) { Framing::Headers } else { Framing::Lines };
        #[derive(Default, serde::Deserialize)]
        struct Response {
            id: Value,
        }
        let handouts = self.unwritten.take(&serde_json::from_str::<Response>(message).unwrap_or_default().id);
        let mut stdout = io::stdout().lock();
        stdout.write_all(framing.frame(message).as_bytes()).and_then(|()| stdout.flush())?;
        drop(stdout);
        for handout in handouts {
            // If this fails, the mail stays unread.
            handout.shown().ok();
        }
        Ok(())
    }
}

/// Starts the threads that read standard input and write standard output. Returns the server's streams, and the writing
/// thread, which must be joined for the last reply to get out. `gone` is cancelled when the input ends.
pub(super) fn stdio(
    runtime: &Handle,
    limit: usize,
    gone: CancellationToken,
    unwritten: Unwritten,
) -> ((DuplexStream, DuplexStream), JoinHandle<io::Result<()>>) {
    let (requests, to_server) = tokio::io::duplex(16 << 10);
    let (responses, from_server) = tokio::io::duplex(16 << 10);
    let to_server = SyncIoBridge::new_with_handle(to_server, runtime.clone());
    let from_server = SyncIoBridge::new_with_handle(from_server, runtime.clone());
    let replies = Replies { with_headers: Arc::default(), unwritten };
    let refusals = replies.clone();
    thread::spawn(move || {
        let _cancel_at_end = gone.drop_guard();
        pass_requests(io::stdin().lock(), to_server, &refusals, limit)
    });
    let writer = thread::spawn(move || BufReader::new(from_server).lines().try_for_each(|line| replies.write(&line?)));
    ((requests, responses), writer)
}

fn pass_requests(mut input: impl BufRead, mut server: impl Write, replies: &Replies, limit: usize) -> io::Result<()> {
    while let Some((framing, message)) = codec::read(&mut input, limit)? {
        replies.with_headers.fetch_or(framing == Framing::Headers, Ordering::Relaxed);
        match message {
            Ok(message) => {
                match message["method"].as_str() {
                    Some("tools/call") => {
                        drop(replies.unwritten.with(|calls| calls.insert(message["id"].to_string(), vec![])))
                    }
                    Some("notifications/cancelled") => drop(replies.unwritten.take(&message["params"]["requestId"])),
                    _ => {}
                }
                server.write_all(Framing::Lines.frame(&message.to_string()).as_bytes())?;
            }
            Err(refusal) => replies.write(&refusal.to_string())?,
        }
    }
    Ok(())
}
