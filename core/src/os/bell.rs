//! How our processes wake each other. A process that waits for something listens on a local socket, its bell, which is
//! named after the topic that it waits for. Another process rings the bell by sending one byte, a [`Signal`].

use std::{
    io,
    path::{Path, PathBuf},
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering},
    },
    thread,
    time::Duration,
};

use super::{in_folder, list, platform, processes};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[repr(u8)]
pub enum Signal {
    /// Asks only whether anyone listens.
    Probe,
    /// Look at the store again.
    Wake,
    /// A newer session wants this peer's lock.
    Yield,
    /// A registry changed.
    Registry,
}

/// A bell as seen by a process that wants to ring it. The process that owns the bell may have been killed.
pub(crate) struct Listener {
    pub topic: String,
    pub process: Option<u32>,
    path: PathBuf,
}

impl Listener {
    pub(crate) fn all_in(folder: &Path) -> Vec<Self> {
        let read = |name: String| {
            let (topic, owner) = name.split_once('+')?;
            let process = owner.split_once('-').and_then(|(id, _)| id.parse().ok());
            Some(Self { topic: topic.into(), process, path: folder.join(&name) })
        };
        list(folder).unwrap_or_default().into_iter().filter_map(read).collect()
    }

    /// Sends the signal, and returns whether the bell's owner still listens.
    pub(crate) fn ring(&self, signal: Signal) -> bool {
        let rung = platform::ring(&self.path, signal as u8);
        if rung.as_ref().is_err_and(|error| error.kind() == io::ErrorKind::ConnectionRefused) {
            // The owner was killed. No later bell gets the same name, so the socket can safely be removed.
            fs_err::remove_file(&self.path).ok();
        }
        rung.is_ok()
    }

    /// The owner's process id, if that process is stopped. Ringing cannot show this, because the socket of a stopped
    /// process still accepts signals.
    pub(crate) fn stopped_owner(&self) -> Option<u32> {
        self.process.filter(|id| processes::is_stopped(*id))
    }
}

/// A socket on which this process listens. Dropping the bell removes the socket.
pub struct Bell {
    listener: platform::Listener,
    path: PathBuf,
}

impl Bell {
    pub(crate) fn listen(folder: &Path, topic: &str) -> io::Result<Self> {
        let nonce = uuid::Uuid::new_v4().as_u128() as u32 >> 8;
        let path = folder.join(format!("{topic}+{}-{nonce:x}", std::process::id()));
        let named = |error: io::Error| {
            io::Error::new(error.kind(), format!("failed to listen at `{}`: {error}", path.display()))
        };
        Ok(Self { listener: in_folder(&path, platform::Listener::bind).map_err(named)?, path })
    }

    /// The next signal, or `None` after `timeout`. The wait may end early, so callers must check their condition again
    /// whatever it returns.
    pub fn wait(&self, timeout: Duration) -> Option<Signal> {
        let byte = self.listener.receive(timeout.max(Duration::from_millis(1)))?;
        [Signal::Probe, Signal::Wake, Signal::Yield, Signal::Registry].into_iter().find(|signal| *signal as u8 == byte)
    }

    /// Hands each signal to `on_signal`, from a thread, until the subscription is dropped.
    pub fn subscribe(self, on_signal: impl Fn(Signal) + Send + 'static) -> Subscription {
        let subscription = Subscription { path: self.path.clone(), ended: Arc::default() };
        let ended = Arc::clone(&subscription.ended);
        thread::spawn(move || {
            while !ended.load(Ordering::SeqCst) {
                if let Some(signal) = self.wait(Duration::from_mins(10))
                    && signal != Signal::Probe
                {
                    on_signal(signal);
                }
            }
        });
        subscription
    }
}

impl Drop for Bell {
    fn drop(&mut self) {
        fs_err::remove_file(&self.path).ok();
    }
}

/// Keeps the thread of [`Bell::subscribe`] running until it is dropped.
pub struct Subscription {
    path: PathBuf,
    ended: Arc<AtomicBool>,
}

impl Drop for Subscription {
    fn drop(&mut self) {
        self.ended.store(true, Ordering::SeqCst);
        platform::ring(&self.path, Signal::Probe as u8).ok();
        // Remove the socket now, so that other processes stop counting on this listener even before its thread ends.
        fs_err::remove_file(&self.path).ok();
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_bell_is_heard_under_a_path_longer_than_a_socket_address() {
        let folder = tempfile::tempdir().unwrap();
        let (folder, topic) = (folder.path().join("x".repeat(150)), format!("q-node-{}", "n".repeat(63)));
        let bell = Bell::listen(&folder, &topic).unwrap();
        let listener = Listener::all_in(&folder).remove(0);
        assert!(listener.topic == topic && listener.ring(Signal::Yield) && listener.stopped_owner().is_none());
        assert_eq!(bell.wait(Duration::from_secs(30)), Some(Signal::Yield));
        drop(bell);
        // On Windows the thread that accepts takes a moment to end.
        let deadline = crate::os::time::deadline(Duration::from_secs(30));
        while listener.ring(Signal::Wake) {
            assert!(!crate::os::time::left(deadline).is_zero());
        }
    }
}
