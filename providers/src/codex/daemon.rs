//! The connection to Codex's shared daemon: a WebSocket over a Unix socket.

use std::{
    io::{self, ErrorKind},
    os::unix::net::UnixStream,
    path::Path,
    time::{Duration, Instant},
};

use axiowl_core::time;
use tungstenite::{Message, WebSocket};

pub(super) struct Socket(WebSocket<UnixStream>);

/// The time left until `deadline`, but at least a millisecond, since a socket refuses a timeout of zero.
fn timeout(deadline: Instant) -> Option<Duration> {
    Some(time::left(deadline).max(Duration::from_millis(1)))
}

impl Socket {
    pub(super) fn connect(link: &Path, deadline: Instant) -> io::Result<Self> {
        // The link's own path may be too long for a socket address; its target is not.
        let stream = UnixStream::connect(link.canonicalize()?)?;
        stream.set_read_timeout(timeout(deadline))?;
        stream.set_write_timeout(timeout(deadline))?;
        let (socket, _) =
            tungstenite::client("ws://localhost/", stream).map_err(|error| io::Error::other(error.to_string()))?;
        Ok(Self(socket))
    }

    pub(super) fn send(&mut self, text: String) -> io::Result<()> {
        self.0.send(Message::text(text)).map_err(io::Error::other)
    }

    /// The next text message, or `None` at the deadline.
    pub(super) fn receive(&mut self, deadline: Instant) -> io::Result<Option<String>> {
        while Instant::now() < deadline {
            self.0.get_ref().set_read_timeout(timeout(deadline))?;
            match self.0.read() {
                Ok(Message::Text(text)) => return Ok(Some(text.as_str().into())),
                Ok(_) => {}
                Err(tungstenite::Error::Io(error))
                    if matches!(error.kind(), ErrorKind::WouldBlock | ErrorKind::TimedOut | ErrorKind::Interrupted) => {
                }
                Err(error) => return Err(io::Error::other(error)),
            }
        }
        Ok(None)
    }
}
