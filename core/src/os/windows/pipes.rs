//! Named pipes, which do here what local sockets do on Unix.

use std::{
    io::{self, Read, Write},
    path::{Path, PathBuf},
    sync::{Arc, mpsc},
    thread,
    time::Duration,
};

use interprocess::{
    local_socket::{self, GenericNamespaced, ListenerOptions, Name, Stream, prelude::*},
    os::windows::{local_socket::ListenerOptionsExt, security_descriptor::SecurityDescriptor},
};

use super::access;
use crate::os::optional;

/// Listens on a pipe that admits this user. By default, an elevated process's pipe would admit only administrators, and
/// shut out the same user's desktop programs.
fn listen(name: Name) -> io::Result<local_socket::Listener> {
    let users_own = SecurityDescriptor::deserialize(&access::for_this_user("")?)?;
    ListenerOptions::new().name(name).security_descriptor(users_own).create_sync()
}

/// A named pipe. Pipes have no timeouts, so each read or write runs on a thread that is abandoned if it takes too long.
pub struct Socket {
    pipe: Arc<fs_err::File>,
    timeout: Duration,
}

/// Connects to another program's named pipe. Each read and write then waits at most `timeout`.
pub fn connect(path: &Path, timeout: Duration) -> io::Result<Socket> {
    Ok(Socket { pipe: Arc::new(fs_err::File::options().read(true).write(true).open(path)?), timeout })
}

/// Creates a named pipe that only this user may write to. Returns its path, and an iterator over its connections.
pub fn listen_on_pipe() -> io::Result<(PathBuf, impl Iterator<Item = impl Read> + Send)> {
    let name = format!("axiowl-{}", uuid::Uuid::new_v4());
    let pipe = listen(name.as_str().to_ns_name::<GenericNamespaced>()?)?;
    Ok((format!(r"\\.\pipe\{name}").into(), pipe.map_while(Result::ok)))
}

impl Socket {
    fn with_timeout<T: Send + 'static>(
        &self,
        act: impl FnOnce(&fs_err::File) -> io::Result<T> + Send + 'static,
    ) -> io::Result<T> {
        let pipe = Arc::clone(&self.pipe);
        let (sender, outcome) = mpsc::channel();
        thread::spawn(move || sender.send(act(&pipe)).is_ok());
        outcome.recv_timeout(self.timeout).unwrap_or_else(|_| Err(io::ErrorKind::TimedOut.into()))
    }
}

impl Read for Socket {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let mut bytes = vec![0; buffer.len()];
        let (length, bytes) = self.with_timeout(move |mut pipe| pipe.read(&mut bytes).map(|length| (length, bytes)))?;
        buffer.copy_from_slice(&bytes);
        Ok(length)
    }
}

impl Write for Socket {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let bytes = bytes.to_vec();
        self.with_timeout(move |mut pipe| pipe.write(&bytes))
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

/// Pipes have no folder, so an empty file stands at the bell's path and the pipe is named after that file.
fn pipe_name(path: &Path) -> io::Result<Name<'static>> {
    format!("axiowl-{}", path.file_name().unwrap_or_default().display()).to_ns_name::<GenericNamespaced>()
}

pub(crate) struct Listener {
    path: PathBuf,
    rings: Option<mpsc::Receiver<u8>>,
}

impl Listener {
    pub(crate) fn bind(path: &Path) -> io::Result<Self> {
        let pipe = listen(pipe_name(path)?)?;
        let (sender, rings) = mpsc::channel();
        let listener = Self { path: path.into(), rings: Some(rings) };
        thread::spawn(move || {
            for mut stream in pipe.incoming().filter_map(Result::ok) {
                let mut byte = [0];
                if stream.read_exact(&mut byte).is_ok() && sender.send(byte[0]).is_err() {
                    break;
                }
            }
        });
        fs_err::write(path, "")?;
        Ok(listener)
    }

    pub(crate) fn receive(&self, timeout: Duration) -> Option<u8> {
        self.rings.as_ref()?.recv_timeout(timeout).ok()
    }
}

impl Drop for Listener {
    fn drop(&mut self) {
        // The accepting thread ends at the first ring that it cannot pass on.
        self.rings = None;
        ring(&self.path, 0).ok();
    }
}

pub(crate) fn ring(path: &Path, byte: u8) -> io::Result<()> {
    let stream = optional(Stream::connect(pipe_name(path)?))?;
    stream.ok_or(io::ErrorKind::ConnectionRefused)?.write_all(&[byte])
}
