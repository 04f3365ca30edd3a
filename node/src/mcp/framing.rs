//! Standard input and output as rmcp wants them: one JSON message a line.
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

/// The mail in each result that has not been written yet, by the request's id in JSON. It counts as read once the result
/// is out, and is given back if the call is cancelled or the client has gone.
#[derive(Clone, Default)]
pub(super) struct Unwritten(Arc<Mutex<HashMap<String, Vec<Handout>>>>);

impl Unwritten {
    fn with<T>(&self, act: impl FnOnce(&mut HashMap<String, Vec<Handout>>) -> T) -> T {
        act(&mut self.0.lock().unwrap_or_else(PoisonError::into_inner))
    }

    /// Fails, and gives the mail back, if the call has been cancelled.
    pub(super) fn keep(&self, request: &str, handouts: Vec<Handout>) -> bool {
        self.with(|calls| calls.get_mut(request).map(|kept| *kept = handouts).is_some())
    }

    pub(super) fn give_back(&self) {
        self.with(HashMap::clear);
    }

    fn take(&self, request: &Value) -> Vec<Handout> {
        self.with(|calls| calls.remove(&request.to_string())).unwrap_or_default()
    }
}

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
        // If this fails, the mail stays unread.
        handouts.into_iter().for_each(|handout| drop(handout.shown()));
        Ok(())
    }
}

/// The server's end of the streams, and the thread that writes its last reply. `gone` is cancelled when input ends.
pub(super) fn stdio(
    runtime: &Handle,
    limit: usize,
    gone: CancellationToken,
    unwritten: Unwritten,
) -> ((DuplexStream, DuplexStream), JoinHandle<io::Result<()>>) {
    let ((requests, to_server), (responses, from_server)) = (tokio::io::duplex(16 << 10), tokio::io::duplex(16 << 10));
    let [to_server, from_server] =
        [to_server, from_server].map(|half| SyncIoBridge::new_with_handle(half, runtime.clone()));
    let replies = Replies { with_headers: Arc::default(), unwritten };
    let refusals = replies.clone();
    thread::spawn(move || {
        let _at_the_end = gone.drop_guard();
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
